"""Fast filtering on a CPU: 3x3 convolution layers, large filters, resampling, and the compiled loops beneath them."""
