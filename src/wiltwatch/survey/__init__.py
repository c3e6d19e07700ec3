"""Run a model over a mosaic, photos or video, and merge what it finds."""
