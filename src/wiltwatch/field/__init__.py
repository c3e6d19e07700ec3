"""From the map to the crews and back: areas, crew packs, results and changes."""
