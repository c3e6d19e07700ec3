"""Detections that another tool made, read from its files."""
