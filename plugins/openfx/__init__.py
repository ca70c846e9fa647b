"""The OpenFX plugin."""
