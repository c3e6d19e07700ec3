"""Band names, vegetation indices and the scaling of values."""
