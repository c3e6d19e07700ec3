"""Check a data set and describe what it holds."""
