"""Roofs, tracks and bare soil, drawn into forest tiles of 0.1 m pixels.

Nearly all of the labelled ground is forest, so a model would take anything reddish for a tree.
"""

import cv2
import numpy as np

ROOFS = [(178, 84, 62), (205, 120, 84), (140, 72, 66), (214, 150, 130), (150, 148, 150),
         (96, 92, 98), (228, 226, 228), (72, 112, 190), (168, 130, 112)]  # fmt: skip
SOILS = [(186, 140, 112), (205, 165, 150), (158, 104, 82), (214, 192, 168), (132, 104, 96),
         (200, 130, 90), (170, 166, 168), (110, 108, 116)]  # fmt: skip


def add_clutter(rng: np.random.Generator, pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the tile with several things drawn in, none of which touches a labelled crown."""
    canvas, side = pixels.astype(np.float32), len(pixels)
    crowns = np.zeros((side, side), bool)
    for left, top, right, bottom in boxes.astype(int):
        crowns[top:bottom, left:right] = True
    exposure = np.sqrt(np.median(pixels) / 120).clip(0.7, 1.2)
    ground = [(_track, _soil)[kind] for kind in rng.integers(2, size=rng.integers(1, 4))]
    for draw in [*ground, *[_roof] * rng.integers(1, 6)]:
        cover, colour = draw(rng, side)
        if cover[crowns].max(initial=0) > 0.05:
            continue
        if draw is _roof:
            shadow = np.roll(cover, rng.integers(-9, 10, 2), (0, 1))
            canvas *= 1 - 0.55 * shadow[..., None]
        tint = exposure * rng.uniform(0.85, 1.12) * rng.uniform(0.93, 1.07, 3)
        canvas += cover[..., None] * (colour * tint - canvas)
    return canvas.clip(0, 255).astype(np.uint8)


def _roof(rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A rectangle from a shed to a barn, with ribs and, mostly, a ridge."""
    along, across = _axes(rng, side)
    length = np.exp(rng.uniform(np.log(12), np.log(80)))
    inside = (np.abs(along) < length) & (np.abs(across) < length * rng.uniform(0.4, 1))
    ridge = np.sign(across) * rng.uniform(-0.05, 0.2)
    ribs = np.sin(along * rng.uniform(0.5, 2)) * rng.uniform(0, 0.08)
    light = 1 + ridge + ribs + _noise(rng, side, 6) * rng.uniform(0.01, 0.07)
    return _soften(rng, inside), light[..., None] * rng.choice(ROOFS)


def _track(rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A winding road, which crowns overhang in places."""
    along, across = _axes(rng, side)
    across = np.abs(across + rng.uniform(0, 60) * np.sin(along / rng.uniform(60, 200)))
    width = rng.uniform(8, 32)
    inside = across + 4 * _noise(rng, side, 14) < width
    inside &= _noise(rng, side, 45) > rng.uniform(-2.5, -0.5)
    ruts = np.cos(across / width * 2 * np.pi) * rng.uniform(-0.08, 0)
    return _soften(rng, inside), _earth(rng, side, ruts)


def _soil(rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A clearing or a field, sometimes ploughed."""
    along, across = _axes(rng, side)
    reach = np.exp(rng.uniform(np.log(35), np.log(170)))
    distance = np.hypot(along, across * rng.uniform(1, 2.5)) / reach
    inside = distance + 0.25 * _noise(rng, side, 40) + 0.08 * _noise(rng, side, 8) < 1
    furrows = np.sin(across * rng.uniform(0.4, 1.2)) * max(0, rng.uniform(-0.1, 0.1))
    return _soften(rng, inside), _earth(rng, side, furrows)


def _earth(rng: np.random.Generator, side: int, pattern: np.ndarray) -> np.ndarray:
    grain = sum(_noise(rng, side, size) * rng.uniform(0.015, 0.06) for size in (2, 7, 25))
    weeds = (_noise(rng, side, 12) * rng.uniform(0, 0.4) - 0.1).clip(0, 1)[..., None]
    soil = (1 + pattern + grain)[..., None] * rng.choice(SOILS)
    return soil + weeds * ((105, 135, 80) - soil)


def _axes(rng: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every pixel's coordinates in a frame with a random origin and direction."""
    y, x = np.mgrid[:side, :side].astype(np.float32) - rng.integers(side, size=(2, 1, 1))
    angle = rng.uniform(0, np.pi)
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _noise(rng: np.random.Generator, side: int, grain: int) -> np.ndarray:
    coarse = rng.standard_normal((side // grain + 2,) * 2, np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def _soften(rng: np.random.Generator, inside: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(inside.astype(np.float32), (0, 0), rng.uniform(0.6, 1.8))
