"""What crews and laboratories type: headings, results, ids, coordinates and dates."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import dateutil.parser

from wiltwatch.sheets.vocabulary import CHINESE, WAYPOINT_PREFIX

_RESULTS = {
    "found": "confirmed|located|present|找到|发现|已发现|核实|已核实|属实",
    "not found": "missing|absent|no tree|nf|false alarm|false positive|没找到|没有找到|找不到"
    "|未发现|未见|误报|不存在",
    "sampled": "sample|sample taken|取样|采样|已采样|送检|已送检",
    "felled": "cut|cut down|removed|伐除|采伐|已采伐|已伐|砍伐|已砍伐|已砍|已除治|已清理",
    "still standing": "",
    "positive": "pos|阳|检出",
    "negative": "neg|not detected|阴|未检出",
    "extra": "extra tree|extra trees|new|new tree|added|新增|新发现|漏报",
    "": "and|pending|not visited|not checked|not tested|待检|未检测|未核查|待核查|并|且",
}
_HEADINGS = {
    "id": "tree id|tree|tree no|tree number|树号|树木编号|疫木编号|样木号",
    "waypoint": "name|wpt|名称|点名",
    "result": "results|field|field result|status|outcome|finding|state|action|结果|现场|现场结果"
    "|状态|调查结果|核查情况|处理结果",
    "lab": "lab result|lab results|laboratory|test|test result|pcr|pcr result|检测结果|鉴定结果",
    "longitude": "lon|long|lng|东经",
    "latitude": "lat|北纬",
    "east": "easting|x|横坐标",
    "north": "northing|y|纵坐标",
    "date": "visited|visit date|date visited|time|核查日期|调查日期|时间",
    "note": "notes|comment|comments|remark|remarks|说明",
    "class": "类型",
}
_YES = {"y", "yes", "true", "1", "ok", "done", "是", "有", "√", "✓", "✔", "☑"}
_NO = {"n", "no", "false", "0", "否", "无", "×", "✗", "✘"}
_NOTHING = {"", "-", "--", "—", "–", "/", "n/a", "#n/a", "na", "nan", "null", "none", "☐"}
_ID = re.compile(rf"(?:{WAYPOINT_PREFIX.lower()}|tree|no\.?|#)?[ _-]*(\d{{1,15}})(?:[.,]0+)?号?")
_UNLIKE_DAYS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
"""Fill what a date leaves out, so that an incomplete one has two readings."""
_NUMBER = r"\d+(?:\.\d+)?(?:e[+-]\d\d?)?"
_ANGLE = re.compile(
    rf"([nsew+-]?) *({_NUMBER}) *(?:[°度d: ] *(?:({_NUMBER}) *"
    rf"(?:['′’分: ] *(?:({_NUMBER}) *(?:\"|′′|''|”|秒)?)?)?)?)? *([nsew]?)"
)


class Unreadable(Exception):
    """A cell that cannot be understood. Its message says why, and what to write."""


def plain(text: str) -> str:
    """Fold letter case, full-width forms, runs of spaces and invisible characters."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).casefold().replace("−", "-")
    return " ".join(re.sub("[\u200b-\u200f\ufeff]", "", text).split()).lstrip("'")


def is_blank(text: str) -> bool:
    """Tell whether a cell is empty or holds only a mark for nothing."""
    return not text or plain(text) in _NOTHING


def _meanings(table: dict[str, str]) -> dict[str, str]:
    return {
        word.replace(" ", ""): meaning
        for meaning, words in table.items()
        for word in (meaning, CHINESE.get(meaning, ""), *words.split("|"))
        if word
    }


_RESULT_OF = _meanings(_RESULTS)
_ROLE_OF = {word: state for word, state in _RESULT_OF.items() if state} | _meanings(_HEADINGS)
_PHRASE = re.compile("|".join(sorted(_RESULT_OF, key=len, reverse=True)))


def role_of(heading: str) -> str | None:
    """Return a key of `_HEADINGS`, or a result for a column of ticks, or nothing."""
    text = re.sub(r"\(.*?\)|\[.*?]|wgs[ _-]?84|是否|[\W_]", "", plain(heading[:200]))
    halves = {re.sub(other, "", text) for other in ("[ -~]", "[^ -~]")} - {""}
    roles = {_ROLE_OF.get(half) for half in halves}  # English and Chinese must agree
    return roles.pop() if len(roles) == 1 else None


@lru_cache(4096)
def results_in(text: str) -> tuple[frozenset[str], bool]:
    """Return the results that a text states, and whether some clause states none.

    A clause counts only if it is wholly made of known words, so that "not felled", "to be
    felled" and "felled?" are never taken for "felled".
    """
    results, other = set(), False
    for clause in re.split(r"[,;.:。、/&+()\n!]| - ", plain(text.replace("\n", ";"))):
        letters = re.sub(r"[\s_-]", "", clause)
        if not _PHRASE.sub("", letters):
            results |= {_RESULT_OF[word] for word in _PHRASE.findall(letters)}
        else:
            other = True
    return frozenset(results - {""}), other


def mentions_result(text: str) -> bool:
    """Tell whether any result's word occurs in a text, whatever surrounds it."""
    return any(results_in(word)[0] for word in re.findall(r"[a-z]+|伐除|取样|找到", plain(text)))


def read_result(text: str, column: str) -> frozenset[str]:
    """Read a cell of the `result` or `lab` column, or of a column of ticks."""
    word = plain(text)
    if column == "lab" and word in ("+", "-"):
        if word == "-":
            raise Unreadable("'-' may mean negative or untested. Write negative, or leave it empty")
        return frozenset({"positive"})
    if word in _NOTHING:
        return frozenset()
    if column not in ("result", "lab"):
        if word in _NO:
            return frozenset({"not found"} if column == "found" else ())
        if word in _YES or (re.search(r"\d{4}", word) and read_date(word)):
            return frozenset({column})
    results, other = results_in(text)
    if other and not results:
        cure = {"result": "found, not found, sampled or felled", "lab": "positive or negative"}
        words = cure.get(column, "yes or no")
        raise Unreadable(f"{text!r:.60} is not a result. Write {words}; a remark follows a comma")
    return results


def read_id(text: str) -> int | None:
    """Return the number in 12, 12.0, 0012, T12 or #12."""
    word = re.sub(r"(?<=\d)[, '](?=\d{3}\b)", "", plain(text))
    return int(match[1]) if (match := _ID.fullmatch(word)) else None


def read_coordinate(text: str) -> float:
    """Read a decimal number, or degrees and minutes with or without seconds."""
    word = plain(text)
    word = word.replace(",", "" if "." in word or word.count(",") > 1 else ".")
    if not (match := _ANGLE.fullmatch(word[:60])):
        raise Unreadable(f"{text!r:.60} is not a coordinate. Write it as 118.74213")
    before, degrees, minutes, seconds, after = match.groups()
    if max(float(minutes or 0), float(seconds or 0)) >= 60:
        raise Unreadable(f"{text!r:.60} has over 59 minutes or seconds. Write it as 118.74213")
    size = float(degrees) + float(minutes or 0) / 60 + float(seconds or 0) / 3600
    return -size if {before, after} & {"-", "s", "w"} else size


@lru_cache(4096)
def read_date(text: str) -> str | None:
    """Return an ISO date, or nothing unless the text can mean only one day."""
    word = re.sub("[年月]", "-", plain(text[:60])).replace("日", " ")
    with suppress(ValueError, ArithmeticError):
        if match := re.match(r"(\d{4})(?:[-/. ]+(\d\d?)[-/. ]+(\d\d?)|(\d\d)(\d\d))(?!\d)", word):
            return date(*(int(part) for part in match.groups() if part)).isoformat()
        if re.fullmatch(r"[45]\d{4}", word):  # a spreadsheet's count of days
            return date.fromordinal(date(1899, 12, 30).toordinal() + int(word)).isoformat()
        readings = {
            dateutil.parser.parse(word, default=default, dayfirst=first, ignoretz=True).date()
            for first, default in zip((True, False), _UNLIKE_DAYS, strict=True)
        }
        return readings.pop().isoformat() if len(readings) == 1 else None
    return None
