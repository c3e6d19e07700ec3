"""The files that show a survey to people and programs without a GIS."""

from pathlib import Path

from wiltwatch.files import staged_file
from wiltwatch.store.survey import Survey
from wiltwatch.store.views import write_trees_csv
from wiltwatch.web.report import render_report

REPORT = "report.html"


def write_views(survey: Survey, folder: Path) -> None:
    """Bring trees.csv and report.html in `folder` up to date with the survey file."""
    write_report_file(survey, folder)
    write_trees_csv(survey, folder)


def write_report_file(survey: Survey, folder: Path) -> Path:
    """Write report.html alone, which works even while a spreadsheet holds trees.csv open."""
    named = folder.resolve()
    while named.name.startswith(".partial-"):  # a new survey is still in its staging folder
        named = named.parent
    with staged_file(folder / REPORT) as staged:
        staged.write_bytes(render_report(survey, named.name).encode(errors="replace"))
    return folder / REPORT
