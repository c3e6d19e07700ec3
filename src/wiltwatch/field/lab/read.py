"""A laboratory's sheet of samples: where each was taken, and whether it was positive."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wiltwatch.core.tables import ROWS_ABOVE_HEADER, TEXTS, TOTALS, WORKBOOKS, read_tables
from wiltwatch.errors import WiltwatchError
from wiltwatch.sheets.cells import (
    Unreadable,
    is_blank,
    plain,
    read_coordinate,
    read_id,
    role_of,
)

MAX_CYCLES = 60
_HEADINGS = {
    "id": "(tree|plant|crown|arvore|arbol|planta|arbre|pohon)(id|no|number)?|(植株|果树|树)(编?号)",
    "longitude": "longitud|bujur",
    "latitude": "latitud|lintang",
    "lab": "(q?pcr|hlb|clas|las|lab)+(results?|resultado|status|test|结果|检测结果)?"
    "|(results?|resultados?|resultats?|hasil|ergebnis|diagnosis|diagnostico)(da|de)?(q?pcr|hlb)",
    "result": "results?|resultados?|resultats?|hasil|ergebnis|diagnosis|diagnostico|call",
    "ct": "(hlb|clas|las|q?pcr|mean|avg|average|valor|平均)*c[tqpт]"
    "(values?|mean|avg|值|hlb|clas|las)*",
}
_WORDS = {
    "positive": r"\++|pos|positi(ve?|vo|va|f)|detect(ed|ado)|infected|diseased|yes|sim|si|true"
    "|(weak|weakly|strong|strongly)positive|[弱强]?[阳陽]性?|检出",
    "negative": "-|neg|negati(ve?|vo|va|f)|(not|no|nao|un)detect(ed|ado)|nd|healthy|no|nao|false"
    "|[阴陰]性?|未检出",
    "unsure": "inconclusiv[eo]|(in|un)determin(ed|ate|ado)|equivocal|suspect|suspeito|sospechoso"
    r"|doubtful|dudoso|borderline|invalid|failed|retest|可疑|疑似|\?|±|\+/?-",
    "": "pending|pendente|pendiente|(not|un)tested|待检|未检测?",
}
_NO_SIGNAL = re.compile("undet(ermined)?|indeterminado|noct|nocq|noamp(lification)?|无ct值?|未扩增")
_NOT_A_TREE = re.compile(r"\b(ntc|pc|nc|blank|water|total|control[e]?|ck)\b|对照|空白|合计")


@dataclass(frozen=True)
class Test:
    """One row."""

    place: str
    tree: str
    """Its id in a plain form, or empty."""
    position: tuple[float, float] | None
    on_grid: bool
    results: frozenset[str]
    """Of `positive`, `negative` and `unsure`; empty if it has no result yet."""


def tree_key(text: str) -> str:
    """Return what two spellings of an id, such as T012 and 12.0, have in common."""
    return "" if is_blank(text) else plain(text) if (n := read_id(text)) is None else str(n)


def read_tests(path: Path, cutoff: float | None, column: str | None, encoding: str) -> list[Test]:
    """Read a workbook or CSV file. With a `cutoff`, Ct values are read in place of words."""
    if cutoff is not None and not 0 < cutoff <= MAX_CYCLES:
        raise WiltwatchError(f"--ct is {cutoff:g}. Give the laboratory's cut-off, such as 36.")
    if not path.is_file() or path.suffix.lower() not in (*WORKBOOKS, *TEXTS):
        raise WiltwatchError(f"{path} is not a file of results. Give an xlsx or CSV file.")
    tests: list[Test] = []
    for name, table in read_tables(path, lambda top: _header(top, column), encoding):
        if (header := _header(table, column)) is not None:
            tests += _rows(path, name, table, header, cutoff, column)
    if not any(test.results for test in tests):
        raise WiltwatchError(
            f"{path} has no results under a row of headings. It needs `longitude` and `latitude`, "
            "`x` and `y`, or `tree`, with `result` or `Ct`; --result-column names another heading."
        )
    return tests


def _folded(text: str) -> str:
    """Drop accents, remarks in brackets and spaces."""
    letters = unicodedata.normalize("NFKD", re.sub(r"(?<=.)\([^()]*\)", "", plain(text[:200])))
    return "".join(c for c in letters if not unicodedata.combining(c) and c not in " _.")


def _role(heading: str, column: str | None) -> str | None:
    if column and plain(heading) == plain(column):
        return "chosen"
    word = re.sub(r"[\W\d]", "", _folded(heading))
    own = (role for role, words in _HEADINGS.items() if re.fullmatch(words, word))
    return next(own, None) or role_of(heading)


def _header(table: Sequence[Sequence[str]], column: str | None) -> int | None:
    for number, cells in enumerate(table[:ROWS_ABOVE_HEADER]):
        roles = {_role(cell, column) for cell in cells if cell}
        placed = "id" in roles or {"longitude", "latitude"} <= roles or {"east", "north"} <= roles
        if placed and roles & ({"chosen"} if column else {"lab", "result", "ct"}):
            return number
    return None


def _result_columns(
    path: Path, headings: list[str], cutoff: float | None, column: str | None
) -> list[int]:
    roles = [_role(heading, column) for heading in headings]
    order = (
        ("chosen", "lab", "result", "ct") if cutoff is None else ("chosen", "ct", "lab", "result")
    )
    role = next(role for role in order if role in roles)
    places = [place for place, own in enumerate(roles) if own == role]
    if cutoff is None and _role(headings[places[0]], None) == "ct":
        raise WiltwatchError(f"{path} has Ct values. Give the laboratory's cut-off, as in --ct 36.")
    if len({re.sub(r"[\W\d]", "", plain(headings[place])) for place in places}) > 1:
        raise WiltwatchError(  # one may be the plant's own gene, which is in every sample
            f"{path} has results under {' and '.join(repr(headings[p]) for p in places):.200}. "
            "Name the pathogen's with --result-column."
        )
    return places


def _rows(
    path: Path,
    sheet: str,
    table: list[list[str]],
    header: int,
    cutoff: float | None,
    column: str | None,
) -> Iterator[Test]:
    roles = [_role(heading, column) for heading in table[header]]
    places = _result_columns(path, table[header], cutoff, column)
    said = {plain(text) for row in table[header + 1 :] for text in _at(row, places)}
    minus = "negative" if "+" in said else "" if "negative" in map(_meaning, said - {"-"}) else None
    for number, row in enumerate(table[header + 1 :], header + 2):
        cells = {r: c for r, c in reversed([*zip(roles, row, strict=False)]) if not is_blank(c)}
        place = f"{sheet}, row {number}" if sheet else f"row {number}"
        axes = next(
            (a for a in (("longitude", "latitude"), ("east", "north")) if set(a) <= cells.keys()),
            None,
        )
        label = plain(cells.get("id") or " ".join(row[:2]))
        if row == table[header] or label in TOTALS or (not axes and _NOT_A_TREE.search(label)):
            continue
        try:
            results = frozenset(_result(text, cutoff, minus) for text in _at(row, places)) - {""}
            position = (
                (read_coordinate(cells[axes[0]]), read_coordinate(cells[axes[1]])) if axes else None
            )
        except Unreadable as error:
            raise WiltwatchError(f"{path}, {place}: {error}.") from error
        if results or position:
            yield Test(
                place, tree_key(cells.get("id", "")), position, axes == ("east", "north"), results
            )


def _at(row: list[str], places: list[int]) -> list[str]:
    return [row[place] for place in places if place < len(row)]


def _meaning(text: str) -> str | None:
    word = re.sub(r"^(hlb|clas|q?pcr)(-(?=.))?", "", _folded(text))
    return next((result for result, words in _WORDS.items() if re.fullmatch(words, word)), None)


def _result(text: str, cutoff: float | None, minus: str | None) -> str:
    word = plain(text)
    if word in ("-", "–", "—") and cutoff is None:
        if minus is None:
            raise Unreadable("'-' may mean negative or untested. Write negative, or leave it empty")
        return minus
    if is_blank(text):
        return ""
    if cutoff is not None and _NO_SIGNAL.fullmatch(_folded(text)):
        return "negative"
    if (meaning := _meaning(text)) is not None:
        return meaning
    if not (match := re.fullmatch(r"(>=?|≥)? ?(\d{1,3}(?:[.,]\d+)?)", word)):
        raise Unreadable(f"{text!r:.60} is not a result. Write positive, negative or a Ct value")
    cycles = float(match[2].replace(",", "."))
    if cycles == 0 or (cycles == 1 and cutoff is None):
        return "positive" if cycles else "negative"
    if cutoff is None or cycles > MAX_CYCLES:
        raise Unreadable(
            f"{text!r:.60} is a result only as a Ct up to {MAX_CYCLES}, with --ct given"
        )
    if match[1]:
        return "negative" if cycles >= cutoff else "unsure"
    return "positive" if cycles <= cutoff else "negative"
