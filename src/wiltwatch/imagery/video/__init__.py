"""Video frames and the routes along which they were filmed."""
