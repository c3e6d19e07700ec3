"""Plan windows over imagery, run a model on them, and merge what it finds."""
