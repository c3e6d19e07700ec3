"""Estimate a survey's accuracy from a random sample."""
