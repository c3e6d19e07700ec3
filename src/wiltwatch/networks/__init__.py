"""Blocks and architectures. Needs torch."""
