"""Draw the ground of a finished survey for people: from its mosaic, photos or plain pictures."""
