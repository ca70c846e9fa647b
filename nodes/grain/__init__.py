"""Denoise and Regrain."""
