"""Nodes that only the interfaces create. Graph files cannot name them."""
