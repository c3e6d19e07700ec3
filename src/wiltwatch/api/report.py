"""Rewrite a survey's report."""

from dataclasses import dataclass
from pathlib import Path

from wiltwatch.api._steps.views import REPORT, write_views
from wiltwatch.field.sampling.sample import Accuracy, accuracy
from wiltwatch.store.survey import open_survey


@dataclass(frozen=True)
class ReportSummary:
    """What `write_report` wrote."""

    report: Path
    accuracy: Accuracy | None
    """None until a random sample has been drawn on the review page."""


def write_report(folder: str | Path) -> ReportSummary:
    """Bring report.html and trees.csv up to date with a survey's survey.gpkg."""
    with open_survey(folder) as survey:
        write_views(survey, survey.path.parent)
        return ReportSummary(survey.path.parent / REPORT, accuracy(survey))
