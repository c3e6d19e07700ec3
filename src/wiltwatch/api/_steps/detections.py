"""Make a survey from another tool's detections, with or without their imagery."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.api._steps.new_survey import SurveySummary, areas_over, write_survey
from wiltwatch.core.files import file_digest
from wiltwatch.core.progress import Progress
from wiltwatch.core.spool import Spool
from wiltwatch.datasets.classes import class_key
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.area_file import AreaFile
from wiltwatch.field.detections.read import GivenDetections, read_detections
from wiltwatch.field.detections.settings import DetectionFile
from wiltwatch.imagery.mosaic.reader import VIEW, open_mosaic
from wiltwatch.imagery.photos.detect import is_photo_flight
from wiltwatch.survey.common.findings import Findings
from wiltwatch.survey.common.folder import check_output, staged_survey
from wiltwatch.survey.common.imagery_links import first_settings, origin_settings
from wiltwatch.survey.mosaic.given import picture_resolution, plan_given
from wiltwatch.survey.mosaic.run import run_plan
from wiltwatch.survey.mosaic.windows import footprint

_RIM_METRES = 10.0
_NOMINAL_RESOLUTION = 0.2
"""With no imagery, this sizes the plots and the smallest box that a person may draw."""
_LOW_SCORE = 0.1


def survey_detections(
    paths: Sequence[Path],
    folder: Path,
    detections: DetectionFile | str | Path,
    *,
    areas: AreaFile | str | Path | None,
    threshold: float | None,
    targets: Sequence[str] | None,
    bands: Sequence[str] | None,
    crs: str | None,
    terrain: Path | None,
    encoding: str | None,
    overwrite: bool,
    progress: Progress,
) -> SurveySummary:
    """Write an unreviewed survey. The arguments are those of `run_survey`."""
    said = detections if isinstance(detections, DetectionFile) else DetectionFile(detections)
    if threshold is not None and not 0 <= threshold <= 1:
        raise WiltwatchError(f"The threshold is {threshold:g}. Give a score from 0 to 1.")
    check_output(folder, overwrite)
    if not paths:
        if bands or crs or terrain:
            raise WiltwatchError(
                "--bands, --crs and --terrain describe imagery. Leave them out; the detections' "
                "coordinate system is given with --detections-crs."
            )
        given = read_detections(said, [], None, encoding)
        settings = first_settings(given.crs) | _settings(said, given, threshold, targets)
        return _without_imagery(folder, given, settings, areas, overwrite)
    if all(isinstance(path, Path) for path in paths) and is_photo_flight(paths):
        raise WiltwatchError(
            f"{paths[0]} is raw photos, and detections are placed only on a mosaic. Give the "
            "orthomosaic, or no imagery, or survey the photos with --model."
        )
    opened = partial(
        open_mosaic, paths, bands=bands, crs=crs, wanted=VIEW, terrain=terrain, tolerant=True
    )
    with opened() as mosaic:
        given = read_detections(said, mosaic.rasters, mosaic.crs, encoding)
        ground = footprint(mosaic)
    _check_on_imagery(Path(said.path), given, ground)
    settings = _settings(said, given, threshold, targets)
    outlines, remarks = areas_over(areas, given.crs.to_wkt(), ground)
    with (
        opened(resolution=picture_resolution(mosaic.resolution, given.plants)) as mosaic,
        staged_survey(folder, overwrite) as staged,
        closing(Spool(staged)) as scratch,
    ):
        plan = plan_given(mosaic, given.plants, settings["threshold"])
        found = replace(run_plan(mosaic, None, plan, scratch, progress), measures=given.columns)
        settings["notes"] += mosaic.notes
        settings |= origin_settings(mosaic, folder, bands, crs) | {"resolution": mosaic.resolution}
        return write_survey(staged, folder, found, settings, outlines, remarks)


def _without_imagery(
    folder: Path,
    given: GivenDetections,
    settings: dict[str, Any],
    areas: AreaFile | str | Path | None,
    overwrite: bool,
) -> SurveySummary:
    """Write the survey. The ground that the tool searched is not known, so it is estimated."""
    hull = shapely.convex_hull(shapely.linestrings(shapely.get_coordinates(given.plants.outlines)))
    ground = shapely.buffer(hull, _RIM_METRES, quad_segs=2)
    outlines, remarks = areas_over(areas, given.crs.to_wkt(), ground)
    settings |= {"resolution": _NOMINAL_RESOLUTION, "estimated_coverage": True}
    with staged_survey(folder, overwrite) as staged:
        found = Findings(given.plants, ground, {}, "", given.columns)
        return write_survey(staged, folder, found, settings, outlines, remarks)


def _check_on_imagery(path: Path, given: GivenDetections, ground: shapely.Geometry) -> None:
    shapely.prepare(ground)
    if not shapely.intersects(ground, given.plants.outlines).any():
        nearest = shapely.distance(ground, given.plants.outlines).min()
        raise WiltwatchError(
            f"No detection in {path} is on the imagery: the nearest is {nearest / 1000:,.1f} km "
            "away. Check that it is the right file and that x and y are not swapped, or name its "
            "CRS with --detections-crs."
        )


def _settings(
    said: DetectionFile,
    given: GivenDetections,
    threshold: float | None,
    targets: Sequence[str] | None,
) -> dict[str, Any]:
    """Return the settings that a model would give. By default every detection is listed."""
    path, scores = Path(said.path), given.plants.scores
    classes = sorted(set(given.plants.classes))
    notes = [f"The detections come from {path.name}. They are another tool's suggestions."]
    notes += given.notes
    if threshold is None:
        threshold = min(math.floor(scores.min() * 100) / 100, float(scores.min()))
        if low := np.count_nonzero(scores < _LOW_SCORE):
            notes.append(f"{low:,} of them score under {_LOW_SCORE}. --threshold lists fewer.")
    wanted = {class_key(name): name for name in targets or ()}
    if unknown := [name for key, name in wanted.items() if key not in map(class_key, classes)]:
        raise WiltwatchError(f"{path} has no class {unknown[0]!r}. It has {', '.join(classes)}.")
    if len(classes) > 1 and not wanted:
        notes.append("Every class is listed. --target picks those that a crew must visit.")
    return {
        "threshold": threshold,
        "classes": classes,
        "look_alikes": [name for name in classes if wanted and class_key(name) not in wanted],
        "model": {"name": path.name, "sha256": file_digest(path) if path.is_file() else ""},
        "whole_numbers": [name for name, column in given.columns.items() if _is_whole(column)],
        "notes": notes,
    }


def _is_whole(column: np.ndarray) -> bool:
    if column.dtype.kind != "f":
        return False
    values = np.nan_to_num(column)
    return bool((values % 1 == 0).all() and np.abs(values).max() < 2**53)
