"""The public functions that check, stitch and trace a raw flight."""
