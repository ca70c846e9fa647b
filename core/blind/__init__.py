"""Blind super-resolution: estimate a plate's kernel, then invert it while upscaling.

Each of these imports only those before it: shot, physics, networks, estimation, temporal, restoration, degradation.
"""
