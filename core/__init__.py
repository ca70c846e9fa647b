"""Plates, and the methods that restore them."""
