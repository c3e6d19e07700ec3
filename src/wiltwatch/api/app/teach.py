"""Teach a model one forest from its review, score it fairly, and survey that forest again."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wiltwatch.api._steps.checks import require_extra
from wiltwatch.api._steps.views import write_views
from wiltwatch.api.cut import cut_survey
from wiltwatch.api.evaluate.model import evaluate_model
from wiltwatch.api.review import relink_imagery
from wiltwatch.api.survey import run_survey
from wiltwatch.api.train import train_model
from wiltwatch.core.files import staged_folder
from wiltwatch.core.progress import Progress
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.boxes import BoxReport
from wiltwatch.field.changes.again import write_with_decisions
from wiltwatch.field.sampling.plots import searched_plots
from wiltwatch.inference.card import Model, bundled_names, load_model
from wiltwatch.store.classes import class_names
from wiltwatch.store.records import SURVEY_FILE
from wiltwatch.store.survey import Survey, open_survey
from wiltwatch.store.views import refuse_edits
from wiltwatch.survey.common.imagery_links import imagery_names, photo_folder, records_from
from wiltwatch.training.settings import TrainSettings
from wiltwatch.web.app.home import free_folder

FEWEST_TREES = 8
RATIO = (3, 0, 1)
"""A quarter of the reviewed ground is kept for the score. Training takes any val from the rest."""
MOSAIC = "mosaic.tif"


def teach(
    survey: Path,
    output: Path,
    models: Path,
    scratch: Path,
    height: float | None,
    progress: Progress,
    steps: int | None = None,
) -> dict[str, Any]:
    """Write a model in `models` and a survey in `output`. The same call resumes from `scratch`.

    Teaching always starts from a bundled model, since a taught one may have seen the ground that
    is left out now.
    """
    require_extra("train")
    with open_survey(survey) as source:
        _check(source)
        settings, classes = source.settings, class_names(source)
        searched, has_mosaic = bool(searched_plots(source)), bool(imagery_names(source))
        photos = photo_folder(source) if settings.cameras else None
    if photos and not has_mosaic:
        _give_mosaic(survey, photos, height, progress)
    record = settings.model
    first = load_model(record.name if record and record.name in bundled_names() else None)
    tiles, trained, again = scratch / "tiles", scratch / "models" / output.name, scratch / "survey"
    if not tiles.exists():
        cut = cut_survey(survey, tiles, ratio=RATIO, progress=progress)
        if not all(
            name in cut.splits and any(cut.splits[name].boxes.values())
            for name in ("train", "test")
        ):
            shutil.rmtree(tiles)
            raise WiltwatchError(
                "The accepted trees are too close together to leave some out for a score. Review "
                "more of the forest, and try again."
            )
    if not trained.exists():
        others = tuple(settings.look_alikes)
        how = TrainSettings(start=first, look_alikes=others, steps=steps)
        train_model(tiles, trained, how, progress=progress)
    taught = load_model(trained)
    if record and record.card.get("checks_ground") is False:
        first, taught = first.on_all_ground(), taught.on_all_ground()
    before, after = (
        _score(m, tiles, classes, settings.look_alikes, progress) for m in (first, taught)
    )
    if not (output / SURVEY_FILE).exists():
        _survey_again(survey, taught, again, output, progress)
    with staged_folder(kept := free_folder(models, output.name)) as staged:
        shutil.copytree(trained, staged, dirs_exist_ok=True)
    shutil.rmtree(scratch, ignore_errors=True)
    return {"before": before, "after": after, "model": kept.name, "searched": searched}


def _check(survey: Survey) -> None:
    refuse_edits(survey, reading=True)
    if survey.settings.unit != "tree" or survey.settings.crowns:
        raise WiltwatchError("Only a survey with a box round each tree can be taught here.")
    if (accepted := int((survey.trees().review == "accepted").sum())) < FEWEST_TREES:
        raise WiltwatchError(
            f"Teaching needs at least {FEWEST_TREES} accepted trees, and this survey has "
            f"{accepted}. Review it first."
        )


def _give_mosaic(survey: Path, photos: Path, height: float | None, progress: Progress) -> None:
    from wiltwatch.api.flight.mosaic import mosaic_flight

    if not (survey / MOSAIC).exists():
        with open_survey(survey) as source:
            files = [photos / one["file"] for one in (source.settings.cameras or {})["photos"]]
        if not files[0].exists():
            raise WiltwatchError(
                f"{files[0]} has been moved or changed. Say where it is now with: "
                f'wiltwatch review "{survey}" --imagery FOLDER'
            )
        mosaic_flight(files, survey / MOSAIC, height=height, progress=progress)
    relink_imagery(survey, survey / MOSAIC)


def _score(
    model: Model, tiles: Path, classes: list[str], look_alikes: Sequence[str], progress: Progress
) -> dict[str, int]:
    """Count hits, misses and false alarms on the ground that was left out, whatever the class."""
    others = {*look_alikes, *model.card.look_alikes}
    as_one = {name: None if name in others else "tree" for name in (*classes, *model.card.classes)}
    report = evaluate_model(
        model, tiles, split="test", classes=as_one, match="centre", progress=progress
    )
    assert isinstance(report, BoxReport)
    (found, missed), (alarms, _) = report.confusion
    return {"found": found, "missed": missed, "alarms": alarms}


def _survey_again(
    survey: Path, model: Model, again: Path, output: Path, progress: Progress
) -> None:
    with open_survey(survey) as old:
        imagery, settings = [r["path"] for r in records_from(old, output)], old.settings
    if not (again / SURVEY_FILE).exists():
        run_survey(
            imagery,
            again,
            model=model,
            bands=settings.given_bands,
            crs=settings.given_crs,
            terrain=settings.given_terrain,
            progress=progress,
        )
    progress("Keeping your decisions", 0, 0)
    with open_survey(survey) as old, open_survey(again) as new, staged_folder(output) as staged:
        with old.snapshot():  # a review may be going on
            write_with_decisions(old, new, staged, output)
        with open_survey(staged) as result:
            write_views(result, staged, output.name)
