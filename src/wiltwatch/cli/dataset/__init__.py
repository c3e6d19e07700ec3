"""The `wiltwatch dataset` commands."""
