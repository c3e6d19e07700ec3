"""Model cards, engines and decoding."""
