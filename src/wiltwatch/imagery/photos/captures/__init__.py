"""Raw multispectral captures, which have one file for each band."""
