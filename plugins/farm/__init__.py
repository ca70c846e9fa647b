"""Render farm adapters."""
