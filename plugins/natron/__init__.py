"""Natron's PyPlug and graph export."""
