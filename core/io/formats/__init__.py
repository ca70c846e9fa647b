"""The registry of file formats, and an adapter for each that needs more than OpenImageIO's reader and writer."""
