"""Reading and writing stills, sequences and movies."""
