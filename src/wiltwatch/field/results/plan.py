"""Read a file of results against a survey, and work out what to record. Nothing is changed."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.results.edits import (
    layer_decisions,
    review_events,
    reviews_in_copy,
    without_shown_results,
)
from wiltwatch.field.results.history import ImportHistory, Origin
from wiltwatch.field.results.match import Placed, Positions, place
from wiltwatch.field.results.parse import CrewReport, understand
from wiltwatch.field.results.read import ResultRow, read_sheet
from wiltwatch.field.results.record import SheetEvents, to_events
from wiltwatch.sheets.cells import Unreadable
from wiltwatch.store.edits import Edits, layer_edits, table_edits
from wiltwatch.store.survey import Survey
from wiltwatch.store.views import table_paths


class UnplacedRows(WiltwatchError):
    """Rows could not be read or placed, so nothing was imported."""

    def __init__(self, path: Path, problems: list[tuple[str, str]]) -> None:
        lines = "".join(f"\n  {where}: {problem}." for where, problem in problems)
        super().__init__(f"Nothing was imported. Correct these rows of {path}:{lines}")
        self.problems = problems
        """Where each row is in the file, and what is wrong with it."""


@dataclass(frozen=True)
class ImportPlan:
    """What a file says, as events that have yet to be recorded."""

    sheet: SheetEvents
    reports: list[CrewReport]
    without_result: int = 0
    notes: list[str] = field(default_factory=list)
    drawn: dict[int, int] = field(default_factory=dict)
    """The id that each feature drawn in the `trees` layer is to have, by its key."""


def own_view(survey: Survey, path: Path) -> Path | None:
    """Return the survey's file, or the one of its CSV files, that `path` names, if it is one."""
    views = [survey.path, *table_paths(survey)] if path.exists() else []
    return next((view for view in views if view.exists() and view.samefile(path)), None)


def plan_sheet(
    survey: Survey, path: Path, encoding: str | None, default: frozenset[str], how: Positions
) -> ImportPlan:
    """Plan the import of a workbook, CSV or GPX file. `default` is for rows with no result."""
    sheet, known, origin = (
        read_sheet(path, encoding, not default),
        survey.candidates(),
        Origin.of(path),
    )
    rows, edits, own = sheet.rows, Edits(), own_view(survey, path)
    if own:
        with survey.reading() as file:
            edits = table_edits(survey, file, own)
    if sheet.is_view:
        rows = without_shown_results(rows, known, edits)
    reports, problems = _understand(rows, default)
    with_result = len(reports)
    if sheet.is_view and not own:
        edits, checks = reviews_in_copy(survey, rows)
        reports += checks
    reviews, by_tree = review_events(survey, known, edits, origin)
    problems |= {edits.lines[tree]: problem for tree, problem in by_tree.items()}
    for line in edits.added.keys() - {int(r.place.split()[-1]) for r in reports if own}:
        problems.setdefault(f"row {line}", "it is no listed tree. Give it a result, or remove it")
    if not (reports or problems or sheet.is_view):
        doubt = f" The meaning of {sheet.unread[0]!r:.60} is not certain." if sheet.unread else ""
        raise WiltwatchError(
            f"No row of {path} has a result.{doubt} Fill in found, not found, sampled, felled, "
            "positive or negative and save the file, or give one for every row with --result."
        )
    history = ImportHistory(survey)
    placed = place(reports, known, survey.imaged(), history, how)
    planned = to_events(survey, known, history, reports, placed, origin)
    problems |= {reports[row].place: text for row, text in placed.problems.items()}
    if problems:
        order = {row.place: number for number, row in enumerate(rows)}
        raise UnplacedRows(path, sorted(problems.items(), key=lambda p: order.get(p[0], len(rows))))
    notes = list(placed.notes)
    if sheet.unread:
        headings = name_some([repr(text) for text in sheet.unread])
        notes.append(
            f"These columns were not read, since their meaning is not certain: {headings}."
        )
    if edits.removed:
        notes.append(
            f"{len(edits.removed):,} rows that were removed from {path.name} are written again. "
            "To take a tree off the list, write rejected under `review`."
        )
    planned = replace(planned, events=reviews + planned.events)
    return ImportPlan(planned, reports[:with_result], len(rows) - with_result, notes)


def plan_layer(survey: Survey) -> ImportPlan:
    """Plan the import of the edits that a GIS has made to the survey's `trees` layer."""
    with survey.reading() as file:
        edits = layer_edits(survey, file)
    known, origin = survey.candidates(), Origin(survey.path.name, str(survey.path.resolve()), "-")
    reviews, reports, drawn, problems = layer_decisions(survey, known, edits, origin)
    if problems:
        raise UnplacedRows(survey.path, problems)
    ids = np.array([report.tree for report in reports], np.int64)
    placed = Placed(ids, np.full((len(ids), 2), np.nan))
    planned = to_events(survey, known, ImportHistory(survey), reports, placed, origin)
    return ImportPlan(replace(planned, events=reviews + planned.events), reports, drawn=drawn)


def _understand(
    rows: list[ResultRow], default: frozenset[str]
) -> tuple[list[CrewReport], dict[str, str]]:
    reports, problems = [], {}
    for row in rows:
        try:
            if report := understand(row, default):
                reports.append(report)
        except Unreadable as error:
            problems[row.place] = str(error)
    return reports, problems
