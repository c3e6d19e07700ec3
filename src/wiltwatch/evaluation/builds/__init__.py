"""Run a model and its builds on the same pictures."""
