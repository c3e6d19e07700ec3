"""A detector run over a flight's photos, and the views of each tree joined."""

from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.threads import map_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.align.refine import RefinedFlight, refine_flight
from wiltwatch.flight.align.ties import rows_by
from wiltwatch.geo.boxes import Detections
from wiltwatch.imagery.photos.flight import Flight, LeftOut, Photo
from wiltwatch.inference.card import MAX_SCALE, Card, Model
from wiltwatch.inference.crowns.ground import count_verdicts, judge_ground, refusal
from wiltwatch.inference.crowns.stages import stage_names, stage_numbers
from wiltwatch.inference.decode import MIN_SCORE, suppress
from wiltwatch.inference.engine import Engine, open_engine
from wiltwatch.inference.tiling import detect_picture
from wiltwatch.store.records import OVERVIEW, Picture, Plants
from wiltwatch.survey.common.findings import Findings
from wiltwatch.survey.common.resume import ResumeLog
from wiltwatch.survey.common.unjudged import leave_unjudged
from wiltwatch.survey.photos.cache import COPY_SIDE, Copies
from wiltwatch.survey.photos.cameras import flight_settings
from wiltwatch.survey.photos.doubtful import doubtful_ground
from wiltwatch.survey.photos.merge_views import MergedTrees, merge_views
from wiltwatch.survey.photos.thumbnails import crown_picture, overview

_SCALE_STEP = 1.1
"""Photos are resized in steps, since the engine compiles for each size."""


@dataclass(frozen=True, eq=False)
class FlightFindings:
    """What a flight shows, and the flight as it was placed."""

    found: Findings
    flight: RefinedFlight


class _Look(NamedTuple):
    """What one photo shows."""

    found: Detections
    stages: np.ndarray
    verdicts: np.ndarray
    """A `CellKind` for each cell, or none if the model does not check the ground."""


def survey_flight(
    flight: Flight,
    model: Model,
    resolution: float,
    threshold: float,
    control: Path | None,
    journal: ResumeLog,
    progress: Progress = silent,
    encoding: str | None = None,
) -> FlightFindings:
    """Find every candidate, with the network seeing `resolution` metres a pixel."""
    copies = Copies(flight, model.card, resolution, journal)
    placed = refine_flight(
        flight, control=control, encoding=encoding, features=copies.features, progress=progress
    )
    engine = open_engine(model, len(placed.photos))
    placed, looks = _detect(placed, copies, engine, model.card, resolution, progress)
    verdicts = [look.verdicts for look in looks]
    name = f"The flight in {placed.photos[0].path.parent}"
    if reason := refusal(name, np.sum([count_verdicts(own) for own in verdicts], axis=0)):
        journal.forget()
        raise WiltwatchError(reason)
    trees = merge_views(placed, [look.found for look in looks])
    kept = suppress(trees.found, model.card.drops_nested)[0]
    kept = kept[trees.found.scores[kept] >= MIN_SCORE]
    found = trees.found[kept]
    outlines = shapely.box(*found.boxes.round(3).T)
    classes = np.array(model.card.classes, object)[found.labels]
    plants = Plants(np.arange(1, len(kept) + 1), outlines, classes, found.scores.round(4))

    footprints = np.array([photo.footprint for photo in placed.photos])
    ids = np.zeros(len(trees.found), int)
    ids[kept] = np.where(trees.top_scores[kept] >= threshold / 2, plants.ids, 0)
    groups = rows_by(np.where(ids > 0, trees.best, len(footprints)), len(footprints) + 1)
    work = list(zip(placed.photos, groups, strict=False))
    drawn = map_threads(partial(_crowns, copies, trees), work, "Drawing crowns", progress)
    pictures = {int(ids[row]): picture for own in drawn for row, picture in own.items()}
    finest = float(np.median([p.resolution * p.camera.width for p in placed.photos])) / COPY_SIDE
    pictures[OVERVIEW] = overview(placed.photos, copies.colours, shapely.bounds(footprints), finest)
    measures = {
        "views": trees.views[kept],
        "photos": trees.photos[kept],
        "best_photo": _names(placed.photos)[trees.best[kept]],
        "error_m": trees.errors[kept].round(1),
        "above_takeoff_m": trees.heights[kept].round(1),
    }
    if model.card.crowns:
        stages = np.concatenate([look.stages for look in looks])
        measures["stage"] = stage_names(stages[trees.best_boxes[kept]])
    # A crown at the very edge may be out of the frame, and must not count as gone next season.
    rim = min(model.card.box_pixels[1] * model.card.scale * resolution, finest * COPY_SIDE / 10)
    ground = shapely.union_all(footprints).buffer(-rim, join_style="mitre").simplify(0.1)
    coverage = shapely.union_all([ground, *outlines[plants.scores >= threshold]])
    settings = flight_settings(placed.photos)
    findings = Findings(plants, coverage, pictures, engine.name, measures, settings)
    doubtful = doubtful_ground(placed.photos, verdicts)
    return FlightFindings(leave_unjudged(findings, doubtful), placed)


def _detect(
    flight: RefinedFlight,
    copies: Copies,
    engine: Engine,
    card: Card,
    resolution: float,
    progress: Progress,
) -> tuple[RefinedFlight, list[_Look]]:
    """Return the flight without its unreadable or groundless photos, and each photo's boxes."""
    photos = flight.photos
    scales = np.array([_resolution(photo) for photo in photos]) / resolution
    usual = np.nanmedian(scales)
    steps = np.round(np.log(scales / usual) / np.log(_SCALE_STEP))
    scales = np.minimum(usual * _SCALE_STEP**steps, MAX_SCALE)

    def boxes(photo: Photo, scale: float) -> tuple[np.ndarray, ...] | None:
        if (pixels := copies.bands(photo, scale)) is None:
            return None
        size = photo.camera.width, photo.camera.height
        found = detect_picture(engine, card, card.inputs(pixels), size)
        stages, verdicts = np.zeros(len(found), np.uint8), np.zeros((0, 0), np.uint8)
        if card.crowns:
            stages = stage_numbers(pixels, found.boxes * scale)
        if card.checks_ground:
            verdicts = judge_ground(card, pixels)
        return *astuple(found), stages, verdicts

    def detect(number: int) -> _Look | LeftOut:
        photo, scale = photos[number], float(scales[number])
        if np.isnan(scale):
            return LeftOut(photo.path, "on or below the ground")
        arrays = copies.remember(photo, ("boxes", engine.name, scale), partial(boxes, photo, scale))
        if not arrays:
            return LeftOut(photo.path, "unreadable")
        return _Look(Detections(*arrays[:3]), *arrays[3:])

    order = np.argsort(scales, kind="stable")
    results = map_threads(detect, order.tolist(), "Detecting", progress)
    results = [results[place] for place in np.argsort(order)]
    out = [result for result in results if isinstance(result, LeftOut)]
    if len(out) == len(photos):
        raise WiltwatchError(
            f"No photo can be used: {out[0].path} is {out[0].reason}. Copy the photos again."
        )
    good = np.array([isinstance(result, _Look) for result in results])
    flight = replace(
        flight,
        photos=list(compress(photos, good)),
        left_out=flight.left_out + out,
        matched=flight.matched[good],
        errors=flight.errors[good],
    )
    return flight, [result for result in results if isinstance(result, _Look)]


def _resolution(photo: Photo) -> float:
    """Return the metres a pixel over most of what a photo shows, or NaN if it shows no ground."""
    shares = (np.mgrid[:4, :4].reshape(2, -1).T + 0.5) / 4
    seen = photo.to_ground(shares * (photo.camera.width, photo.camera.height))
    depths = (seen - photo.pose.position) @ photo.pose.rotation[:, 2]
    return float(np.median(depths)) / photo.camera.fx


def _crowns(
    copies: Copies, trees: MergedTrees, job: tuple[Photo, np.ndarray]
) -> dict[int, Picture]:
    photo, rows = job
    pixels = copies.colours(photo) if len(rows) else np.empty(0)
    return {i: crown_picture(photo, pixels, trees.found.boxes[i], trees.heights[i]) for i in rows}


def _names(photos: list[Photo]) -> np.ndarray:
    """Name the files, with their folders where a camera has used a name twice."""
    twice = len({photo.path.name for photo in photos}) < len(photos)
    parts = 2 if twice else 1
    return np.array(["/".join(photo.path.parts[-parts:]) for photo in photos], object)
