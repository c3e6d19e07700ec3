"""Find what changed between two surveys."""
