"""A laboratory's sheet of samples: where each was taken, and whether it was positive."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wiltwatch.core.tables import TEXTS, WORKBOOKS, Table, read_tables
from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError
from wiltwatch.sheets.cells import Unreadable, folded, is_blank, plain, read_id, read_position
from wiltwatch.sheets.headings import Header, find_header, has_position, remarks_in, role_of
from wiltwatch.sheets.results import NO_RESULT, WORDS, is_host_gene

MAX_CYCLES = 60
_MOST_TARGETS = 6
_HEADINGS = {
    "lab": r"(q?pcr|hlb|clas|las|lab)+(results?|resultado|status|test|结果|检测结果)?\d*"
    "|(results?|resultados?|resultats?|hasil|ergebnis|diagnosis|diagnostico)(da|de)?(q?pcr|hlb)"
    "|laboratory|test(results?)?|检测(结果)?|鉴定结果",
    "result": r"(results?|resultados?|resultats?|hasil|ergebnis|diagnosis|diagnostico|call)\d*"
    "|status|outcome|finding|state|(核查)?结果|状态",
    "ct": "(hlb|clas|las|q?pcr|mean|avg|average|valor|平均)*c[tqpт]"
    r"(values?|mean|avg|值|hlb|clas|las|\d)*",
}
_WORDS = {
    "positive": f"{WORDS['lab']['positive']}|diseased|yes|sim|si|true",
    "negative": f"{WORDS['lab']['negative']}|-|nd|healthy|no|nao|false",
    "unsure": "inconclusiv[eo]|(in|un)determin(ed|ate|ado)|equivocal|suspect|suspeito|sospechoso"
    r"|doubtful|dudoso|borderline|invalid|failed|retest|可疑|疑似|\?|±|\+/?-",
    "": WORDS["lab"][NO_RESULT],
}
_PLAIN_REMARK = re.compile(r"(c[tq][=:]?)?[\d,]+|weak|strong|hlb|clas")
_NO_SIGNAL = re.compile("undet(ermined)?|indeterminado|noct|nocq|noamp(lification)?|无ct值?|未扩增")
_NOT_A_TREE = re.compile(r"\b(ntc|pc|nc|blank|water|total|control[e]?|ck)\b|对照|空白|合计")

Rows = list[tuple[int, list[str]]]
"""A sheet's rows with their numbers."""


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


def read_tests(
    path: Path,
    cutoff: float | None,
    column: str | None,
    encoding: str | None,
    target: str | None = None,
) -> list[Test]:
    """Read a workbook or CSV file. With a `cutoff`, Ct values are read in place of words."""
    if cutoff is not None and not 0 < cutoff <= MAX_CYCLES:
        raise WiltwatchError(f"--ct is {cutoff:g}. Give the laboratory's cut-off, such as 36.")
    if not path.is_file() or path.suffix.lower() not in (*WORKBOOKS, *TEXTS):
        raise WiltwatchError(f"{path} is not a file of results. Give an xlsx or CSV file.")
    tests: list[Test] = []
    tables = read_tables(path, lambda top: _header(top, column), encoding, option="--encoding")
    for name, table in tables:
        if header := _header(table, column):
            rows = _of_target(path, header, header.body(table), target)
            places = _result_columns(path, header, cutoff)
            tests += _tests(path, name, header, rows, places, cutoff)
    if not any(test.results for test in tests):
        raise WiltwatchError(
            f"{path} has no results under a row of headings. It needs `longitude` and `latitude`, "
            "`x` and `y`, or `tree`, with `result` or `Ct`; --result-column names another heading."
        )
    return tests


def _header(table: Table, column: str | None) -> Header | None:
    def role(heading: str) -> str | None:
        if column and plain(heading) == plain(column):
            return "chosen"
        return role_of(heading, _HEADINGS)

    def enough(roles: set[str]) -> bool:
        results = {"chosen"} if column else {"lab", "result", "ct"}
        return bool(("id" in roles or has_position(roles)) and roles & results)

    return find_header(table, role, enough)


def _of_target(path: Path, header: Header, rows: Rows, target: str | None) -> Rows:
    """Keep the pathogen's rows of a sheet that has a row for each PCR target."""
    at = _target_column(header, rows)
    if at is None:
        if target:
            raise WiltwatchError(f"{path} has no column headed `Target`. Leave out --target.")
        return rows
    names = {plain(text): text.strip() for _, row in rows for text in _at(row, [at]) if text}
    wanted = [plain(target)] if target else [name for name in names if not is_host_gene(name)]
    if names and (len(wanted) != 1 or wanted[0] not in names):
        raise WiltwatchError(
            f"{path} has results for {name_some(list(names.values()), 6):.200}. Name the "
            "pathogen's target with --target."
        )
    return [(n, row) for n, row in rows if plain("".join(_at(row, [at]))) in ("", *wanted)]


def _target_column(header: Header, rows: Rows) -> int | None:
    """Find it by its heading, or else by a gene of the plant that takes turns with other names."""
    roles = [column.role for column in header.columns]
    if "target" in roles:
        return roles.index("target")
    for at in (at for at, role in enumerate(roles) if role in (None, "name")):
        counts = Counter(text for _, row in rows for text in _at(row, [at]) if text.strip())
        if 1 < len(counts) <= _MOST_TARGETS and any(map(is_host_gene, counts)):
            return at
    return None


def _result_columns(path: Path, header: Header, cutoff: float | None) -> list[int]:
    order = ("lab", "result", "ct") if cutoff is None else ("ct", "lab", "result")
    role = next(role for role in ("chosen", *order) if role in header.roles)
    places = [place for place, column in enumerate(header.columns) if column.role == role]
    headings = [header.columns[place].text for place in places]
    if cutoff is None and role_of(headings[0], _HEADINGS) == "ct":
        raise WiltwatchError(f"{path} has Ct values. Give the laboratory's cut-off, as in --ct 36.")
    genes = [*remarks_in(headings[0]), header.columns[places[0]].group]
    several = len({re.sub(r"[\W\d]", "", plain(heading)) for heading in headings}) > 1
    if several or (role != "chosen" and any(map(is_host_gene, genes))):
        raise WiltwatchError(  # one may be the plant's own gene, which is in every sample
            f"{path} has results under {' and '.join(map(repr, headings)):.200}. Name the "
            "pathogen's with --result-column."
        )
    return places


def _tests(
    path: Path, sheet: str, header: Header, rows: Rows, places: list[int], cutoff: float | None
) -> Iterator[Test]:
    said = {plain(text) for _, row in rows for text in _at(row, places)}
    minus = "negative" if "+" in said else "" if "negative" in map(_meaning, said - {"-"}) else None
    for number, row in rows:
        cells = header.by_role(row)
        place = f"{sheet}, row {number}" if sheet else f"row {number}"
        label = plain(cells.get("id") or " ".join(row[:2]))
        if not has_position(set(cells)) and _NOT_A_TREE.search(label):
            continue
        try:
            results = frozenset(_result(text, cutoff, minus) for text in _at(row, places)) - {""}
            position, on_grid = read_position(cells)
            trees = {tree_key(text) for role, text in header.cells(row) if role == "id"} - {""}
            if len(trees) > 1 and results and not position:
                raise Unreadable("it has two different ids. Keep only the column of the trees' ids")
        except Unreadable as error:
            raise WiltwatchError(f"{path}, {place}: {error}.") from error
        if results or position:
            yield Test(place, trees.pop() if len(trees) == 1 else "", position, on_grid, results)


def _at(row: list[str], places: list[int]) -> list[str]:
    return [row[place] for place in places if place < len(row)]


def _meaning(text: str) -> str | None:
    """Read a whole cell. A remark in brackets must be a Ct value, or say the same again."""
    first, *remarks = (folded(part) for part in re.split(r"(?<=.)[()]", plain(text[:200])))
    words = [re.sub(r"^(hlb|clas|q?pcr)(-(?=.))?", "", first.strip("("))]
    words += [remark for remark in remarks if remark and not _PLAIN_REMARK.fullmatch(remark)]
    meanings = {
        next((result for result, known in _WORDS.items() if re.fullmatch(known, word)), None)
        for word in words
    }
    return meanings.pop() if len(meanings) == 1 else None


def _result(text: str, cutoff: float | None, minus: str | None) -> str:
    word = plain(text)
    if word in ("-", "–", "—") and cutoff is None:
        if minus is None:
            raise Unreadable("'-' may mean negative or untested. Write negative, or leave it empty")
        return minus
    if is_blank(text):
        return ""
    if cutoff is not None and _NO_SIGNAL.fullmatch(folded(text)):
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
