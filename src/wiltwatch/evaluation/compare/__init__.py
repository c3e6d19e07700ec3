"""Compare models in tables and plots, with intervals."""
