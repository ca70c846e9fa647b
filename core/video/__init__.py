"""Timing, timecode and interlace, independent of any container or codec library."""
