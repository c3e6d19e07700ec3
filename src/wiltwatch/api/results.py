"""Import the results of field crews and laboratories."""

from dataclasses import dataclass, field
from pathlib import Path

from wiltwatch.api._steps.views import check_views, replace_views
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.pack.stops import choose_grid
from wiltwatch.field.results.history import batch_to_undo
from wiltwatch.field.results.match import Positions
from wiltwatch.field.results.outcome import TreeChange, changes_between, foresee
from wiltwatch.field.results.plan import UnplacedRows, own_view, plan_layer, plan_sheet
from wiltwatch.sheets.cells import Unreadable
from wiltwatch.sheets.results import read_result
from wiltwatch.store.records import Event
from wiltwatch.store.survey import open_survey
from wiltwatch.store.views import refuse_edits

__all__ = ["ImportSummary", "TreeChange", "UnplacedRows", "import_results", "undo_import"]

MAX_WITHIN = 200


@dataclass(frozen=True)
class ImportSummary:
    """What `import_results` recorded, or would record."""

    rows: int
    """The rows that have a result."""
    without_result: int
    by_position: int
    recorded: dict[str, int]
    """How many trees were given each state, and how many `extra` trees were added."""
    already_recorded: int
    notes: list[str]
    changed: list[TreeChange] = field(default_factory=list)
    """Each tree whose states changed, with its `id` and its states `before` and `after`."""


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
        file: A workbook, or a CSV or GPX file. The survey's own trees.csv or survey.gpkg gives
            the edits that were made to it.
        result: The result of rows that state none, such as `felled`.
        within: The most metres from a position to its tree, for rows without an id.
        gcj02: Longitudes and latitudes are GCJ-02, as Chinese phone maps give them.
        grid: `cgcs2000` or the CRS of `east` and `north` columns.
        encoding: The encoding of a CSV file, such as `big5`. By default it is detected.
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
    with open_survey(survey) as opened, opened.transaction():
        progress("Reading the results", 0, 2)
        own = own_view(opened, path)
        notes = refuse_edits(opened, taken=own) if dry_run else check_views(opened, own)
        if own == opened.path:
            plan = plan_layer(opened)
        else:
            wkt = grid and choose_grid(grid, opened.settings.crs, opened.imaged()).wkt
            how = Positions.of(opened, within, gcj02, wkt)
            plan = plan_sheet(opened, path, encoding, default, how)
        outcome = foresee(opened, plan.sheet)
        if not dry_run and (plan.sheet.events or own or notes):
            progress("Recording them", 1, 2)
            if own == opened.path:
                opened.record_layer_edits(plan.sheet.events, plan.drawn)
            else:
                opened.record(plan.sheet.events)
            replace_views(opened, own)
    return ImportSummary(
        len(plan.reports),
        plan.without_result,
        sum(report.tree is None and not report.extra for report in plan.reports),
        outcome.recorded,
        outcome.already_recorded,
        notes + plan.notes + outcome.notes,
        outcome.changed,
    )


def undo_import(survey: str | Path, file: str | Path) -> ImportSummary:
    """Take back the latest import of a file, and return the trees that this `changed`.

    The file is recognised by its contents or by its path. It need not exist any more.
    """
    with open_survey(survey) as opened, opened.transaction():
        notes = check_views(opened)
        batch, before = batch_to_undo(opened, Path(file)), opened.candidates()
        opened.record([Event("undo", details={"batch": batch})])
        replace_views(opened)
        ids = opened.changed_since(opened.last_batch() - 1)
        return ImportSummary(
            0, 0, 0, {}, 0, notes, changes_between(before, opened.candidates(), ids or [])
        )
