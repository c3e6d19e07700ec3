"""Track, count and place the plants in a video."""
