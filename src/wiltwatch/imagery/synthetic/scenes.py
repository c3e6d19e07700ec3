"""A drawn orchard, county and row of tomatoes, to practise on. Their disease is easy to see."""

import cv2
import numpy as np

from wiltwatch.imagery.synthetic.forest import draw_crown

ORCHARD_BANDS = ("Green", "Red", "RedEdge", "NIR")
_SOIL, _LEAVES = (0.14, 0.18, 0.21, 0.24), (0.08, 0.04, 0.26, 0.52)
_YELLOWED = (0.11, 0.07, 0.27, 0.38)
_TREE_SPACING = 48

COUNTY_BANDS = ("blue", "green", "red", "nir")
COVERS = {  # reflectance, and how grainy it is
    "healthy forest": ((0.025, 0.05, 0.03, 0.32), 0.12),
    "wilt": ((0.035, 0.055, 0.07, 0.21), 0.22),
    "farmland": ((0.05, 0.10, 0.08, 0.42), 0.03),
    "town": ((0.12, 0.14, 0.16, 0.20), 0.3),
    "water": ((0.05, 0.05, 0.03, 0.02), 0.01),
}
_COVER_SHARES = (0.46, 0.16, 0.16, 0.11, 0.11)

FRUIT = ("healthy", "rot")
_FRUIT_SPACING = 80


def draw_orchard(side: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the reflectance of `ORCHARD_BANDS`, each tree's x and y, and whether it is sick."""
    rng = np.random.default_rng(seed)
    shapes = [draw_crown(rng, int(rng.integers(15, 20))) for _ in range(16)]
    canvas = _mottle(rng, (side, side), 12, 0.07)[..., None] * np.array(_SOIL, np.float32)
    steps = slice(_TREE_SPACING // 2 + 2, side - _TREE_SPACING // 2 + 3, _TREE_SPACING)
    grid = np.mgrid[steps, steps].reshape(2, -1).T
    centres = (grid + rng.integers(-3, 1, grid.shape))[rng.random(len(grid)) > 0.04]
    sick = rng.random(len(centres)) < 0.18
    for (x, y), yellowed in zip(centres, sick, strict=True):
        light, cover = shapes[rng.integers(len(shapes))]
        tint = np.array(_YELLOWED if yellowed else _LEAVES) * rng.uniform(0.93, 1.07, 4)
        half = len(light) // 2
        patch = canvas[y - half : y + half, x - half : x + half]
        patch += cover * (light * tint - patch)
    return canvas, centres, sick


def draw_county(side: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the reflectance of `COUNTY_BANDS`, and the parcels' middles and places in `COVERS`.

    Each pixel belongs to the parcel whose middle is nearest.
    """
    rng = np.random.default_rng(seed)
    grid = np.mgrid[80:side:160, 80:side:160].reshape(2, -1).T
    middles = grid + rng.integers(-50, 51, grid.shape)
    kinds = rng.choice(len(COVERS), len(middles), p=_COVER_SHARES)
    marks = np.ones((side, side), np.uint8)
    marks[middles[:, 1], middles[:, 0]] = 0
    _, nearest = cv2.distanceTransformWithLabels(marks, cv2.DIST_L2, 5)
    colours, grain = (np.array(c, np.float32) for c in zip(*COVERS.values(), strict=True))
    kind_of, parcels = np.zeros(len(middles) + 1, int), np.asarray(nearest, int)
    kind_of[parcels[middles[:, 1], middles[:, 0]]] = kinds
    tints = colours[kind_of] * rng.uniform(0.9, 1.1, (len(kind_of), 4)).astype(np.float32)
    light = _mottle(rng, (side, side), 3, grain[kind_of][parcels]) * _mottle(rng, (side, side), 60)
    return tints[parcels] * light[..., None], middles, kinds


def with_clouds(reflectance: np.ndarray, seed: int) -> np.ndarray:
    """Return the same ground under broken cloud."""
    billows = _mottle(np.random.default_rng(seed), reflectance.shape[:2], 50, 1)
    return reflectance + np.clip(2 * billows - 2.4, 0, 1)[..., None] * (0.6 - reflectance)


def draw_tomatoes(width: int, height: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return RGB pixels of a row seen from the aisle, its fruits' boxes and places in `FRUIT`."""
    rng = np.random.default_rng(seed)
    pixels = np.full((height, width, 3), (34, 52, 32), np.uint8)
    for _ in range(width * height // 260):
        at, size = rng.integers((width, height)).tolist(), rng.integers((10, 5), (24, 10)).tolist()
        green = np.array((66, 128, 56)) * rng.uniform(0.55, 1.3) * rng.uniform(0.9, 1.1, 3)
        cv2.ellipse(pixels, at, size, rng.uniform(0, 180), 0, 360, green.tolist(), -1, cv2.LINE_AA)
    half = _FRUIT_SPACING // 2
    grid = np.mgrid[half : width - half + 1 : 2 * half, half : height - half + 1 : 2 * half]
    places = grid.reshape(2, -1).T[rng.random(grid[0].size) < 0.4]
    centres = places + rng.integers(-12, 13, places.shape)
    radii, kinds = rng.integers(17, 27, (len(places), 1)), (rng.random(len(places)) < 0.35) * 1
    for centre, (radius,), rotten in zip(centres, radii, kinds, strict=True):
        skin = np.array((215, rng.uniform(45, 130), 40))
        for step in np.linspace(0, 0.85, 10):  # ever smaller and brighter, toward the light
            _disc(
                pixels, centre - 0.35 * step * radius, radius * (1 - step), skin * (0.72 + step / 2)
            )
        if rotten:
            spot = centre + rng.uniform(-0.25, 0.25, 2) * radius
            _disc(pixels, spot, 0.6 * radius, np.array((112, 70, 36)))
            _disc(pixels, spot, 0.42 * radius, np.array((66, 42, 26)))
    return pixels, np.hstack([centres - radii, centres + radii]), kinds


def _disc(pixels: np.ndarray, centre: np.ndarray, radius: float, colour: np.ndarray) -> None:
    cv2.circle(pixels, centre.astype(int).tolist(), round(radius), colour.tolist(), -1, cv2.LINE_AA)


def _mottle(
    rng: np.random.Generator, shape: tuple[int, ...], grain: int, depth: float | np.ndarray = 0.06
) -> np.ndarray:
    """Return smooth noise around 1, with blotches about `grain` pixels wide."""
    coarse = rng.standard_normal([side // grain + 2 for side in shape], np.float32)
    noise = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.maximum(1 + depth * noise, 0.1)
