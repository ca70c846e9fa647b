"""Colour spaces and conversions, through OpenColorIO and ICC profiles."""
