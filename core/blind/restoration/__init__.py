"""Upscaling an image whose kernels are known."""
