"""The files that show a survey to people and programs without a GIS."""

from pathlib import Path

from wiltwatch.core.files import staged_file, staged_files
from wiltwatch.store.survey import Survey
from wiltwatch.store.views import write_trees_csv
from wiltwatch.web.report.render import render_report

REPORT = "report.html"


def write_views(survey: Survey, folder: Path, name: str | None = None) -> None:
    """Bring the CSV files and report.html in `folder` up to date with the survey file.

    `name` is that of the folder in which a new survey will be, while it is still staged.
    """
    write_report_file(survey, folder, name)
    write_trees_csv(survey, folder)


def write_report_file(survey: Survey, folder: Path, name: str | None = None) -> Path:
    """Write report.html alone, which works even while a spreadsheet holds trees.csv open."""
    with staged_file(folder / REPORT) as staged:
        staged.write_bytes(render_report(survey, name or survey.name).encode(errors="replace"))
    return folder / REPORT


def replace_views(survey: Survey) -> None:
    """Rewrite the views last thing in a transaction, so that a failure here changes nothing.

    The likeliest failure is a spreadsheet holding trees.csv open, so the report moves after it.
    """
    with staged_files(survey.path.parent, last=REPORT) as staged:
        write_views(survey, staged)
