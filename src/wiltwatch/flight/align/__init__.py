"""Correct the photos' poses from the features that they share."""
