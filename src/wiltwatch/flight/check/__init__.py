"""Check a flight's overlap and coverage."""
