"""A robot's log of times and positions, as a CSV file or a workbook."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

import dateutil.parser
import numpy as np
from rasterio.crs import CRS

from wiltwatch.core.tables import SEPARATORS, TEXTS, WORKBOOKS, Table, read_tables
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.imagery.video.route import Route
from wiltwatch.sheets.cells import Unreadable, is_blank, plain, read_coordinate, read_date
from wiltwatch.sheets.headings import DEGREES, Header, find_header, role_of

_HEADINGS = {
    "seconds": "seconds?|secs?|elapsed|elapsedtime|videotime|秒",
    "time": "time|t|timestamp|stamp|datetime|clock|utc|时间|时刻|时间戳",
    "place": "place|row|rowname|rowid|lane|aisle|bay|bed|location|行|行号|垄|垄号|位置",
    "height": "height|relalt|relativealtitude|相对高度",
    "yaw": "(gimbal)?yaw",
    "pitch": "(gimbal)?pitch",
    "roll": "(gimbal)?roll",
    "focal_length": "focallength",
}
_COLUMNS = {"longitude": "lon", "latitude": "lat", "east": "x", "north": "y", "date": "date"}
_COLUMNS |= {role: role for role in _HEADINGS}
"""The name in a `Route` of each role that a log may have."""
_UNITS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "cm": 0.01, "mm": 1e-3, "ft": 0.3048}
_UNIT = re.compile(rf"[ _(\[]+({'|'.join(_UNITS)}|s|m|deg|utc|°|米|秒)[)\] ]*$")

_DECIMALS = re.compile(r"[-+]?(?:[\d\s.,]*([.,])(?:\d\d?|\d{4,})|(?:0|\d{4,})([.,])\d{3})")
"""A mark that cannot be one between thousands."""
_CLOCK = re.compile(
    r"(?:(.*?)[ t]+)?(\d{1,3}):(\d\d)(?::(\d\d))?([.,]\d+)? ?(am|pm)? ?(z|utc|[-+][\d:]{2,5})?"
)
_DAY, _EPOCH = 86_400, 10**9


def read_log(path: Path, start: str | float | None, crs: str | None, encoding: str | None) -> Route:
    """Read a log. With `crs`, its x and y are on that map.

    `start` is the time on its clock at which the video starts: a text, or seconds since 1970 for
    a live source, whose log is still being written.
    """
    growing = isinstance(start, float)
    header, table = _table(path, encoding, growing)
    units = {_COLUMNS[c.role]: _unit(c.text, c.role) for c in reversed(header.columns) if c.role}
    clock = "seconds" if "seconds" in units else "time"
    numeric = [name for name in reversed(units) if name not in ("seconds", "time", "date", "place")]
    rows = {}
    for number, cells in header.body(table):
        filled = {_COLUMNS[role]: text for role, text in header.by_role(cells).items()}
        if filled.keys() & {*numeric, "place"}:
            rows[number] = dict.fromkeys(units, "") | filled
    if not rows and not growing:
        raise WiltwatchError(f"{path} has no row with a time and a position. Check the log.")
    mark = decimal_mark(row[role] for row in rows.values() for role in (clock, *numeric))
    values = np.empty((len(rows), len(numeric)))
    for at, (number, row) in enumerate(rows.items()):
        try:
            values[at] = [read_number(row[role], mark) * units[role] for role in numeric]
        except Unreadable as error:
            raise WiltwatchError(f"{path}, row {number}: {error}.") from error
    moments = {number: (row.get("date", ""), row[clock]) for number, row in rows.items()}
    times, notes = video_times(path, moments, mark, units[clock], start, clock == "seconds")
    order = np.argsort(times, kind="stable")
    columns = dict(zip(numeric, values[order].T, strict=True))
    _settle_positions(path, columns, crs)
    names = [" ".join(row["place"].split()) for row in rows.values() if "place" in row]
    places = ["" if is_blank(names[at]) else names[at] for at in order if names]
    return Route(times[order], columns, places=places, notes=notes)


def _table(path: Path, encoding: str | None, growing: bool) -> tuple[Header, Table]:
    """Return the first sheet that has a log's headings."""
    if not path.is_file() or path.suffix.lower() not in (*WORKBOOKS, *TEXTS, ".log"):
        raise WiltwatchError(f"{path} is not a log. Give a CSV, xlsx or DJI .SRT file.")
    tables = read_tables(
        path, _header, encoding, option="--encoding", separators=f"{SEPARATORS} ", growing=growing
    )
    for _, table in tables:
        if header := _header(table):
            return header, table
    raise WiltwatchError(
        f"{path} has no row of headings that names a time and a position. It needs `time` (时间), "
        "with `lon` and `lat` (经度, 纬度), or `x` and `y`, or `row` (行号)."
    )


def _header(table: Table) -> Header | None:
    def enough(roles: set[str]) -> bool:
        placed = roles >= set(DEGREES) or roles & {"east", "north", "place"}
        return bool(placed and roles & {"time", "seconds"})

    return find_header(table, _role, enough)


def _role(heading: str) -> str | None:
    role = role_of(_UNIT.sub("", plain(heading[:100])), _HEADINGS)
    return role if role in _COLUMNS else None


def _unit(heading: str, role: str) -> float:
    """Return the seconds or metres in the unit that a heading ends with."""
    unit = _UNIT.search(plain(heading[:100]))
    return _UNITS.get(unit[1], 1) if unit and role != "focal_length" else 1


def _settle_positions(path: Path, columns: dict[str, np.ndarray], crs: str | None) -> None:
    """Give a log on any map its longitudes and latitudes, and blank those of a lost fix."""
    if crs:
        if not {"x", "y"} <= columns.keys():
            raise WiltwatchError(f"{path} has no `x` and `y` for --crs to apply to. Leave it out.")
        points = np.column_stack([columns["x"], columns["y"]])
        known = np.isfinite(points).all(axis=1)
        try:
            points[known] = reproject(points[known], CRS.from_user_input(crs), WGS84)
        except Exception as error:  # rasterio keeps the classes of GDAL's errors private
            raise WiltwatchError(
                f"The x and y in {path} cannot be read in {crs}. Give their system, as in "
                "EPSG:4547, with x east and y north."
            ) from error
        columns["lon"], columns["lat"] = points.T
    if {"lon", "lat"} <= columns.keys():
        lon, lat = columns["lon"], columns["lat"]
        if (np.abs(lon) > 180).any() or (np.abs(lat) > 90).any():
            raise WiltwatchError(
                f"{path} has longitudes over 180 or latitudes over 90. Check that the columns are "
                "not swapped; metres belong under `x` and `y`."
            )
        lost = np.isnan(lon + lat) | ((lon == 0) & (lat == 0))
        lon[lost] = lat[lost] = np.nan


def decimal_mark(cells: Iterable[str]) -> str:
    """Return the mark that a file's numbers use for decimals, or nothing if none shows it."""
    return next((match[1] or match[2] for c in cells if (match := _DECIMALS.fullmatch(c))), "")


def read_number(text: str, mark: str) -> float:
    """Read a number or an angle; an empty cell gives NaN."""
    if is_blank(text):
        return np.nan
    word = plain(text[:60])
    if not mark and re.fullmatch(r"[-+]?\d{1,3},\d{3}", word):
        raise Unreadable(f"{word} may have decimals or thousands. Write it without the comma")
    thousands = "[. ']" if mark == "," else "[, ']"
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([.,]\d+)?", word):
        word = re.sub(thousands, "", word)
    with suppress(ValueError):
        if np.isfinite(number := float(word.replace(",", "."))):
            return number
    return read_coordinate(text)


def video_times(
    path: Path,
    cells: Mapping[int, tuple[str, str]],
    mark: str,
    unit: float,
    start: str | float | None,
    elapsed: bool,
) -> tuple[np.ndarray, list[str]]:
    """Turn each row's date and time into seconds into the video, and remark on what was assumed.

    `elapsed` says that the heading called them seconds.
    """
    times, dated, text = np.empty(len(cells)), False, ""
    for at, (number, (day, text)) in enumerate(cells.items()):
        try:
            text = f"{day} {text}" if ":" in text and len(text) < 16 else text
            times[at], dated = _moment(text, mark, unit)
        except Unreadable as error:
            raise WiltwatchError(f"{path}, row {number}: {error}.") from error
    if not cells:
        return times, []
    if ":" not in text and 40_000 < times.min() < 60_000 and np.ptp(times) < 2:
        days = [datetime(1899, 12, 30) + timedelta(n) for n in times]  # as a spreadsheet counts
        times, dated = np.array([day.timestamp() for day in days]).round(3), True
    if not dated and ":" in text:
        times = times + _DAY * np.cumsum(np.diff(times, prepend=times[0]) < -_DAY / 2)  # midnight
    if not dated and not isinstance(start, str) and (elapsed or times.min() < 60):
        return times, []
    if re.fullmatch(r"\s*\d+:\d\d", text) and times.min() >= 60:
        raise WiltwatchError(
            f"{path} has times such as {text.strip()}, which may be hours or minutes. Write them "
            "with hours, minutes and seconds."
        )
    if start is None:
        note = f"{path.name} was taken to start with the video. If it does not, give --start."
        return times - times.min(), [note]
    try:
        zero, zero_dated = _moment(start, ".", 1) if isinstance(start, str) else (start, True)
    except Unreadable as error:
        raise WiltwatchError(f"--start: {error}.") from error
    if dated != zero_dated:  # only the time of day is common to both
        moment = datetime.fromtimestamp(times.min() if dated else zero)
        midnight = moment.replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
        zero += midnight if dated else -midnight
    return times - zero, []


def _moment(text: str, mark: str, unit: float) -> tuple[float, bool]:
    """Return seconds, and whether they count from 1970. A time without a zone is local."""
    text = plain(text[:80])
    if ":" not in text:
        with suppress(Unreadable):
            seconds = read_number(text, mark) * unit
            while _EPOCH * 1000 < seconds < np.inf:  # thousandths and less since 1970
                seconds /= 1000
            if np.isfinite(seconds):
                return seconds, seconds > _EPOCH
    elif match := _CLOCK.fullmatch(text):
        day, first, second, third, part, half, zone = match.groups("")
        hours, minutes, whole = (
            (first, second, third) if third or day or half else (0, first, second)
        )
        hours = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
        seconds = hours * 3600 + int(minutes) * 60 + float(f"{whole or 0}.{part[1:]}0")
        if not day:
            return seconds, False
        with suppress(ValueError, OverflowError, OSError):
            return (_midnight(day, zone) + timedelta(seconds=seconds)).timestamp(), True
    raise Unreadable(
        f"{text!r:.60} is not a time that can be read in only one way. Write seconds into the "
        "video, or a time such as 2026-05-31 16:15:29.8"
    )


@lru_cache(64)
def _midnight(day: str, zone: str) -> datetime:
    return dateutil.parser.isoparse(f"{read_date(day)}T00:00{zone.replace('utc', 'z').upper()}")
