"""Scores, curves and pictures of mistakes."""
