"""The kernel space, and resampling filters."""
