"""Builds of a model for edge devices."""
