"""Upscale, EstimateKernel and Degrade, with their steps and previews."""
