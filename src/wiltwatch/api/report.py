"""Rewrite a survey's report."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from wiltwatch.api._steps.views import check_views, write_views
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.sampling.sample import Accuracy, accuracy
from wiltwatch.store.records import REPORT, Event
from wiltwatch.store.survey import open_survey


@dataclass(frozen=True)
class ReportSummary:
    """What `write_report` wrote."""

    report: Path
    accuracy: Accuracy | None
    """None until a random sample has been drawn on the review page."""
    notes: list[str] = field(default_factory=list)


def write_report(folder: str | Path, *, flown: date | str | None = None) -> ReportSummary:
    """Bring report.html and trees.csv up to date with a survey's survey.gpkg.

    Args:
        folder: A survey's folder.
        flown: The day of the flight, such as `2027-09-14`. The survey remembers it.
    """
    with open_survey(folder) as survey:
        notes = check_views(survey)
        if flown:
            survey.record([Event("flown", details={"date": _iso_date(flown)})])
        write_views(survey, survey.path.parent)
        return ReportSummary(survey.path.parent / REPORT, accuracy(survey), notes)


def _iso_date(day: date | str) -> str:
    try:
        return date.fromisoformat(
            day.isoformat()[:10] if isinstance(day, date) else day
        ).isoformat()
    except ValueError as error:
        raise WiltwatchError(f"--flown is {day!r}. Write a date such as 2027-09-14.") from error
