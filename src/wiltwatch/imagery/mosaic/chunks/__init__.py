"""Decode a raster in chunks of whole blocks."""
