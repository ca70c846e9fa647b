"""Upscaling small anti-aliased images to blur-free clip-art."""
