"""Read many rasters as one image."""
