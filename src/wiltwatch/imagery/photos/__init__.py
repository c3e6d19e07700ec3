"""Drone photos, with their tags, cameras and terrain."""
