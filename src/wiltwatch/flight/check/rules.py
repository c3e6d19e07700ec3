"""Judge a flight by the rules of aerial survey, and say which strips to fly again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.check.coverage import find_gaps, side_margins
from wiltwatch.flight.check.strips import Frames, Strip, find_strips, side_pairs
from wiltwatch.flight.quality import Quality
from wiltwatch.imagery.photos.flight import Flight, Photo

Measured = tuple[np.ndarray, np.ndarray]
"""The rows of photos, and a value for each. A row may repeat."""


@dataclass(frozen=True)
class FlightRules:
    """Limits in percent, degrees or metres. docs/flights.md says how each is measured."""

    forward_overlap: float = 53
    side_overlap: float = 15
    usual_tilt: float = 5
    tilt: float = 12
    rotation: float = 15
    curvature: float = 3
    height_step: float = 30
    height_range: float = 50
    height_error: float = 5
    boundary_cover: float = 50
    gaps: float = 0
    sharpness: float = 10
    relative_sharpness: float = 50
    washed_out: float = 20
    brightness: float = 25

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if isinstance(limit := getattr(self, name), bool) or not (
                isinstance(limit, int | float) and 0 <= limit < np.inf
            ):
                raise WiltwatchError(f"The rule {name} is {limit!r}. Give a number, 0 or more.")
            if name.endswith("overlap") and 0 < limit < 1:
                raise WiltwatchError(f"The rule {name} is a percentage. Give {100 * limit:g}.")


_UNITS = {"usual_tilt": "°", "tilt": "°", "rotation": "°", "gaps": " m²", "unreadable": ""}
_UNITS |= {"height_step": " m", "height_range": " m"}
_FLOORS = ("overlap", "cover", "sharpness", "brightness")
_USUAL = 0.9
"""The share of photos that must keep within the usual tilt."""


@dataclass(frozen=True)
class Verdict:
    """How a flight stands against one rule."""

    rule: str
    passed: bool | None
    """None where the flight or the caller gives nothing to measure."""
    worst: float | None
    limit: float
    is_floor: bool
    unit: str
    photos: list[Path]
    """Those that break the rule, or lie next to ground that does."""


@dataclass(frozen=True, eq=False)
class Inspection:
    """The verdicts, with what it takes to draw them."""

    verdicts: list[Verdict]
    strips: list[Strip]
    footprints: np.ndarray
    gaps: np.ndarray


def inspect_flight(
    flight: Flight,
    qualities: Sequence[Quality | None],
    rules: FlightRules,
    boundary: shapely.Geometry | None = None,
    design_height: float | None = None,
) -> Inspection:
    """Apply every rule to the recorded poses, and to each photo's measured quality."""
    photos, frames = flight.photos, Frames.of(flight.photos)
    strips, footprints = find_strips(frames), np.array([photo.footprint for photo in photos])
    sides = side_pairs(frames, strips)
    if boundary is not None:  # two arms of a site need not overlap
        shapely.prepare(boundary)
        sides = [p[shapely.intersects_xy(boundary, frames.centres[p].mean(axis=1))] for p in sides]
    measured: dict[str, list[Measured]] = {field.name: [] for field in fields(rules)}
    for strip, beside in zip(strips, sides, strict=True):
        for name, found in _along_strip(photos, frames, strip, beside, design_height):
            measured[name].append(found)
    for name, found in _in_pictures(qualities):
        measured.setdefault(name, []).append(found)
    if not strips:
        for name, found in _of_poses(photos, np.arange(len(photos)), design_height):
            measured[name].append(found)

    cover = shapely.union_all(footprints)
    steps = [np.column_stack([strip.rows[:-1], strip.rows[1:]]) for strip in strips]
    gaps = find_gaps(cover, frames, np.vstack([np.empty((0, 2), int), *sides, *steps]), boundary)
    index = shapely.STRtree(footprints)
    which, beside = index.query_nearest(shapely.buffer(gaps, 0.1))
    measured["gaps"] = [(np.append(beside, 0), np.append(shapely.area(gaps)[which], 0))]
    if boundary is not None and strips:
        points, margins = side_margins(cover, frames, max(strips, key=lambda s: s.length), boundary)
        nearest = shapely.STRtree(shapely.points(frames.centres)).nearest(shapely.points(points))
        measured["boundary_cover"] = [(nearest, margins)]
    verdicts = [_judge(name, found, rules, photos) for name, found in measured.items()]
    return Inspection(verdicts, strips, footprints, gaps)


def _along_strip(
    photos: Sequence[Photo], frames: Frames, strip: Strip, beside: np.ndarray, design: float | None
) -> Iterator[tuple[str, Measured]]:
    rows = strip.rows
    yield "forward_overlap", _both(rows, frames.overlap(rows[:-1], rows[1:], strip.along))
    yield "side_overlap", (beside[:, 0], frames.overlap(beside[:, 0], beside[:, 1], strip.across))
    # A camera may face forwards, backwards or sideways, but one way for the whole strip.
    axes = frames.axes[rows, 1]
    turns = np.degrees(np.arctan2(np.abs(axes @ strip.across), np.abs(axes @ strip.along)))
    turns = turns if np.median(turns) <= 45 else 90 - turns
    known = np.array([photos[row].has_angles for row in rows])
    yield "rotation", (rows[known], turns[known])
    sags = np.abs((frames.cameras[rows] - frames.cameras[rows[0]]) @ strip.across)
    yield "curvature", (rows, 100 * sags / strip.length)
    heights = np.array([photos[row].height for row in rows])
    yield "height_step", _both(rows, np.abs(np.diff(heights)))
    yield "height_range", (rows[[heights.argmin(), heights.argmax()]], np.full(2, np.ptp(heights)))
    yield from _of_poses(photos, rows, design)


def _of_poses(
    photos: Sequence[Photo], rows: np.ndarray, design: float | None
) -> Iterator[tuple[str, Measured]]:
    known = np.array([row for row in rows if photos[row].has_angles], int)
    for name in ("usual_tilt", "tilt"):
        yield name, (known, np.array([photos[row].pose.tilt for row in known]))
    if design:
        yield "height_error", (rows, np.abs([100 * photos[r].height / design - 100 for r in rows]))


def _both(rows: np.ndarray, values: np.ndarray) -> Measured:
    """Assign each value, which is measured between two consecutive photos, to both photos."""
    return np.concatenate([rows[:-1], rows[1:]]), np.tile(values, 2)


def _in_pictures(qualities: Sequence[Quality | None]) -> Iterator[tuple[str, Measured]]:
    unread = np.array([quality is None for quality in qualities])
    yield "unreadable", (np.arange(len(unread)), unread * unread.sum())
    if len(rows := np.flatnonzero(~unread)):
        for name in (field.name for field in fields(Quality)):
            yield name, (rows, np.array([getattr(own, name) for own in qualities if own]))
        sharp = np.array([quality.sharpness for quality in qualities if quality])
        yield "relative_sharpness", (rows, 100 * sharp / max(np.median(sharp), 1e-9))


def _judge(
    name: str, found: list[Measured], rules: FlightRules, photos: Sequence[Photo]
) -> Verdict:
    limit, is_floor, unit = getattr(rules, name, 0), name.endswith(_FLOORS), _UNITS.get(name, "%")
    if not any(len(rows) for rows, _ in found):
        return Verdict(name, None, None, limit, is_floor, unit, [])
    rows, values = (np.concatenate(parts) for parts in zip(*found, strict=True))
    values = values.round(1)  # so that a figure printed as the limit passes
    worst = values.min() if is_floor else values.max()
    if name == "usual_tilt":
        worst = np.quantile(values, _USUAL, method="inverted_cdf")
    passed = bool(worst >= limit if is_floor else worst <= limit)
    broken = np.unique(rows[values < limit if is_floor else values > limit])
    paths = [] if passed else [photos[row].path for row in broken]
    return Verdict(name, passed, float(worst), limit, is_floor, unit, paths)
