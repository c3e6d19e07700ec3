"""The ground that a survey's model cannot judge, and what becomes of the trees on it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import shapely

from wiltwatch.inference.crowns.ground import SMALLEST_REGION, SMALLEST_SHARE
from wiltwatch.store.records import OVERVIEW, Picture
from wiltwatch.survey.common.findings import Findings

_SMOOTHING = 5
"""Metres. Narrower strips and gaps are closed."""


def leave_unjudged(found: Findings, doubtful: shapely.Geometry) -> Findings:
    """Take the large regions of `doubtful` out of the coverage, with the detections on them."""
    unjudged = _large_regions(doubtful, found.coverage)
    if unjudged.is_empty:
        return found
    shapely.prepare(unjudged)
    kept = ~shapely.intersects_xy(unjudged, found.detections.centres())
    plants, keys = found.detections[kept], {OVERVIEW, *found.detections.ids[kept].tolist()}
    return replace(
        found,
        detections=plants,
        coverage=found.coverage.difference(unjudged),
        pictures=_KeptPictures(found.pictures, keys),
        measures={name: column[kept] for name, column in found.measures.items()},
        unjudged=unjudged,
    )


def _large_regions(doubtful: shapely.Geometry, imaged: shapely.Geometry) -> shapely.Geometry:
    closed = doubtful.buffer(_SMOOTHING, join_style="mitre").buffer(-_SMOOTHING, join_style="mitre")
    parts = shapely.get_parts(closed)
    large = parts[shapely.area(parts) >= min(SMALLEST_REGION, SMALLEST_SHARE * imaged.area)]
    # Widened a little, so that no sliver of coverage stays along the edge of the imagery.
    return shapely.union_all(large).simplify(1).buffer(2, join_style="mitre").intersection(imaged)


class _KeptPictures(Mapping[int, Picture]):
    """Some of the pictures, which stay on the disk until they are asked for."""

    def __init__(self, pictures: Mapping[int, Picture], keys: set[int]) -> None:
        self._pictures, self._keys = pictures, [key for key in pictures if key in keys]

    def __getitem__(self, key: int) -> Picture:
        return self._pictures[key]

    def __iter__(self) -> Iterator[int]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
