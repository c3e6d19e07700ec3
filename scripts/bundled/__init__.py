"""The data and the recipes that the bundled models are trained with."""
