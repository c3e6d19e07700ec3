"""Catch refined poses that fit their matches but that no aircraft could have had."""

from collections.abc import Sequence

import numpy as np

from wiltwatch.imagery.photos.flight import Photo

_PLACE_METRES, _PLACE_SHARE = 15.0, 0.2
"""A camera may move by the larger of this distance and this share of its height."""
_TURN, _GUESSED_TURN = 25.0, 50.0
"""Degrees by which its axis may swing, where its angles were recorded and where they were not."""
_SPIN = 45.0
_FOCAL_RATIO = 1.5
_CLEARANCE_METRES, _CLEARANCE_SHARE = 5.0, 0.25


def find_implausible(
    started: Sequence[Photo], adjusted: Sequence[Photo], matched: np.ndarray
) -> np.ndarray:
    """Return the matched photos that an adjustment has changed by more than records can err.

    One bad pose can distort the lens that all photos share, so poses are blamed first.
    """
    strayed = np.array([*map(_has_strayed, started, adjusted)]) & matched
    if strayed.any():
        return strayed
    zooms = np.array([b.camera.fx / a.camera.fx for a, b in zip(started, adjusted, strict=True)])
    return ~((zooms > 1 / _FOCAL_RATIO) & (zooms < _FOCAL_RATIO)) & matched


def grazes_surface(recorded: Photo, refined: Photo) -> bool:
    """Tell whether a camera that flew high now lies almost on the surface under it."""
    return not refined.height > min(_CLEARANCE_METRES, _CLEARANCE_SHARE * recorded.height)


def _has_strayed(start: Photo, end: Photo) -> bool:
    moved = np.linalg.norm(end.pose.position - start.pose.position)
    # The cosines of the angles through which the picture's right, down and forward have turned.
    right, _, forward = (start.pose.rotation * end.pose.rotation).sum(axis=0)
    swing = _TURN if start.has_angles else _GUESSED_TURN
    plausible = (
        moved < max(_PLACE_METRES, _PLACE_SHARE * start.height)
        and forward > np.cos(np.radians(swing))
        and right > np.cos(np.radians(max(_SPIN, swing)))
        and not end.sees_horizon
    )
    return not plausible
