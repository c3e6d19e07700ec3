"""What one returned row says: which tree, where, when, and what was found."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from wiltwatch.field.results.read import ResultRow
from wiltwatch.sheets.cells import (
    Unreadable,
    plain,
    possible_days,
    read_date,
    read_id,
    read_position,
)
from wiltwatch.sheets.results import (
    NO_RESULT,
    WORDS,
    is_host_gene,
    is_no,
    is_yes,
    read_result,
    results_in,
    tick_date,
)
from wiltwatch.sheets.vocabulary import CHINESE
from wiltwatch.store.records import STATES

STEPS = ("found", "sampled", "felled")
"""A tree may pass through all of these, so they do not contradict each other."""
_CLOCK_ERROR = timedelta(366)
_CERTAIN_NOTES = {
    word: state
    for state in (*STEPS, "not found", *STATES["lab"])
    for word in (state, CHINESE[state])
}
"""A note that is just one of these words is a result in the wrong column."""


@dataclass(frozen=True)
class Statement:
    """One field or laboratory result."""

    kind: str
    state: str
    date: str
    """ISO if the sheet's date is clear, or else as it was typed. It may be empty."""
    note: str

    @property
    def dated(self) -> bool:
        """Whether it has a date that can mean only one day."""
        return read_date(self.date) is not None


@dataclass(frozen=True)
class CrewReport:
    """What one row says."""

    place: str
    tree: int | None
    position: tuple[float, float] | None
    on_grid: bool
    """The position is east and north, not longitude and latitude."""
    extra: bool
    statements: tuple[Statement, ...]
    class_name: str = ""
    pack: str = ""
    """The code of the crew pack that the row came from, if it still has it."""


def understand(row: ResultRow, default: frozenset[str]) -> CrewReport | None:
    """Return None for a row without a result. `default` is the result of rows that state none."""
    cells = dict(reversed(row.cells))
    label = cells.get("id") or cells.get("name", "")
    states = {state for role, text in row.results for state in read_result(text, role)}
    if not states and (state := _CERTAIN_NOTES.get(plain(cells.get("note", "")))):
        states.add(state)
    if not states - {"extra"} and (label or cells.keys() & {"longitude", "east"}):
        states |= default
    states.discard(NO_RESULT)
    tree = read_id(label)
    if tree is None and (row.extra or results_in(label.rstrip("0123456789")) == {"extra"}):
        states.add("extra")
    if not states or (states == {"extra"} and not (row.cells or row.results)):
        return None
    _refuse_doubt(row, cells)
    _refuse_denial(row, cells, states)
    position, on_grid = read_position(cells)
    if position and "id" not in cells and label.isdigit():
        tree = None  # a receiver's own number for the waypoint
    extra = "extra" in states
    if extra and position is None:
        raise Unreadable("an extra tree needs a longitude and a latitude")
    if tree is None and position is None:
        raise Unreadable(
            f"{label!r:.40} is not a tree's id. Write one id a row, such as 12 or T12"
            if label
            else "it has neither an id nor a position. Add one"
        )
    statements = tuple(_statement(state, row, cells) for state in _final_states(states))
    name, pack = cells.get("class", ""), plain(cells.get("pack", "")).upper()
    return CrewReport(row.place, tree, position, on_grid, extra, statements, name, pack)


def _refuse_doubt(row: ResultRow, cells: dict[str, str]) -> None:
    """Refuse a row in which another cell may change what the id, the date or the result means."""
    if row.overflow:
        raise Unreadable(
            f"{row.overflow!r:.40} follows the result, under no heading. Head its column `note`"
        )
    if is_host_gene(cells.get("target", "")):
        raise Unreadable(f"{cells['target']} is a gene of the plant itself. Remove the row")
    names = [text for role, text in row.cells if role == "id" and re.search(r"\d", text)]
    if len(names) == 1 and names[0].isdigit() and "pack" not in cells:
        waypoints = [text for role, text in row.cells if role == "name" and not text.isdigit()]
        names += [text for text in (*waypoints, *row.other_names) if read_id(text) is not None]
    if len({read_id(text) or plain(text) for text in names}) > 1:
        raise Unreadable(
            f"the tree may be {names[0]!r:.20} or {names[-1]!r:.20}. Keep only the column of the "
            "survey's ids, and head it `id`"
        )
    dates = {read_date(text) for role, text in row.cells if role == "date"} - {None}
    if len(dates) > 1:
        raise Unreadable("it has two dates. Head only the result's column `date`")


def _refuse_denial(row: ResultRow, cells: dict[str, str], states: set[str]) -> None:
    """Refuse a row that gives a result in one cell, and takes it back in another."""
    for role, text in row.results:
        if role in states and is_no(text):
            raise Unreadable(f"it says both {role} and not {role}. Keep what is true")
    if (done := cells.get("done")) and not (is_yes(done) or tick_date(done)):
        raise Unreadable(f"it has a result, but {done!r:.40} under `done`. Keep what is true")


def _final_states(states: set[str]) -> list[str]:
    """Return a row's one field state and one laboratory state, of those that it has."""
    lab = [state for state in STATES["lab"] if state in states]
    field = [state for state in (*STEPS, "still standing", "not found") if state in states]
    if len(lab) > 1 or ("not found" in states and len(states) > 1):
        raise Unreadable(f"it says {' and '.join(sorted(states))}. Keep what is true")
    if "extra" in states and not field:
        field = ["found"]
    return [*field[-1:], *lab]


def _statement(state: str, row: ResultRow, cells: dict[str, str]) -> Statement:
    kind = "lab" if state in STATES["lab"] else "field"
    typed = [text for role, text in row.results if role == state and role not in WORDS]
    typed = [text for text in typed if tick_date(text)]
    if kind == "lab":
        typed += [text for role, text in row.cells if role == "lab date"]
    typed = typed or [text for role, text in row.cells if role == "date"]
    day = next(filter(None, map(read_date, typed)), typed[0] if typed else "")
    if day and not possible_days(day):
        raise Unreadable(f"{day!r:.40} is not a date. Write it as 2026-10-22, or leave it empty")
    # A mistyped year would outrank every result until then.
    if day and min(possible_days(day)) > date.today() + _CLOCK_ERROR:
        raise Unreadable(f"{day!r:.40} is over a year from now. Correct the date")
    return Statement(kind, state, day, cells.get("note", ""))
