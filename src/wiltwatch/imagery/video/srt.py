"""The telemetry that DJI aircraft write as subtitles, in all its dialects."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np

from wiltwatch.core.limits import check_size
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.video.route import Route

MAX_MEGABYTES = 500
MAX_CUES = 1_000_000
COLUMNS = ("lon", "lat", "height", "altitude", "yaw", "pitch", "roll", "focal_length")
_LONGEST_CUE = 4000
_LONGEST_GAP = 10.0

_TIMECODE = re.compile(r"(\d{1,3}):(\d\d):(\d\d)(?:[,.](\d{1,3}))?[ \t]*--?>")
_COUNTER = re.compile(r"(?m)^[ \t]*\d{1,9}[ \t]*$")
_CLOCK = re.compile(r"(\d{4})[-./](\d\d?)[-./](\d\d?)[ t]+(\d\d?):(\d\d):(\d\d)(?:[.,](\d{3}))?")
# A number must be followed by something, or it may be what is left of one in a file cut short.
_NUMBER = r"([-+]?\d{1,9}(?:\.\d{1,20})?)(?=[^\d.])"
_KEYS = {
    "longitude": "lon", "longtitude": "lon", "latitude": "lat",
    "rel_alt": "height", "barometer": "height", "hb": "height", "h": "height",
    "abs_alt": "altitude", "altitude": "altitude", "focal_len": "focal_length",
    "gb_yaw": "yaw", "gb_pitch": "pitch", "gb_roll": "roll",
}  # fmt: skip
_PAIR = re.compile(rf"[\s\[,>]({'|'.join(_KEYS)})[ \t:=(]{{1,9}}{_NUMBER}")
_GPS = re.compile(rf"(?:gps|rtk) *\( *{_NUMBER}\s*,\s*{_NUMBER}\s*(?:,([^()]{{0,30}}))?\)")
_GIMBAL = re.compile(rf"g\.pry *\( *{_NUMBER}[^,]{{0,4}}, *{_NUMBER}[^,]{{0,4}}, *{_NUMBER}")
_METRES = re.compile(rf"\s*{_NUMBER} *m\s*")


def srt_beside(video: Path) -> Path | None:
    """Return the subtitles that share a video's name, in whatever letter case."""
    wanted = f"{video.stem}.srt".casefold()
    return next((p for p in sorted(video.parent.iterdir()) if p.name.casefold() == wanted), None)


def read_srt(path: Path) -> Route:
    """Return a reading for every cue. Those without a position have NaN for it."""
    if not path.is_file():
        raise WiltwatchError(f"{path} is not a file. Give the .SRT that lies beside the video.")
    check_size(path, MAX_MEGABYTES, "Give the .SRT, not the video.")
    text = path.read_text("utf-8-sig", "replace").lower().replace("\xa0", " ")
    rows, clocks, first = [], [], None
    for seconds, cue in _cues(text):
        clock = _clock(cue)
        first = first or clock
        if seconds is None and clock and first:
            seconds = (clock - first).total_seconds()
        values = _values(cue)
        if seconds is not None and (values or clock or "iso" in cue):
            rows.append([seconds, *(values.get(name, math.nan) for name in COLUMNS)])
            clocks.append(clock.isoformat(timespec="milliseconds") if clock else "")
        if len(rows) > MAX_CUES:
            raise WiltwatchError(f"{path} has over {MAX_CUES:,} cues. Split it with its video.")
    if not rows:
        raise WiltwatchError(
            f"{path} holds no DJI telemetry as UTF-8 text. Give the .SRT as the aircraft wrote it, "
            "with video subtitles turned on. `watch --no-map` does without it."
        )
    times, *values_by_column = np.array(rows).T
    if (back := np.flatnonzero(np.diff(times) < 0)).size:
        raise WiltwatchError(
            f"{path} goes back in time at cue {back[0] + 2}. Give the .SRT of one video."
        )
    columns = dict(zip(COLUMNS, values_by_column, strict=True))
    notes = _settle_positions(path, columns)
    return Route(times, columns, clocks, longest_gap=_LONGEST_GAP, notes=notes)


def _cues(text: str) -> Iterator[tuple[float | None, str]]:
    """Cut at the timecodes, or at the counters in a file that has none."""
    timed = _TIMECODE.search(text) is not None
    marks = (_TIMECODE if timed else _COUNTER).finditer(text)
    mark = next(marks, None)
    while mark:
        following, seconds = next(marks, None), None
        if timed:
            hours, minutes, whole, part = mark.groups("0")
            seconds = int(hours) * 3600 + int(minutes) * 60 + float(f"{whole}.{part}")
        end = following.start() if following else len(text)
        yield seconds, text[mark.end() : min(end, mark.end() + _LONGEST_CUE)]
        mark = following


def _clock(cue: str) -> datetime | None:
    if match := _CLOCK.search(cue):
        year, month, day, hour, minute, second, thousandths = map(int, match.groups("0"))
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, 1000 * thousandths)
    return None


def _values(cue: str) -> dict[str, float]:
    texts = {_KEYS[key]: number for key, number in _PAIR.findall(cue)}
    values = {name: float(number) for name, number in texts.items()}
    if "." not in texts.get("focal_length", ".") and values["focal_length"] >= 100:
        values["focal_length"] /= 10
    if values.get("focal_length", 1) <= 0:
        del values["focal_length"]
    if gps := _GPS.search(cue):
        lon, lat, third = float(gps[1]), float(gps[2]), _METRES.fullmatch(gps[3] or "")
        # The Matrice puts latitude first. Its third value, of doubtful meaning, has a unit, and
        # it names no home; the others count satellites there.
        matrice = third is not None and "home" not in cue
        if matrice != (abs(lon if matrice else lat) > 90):  # no latitude is over 90
            lon, lat = lat, lon
        values |= {"lon": lon, "lat": lat}
        if third and not matrice:
            values["altitude"] = float(third[1])
    if gimbal := _GIMBAL.search(cue):
        values |= zip(("pitch", "roll", "yaw"), map(float, gimbal.groups()), strict=True)
    return values


def _settle_positions(path: Path, columns: dict[str, np.ndarray]) -> list[str]:
    """Blank what is no position, and turn radians into degrees."""
    lon, lat = columns["lon"], columns["lat"]
    fixed = (np.abs(lon) <= 180) & (np.abs(lat) <= 90) & ((lon != 0) | (lat != 0))
    lon[~fixed] = lat[~fixed] = np.nan
    # Whatever is in radians reads, in degrees, as open sea in the Gulf of Guinea.
    at_sea = (np.abs(lon[fixed]) <= math.pi) & (np.abs(lat[fixed]) <= math.pi / 2)
    if fixed.any() and at_sea.all():
        lon[:], lat[:] = np.degrees(lon), np.degrees(lat)
        return [f"{path.name} was read as radians, since in degrees it lies in the open sea."]
    return []
