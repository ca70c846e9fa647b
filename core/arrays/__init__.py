"""Array types and operations that every method shares: windows, tiles, sRGB, luma and premultiplication."""
