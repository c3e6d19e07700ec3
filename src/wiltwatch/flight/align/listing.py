"""The list of where each photo was placed, or why it was not."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wiltwatch.core.tables import write_csv
from wiltwatch.flight.align.refine import RefinedFlight
from wiltwatch.geo.crs import WGS84, reproject


def write_photo_list(path: Path, flight: RefinedFlight) -> None:
    """Write a CSV file with a row for each photo."""
    places = np.array([photo.pose.position[:2] for photo in flight.photos])
    columns = flight.photos, flight.matched, reproject(places, flight.crs, WGS84), flight.errors
    rows: list[Sequence[object]] = [
        (
            str(photo.path),
            "matched" if matched else "unmatched",
            *place.round(8).tolist(),
            *np.round([photo.height, photo.pose.heading, photo.pose.tilt, error], 1).tolist(),
        )
        for photo, matched, place, error in zip(*columns, strict=True)
    ]
    rows += [(str(item.path), f"left out: {item.reason}", *[""] * 6) for item in flight.left_out]
    header = ("photo", "state", "lon", "lat", "height_m", "heading", "tilt", "error_m")
    write_csv(path, header, rows)
