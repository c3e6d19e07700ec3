"""Rasters and pictures: pixels with their geometry."""
