"""Geometry without pixels: coordinate systems, vector files, boxes and routes."""
