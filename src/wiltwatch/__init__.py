"""Find diseased plants in drone, satellite and greenhouse imagery."""
