"""A drawn conifer forest, for the demo."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine

CRS = "EPSG:32650"
PIXEL_METRES = 0.1
_SPACING = 36
_GREEN, _RED, _GREY = (112, 152, 98), (206, 146, 122), (190, 170, 168)
_SHAPES = 24


def draw_forest(side: int, sick: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return (side, side, 3) pixels and the (sick, 4) boxes of the discoloured crowns."""
    rng = np.random.default_rng(seed)
    shapes = [draw_crown(rng, int(rng.integers(19, 27))) for _ in range(_SHAPES)]
    pad = 2 * _SPACING
    canvas = np.full((side + 2 * pad, side + 2 * pad, 3), (38, 62, 52), np.float32)
    grid = np.mgrid[0 : side + _SPACING : _SPACING, 0 : side + _SPACING : _SPACING].reshape(2, -1).T
    apart = grid[((grid // _SPACING) % 4 == 2).all(axis=1) & (grid < side - _SPACING).all(axis=1)]
    trees = [(at, _GREEN) for at in rng.permutation(grid)]
    trees += [
        (at, _GREY if i % 4 == 3 else _RED) for i, at in enumerate(rng.permutation(apart)[:sick])
    ]
    boxes = []
    for at, colour in trees:
        light, cover = shapes[rng.integers(_SHAPES)]
        size = len(light)
        x, y = at + rng.integers(-11, 12, 2) - size // 2
        tint = np.array(colour) * rng.uniform(0.8, 1.1) * rng.uniform(0.96, 1.04, 3)
        patch = canvas[y + pad : y + pad + size, x + pad : x + pad + size]
        patch += cover * (light * tint - patch)
        if colour != _GREEN:
            boxes.append((x + 2, y + 2, x + size - 2, y + size - 2))
    canvas[::3, ::3] += 1  # perfectly flat ground would count as not flown
    pixels = canvas[pad:-pad, pad:-pad].clip(0, 255).astype(np.uint8)
    return pixels, np.array(boxes, float).reshape(-1, 4)


def place(metres: float) -> Affine:
    """Return the georeference of a drawing with pixels of this size, in hills of eastern China."""
    return Affine(metres, 0, 608_000, 0, -metres, 3_328_000)


def write_forest(path: Path, pixels: np.ndarray) -> None:
    """Save a drawn forest as a GeoTIFF."""
    write_drawing(path, pixels, place(PIXEL_METRES))


def write_drawing(path: Path, pixels: np.ndarray, at: Affine, bands: Sequence[str] = ()) -> None:
    """Save (height, width, bands) pixels as a GeoTIFF in `CRS`."""
    height, width, count = pixels.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, CRS, at, pixels.dtype, tiled=True, compress="lzw"
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
        if bands:
            file.descriptions = tuple(bands)


def draw_crown(rng: np.random.Generator, radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the brightness and opacity of tufted branches, lit from the upper left."""
    size, fine = 2 * radius + 4, 3
    layers = np.zeros((size * fine, size * fine, 2), np.float32)
    middle = np.full(2, size * fine / 2)
    for reach in np.linspace(1, 0.25, 48):
        angle = rng.uniform(0, 2 * np.pi)
        way = np.array([np.cos(angle), np.sin(angle)])
        for along in np.linspace(0.2, 1, 6):
            at = middle + way * along * reach * radius * fine * 0.92 + rng.normal(0, 3, 2)
            light = (1.2 - 0.45 * reach - 0.16 * along * way.sum()) * rng.uniform(0.7, 1.25)
            cv2.circle(layers, at.astype(int).tolist(), int(rng.integers(4, 9)), (light, 1.0), -1)
    small = cv2.resize(layers, (size, size), interpolation=cv2.INTER_AREA)
    return small[..., :1] / np.maximum(small[..., 1:], 1e-3), small[..., 1:]
