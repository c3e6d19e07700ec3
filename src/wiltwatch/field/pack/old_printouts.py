"""Sheets to print and carry: a route map, then a row a tree, in English and Chinese."""

import io
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from wiltwatch.field.pack.stops import PackCrs, Stop, in_parts, render
from wiltwatch.sheets.vocabulary import CREW_RESULTS
from wiltwatch.store.records import Picture

TREES_A_FILE = 1000
_MAP_SIZE = (900, 700)
_LABELS = 60


class SheetWriter:
    """Writes the sheets of one survey, for one crew after another."""

    def __init__(
        self, title: str, grid: PackCrs, overview: Picture | None, pictures: Mapping[int, bytes]
    ) -> None:
        self._title, self._grid, self._pictures = title, grid, pictures
        self._overview = overview and (Image.open(io.BytesIO(overview.jpeg)), overview.bounds)

    def write(self, folder: Path, stops: list[Stop]) -> None:
        """Write sheets.html, and further files where a browser would choke on one."""
        for name, part in in_parts(stops, TREES_A_FILE, "sheets"):
            shown = [stop.id for stop in part if stop.id in self._pictures]
            page = render(
                "old_sheets.html",
                title=self._title,
                grid=self._grid.name,
                stops=part,
                results=CREW_RESULTS,
                pictures={key: b64encode(self._pictures[key]).decode() for key in shown},
                map=self._route_map(part),
            )
            (folder / f"{name}.html").write_bytes(page)

    def _route_map(self, stops: list[Stop]) -> dict[str, Any]:
        points = np.array([(stop.x, stop.y) for stop in stops])
        low, high = points.min(axis=0), points.max(axis=0)
        pixel = max(((high - low) / _MAP_SIZE).max() * 1.15, 0.1)
        corner = (low + high) / 2 + np.multiply(_MAP_SIZE, (-pixel / 2, pixel / 2))
        places = ((points - corner) / (pixel, -pixel)).round().astype(int).tolist()
        labelled = np.unique(np.linspace(0, len(stops) - 1, _LABELS).round().astype(int))
        bar = float(f"{pixel * _MAP_SIZE[0] / 6:.1g}")
        return {
            "width": _MAP_SIZE[0],
            "height": _MAP_SIZE[1],
            "jpeg": self._ground(corner, pixel),
            "route": " ".join(f"{x},{y}" for x, y in places),
            "dots": "".join(f"M{x} {y}h0" for x, y in places),
            "dot": 9 if len(stops) <= 200 else 4,
            "labels": [(*places[row], stops[row].order) for row in labelled],
            "bar": round(bar / pixel),
            "bar_metres": f"{bar:g}",
        }

    def _ground(self, corner: np.ndarray, pixel: float) -> str:
        """Return the part of the overview under a map, as base64."""
        if not self._overview:
            return ""
        image, (west, _, east, north) = self._overview
        size = (east - west) / image.width
        left, top, step = (corner[0] - west) / size, (north - corner[1]) / size, pixel / size
        part = image.transform(
            _MAP_SIZE,
            Image.Transform.AFFINE,
            (step, 0, left, 0, step, top),
            Image.Resampling.BILINEAR,
            fillcolor="white",
        )
        part.save(buffer := io.BytesIO(), "JPEG", quality=70)
        return b64encode(buffer.getvalue()).decode()
