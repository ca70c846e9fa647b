"""Recovering detail from a shot's neighbouring frames, which sample the scene at other subpixel positions."""
