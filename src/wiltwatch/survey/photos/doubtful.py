"""The ground that the model cannot judge, by a vote of the photos that show it."""

from collections.abc import Sequence

import numpy as np
import shapely

from wiltwatch.imagery.photos.flight import Photo
from wiltwatch.inference.crowns.ground import CellKind

SQUARE = 8
"""Metres along a square of ground that gets one vote."""
_STEP = 2
"""Every so many cells of a photo are placed on the ground."""


def doubtful_ground(photos: Sequence[Photo], verdicts: Sequence[np.ndarray]) -> shapely.Geometry:
    """Return the squares that are mostly not judged. `verdicts` has each photo's cells."""
    if not any((own > CellKind.JUDGED).any() for own in verdicts):
        return shapely.Polygon()
    votes = [_votes(photo, own) for photo, own in zip(photos, verdicts, strict=True)]
    places, doubts = map(np.concatenate, zip(*votes, strict=True))
    squares, square_of = np.unique(places, return_inverse=True)
    squares = squares[np.bincount(square_of, doubts) > np.bincount(square_of) / 2] * SQUARE
    west, south = squares.real, squares.imag
    return shapely.union_all(shapely.box(west, south, west + SQUARE, south + SQUARE))


def _votes(photo: Photo, verdicts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the square that each cell shows, as a complex number, and whether it is doubtful."""
    rows, columns = np.array(np.nonzero(verdicts[::_STEP, ::_STEP])) * _STEP
    cell = np.divide((photo.camera.width, photo.camera.height), verdicts.shape[::-1])
    ground = photo.to_ground((np.column_stack([columns, rows]) + 0.5) * cell)[:, :2]
    shown = np.isfinite(ground).all(axis=1)
    return (ground[shown] // SQUARE) @ (1, 1j), verdicts[rows, columns][shown] > CellKind.JUDGED
