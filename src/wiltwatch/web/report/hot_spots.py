"""Find the places where many listed trees stand close together."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

HOT_SPOTS = 6
_LEAST_RADIUS_METRES = 25
_LEAST_TREES = 3
_STARTS = 40


@dataclass(frozen=True)
class HotSpot:
    """A circle with many trees in it."""

    centre: tuple[float, float]
    radius: float
    trees: int


def hot_spots(centres: np.ndarray, ground: shapely.Geometry) -> list[HotSpot]:
    """Return the fullest circles that do not overlap, in order, sized to suit the ground."""
    if not len(centres):
        return []
    radius = max(_LEAST_RADIUS_METRES, round_down(math.sqrt(ground.area) / 15))
    places = centres @ (1, 1j)
    _, cell, counts = np.unique(
        np.floor(centres / radius) @ (1, 1j), return_inverse=True, return_counts=True
    )
    circles = []
    for start in np.argsort(-counts, kind="stable")[:_STARTS]:
        middle = places[cell == start].mean()
        near = places[abs(places - middle) <= 3 * radius]
        for _ in range(2):  # move off the grid, to where the trees are densest
            middle = near[abs(near - middle) <= radius].mean()
        circles.append((int((abs(near - middle) <= radius).sum()), complex(middle)))
    spots: list[HotSpot] = []
    for trees, middle in sorted(circles, key=lambda circle: -circle[0]):
        apart = all(abs(middle - complex(*spot.centre)) >= 2 * radius for spot in spots)
        if apart and trees >= _LEAST_TREES:
            spots.append(HotSpot((middle.real, middle.imag), radius, trees))
    return spots[:HOT_SPOTS]


def round_down(length: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that is not above `length`."""
    power = 10.0 ** math.floor(math.log10(length))
    return power * max(digit for digit in (1, 2, 5) if digit * power <= length * 1.0001)
