"""The nodes for clip-art and halftone print."""
