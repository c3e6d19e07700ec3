"""Ground control points and the files that mark them."""
