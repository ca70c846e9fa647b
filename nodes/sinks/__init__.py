"""The destinations of a Write node's frames: still images, SVG files and movies, behind one protocol."""
