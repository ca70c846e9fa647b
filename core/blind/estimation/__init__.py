"""Estimating a shot's kernels, noise and exposure."""
