"""Write cloud-optimised GeoTIFFs."""
