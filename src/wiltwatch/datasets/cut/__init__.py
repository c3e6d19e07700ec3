"""Cut tiles and chips for training from imagery and labels."""
