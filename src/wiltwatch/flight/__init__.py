"""Work on a flight's raw photos that needs no model."""
