"""Graph files, the node registry, output paths, validation and batches."""
