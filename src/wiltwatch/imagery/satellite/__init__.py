"""Read satellite products as they are delivered."""
