"""Read the ids, coordinates and dates that people type."""

import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

from wiltwatch.sheets.vocabulary import WAYPOINT_PREFIX

_NOTHING = {"", "-", "--", "—", "–", "/", "n/a", "#n/a", "na", "nan", "null", "none", "☐"}
_ID = re.compile(
    rf"(?:(?:{WAYPOINT_PREFIX.lower()}|tree|no\.?|#)[ _-]*)?(\d{{1,15}})(?:[.,]0+)?号?"
)
_UNLIKE_DAYS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
"""Fill what a date leaves out, so that an incomplete one has two readings."""
_TIME_OF_DAY = re.compile(r"[ t.号]*(?:\d\d?:[\d:.]+ ?(?:[ap]m)? ?(?:z|utc|[-+][\d:]+)?)?")
_CHINESE_TIME = re.compile(r"(星期|周)[一二三四五六日天]|[上下]午|\d\d?[时点](\d\d?分)?(\d\d?秒)?")
_NUMBER = r"\d+(?:\.\d+)?(?:e[+-]\d\d?)?"
_HEMISPHERES = {"东经": "e", "西经": "w", "北纬": "n", "南纬": "s"}
_SIDES = {"longitude": "ew", "latitude": "ns"}
_ANGLE = re.compile(
    rf"([nsew+-]?) *({_NUMBER}) *(?:[°度d: ] *(?:({_NUMBER}) *"
    rf"(?:['′’‘分: ] *(?:({_NUMBER}) *(?:\"|′′|''|’’|[”“〃秒])?)?)?)?)? *([nsew]?)"
)


class Unreadable(Exception):
    """A cell that cannot be understood. Its message says why, and what to write."""


def plain(text: str) -> str:
    """Fold letter case, full-width forms, runs of spaces and invisible characters."""
    if text.isascii():
        return " ".join(text.lower().split()).lstrip("'")
    text = (
        unicodedata.normalize("NFKC", text.replace("º", "°").replace("˚", "°"))
        .casefold()
        .replace("−", "-")
    )
    return " ".join(re.sub("[\u200b-\u200f\ufeff]", "", text).split()).lstrip("'")


def is_blank(text: str) -> bool:
    """Tell whether a cell is empty or holds only a mark for nothing."""
    return not text or plain(text) in _NOTHING


def folded(text: str) -> str:
    """Return `plain` text without accents, spaces, underscores or full stops."""
    letters = unicodedata.normalize("NFKD", plain(text[:200]))
    return "".join(c for c in letters if not unicodedata.combining(c) and c not in " _.")


def read_id(text: str) -> int | None:
    """Return the number in 12, 12.0, 0012, T12 or #12."""
    word = re.sub(r"(?<=\d)[, '](?=\d{3}\b)", "", plain(text))
    return int(match[1]) if (match := _ID.fullmatch(word)) else None


def read_position(cells: Mapping[str, str]) -> tuple[tuple[float, float] | None, bool]:
    """Return a row's position, if it has one, and whether that is east and north on a grid."""
    if "longitude" in cells and "latitude" in cells:
        lon, lat = (read_coordinate(cells[axis], axis) for axis in _SIDES)
        if abs(lon) > 180 or abs(lat) > 90:
            raise Unreadable(
                f"{lon:.8g}, {lat:.8g} is not a longitude and latitude. See if they are swapped"
            )
        return (lon, lat), False
    if "east" in cells and "north" in cells:
        return (read_coordinate(cells["east"]), read_coordinate(cells["north"])), True
    return None, False


def read_coordinate(text: str, axis: str = "") -> float:
    """Read a decimal number, or degrees and minutes with or without seconds.

    If `axis` is `longitude` or `latitude`, a hemisphere of the other axis is refused.
    """
    word = re.sub(r"([东西]经|[南北]纬):?", lambda side: _HEMISPHERES[side[1]], plain(text))
    word = word.replace(",", "" if "." in word or word.count(",") > 1 else ".")
    if not (match := _ANGLE.fullmatch(word) if len(word) <= 60 else None):
        raise Unreadable(f"{text!r:.60} is not a coordinate. Write it as 118.74213")
    before, degrees, minutes, seconds, after = match.groups()
    if axis in _SIDES and (before + after).strip(f"+-{_SIDES[axis]}"):
        raise Unreadable(f"{text!r:.60} is not a {axis}. See if the two columns are swapped")
    if max(float(minutes or 0), float(seconds or 0)) >= 60:
        raise Unreadable(f"{text!r:.60} has over 59 minutes or seconds. Write it as 118.74213")
    size = float(degrees) + float(minutes or 0) / 60 + float(seconds or 0) / 3600
    return -size if {before, after} & {"-", "s", "w"} else size


def read_date(text: str) -> str | None:
    """Return an ISO date, or nothing unless the text can mean only one day."""
    days = possible_days(text)
    return min(days).isoformat() if len(days) == 1 else None


@lru_cache(4096)
def possible_days(text: str) -> frozenset[date]:
    """Return one day for a clear date, two for one such as 03/04/2027, and none for other text."""
    import dateutil.parser  # every survey imports this module, and few read a date

    word = re.sub("[年月]", "-", _CHINESE_TIME.sub("", plain(text[:60])))
    word = word.replace("日", " ").rstrip("号- ")
    with suppress(ValueError, ArithmeticError):
        if match := re.match(r"(\d{4})(?:[-/. ]+(\d\d?)[-/. ]+(\d\d?)|(\d\d)(\d\d))(?!\d)", word):
            day = date(*(int(part) for part in match.groups() if part))
            return frozenset([day] if _TIME_OF_DAY.fullmatch(word[match.end() :]) else [])
        if re.fullmatch(r"[45]\d{4}(\.\d+)?", word):  # a spreadsheet's count of days
            return frozenset([date(1899, 12, 30) + timedelta(int(word[:5]))])
        return frozenset(
            dateutil.parser.parse(word, default=default, dayfirst=first, ignoretz=True).date()
            for first, default in zip((True, False), _UNLIKE_DAYS, strict=True)
        )
    return frozenset()
