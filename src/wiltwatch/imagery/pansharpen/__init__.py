"""Sharpen multispectral bands with a panchromatic one."""
