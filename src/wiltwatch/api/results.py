"""Take back what crews and laboratories found."""

from dataclasses import dataclass
from pathlib import Path

from wiltwatch.api._steps.views import replace_views
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.pack.stops import choose_grid
from wiltwatch.field.results.match import Positions, place
from wiltwatch.field.results.parse import CrewReport, understand
from wiltwatch.field.results.read import ResultRow, read_rows
from wiltwatch.field.results.record import Outcome, batches_from, to_events
from wiltwatch.sheets.cells import Unreadable, read_result
from wiltwatch.store.records import Event
from wiltwatch.store.survey import Survey, open_survey
from wiltwatch.store.trees import listed

MAX_WITHIN = 200


class UnplacedRows(WiltwatchError):
    """Rows could not be read or placed, so nothing was imported."""

    def __init__(self, path: Path, problems: list[tuple[str, str]]) -> None:
        lines = "".join(f"\n  {where}: {problem}." for where, problem in problems)
        super().__init__(f"Nothing was imported. Correct these rows of {path}:{lines}")
        self.problems = problems
        """Where each row is in the file, and what is wrong with it."""


@dataclass(frozen=True)
class ImportSummary:
    """What `import_results` recorded, or would record."""

    rows: int
    """Those with a result."""
    without_result: int
    by_position: int
    recorded: dict[str, int]
    """Trees given each state, and `extra` trees."""
    already_recorded: int
    notes: list[str]


def import_results(
    survey: str | Path,
    file: str | Path,
    *,
    result: str | None = None,
    within: float = 15,
    gcj02: bool = False,
    grid: str | None = None,
    encoding: str | None = None,
    dry_run: bool = False,
    progress: Progress = silent,
) -> ImportSummary:
    """Record every result in a file, or raise `UnplacedRows` and record none.

    Args:
        survey: A survey's folder.
        file: A workbook, or a CSV or GPX file.
        result: The result of rows that state none, such as `felled`.
        within: The most metres from a position to its tree, for rows without an id.
        gcj02: Longitudes and latitudes are GCJ-02, as Chinese phone maps give them.
        grid: `cgcs2000` or the CRS of `east` and `north` columns.
        encoding: Of a CSV file that is not UTF-8, such as `gbk`.
        dry_run: Check and count, but record nothing.
        progress: Told of each step.
    """
    path = Path(file)
    if not 0 < within <= MAX_WITHIN:
        raise WiltwatchError(
            f"--within is {within:g}. Give metres, above 0 and up to {MAX_WITHIN}."
        )
    try:
        default = read_result(result or "", "result")
    except Unreadable as error:
        raise WiltwatchError(f"--result {error}.") from error
    with open_survey(survey) as opened:
        progress("Reading the results", 0, 3)
        rows = read_rows(path, encoding or "utf-8-sig", results_needed=not default)
        reports, problems = _understand(path, rows, default)
        progress("Placing them", 1, 3)
        with opened.transaction():
            crs, ground, known = opened.settings["crs"], opened.coverage(), opened.candidates()
            how = Positions(crs, within, gcj02, grid and choose_grid(grid, crs, ground).wkt)
            trees = listed(known, opened.threshold(), opened.settings["look_alikes"])
            placed = place(reports, known, trees, ground, how)
            outcome = to_events(opened, known, reports, placed, path.name)
            problems |= {reports[row].place: text for row, text in placed.problems.items()}
            if problems:
                in_order = [(r.place, problems[r.place]) for r in rows if r.place in problems]
                raise UnplacedRows(path, in_order)
            if outcome.events and not dry_run:
                progress("Recording them", 2, 3)
                _record(opened, outcome.events)
    return ImportSummary(
        len(reports),
        len(rows) - len(reports),
        sum(report.tree is None and not report.extra for report in reports),
        dict(outcome.counts),
        len(outcome.repeated),
        placed.notes + _notes(outcome, reports),
    )


def undo_import(survey: str | Path, file: str | Path) -> None:
    """Take back the latest import of a file of this name. The file need not exist."""
    with open_survey(survey) as opened, opened.transaction():
        if not (batches := batches_from(opened, name := Path(file).name)):
            raise WiltwatchError(f"{opened.path} holds no results from a file named {name}.")
        _record(opened, [Event("undo", details={"batch": batches[-1]})])


def _record(survey: Survey, events: list[Event]) -> None:
    survey.record(events)
    replace_views(survey)


def _understand(
    path: Path, rows: list[ResultRow], default: frozenset[str]
) -> tuple[list[CrewReport], dict[str, str]]:
    reports, problems = [], {}
    for row in rows:
        try:
            if report := understand(row, default):
                reports.append(report)
        except Unreadable as error:
            problems[row.place] = str(error)
    if not reports and not problems:
        raise WiltwatchError(
            f"No row of {path} has a result. Fill in found, not found, sampled, felled, positive "
            "or negative and save the file, or give one for every row with --result."
        )
    return reports, problems


def _notes(outcome: Outcome, reports: list[CrewReport]) -> list[str]:
    notes = []
    for ids, remark in (
        (outcome.overtaken, "have a later result, which stays"),
        (outcome.rejected, "were rejected in review, and stay off the list until accepted"),
    ):
        if ids:
            more = f" and {len(ids) - 10:,} more" if len(ids) > 10 else ""
            notes.append(f"These trees {remark}: {', '.join(map(str, ids[:10]))}{more}.")
    if unclear := [r for r in reports if "date" in r.details and not r.date]:
        notes.append(
            f"Dates that could mean several days, such as {unclear[0].details['date']!r:.40} in "
            f"{unclear[0].place}, are kept as typed. 2027-03-14 is always clear."
        )
    return notes
