"""The stages of a discoloured crown."""

STAGES = ("fading", "red", "grey")
"""From first to last."""
