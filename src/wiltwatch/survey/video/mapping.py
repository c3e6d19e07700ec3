"""The plants of a video put on the map, with each counted once however often it was passed."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import shapely
from rasterio.crs import CRS

from wiltwatch.core.spool import Span, Spool
from wiltwatch.geo.boxes import Window, centres, touching_pairs
from wiltwatch.imagery.io.jpeg import from_jpeg
from wiltwatch.imagery.video.frames import Frame, frame_jpeg, shrink
from wiltwatch.imagery.video.route import Route
from wiltwatch.store.records import OVERVIEW, Picture, Plants
from wiltwatch.survey.common.findings import Findings
from wiltwatch.survey.common.thumbnails import CROWN_PICTURE, OVERVIEW_SIDE
from wiltwatch.survey.video.motion import Step, carry
from wiltwatch.survey.video.poses import Looks, Placing, route_points
from wiltwatch.survey.video.tracking import Track

PATROL_PLANT, PATROL_REACH = 0.3, 2.0
"""Metres across a plant that a robot saw, and from the robot within which it stands."""
_THUMBNAIL, _THUMBNAIL_TRAVEL = 320, 0.25

_NEAR, _FAR = 2.0, 3.5
"""In position errors: how far apart two sightings may lie alone, and if neighbours agree."""
_AGREE, _FEWEST = 0.5, 3
_NEIGHBOURS = (20.0, 30.0)
"""Pairs within so many position errors, and seconds, of each other are from the same two passes."""


@dataclass(frozen=True, slots=True)
class _Plant:
    id: int
    name: str
    stage: str
    score: float
    first: float
    last: float
    sightings: int
    look: int
    time: float
    box: np.ndarray
    window: Window
    picture: Span | None


@dataclass(frozen=True, eq=False)
class Mapped:
    """A video's findings, and what became of the plants that were counted in it."""

    findings: Findings
    same_as: dict[int, int]
    """The ids of those that were met again, and the id that each plant keeps."""


class VideoMap:
    """Gathers what the map needs while a video runs. Pictures wait on the disk."""

    def __init__(self, folder: Path, threshold: float, aerial: bool) -> None:
        self.looks, self._threshold, self._aerial = Looks(), threshold, aerial
        self._scratch = Spool(folder)
        self._plants: list[_Plant] = []
        self._thumbnails: dict[int, Span] = {}
        self._unjudged: set[int] = set()
        self._count, self._travel = 0, np.inf

    def add_look(self, frame: Frame, step: Step, judged: bool = True) -> None:
        """Note a look, and keep a small copy of it if it shows new ground."""
        self.looks.add(frame, step)
        size = np.array([frame.pixels.shape[1::-1]])
        moved = size if step.rigid is None else carry(step.rigid, size / 2) - size / 2
        self._travel += np.abs(moved / size).max()
        if self._aerial and self._travel >= _THUMBNAIL_TRAVEL:
            self._thumbnails[self._count] = self._store(shrink(frame.pixels, _THUMBNAIL))
            self._travel = 0
        if not judged:
            self._unjudged.add(self._count)
        self._count += 1

    def add_plant(self, track: Track, name: str, stage: str = "") -> None:
        """Note a track that has ended."""
        view = track.best
        assert view is not None
        picture = self._store(view.pixels) if track.score >= self._threshold / 2 else None
        seen = (track.first, track.last, track.sightings, view.look, view.time)
        self._plants.append(
            _Plant(track.id, name, stage, track.score, *seen, view.box.copy(), view.window, picture)
        )

    def from_above(self, placing: Placing, engine: str) -> Mapped | None:
        """Place each plant from its best view. Returns nothing if no look has a place."""
        sizes, grid = self.looks.table()[1], np.mgrid[0:1:9j, 0:1:5j].reshape(2, -1).T[:, ::-1]
        footprints = {}
        for look in np.flatnonzero(np.isfinite(placing.gain * placing.camera)).tolist():
            pixels = grid * sizes[look]
            points = carry(placing.matrix(look), pixels[placing.in_range(look, pixels)])
            footprints[look] = shapely.convex_hull(shapely.multipoints(points))
        if not footprints:
            return None
        coverage = shapely.simplify(shapely.union_all(list(footprints.values())), 0.2)
        plants = [p for p in self._plants if placing.in_range(p.look, centres(p.box[None]))[0]]
        plants.sort(key=lambda plant: (not plant.id, plant.id or -plant.score))
        ends = [carry(placing.matrix(plant.look), _axes(plant.box)) for plant in plants]
        points = np.array(ends).reshape(-1, 5, 2) @ (1, 1j)
        middle, looks = points[:, 0], [plant.look for plant in plants]
        width = np.sqrt(np.abs((points[:, 1] - points[:, 2]) * (points[:, 3] - points[:, 4])))
        # Off to the side, an error of heading or of the plant's height moves it too.
        error = np.hypot(placing.error[looks], 0.05 * np.abs(middle - placing.camera[looks]))
        seen = np.array([(plant.first, plant.last) for plant in plants]).reshape(-1, 2)
        counted = np.array([plant.id > 0 for plant in plants], bool)
        groups = same_plants(middle, np.maximum(error, width / 2), seen, counted)
        pictures = {OVERVIEW: self._overview(placing, footprints, coverage.bounds)}
        mapped = self._findings(
            plants, groups, middle, width, error, coverage, engine, pictures, placing
        )
        if not self._unjudged:
            return mapped
        judged = shapely.union_all([footprints[n] for n in footprints.keys() - self._unjudged])
        found = replace(mapped.findings, coverage=coverage & judged, unjudged=coverage - judged)
        return replace(mapped, findings=found)

    def from_patrol(self, route: Route, crs: CRS, engine: str) -> Mapped | None:
        """Place each plant where the robot was as it passed."""
        path = route_points(route, self.looks.table()[0], crs)
        known = np.unique(path[np.isfinite(path)].round(1), return_index=True)[1]
        if not len(known):
            return None
        path = path[np.isfinite(path)][np.append(np.sort(known), -1)]
        line = shapely.simplify(shapely.LineString(np.column_stack([path.real, path.imag])), 0.2)
        plants = sorted(self._plants, key=lambda plant: (not plant.id, plant.id or -plant.score))
        middle = route_points(route, np.array([plant.time for plant in plants]), crs)
        plants = [plant for plant, at in zip(plants, middle, strict=True) if np.isfinite(at)]
        width, error = np.full((2, len(plants)), [[PATROL_PLANT], [PATROL_REACH]])
        groups, coverage = [[row] for row in range(len(plants))], line.buffer(PATROL_REACH)
        middle = middle[np.isfinite(middle)]
        return self._findings(plants, groups, middle, width, error, coverage, engine, {}, None)

    def close(self) -> None:
        """Remove the pictures that waited."""
        self._scratch.close()

    def _findings(
        self,
        plants: list[_Plant],
        groups: list[list[int]],
        middle: np.ndarray,
        width: np.ndarray,
        error: np.ndarray,
        coverage: shapely.Geometry,
        engine: str,
        pictures: dict[int, Picture],
        placing: Placing | None,
    ) -> Mapped:
        """Return the findings. A counted plant keeps its first id, and fainter ones get new ids."""
        spare, rows = max((plant.id for plant in self._plants), default=0), []
        same_as: dict[int, int] = {}
        for group in groups:
            key = plants[group[0]].id or (spare := spare + 1)
            same_as |= {plants[row].id: key for row in group[1:] if plants[row].id}
            row = max(group, key=lambda row: (plants[row].id > 0, plants[row].score))
            best, at = plants[row], np.average(middle[group], weights=error[group] ** -2.0)
            if best.picture:
                pictures[key] = self._crown(best, placing, middle[row], at)
            half, sightings = width[row] / 2 * (1 + 1j), sum(plants[r].sightings for r in group)
            box = np.array([at - half, at + half]).view(float).round(3)
            rows.append((key, shapely.box(*box), best.name, best.score, sightings, row))
        ids, outlines, names, scores, views, chosen = (
            np.array([row[column] for row in rows], kind)
            for column, kind in enumerate((np.int64, object, object, float, float, np.intp))
        )
        seconds = np.array([plants[row].time for row in chosen]).round(2)
        measures = {"views": views, "seconds": seconds, "error_m": error[chosen].round(1)}
        if any(plant.stage for plant in plants):
            measures["stage"] = np.array([plants[row].stage for row in chosen], object)
        found = Findings(Plants(ids, outlines, names, scores), coverage, pictures, engine, measures)
        return Mapped(found, same_as)

    def _crown(self, plant: _Plant, placing: Placing | None, seen: complex, at: complex) -> Picture:
        """Turn a plant's picture north up, about its place. A robot's is left as it is."""
        assert plant.picture is not None
        pixels, window = self._load(plant.picture), np.array(plant.window)
        if placing is None:
            half = window[2:] / np.sqrt(np.prod(plant.box[2:] - plant.box[:2])) * PATROL_PLANT / 2
            spot = np.array([at.real, at.imag])
            return Picture(frame_jpeg(pixels), (*(spot - half).tolist(), *(spot + half).tolist()))
        to_map = placing.matrix(plant.look)
        left, right = carry(to_map, _axes(plant.box)[1:3]) @ (1, 1j)
        half = abs(right - left) / (plant.box[2] - plant.box[0]) * window[2:].max() / 2
        side, corner = min(CROWN_PICTURE[1], max(pixels.shape)), seen + half * (-1 + 1j)
        to_canvas = _canvas(corner.real, corner.imag, 2 * half / side)
        pixels = _warp(pixels, to_canvas @ to_map, window, (side, side))
        bounds = (at.real - half, at.imag - half, at.real + half, at.imag + half)
        return Picture(frame_jpeg(pixels), bounds)

    def _overview(
        self, placing: Placing, footprints: dict[int, shapely.Geometry], bounds: tuple[float, ...]
    ) -> Picture:
        west, south, east, north = bounds
        metres = max(east - west, north - south) / OVERVIEW_SIDE
        width, height = (int(np.ceil(n / metres)) for n in (east - west, north - south))
        canvas, sizes = np.zeros((height, width, 3), np.uint8), self.looks.table()[1]
        for look in sorted(self._thumbnails.keys() & footprints.keys()):
            ground = shapely.get_coordinates(footprints[look])
            outline = (ground - (west, north)) / (metres, -metres)
            x, y, across, down = cv2.boundingRect(outline.clip(0).astype(np.int32))
            part = canvas[y : y + down, x : x + across]
            if part.size:
                to_part = _canvas(west + x * metres, north - y * metres, metres)
                pixels, window = self._load(self._thumbnails[look]), np.r_[0, 0, sizes[look]]
                pixels = _warp(pixels, to_part @ placing.matrix(look), window, part.shape[1::-1])
                inside = np.zeros(part.shape[:2], np.uint8)
                cv2.fillConvexPoly(inside, (outline - (x, y)).astype(np.int32), 1)
                cv2.copyTo(
                    pixels, cv2.erode(inside, np.ones((5, 5), np.uint8), borderValue=(0,)), part
                )
        drawn = (west, north - height * metres, west + width * metres, north)
        return Picture(frame_jpeg(canvas), drawn)

    def _store(self, pixels: np.ndarray) -> Span:
        return self._scratch.put(frame_jpeg(pixels))

    def _load(self, stored: Span) -> np.ndarray:
        return from_jpeg(self._scratch.get(stored), bgr=True)


def _axes(box: np.ndarray) -> np.ndarray:
    """Return the middle of a box, and those of its left, right, top and bottom."""
    (left, top, right, bottom), (x, y) = box, centres(box)
    return np.array([(x, y), (left, y), (right, y), (x, top), (x, bottom)], float)


def _canvas(west: float, north: float, metres: float) -> np.ndarray:
    """Return the matrix from the map to OpenCV's pixels, which count from a pixel's centre."""
    return np.array([[1, 0, -west - metres / 2], [0, -1, north - metres / 2], [0, 0, metres]])


def _warp(
    pixels: np.ndarray, matrix: np.ndarray, window: np.ndarray, size: tuple[int, ...]
) -> np.ndarray:
    """Warp a picture of a frame's window, by a matrix that takes the frame's pixels."""
    (x, y), (wide, tall) = window[:2], window[2:] / pixels.shape[1::-1]
    to_frame = np.array([[wide, 0, x + wide / 2], [0, tall, y + tall / 2], [0, 0, 1]])
    return cv2.warpPerspective(pixels, matrix @ to_frame, size)


def same_plants(
    places: np.ndarray, errors: np.ndarray, seen: np.ndarray, counted: np.ndarray
) -> list[list[int]]:
    """Group the rows that are one plant: close together, and never in view at the same time.

    `places` are complex, and `seen` is (n, 2) first and last times. A tilted camera or a late fix
    shifts a whole pass, so the pairs whose offset their neighbours share are joined first.
    """
    half = errors * _FAR / 2 * (1 + 1j)
    first, second = touching_pairs(np.column_stack([places - half, places + half]).view(float))
    later = seen[first, 0] > seen[second, 0]
    first, second = np.where(later, second, first), np.where(later, first, second)
    offset = (places[second] - places[first]) / (errors[first] + errors[second]) * 2
    apart, faint = np.abs(offset), 2 - counted[first].astype(int) - counted[second]
    support, voting = np.zeros(len(first)), (faint == 0) & (seen[first, 1] < seen[second, 0])
    if voting.any():
        at = places[first[voting]] / (_NEIGHBOURS[0] * np.median(errors))
        when = [seen[rows[voting]].mean(axis=1) / _NEIGHBOURS[1] for rows in (first, second)]
        support[voting] = _support(np.column_stack([at.real, at.imag, *when]), offset[voting])
    order = np.lexsort((apart, -support, faint))
    groups = [[row] for row in range(len(places))]
    for pair in order[((apart <= _NEAR) | (support > 0))[order]]:
        one, other = groups[first[pair]], groups[second[pair]]
        together = (seen[one, :1] <= seen[other, 1]) & (seen[one, 1:] >= seen[other, 0])
        if apart[pair] < 0.3:  # a faint box on the very spot of a plant is that plant
            together &= np.outer(counted[one], counted[other])
        if one is not other and not together.any():
            one += other
            for row in other:
                groups[row] = one
    return [sorted(group) for row, group in enumerate(groups) if row == min(group)]


def _support(where: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Count the neighbours that share each pair's offset; 0 if another offset has far more."""
    from scipy.spatial import KDTree  # only now, or every watch would start slowly

    one, other = KDTree(where).query_pairs(1, np.inf, output_type="ndarray").T
    one, other = np.append(one, other), np.append(other, one)
    votes = 1 + np.bincount(one, np.abs(offset[one] - offset[other]) < _AGREE, len(where))
    # Rivals must be close by, since votes thin out towards the end of a pass.
    most, close = votes.copy(), np.abs(where[one] - where[other]).max(axis=1) < 0.25
    np.maximum.at(most, one[close], votes[other[close]])
    return np.where((votes >= _FEWEST) & (votes >= most / 2), votes, 0)
