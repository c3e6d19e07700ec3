"""Draw synthetic forests and scenes."""
