"""Survey an orthomosaic."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import shapely

from wiltwatch.api.checks import check_resolution, threshold_for
from wiltwatch.api.views import write_views
from wiltwatch.errors import WiltwatchError
from wiltwatch.files import as_paths, staged_files
from wiltwatch.imagery.mosaic import Mosaic, open_mosaic
from wiltwatch.imagery.raster import apply
from wiltwatch.inference.card import Model, load_model
from wiltwatch.progress import Progress, silent
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import SURVEY_FILE, TREES_CSV, Areas
from wiltwatch.store.survey import open_survey
from wiltwatch.survey.orthomosaic import survey_mosaic
from wiltwatch.survey.resolution import guess_resolution
from wiltwatch.web.links import origin_settings

if TYPE_CHECKING:
    from wiltwatch.field.area_file import AreaFile


@dataclass(frozen=True)
class SurveySummary:
    """What `run_survey` found. `open_survey(folder)` gives the trees themselves."""

    folder: Path
    trees: int
    by_class: dict[str, int]
    hectares: float
    """The ground that was imaged."""
    threshold: float
    engine: str
    notes: list[str]


def run_survey(
    imagery: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    model: str | Path | None = None,
    areas: "AreaFile | str | Path | None" = None,
    threshold: float | None = None,
    resolution: float | None = None,
    bands: Sequence[str] | None = None,
    crs: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> SurveySummary:
    """Find the trees in one or more rasters, and write a survey folder.

    Args:
        imagery: Georeferenced rasters or folders of them. They may adjoin or overlap.
        output: The folder to write in.
        model: A model's folder, or a bundled model's name.
        areas: Compartments or plots to count the trees by. They are checked before the slow work.
        threshold: The least score of a listed tree; by default the model's own.
        resolution: Metres a pixel of the model's training pictures, in place of its card's.
        bands: A name for each band of the rasters, where they name none or name them wrongly.
        crs: The coordinate system of rasters that have none.
        overwrite: Replace a survey in `output`, unless anything has been recorded in it.
        progress: Told of each window.
    """
    paths = as_paths(imagery)
    folder, chosen, notes = Path(output), load_model(model), []
    threshold = threshold_for(chosen.card, threshold)
    check_resolution(resolution)
    _check_output(folder, overwrite)
    resolution = resolution or chosen.card.resolution
    if resolution is None:
        with open_mosaic(paths, None, bands, crs) as mosaic:
            resolution, note = guess_resolution(chosen.card, mosaic.native_resolution)
        notes.append(note)
    with (
        open_mosaic(paths, resolution / chosen.card.scale, bands, crs) as mosaic,
        staged_files(folder, last=SURVEY_FILE) as staged,
    ):
        outlines, remarks = (None, []) if areas is None else _read_areas(areas, mosaic)
        found = survey_mosaic(mosaic, chosen, threshold, progress)
        settings = origin_settings(mosaic, folder, bands, crs) | _model_settings(mosaic, chosen)
        settings |= {"threshold": threshold, "engine": found.engine, "notes": notes}
        create_survey(
            staged / SURVEY_FILE, found.detections, found.coverage, found.pictures, settings
        )
        with open_survey(staged) as survey:
            if outlines:
                survey.set_areas(outlines)
            write_views(survey, staged)
            counts = Counter(name for (name,) in survey.query("SELECT class FROM trees"))
        _check_output(folder, overwrite)  # again: somebody may have written there meanwhile
    hectares = found.coverage.area / 10_000
    return SurveySummary(
        folder, counts.total(), dict(counts), hectares, threshold, found.engine, notes + remarks
    )


def _read_areas(areas: "AreaFile | str | Path", mosaic: Mosaic) -> tuple[Areas, list[str]]:
    from wiltwatch.field.area_file import read_areas  # only now, since it loads pyproj

    corners = apply(mosaic.transform, mosaic.footprints.reshape(-1, 2)).reshape(-1, 4)
    return read_areas(areas, mosaic.crs.to_wkt(), shapely.union_all(shapely.box(*corners.T)))


def _check_output(folder: Path, overwrite: bool) -> None:
    path = folder / SURVEY_FILE
    if not overwrite and (path.exists() or (folder / TREES_CSV).exists()):
        raise WiltwatchError(
            f"{folder} already holds a survey. Choose another folder, or add --overwrite."
        )
    if not path.exists():
        return
    with open_survey(path) as survey:
        if survey.query("SELECT 1 FROM events WHERE kind != 'threshold' LIMIT 1"):
            raise WiltwatchError(
                f"{path} holds reviews or field results, which a new survey would erase. Choose "
                "another folder."
            )
    if path.with_name(f"{SURVEY_FILE}-wal").exists():
        raise WiltwatchError(f"{path} is open in another program. Close it there first.")


def _model_settings(mosaic: Mosaic, model: Model) -> dict[str, Any]:
    """Return which model made a survey, and at what resolution."""
    return {
        "resolution": mosaic.resolution,
        "classes": model.card.classes,
        "look_alikes": model.card.look_alikes,
        "model": {
            "name": model.folder.resolve().name,
            "sha256": model.digest(),
            "card": msgspec.to_builtins(model.card),
        },
    }
