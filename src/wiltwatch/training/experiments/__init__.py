"""Train a grid of settings over seeds and folds."""
