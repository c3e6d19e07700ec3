"""What the surveys of mosaics, photos and video share."""
