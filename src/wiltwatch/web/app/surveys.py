"""What the start page shows of each survey."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from wiltwatch.core.files import stamp
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.sampling.plots import searched_plots
from wiltwatch.field.sampling.sample import accuracy
from wiltwatch.field.sampling.trust import cautions
from wiltwatch.store.records import OVERVIEW, SURVEY_FILE
from wiltwatch.store.survey import open_survey
from wiltwatch.survey.common.imagery_links import imagery_names
from wiltwatch.web.app.home import key_of
from wiltwatch.web.app.refusals import for_page


def describe(folder: Path) -> dict[str, Any]:
    """Return a survey's figures, or the `trouble` that keeps it from being read."""
    facts = {"key": key_of(folder), "name": folder.name, "folder": str(folder), "created": ""}
    try:
        return facts | _figures(folder, stamp(folder / SURVEY_FILE))
    except WiltwatchError as error:
        return facts | {"trouble": for_page(error.args[0], (), [str(folder)])}


def overview(folder: Path) -> bytes | None:
    """Return the stored JPEG of a survey's whole ground."""
    with open_survey(folder) as survey:
        picture = survey.picture(OVERVIEW)
    return picture.jpeg if picture else None


@lru_cache(1000)
def _figures(folder: Path, version: object) -> dict[str, Any]:
    with open_survey(folder) as survey, survey.snapshot():
        trees, settings = survey.trees(), survey.settings
        counts = survey.counts(trees)
        return {
            "created": settings.created,
            "patches": survey.of_patches,
            "toVisit": counts.to_visit,
            "needsReview": counts.needs_review,
            "hectares": counts.hectares,
            "stages": counts.by_stage,
            "felled": counts.field.felled,
            "accepted": int((trees.review == "accepted").sum()),
            "plots": len(searched_plots(survey)),
            "areas": len(survey.areas()),
            "comparison": bool(settings.changes),
            "needsMosaic": bool(settings.photos) and not imagery_names(survey),
            "cautions": [c._asdict() for c in cautions(survey, counts.to_visit, accuracy(survey))],
        }
