"""Reading and writing still images, through the adapters in `formats`."""
