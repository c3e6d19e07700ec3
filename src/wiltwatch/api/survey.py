"""Survey an orthomosaic, a satellite scene or a flight's photos."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import shapely

from wiltwatch.api._steps.checks import require_extra
from wiltwatch.api._steps.new_survey import SurveySummary, areas_over, model_settings, write_survey
from wiltwatch.core.addresses import Address
from wiltwatch.core.files import as_paths
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.sources import Imagery, Source, path_of
from wiltwatch.core.spool import Spool
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.mosaic.reader import Mosaic, open_mosaic
from wiltwatch.inference.card import Model, load_model
from wiltwatch.survey.common.folder import (
    check_further_files,
    check_output,
    resumable_survey,
    resume_remarks,
)
from wiltwatch.survey.common.imagery_links import origin_settings
from wiltwatch.survey.common.resolution import guess_resolution, zoom
from wiltwatch.survey.common.resume import job_key
from wiltwatch.survey.mosaic.run import run_plan
from wiltwatch.survey.mosaic.windows import WindowPlan, footprint

if TYPE_CHECKING:
    from wiltwatch.field.area_file import AreaFile
    from wiltwatch.field.crown_file import CrownSettings
    from wiltwatch.field.detections.settings import DetectionFile

_JPEGS = (".jpg", ".jpeg")


def run_survey(
    imagery: Imagery | None,
    output: str | Path,
    *,
    model: Model | str | Path | None = None,
    detections: "DetectionFile | str | Path | None" = None,
    areas: "AreaFile | str | Path | None" = None,
    threshold: float | None = None,
    model_resolution: float | None = None,
    all_ground: bool = False,
    bands: Sequence[str] | None = None,
    crs: str | None = None,
    targets: Sequence[str] | None = None,
    crowns: "CrownSettings | str | Path | None" = None,
    terrain: Source | None = None,
    control: str | Path | None = None,
    encoding: str | None = None,
    takeoff: float | tuple[float, float] | None = None,
    height: float | None = None,
    aircraft_yaw: bool = False,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> SurveySummary:
    """Find the diseased trees or suspect patches in imagery, and write a survey folder.

    After any stop, the same call goes on from where it was.

    Args:
        imagery: Georeferenced rasters or folders of them, which may adjoin or overlap; or photos.
            A GeoTIFF may be an http://, https:// or s3:// address, or an open rasterio data set.
            With `detections` on a map, it may be None.
        output: The folder to write in.
        model: A model, its folder, or a bundled model's name; or another tool's ONNX file.
        detections: What another tool found, to make the survey from in place of a model.
        areas: Compartments or plots to count the trees by. They are checked before the slow work.
        threshold: The least score of a listed tree; by default the model's own.
        model_resolution: Metres a pixel of the training pictures, or of the input of another
            tool's network, in place of what the model records.
        all_ground: Also search ground that the model cannot judge, such as autumn forest.
        bands: A name for each band of the rasters, if their own names are missing or wrong.
        crs: The coordinate system of rasters that have none.
        targets: The classes to list, in place of those that the model's card lists.
        crowns: For a mask model: a file of the trees' outlines or positions, or more settings.
        terrain: A raster of elevations, for photos or a satellite product with no map grid.
        control: For photos: a file of ground control points.
        encoding: The encoding of `control` or `detections`, if it is detected wrongly.
        takeoff: For photos with `terrain`: the take-off's elevation, or longitude and latitude.
        height: For photos that record none: metres above the take-off.
        aircraft_yaw: For photos: trust the aircraft's yaw over the gimbal's.
        scheduler: The address of a Dask scheduler, whose workers then run the model on rasters.
        overwrite: Replace a survey in `output`, unless anything has been recorded in it.
        progress: Told of each window.
    """
    paths, folder = [] if imagery is None else as_paths(imagery), Path(output)
    heights = path_of(terrain) if terrain else None
    of_photos = {"--control": control, "--takeoff": takeoff, "--height": height}
    of_photos |= {"--aircraft-yaw": aircraft_yaw or None}
    if detections is not None:
        from wiltwatch.api._steps.detections import survey_detections

        of_models = {"--model": model, "--model-resolution": model_resolution, "--crowns": crowns}
        of_models |= {"--all-ground": all_ground or None, "--scheduler": scheduler}
        _refuse({**of_models, **of_photos}, "a survey by a model, not from --detections")
        return survey_detections(
            paths, folder, detections, areas=areas, threshold=threshold, targets=targets,
            bands=bands, crs=crs, terrain=heights, encoding=encoding, overwrite=overwrite,
            progress=progress,
        )  # fmt: skip
    if not paths:
        raise WiltwatchError("Give the imagery to survey, or another tool's --detections.")
    chosen = load_model(model, model_resolution=model_resolution)
    chosen = chosen.with_targets(targets) if targets else chosen
    chosen = chosen.on_all_ground() if all_ground else chosen
    notes = [] if targets else _notes_on_classes(chosen)
    card = chosen.card
    threshold = card.threshold_or_own(threshold)
    if scheduler is not None:
        require_extra("cluster")
    check_output(folder, overwrite)
    if crowns is not None and not card.kind.per_pixel:
        raise WiltwatchError(f"{chosen.folder} is no mask model. Leave out the options for crowns.")
    local = not any(isinstance(path, Address) for path in paths)
    if local and (len(paths) > 1 or any(p.suffix.lower() in _JPEGS or p.is_dir() for p in paths)):
        from wiltwatch.api._steps.photos import survey_photos
        from wiltwatch.imagery.photos.detect import is_photo_flight
        from wiltwatch.imagery.photos.placement import Placement

        if is_photo_flight(paths):
            of_rasters = {"--bands": bands, "--crs": crs, "--crowns": crowns}
            _refuse(of_rasters | {"--scheduler": scheduler}, "rasters, not photos")
            return survey_photos(
                paths, folder, model=chosen, threshold=threshold, areas=areas,
                model_resolution=model_resolution, control=control, encoding=encoding,
                placement=Placement(heights, takeoff, height, aircraft_yaw),
                overwrite=overwrite, progress=progress,
            )  # fmt: skip
    _refuse(of_photos, "photos, not rasters")
    if not card.kind.gives_boxes:
        check_further_files(folder)
    opened = partial(
        open_mosaic,
        paths,
        bands=bands,
        crs=crs,
        wanted=card.sources,
        terrain=heights,
        tolerant=True,
    )
    resolution = card.resolution
    if resolution is None:
        with opened() as mosaic:
            resolution, note = guess_resolution(card, mosaic.native_resolution)
        notes.append(note)
    with ExitStack() as stack:
        mosaic = stack.enter_context(opened(resolution=resolution / (card.scale / zoom(card))))
        notes += mosaic.notes
        ground = footprint(mosaic)
        outlines, remarks = areas_over(areas, mosaic.crs.to_wkt(), ground)
        plan = _plan(mosaic, chosen, threshold, crowns, ground)
        job, client = job_key(chosen, mosaic.version(), plan.version()), None
        staged, journal = stack.enter_context(resumable_survey(folder, overwrite, job))
        scratch = stack.enter_context(closing(Spool(staged)))
        if scheduler is not None:
            from wiltwatch.survey.mosaic.cluster import connect

            client = stack.enter_context(connect(scheduler))
        found = run_plan(mosaic, chosen, plan, scratch, progress, journal, client)
        remarks += resume_remarks(journal)
        settings = origin_settings(mosaic, folder, bands, crs) | {"notes": notes}
        settings |= model_settings(chosen, mosaic.resolution, threshold)
        return write_survey(staged, folder, found, settings, outlines, remarks)


def _plan(
    mosaic: Mosaic,
    model: Model,
    threshold: float,
    crowns: "CrownSettings | str | Path | None",
    ground: shapely.Geometry,
) -> WindowPlan:
    """Return the windows and the work of this kind of model, with the user's crowns if any."""
    planner = model.card.kind.load("planner")
    if crowns is None:
        return planner(mosaic, model, threshold)
    from wiltwatch.field.crown_file import crown_options

    return planner(mosaic, model, threshold, crown_options(crowns, mosaic.crs.to_wkt(), ground))


def _notes_on_classes(model: Model) -> list[str]:
    """Refuse a model that lists no class, and note one that lists every kind of ground."""
    card, classes = model.card, ", ".join(model.card.classes)
    if not card.targets and not card.kind.gives_boxes:
        raise WiltwatchError(f"{model.folder} lists no class. Give --target, from: {classes}.")
    if card.kind.per_picture and not card.look_alikes:
        return [f"Every class is listed. --target picks the suspect ones: {classes}."]
    if card.outside and len(card.classes) > 1 and not card.look_alikes:
        return ["Every class is listed. --target picks those that a crew must visit."]
    return []


def _refuse(options: Mapping[str, object], use: str) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise WiltwatchError(f"{given[0]} is for {use}. Leave it out.")
