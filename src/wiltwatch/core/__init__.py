"""What every layer uses, with no knowledge of plants or imagery."""
