"""GIS vector files and the checks on them."""
