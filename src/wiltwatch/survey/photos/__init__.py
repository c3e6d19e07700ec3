"""Survey raw photos and join the views of each tree."""
