"""Applying a kernel and grain to an image."""
