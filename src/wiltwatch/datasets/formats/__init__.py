"""Read and write each format of labels."""
