"""The blind method's single-frame networks."""
