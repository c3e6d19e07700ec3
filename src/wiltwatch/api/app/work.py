"""Turn each order of the app into calls of the public functions."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import wiltwatch
from wiltwatch.core.progress import Progress
from wiltwatch.errors import WiltwatchError
from wiltwatch.web.app import orders
from wiltwatch.web.app.home import SURVEY_FILE, Home
from wiltwatch.web.app.jobs import AppJob

Outcome = dict[str, Any]
MAX_ROWS = 500
"""The most changed trees or refused rows that the page lists."""


def carry_out(job: AppJob, home: Home, scratch: Path, progress: Progress) -> Outcome:
    """Do a job, or go on with it, and return what the page shows."""
    folder = Path(job.folder)
    match order := job.order:
        case orders.SurveyOrder():
            return _survey(order, folder, home, progress)
        case orders.PracticeOrder():
            return _practise(folder, home, progress)
        case orders.AreasOrder():
            if not order.areas:
                raise WiltwatchError("Choose the file of compartments first.")
            return {"notes": wiltwatch.count_areas(order.survey, _areas(order)).notes}
        case orders.RelinkOrder():
            wiltwatch.relink_imagery(order.survey, _imagery(order.imagery))
            return {}
        case orders.PackOrder():
            return _pack(order, folder, progress)
        case orders.ResultsOrder():
            return _results(order, progress)
        case orders.ChangesOrder():
            return _changes(order, folder, progress)
        case orders.TeachOrder():
            from wiltwatch.api.app.teach import teach

            return teach(Path(order.survey), folder, home.models, scratch, order.height, progress)


def _survey(order: orders.SurveyOrder, folder: Path, home: Home, progress: Progress) -> Outcome:
    imagery = _imagery(order.imagery)
    model = home.models / order.model if order.model in home.taught_models() else order.model
    if any(map(orders.is_video, imagery)):
        return _watch(order, folder, model, progress)
    summary = wiltwatch.run_survey(
        imagery,
        folder,
        model=model,
        areas=_areas(order),
        all_ground=order.all_ground,
        bands=_names(order.bands) or None,
        crs=order.crs,
        terrain=order.terrain,
        takeoff=_takeoff(order.takeoff),
        height=order.height,
        aircraft_yaw=order.aircraft_yaw,
        overwrite=True,  # the folder is this job's own, and a restart may find it finished
        progress=progress,
    )
    return _found(summary)


def _watch(
    order: orders.SurveyOrder, folder: Path, model: str | Path | None, progress: Progress
) -> Outcome:
    if len(order.imagery) > 1:
        raise WiltwatchError("A survey takes one video. Choose it alone.")
    summary = wiltwatch.watch_video(
        Path(order.imagery[0]),
        folder,
        model=model,
        all_ground=order.all_ground,
        log=None if order.no_map else order.log,
        aircraft=wiltwatch.Aircraft(
            height=order.height,
            pitch=order.pitch,
            heading=order.heading,
            focal_length=order.focal_length,
        ),
        use_srt=not order.no_map,
        overwrite=True,
        progress=progress,
    )
    notes = list(summary.notes)
    if not (folder / SURVEY_FILE).exists():
        notes.append("The video has no route, so its trees are counted but not mapped.")
    elif order.areas:
        try:
            notes += wiltwatch.count_areas(folder, _areas(order)).notes
        except WiltwatchError as error:  # the survey stands, and its page takes compartments too
            notes.append(str(error))
    return {"trees": summary.plants, "hectares": summary.hectares, "notes": notes}


def _practise(folder: Path, home: Home, progress: Progress) -> Outcome:
    if not home.practice.exists():
        progress("Drawing", 0, 0)
        wiltwatch.write_practice("forest", home.practice)
    imagery, areas = home.practice / "spring.tif", home.practice / "compartments.gpkg"
    return _found(
        wiltwatch.run_survey(imagery, folder, areas=areas, overwrite=True, progress=progress)
    )


def _pack(order: orders.PackOrder, folder: Path, progress: Progress) -> Outcome:
    pack = wiltwatch.export_survey(
        order.survey,
        folder,
        crews=order.crews,
        grid=order.grid,
        felling_radius=order.felling_radius,
        buffer_radius=order.buffer_radius,
        gcj02=order.gcj02,
        shapefile=order.shapefile,
        language=order.language,
        progress=progress,
    )
    return {"crews": list(map(asdict, pack.crews)), "files": pack.files, "notes": pack.notes}


def _results(order: orders.ResultsOrder, progress: Progress) -> Outcome:
    if not order.file:
        raise WiltwatchError("Choose the file of results first.")
    try:
        if order.step == "undo":
            summary = wiltwatch.undo_import(order.survey, order.file)
        else:
            summary = wiltwatch.import_results(
                order.survey,
                order.file,
                result=order.result,
                within=order.within,
                gcj02=order.gcj02,
                grid=order.grid,
                encoding=order.encoding,
                dry_run=order.step != "record",
                progress=progress,
            )
    except wiltwatch.UnplacedRows as error:
        refusal = "Nothing was imported. Correct the rows below, save the file, and try again."
        problems = error.problems
        return {"refusal": refusal, "problems": problems[:MAX_ROWS], "count": len(problems)}
    changed = list(map(asdict, summary.changed[:MAX_ROWS]))
    return asdict(summary) | {"changed": changed, "count": len(summary.changed)}


def _changes(order: orders.ChangesOrder, folder: Path, progress: Progress) -> Outcome:
    if not order.earlier:
        raise WiltwatchError("Choose the earlier survey first.")
    made = wiltwatch.compare_surveys(
        order.earlier, order.survey, folder, max_shift=order.max_shift, progress=progress
    )
    standing = len(made.changes.still_standing)
    return {"counts": made.changes.counts, "standing": standing, "notes": made.notes}


def _found(summary: "wiltwatch.SurveySummary") -> Outcome:
    return {"trees": summary.trees, "hectares": summary.hectares, "notes": summary.notes}


def _imagery(paths: list[str]) -> list[str]:
    if not paths:
        raise WiltwatchError("Choose the imagery first.")
    return paths


def _areas(order: orders.WithAreas) -> "wiltwatch.AreaFile | None":
    if not order.areas:
        return None
    fields = _names(order.area_name)
    return wiltwatch.AreaFile(
        order.areas, fields, order.areas_layer, order.areas_crs, order.areas_encoding
    )


def _names(text: str | None) -> list[str]:
    return [name.strip() for name in re.split("[,，]", text or "") if name.strip()]


def _takeoff(text: str | None) -> float | tuple[float, float] | None:
    try:
        match [float(part) for part in _names(text)]:
            case []:
                return None
            case [elevation]:
                return elevation
            case [lon, lat]:
                return lon, lat
    except ValueError:
        pass
    raise WiltwatchError("--takeoff must be an elevation, or a longitude and a latitude.")
