"""Write a survey's report and CSV files."""

from pathlib import Path

from wiltwatch.core.files import staged_file, staged_files
from wiltwatch.core.manifest import not_ours
from wiltwatch.field.spread import spread_columns
from wiltwatch.store.records import REPORT, SPREAD_CSV
from wiltwatch.store.survey import Survey
from wiltwatch.store.views import refuse_edits, write_table, write_trees_csv
from wiltwatch.store.written import is_unchanged_report, sealed
from wiltwatch.web.report.render import render_report


def check_views(survey: Survey, taken: Path | None = None) -> list[str]:
    """Stop if changing a survey would lose a user's edits. Returns notes for the user.

    Call it before any change. `taken` is the file whose edits are about to be recorded.
    """
    with survey.transaction():
        _check_report(survey)
        notes = refuse_edits(survey, taken=taken)
        if taken != survey.path:
            survey.restore_layer()
    return notes


def write_views(survey: Survey, folder: Path, name: str | None = None) -> None:
    """Bring the CSV files and report.html in `folder` up to date with the survey file.

    `name` is that of the folder in which a new survey will be, while it is still staged.
    """
    write_report_file(survey, folder, name)
    _write_tables(survey, folder)


def write_report_file(survey: Survey, folder: Path, name: str | None = None) -> Path:
    """Write report.html alone, which works even while a spreadsheet holds trees.csv open."""
    _check_report(survey)
    page = render_report(survey, name or survey.name).encode(errors="replace")
    with staged_file(folder / REPORT) as staged:
        staged.write_bytes(sealed(page))
    return folder / REPORT


def replace_views(survey: Survey, taken: Path | None = None) -> None:
    """Rewrite the views last thing in a transaction, so that a failure here changes nothing.

    The likeliest failure is a spreadsheet holding trees.csv open, so the report moves after it.
    """
    with staged_files(survey.path.parent, last=REPORT) as staged:
        write_report_file(survey, staged)
        _write_tables(survey, staged, taken)


def _write_tables(survey: Survey, folder: Path, taken: Path | None = None) -> None:
    write_trees_csv(survey, folder, taken)
    if survey.settings.changes:
        write_table(survey, folder / SPREAD_CSV, spread_columns(survey.trees()), taken)


def _check_report(survey: Survey) -> None:
    if (path := survey.path.parent / REPORT).is_file() and not is_unchanged_report(path):
        raise not_ours(path)
