"""The training loop, augmentation, losses and export. Needs torch."""
