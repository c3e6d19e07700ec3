"""Survey a flight's raw photos, without stitching them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely
from rasterio.errors import RasterioError

from wiltwatch.api._steps.new_survey import SurveySummary, areas_over, model_settings, write_survey
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.tables import write_csv
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.imagery.io.opening import open_quietly, source_of
from wiltwatch.imagery.mosaic.raster import RASTER_SUFFIXES
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.inference.card import MAX_SCALE, Model, check_resolution
from wiltwatch.survey.common.folder import check_output, resumable_survey, resume_remarks
from wiltwatch.survey.common.imagery_links import first_settings
from wiltwatch.survey.common.resolution import guess_resolution
from wiltwatch.survey.common.resume import job_key

if TYPE_CHECKING:
    from wiltwatch.field.area_file import AreaFile
    from wiltwatch.flight.align.refine import RefinedFlight
    from wiltwatch.imagery.photos.flight import Flight

PHOTOS_CSV = "photos.csv"
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".tif", ".tiff")
_SAMPLE = 12


def is_photo_flight(paths: Sequence[Path]) -> bool:
    """Tell, from a few headers, whether these files and folders are a camera's photos.

    A georeferenced raster among them, or directly in a folder, makes them a mosaic.
    """
    inside = (f for p in paths for f in p.glob("[!.]*") if f.suffix.lower() in RASTER_SUFFIXES)
    rasters = chain(
        (p for p in paths if p.suffix.lower() in _PHOTO_SUFFIXES and p.is_file()), inside
    )
    if any(map(_is_georeferenced, islice(rasters, _SAMPLE))):
        return False
    files = (f for p in paths for f in (p.rglob("[!.]*") if p.is_dir() else [p]))
    photos = (f for f in files if f.suffix.lower() in _PHOTO_SUFFIXES)
    return any(map(_is_from_camera, islice(photos, 10 * _SAMPLE)))


def survey_photos(
    paths: Sequence[Path],
    folder: Path,
    *,
    model: Model,
    threshold: float | None = None,
    areas: "AreaFile | str | Path | None" = None,
    model_resolution: float | None = None,
    terrain: str | Path | None = None,
    takeoff: float | tuple[float, float] | None = None,
    height: float | None = None,
    aircraft_yaw: bool = False,
    control: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> SurveySummary:
    """Find the trees in overlapping photos, each once, and write a survey folder.

    Args:
        paths: Photos or raw multispectral captures, or folders of them.
        folder: The folder to write in.
        model: A detector.
        threshold: The least score of a listed tree; by default the model's own.
        areas: Compartments or plots to count the trees by.
        model_resolution: Metres a pixel of the model's training pictures, in place of its card's.
        terrain: A raster of the ground's elevation. It needs `takeoff`.
        takeoff: The take-off point's elevation in `terrain`, or its (lon, lat).
        height: The flying height above take-off, in place of the recorded one.
        aircraft_yaw: Start from the aircraft's yaw, not the gimbal's.
        control: Ground control points: OpenDroneMap's gcp_list.txt, or a sheet.
        overwrite: Replace a survey in `folder`, unless anything has been recorded in it.
        progress: Told of each photo.
    """
    from wiltwatch.imagery.photos.flight import (
        read_flight,  # only now, so that a mosaic's survey is quick
    )
    from wiltwatch.survey.photos.run import survey_flight

    card, threshold = model.card, model.card.threshold_or_own(threshold)
    if not card.kind.gives_boxes:
        raise WiltwatchError(
            f"{model.folder} is not a detector of boxes, and only those run on raw photos. Join "
            f'them first, and survey the result: wiltwatch flight mosaic "{paths[0]}" -o mosaic.tif'
        )
    check_resolution(model_resolution)
    check_output(folder, overwrite)
    flight = read_flight(
        paths,
        multispectral=bool(set(card.sources or RGB) - set(RGB)) or None,
        terrain=Path(terrain) if terrain else None,
        takeoff=takeoff,
        height=height,
        aircraft_yaw=aircraft_yaw,
        progress=progress,
    )
    seen_at, notes = _resolution(flight, model, model_resolution)
    crs = flight.crs.to_wkt(version="WKT2_2019")
    ground = shapely.union_all([photo.footprint for photo in flight.photos]) if areas else None
    outlines, remarks = areas_over(areas, crs, ground)
    job = job_key(model, "photos", seen_at, threshold)
    with resumable_survey(folder, overwrite, job) as (staged, journal):
        marks = Path(control) if control else None
        run = survey_flight(flight, model, seen_at, threshold, marks, journal, progress)
        remarks += resume_remarks(journal)
        _write_photos(staged / PHOTOS_CSV, run.flight)
        settings = {
            **first_settings(flight.crs),
            "photos": {"paths": [str(p.resolve()) for p in paths], "used": len(run.flight.photos)},
            "notes": [*notes, *_left_out(run.flight), *run.flight.notes],
            **model_settings(model, seen_at, threshold),
        }
        return write_survey(staged, folder, run.found, settings, outlines, remarks)


def _resolution(flight: "Flight", model: Model, given: float | None) -> tuple[float, list[str]]:
    """Return the metres a pixel that the network sees, and how that was judged."""
    native, notes = float(np.median([photo.resolution for photo in flight.photos])), []
    resolution = given or model.card.resolution
    if resolution is None:
        resolution, note = guess_resolution(model.card, native)
        notes.append(note)
    if native * model.card.scale / resolution > MAX_SCALE:
        raise WiltwatchError(
            f"{flight.photos[0].path} has pixels of {native:.2g} m, too coarse for a model "
            f"trained at {resolution:g} m. Use the full-size photos, or fly lower."
        )
    return resolution / model.card.scale, notes


def _left_out(flight: "Flight") -> list[str]:
    from wiltwatch.flight.align.refine import name_some

    reasons = defaultdict(list)
    for item in flight.left_out:
        reasons[item.reason].append(item.path)
    return [f"Left out, {reason}: {name_some(paths)}." for reason, paths in reasons.items()]


def _write_photos(path: Path, flight: "RefinedFlight") -> None:
    """List where each photo was placed, or why it was not."""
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


def _is_georeferenced(path: Path) -> bool:
    with suppress(RasterioError, WiltwatchError), open_quietly(source_of(path)) as file:
        return not file.transform.is_identity or bool(file.rpcs)
    return False


def _is_from_camera(path: Path) -> bool:
    from wiltwatch.imagery.photos.tags import read_tags

    with suppress(WiltwatchError):
        tags = read_tags(path)
        return bool(tags.place or tags.number("FocalLength", "FocalLengthIn35mmFilm"))
    return False
