"""Steps that the public functions share, which are not public themselves."""
