"""One returned row understood: which tree, where, and what was found."""

from dataclasses import dataclass

from wiltwatch.field.results.read import ResultRow
from wiltwatch.sheets.cells import (
    Unreadable,
    is_blank,
    read_coordinate,
    read_date,
    read_id,
    read_result,
    results_in,
)
from wiltwatch.store.records import STATES

STEPS = ("not found", "found", "sampled", "felled")
"""Each of these field states overtakes those before it."""


@dataclass(frozen=True)
class CrewReport:
    """What one row says."""

    place: str
    tree: int | None
    position: tuple[float, float] | None
    on_grid: bool
    """The position is east and north, not longitude and latitude."""
    extra: bool
    field: str
    lab: str
    class_name: str
    date: str | None
    details: dict[str, str]


def understand(row: ResultRow, default: frozenset[str]) -> CrewReport | None:
    """Return nothing for a row without a result. `default` is the result of such rows."""
    if not (row.results or default or row.extra or row.cells.keys() & {"id", "note"}):
        return None
    cells = {role: text for role, text in row.cells.items() if not is_blank(text)}
    label = cells.get("id") or cells.get("waypoint", "")
    tree = read_id(label)
    states = {state for role, text in row.results for state in read_result(text, role)}
    if not states and not (typed := results_in(cells.get("note", "")))[1]:
        states |= typed[0]  # a result in the wrong column
    if tree is None and (row.extra or "extra" in results_in(label.rstrip("0123456789"))[0]):
        states.add("extra")
    if not states - {"extra"} and (label or cells.keys() & {"longitude", "east"}):
        states |= default
    if not states:
        return None
    position, on_grid = _position(cells)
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
    field, lab = _states(states)
    date = read_date(cells.get("date", ""))
    remarks = [text for role, text in row.results if role in ("result", "lab")]
    remarks = [text for text in remarks if results_in(text)[1]]
    details = {
        "date": date or cells.get("date", ""),
        "note": "; ".join(filter(None, [*remarks, cells.get("note", "")])),
    }
    return CrewReport(
        row.place,
        tree,
        position,
        on_grid,
        extra,
        field or ("found" if extra else ""),
        lab,
        cells.get("class", ""),
        date,
        {key: text for key, text in details.items() if text},
    )


def _position(cells: dict[str, str]) -> tuple[tuple[float, float] | None, bool]:
    if "longitude" in cells and "latitude" in cells:
        lon, lat = read_coordinate(cells["longitude"]), read_coordinate(cells["latitude"])
        if abs(lon) > 180 or abs(lat) > 90:
            raise Unreadable(
                f"{lon:.8g}, {lat:.8g} is not a longitude and latitude. See if they are swapped"
            )
        return (lon, lat), False
    if "east" in cells and "north" in cells:
        return (read_coordinate(cells["east"]), read_coordinate(cells["north"])), True
    return None, False


def _states(states: set[str]) -> tuple[str, str]:
    lab = [state for state in STATES["lab"] if state in states]
    if len(lab) > 1 or (states & {"not found"} and len(states) > 1):
        raise Unreadable(f"it says {' and '.join(sorted(states))}. Keep what is true")
    field = [state for state in (*STEPS, "still standing") if state in states]
    return field[-1] if field else "", lab[0] if lab else ""
