"""Drawn farmland, since no training picture shows small fields or rice paddies."""

import cv2
import numpy as np

from bundled.painting import FOLIAGE_COLOURS, LUMA, SOIL_COLOURS, log_uniform, mixed_colour, noise

WET_COLOURS = np.float32([(85, 70, 70), (70, 62, 55), (100, 85, 95), (60, 65, 45), (170, 140, 100)])
COLOURS = np.vstack([SOIL_COLOURS * np.float32(0.8), WET_COLOURS, WET_COLOURS, FOLIAGE_COLOURS[:4]])


def draw_fields(rng: np.random.Generator, soil: np.ndarray) -> np.ndarray:
    """Divide a square of soil into fields, each with its own colour, furrows and clods."""
    side = len(soil)
    y, x = np.mgrid[:side, :side].astype(np.float32)
    bend = np.float32(rng.uniform(0, 10))
    x, y = x + bend * noise(rng, side, side, 70), y + bend * noise(rng, side, side, 70)
    angle = rng.uniform(0, np.pi)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    rows = (across / log_uniform(rng, 30, 120) + rng.random()) // 1
    columns = (along / log_uniform(rng, 40, 160) + rows * rng.random()) // 1
    numbers = (rows * 16 + columns).astype(np.float32)
    light = (soil @ LUMA).clip(1)
    light = (light / light.mean()) ** np.float32(rng.uniform(0.1, 0.8))
    clods = noise(rng, side, side, log_uniform(rng, 1.2, 4))
    usual, pixels = mixed_colour(rng, COLOURS), np.empty_like(soil, np.float32)
    for number in np.unique(numbers):
        inside = numbers == number
        colour = usual * rng.uniform(0.8, 1.2) if rng.random() < 0.5 else mixed_colour(rng, COLOURS)
        turn = angle + rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        furrows = np.sin(
            (x[inside] * np.cos(turn) + y[inside] * np.sin(turn)) * rng.uniform(0.8, 2)
        )
        texture = (
            1 + furrows * log_uniform(rng, 0.02, 0.3) + clods[inside] * log_uniform(rng, 0.03, 0.3)
        )
        pixels[inside] = (light[inside] * texture)[:, None] * colour
    width = np.ones((int(rng.integers(2, 7)),) * 2, np.uint8)
    banks = (cv2.morphologyEx(numbers, cv2.MORPH_GRADIENT, width) > 0).astype(np.float32)
    banks = (cv2.blur(banks, (2, 2)) * (1 + 0.3 * noise(rng, side, side, 5))).clip(0, 1)[..., None]
    grass = mixed_colour(rng, FOLIAGE_COLOURS) * np.float32(rng.uniform(0.4, 1))
    pixels *= 1 - np.float32(rng.uniform(0, 0.7)) * np.roll(banks, rng.integers(-3, 4, 2), (0, 1))
    return (pixels + banks * (grass * (1 + 0.2 * clods[..., None]) - pixels)).clip(0, 255)
