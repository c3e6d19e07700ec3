"""Survey a flight's raw photos, without stitching them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from wiltwatch.api._steps.new_survey import SurveySummary, areas_over, model_settings, write_survey
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.photos.detect import is_photo_flight as is_photo_flight
from wiltwatch.imagery.photos.placement import Placement
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.inference.card import MAX_SCALE, Model, check_resolution
from wiltwatch.survey.common.folder import check_output, resumable_survey, resume_remarks
from wiltwatch.survey.common.imagery_links import first_settings
from wiltwatch.survey.common.resolution import guess_resolution
from wiltwatch.survey.common.resume import job_key

if TYPE_CHECKING:
    from wiltwatch.field.area_file import AreaFile
    from wiltwatch.imagery.photos.flight import Flight

PHOTOS_CSV = "photos.csv"


def survey_photos(
    paths: Sequence[Path],
    folder: Path,
    *,
    model: Model,
    threshold: float | None = None,
    areas: "AreaFile | str | Path | None" = None,
    model_resolution: float | None = None,
    placement: Placement | None = None,
    control: str | Path | None = None,
    encoding: str | None = None,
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
        placement: What the user knows about the flight.
        control: Ground control points: OpenDroneMap's gcp_list.txt, or a sheet.
        encoding: The encoding of `control`, if it is detected wrongly.
        overwrite: Replace a survey in `folder`, unless anything has been recorded in it.
        progress: Told of each photo.
    """
    from wiltwatch.flight.align.listing import write_photo_list
    from wiltwatch.imagery.photos.files import describe_left_out
    from wiltwatch.imagery.photos.flight import read_flight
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
        placement or Placement(),
        multispectral=bool(set(card.sources or RGB) - set(RGB)) or None,
        progress=progress,
    )
    seen_at, notes = _resolution(flight, model, model_resolution)
    crs = flight.crs.to_wkt(version="WKT2_2019")
    ground = shapely.union_all([photo.footprint for photo in flight.photos]) if areas else None
    outlines, remarks = areas_over(areas, crs, ground)
    job = job_key(model, "photos", seen_at, threshold)
    with resumable_survey(folder, overwrite, job) as (staged, journal):
        marks = Path(control) if control else None
        run = survey_flight(flight, model, seen_at, threshold, marks, journal, progress, encoding)
        remarks += run.flight.folder_notes(paths)
        remarks += resume_remarks(journal)
        write_photo_list(staged / PHOTOS_CSV, run.flight)
        settings = {
            **first_settings(flight.crs),
            "photos": {"paths": [str(p.resolve()) for p in paths], "used": len(run.flight.photos)},
            "notes": [*notes, *describe_left_out(run.flight.left_out), *run.flight.notes],
            **model_settings(model, seen_at, threshold),
        }
        return write_survey(staged, folder, run.found, settings, outlines, remarks)


def _resolution(flight: "Flight", model: Model, given: float | None) -> tuple[float, list[str]]:
    """Return the metres a pixel that the network sees, and how that was judged."""
    native, notes = flight.resolution, []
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
