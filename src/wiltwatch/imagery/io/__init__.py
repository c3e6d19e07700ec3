"""Open, read and write one raster or picture."""
