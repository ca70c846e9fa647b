"""Upscaling halftone print."""
