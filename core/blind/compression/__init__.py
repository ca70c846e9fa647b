"""Measuring and repairing the artefacts of lossy codecs, at the plate's own size."""
