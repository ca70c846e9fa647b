"""Resizing a plate: every type of layer, its windows and its metadata."""
