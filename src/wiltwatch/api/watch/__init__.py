"""The public functions that count plants in video."""
