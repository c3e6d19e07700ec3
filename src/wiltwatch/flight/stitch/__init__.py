"""Blend a flight's photos into a mosaic."""
