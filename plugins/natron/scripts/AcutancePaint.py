"""The name under which projects of version 1.0 saved PaintedUpscale. This module runs in Natron's Python.

It must exist, and must not be a PyPlug. Natron 2.6 would otherwise rebuild such a node from today's script, and drop
its strokes and its input. As it is, Natron loads the group as the project saved it.
"""
