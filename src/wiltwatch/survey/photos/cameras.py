"""Store where each photo was taken from, so that the review page can show trees in the photos."""

import os
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wiltwatch.imagery.photos.camera import Camera, Pose
from wiltwatch.imagery.photos.flight import Photo
from wiltwatch.imagery.photos.terrain import Terrain

_MOST_CELLS = 128
"""The stored terrain has at most this many cells along a side."""


def flight_settings(photos: Sequence[Photo]) -> dict[str, Any]:
    """Return the settings `cameras` and `flown` of a survey of these placed photos."""
    folder = _common_folder([photo.path.absolute() for photo in photos])

    def name(path: Path) -> str:
        return (path.absolute().relative_to(folder) if folder else path.absolute()).as_posix()

    records = [
        {
            "file": name(photo.path),
            "bytes": photo.path.stat().st_size,
            "band_files": [name(path) for path in photo.band_files],
            "lens": astuple(photo.camera),
            "position": photo.pose.position.round(3).tolist(),
            "rotation": photo.pose.rotation.round(7).tolist(),
        }
        for photo in photos
    ]
    cameras = {
        "folder": {"path": str(folder.resolve() if folder else "")},
        "photos": records,
        "terrain": _terrain_record(photos[0].terrain),
    }
    first = min((photo.time for photo in photos if photo.time), default=None)
    return {"cameras": cameras, "flown": first and first.date().isoformat()}


def stored_photos(cameras: dict[str, Any], folder: Path) -> list[Photo]:
    """Return the photos that `flight_settings` stored, with their files in `folder`."""
    grid = cameras["terrain"]
    terrain = Terrain(np.array(grid["heights"], float), tuple(grid["corner"]), grid["cell"])
    photos = []
    for record in cameras["photos"]:
        width, height, fx, fy, cx, cy, distortion = record["lens"]
        camera = Camera(width, height, fx, fy, cx, cy, tuple(distortion))
        pose = Pose(np.array(record["position"]), np.array(record["rotation"]))
        bands = tuple(folder / name for name in record["band_files"])
        photos.append(Photo(folder / record["file"], camera, pose, terrain, band_files=bands))
    return photos


def _common_folder(paths: list[Path]) -> Path | None:
    if len({path.drive for path in paths}) > 1:
        return None
    return Path(os.path.commonpath([path.parent for path in paths]))


def _terrain_record(terrain: Terrain) -> dict[str, Any]:
    heights = terrain.heights.astype(float)
    step = -(-max(heights.shape) // _MOST_CELLS)
    if step > 1:
        heights = np.pad(heights, [(0, -side % step) for side in heights.shape], "edge")
        heights = cv2.resize(heights, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    corner = [float(edge) for edge in terrain.corner]
    return {"heights": heights.round(1).tolist(), "corner": corner, "cell": terrain.cell * step}
