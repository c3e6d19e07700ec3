"""The words for field and laboratory results. A cell is read only if all of it is known."""

import re
from datetime import date, timedelta
from functools import lru_cache

from wiltwatch.sheets.cells import Unreadable, folded, is_blank, plain, read_date
from wiltwatch.sheets.vocabulary import CHINESE

NO_RESULT = "no result"
"""Stands for a cell such as `pending`, which says that there is no result yet."""

_FIELD_WORDS = {
    "found": "found|confirmed|located|已?找到|已?核实|属实",
    "not found": "notfound|missing|notree|nf|falsealarm|falsepositive|[未没]找到|没有找到"
    "|找不到|误报|不存在",
    "sampled": "sampled?|sampletaken|已?(取样|采样|送检)",
    "felled": "felled|cut|cutdown|removed|已?(伐除|采伐|砍伐)|已伐|已砍|已除治|已清理",
    "still standing": "stillstanding|报伐仍在",
    "extra": "extra(trees?)?|new(tree)?|added|补录|新增|新发现|漏报",
}
_LAB_WORDS = {
    "positive": r"\++|pos|positi(ve?|vo|va|f)|(weak|weakly|strong|strongly)positive"
    "|[弱强]?[阳陽]性?",
    "negative": "neg|negati(ve?|vo|va|f)|[阴陰]性?",
    NO_RESULT: "pending|pendente|pendiente|not(visited|checked|tested)|untested|seenagain|待检测?"
    "|未检测?|[未待]核查|未找到但再次检出",
}
_DETECTED = {
    "positive": "detect(ed|ado)|检出",
    "negative": "(not|no|nao|un)detect(ed|ado)|未检出",
}
_PRESENT, _ABSENT = "present|已?发现", "absent|未发现|未见"
"""A crew says these of the tree, and a laboratory of the pathogen."""
WORDS = {
    "field": _LAB_WORDS
    | _FIELD_WORDS
    | {
        "found": f"{_FIELD_WORDS['found']}|{_PRESENT}",
        "not found": f"{_FIELD_WORDS['not found']}|{_ABSENT}",
    },
    "lab": _LAB_WORDS
    | {
        "positive": f"{_LAB_WORDS['positive']}|{_DETECTED['positive']}|{_PRESENT}|infected",
        "negative": f"{_LAB_WORDS['negative']}|{_DETECTED['negative']}|{_ABSENT}",
        "sampled": _FIELD_WORDS["sampled"],
    },
    "result": _FIELD_WORDS
    | _LAB_WORDS
    | {state: f"{_LAB_WORDS[state]}|{words}" for state, words in _DETECTED.items()},
}
"""For each kind of column, the pattern of each result. `result` may be a crew's or a lab's."""

_CURES = {
    "field": "found, not found, sampled or felled",
    "lab": "positive or negative",
    "result": "found, not found, sampled, felled, positive or negative",
}
_USUAL = ("not found", "found", "sampled", "felled", "positive", "negative", "extra")
_USUAL_WORD = re.compile("|".join(w.replace(" ", "") + "|" + CHINESE[w] for w in _USUAL))
_BETWEEN = re.compile(r"[,;、&]| and |并且?|且|(?<=\w) ?\+ ?(?=\w)")
_HYPHEN = re.compile(r"(?<=\w)-(?=\w)")
_YES = {"y", "yes", "true", "1", "ok", "done", "是", "有", "√", "✓", "✔", "☑"}
_NO = {"n", "no", "false", "0", "否", "无", "×", "✗", "✘"}
_HOST_GENES = re.compile(
    r"(plant|citrus|host)?(cox[1i]?|coi|18s(rrna)?|gapdh|gapc2?|(beta)?actin|ef1a?|nad5|rbcl)"
    r"|ic|ipc|(internal|endogenous|plant|host)(control|gene)|reference(gene)?|内参(基因)?|内标"
)


@lru_cache(4096)
def results_in(text: str, column: str = "result") -> frozenset[str] | None:
    """Return the results that a cell states, or None if any part of it is not known.

    So `not felled`, `felled?` and `felled, next week` are never taken for `felled`.
    """
    results: set[str] = set()
    if len(text) > 200 or ".." in (words := plain(text)):
        return None
    for clause in _BETWEEN.split(words.rstrip(".!。")):
        if not (letters := _HYPHEN.sub("", folded(clause))):
            continue
        if (meanings := _meanings(letters, column)) is None:
            return None
        results |= meanings
    if NO_RESULT in results and len(results) > 1:
        return None
    return frozenset(results) or None


def _meanings(letters: str, column: str) -> set[str] | None:
    """Read one word, one word in both English and Chinese, or a run of the usual words."""

    def meaning(word: str) -> str | None:
        return next((s for s, words in WORDS[column].items() if re.fullmatch(words, word)), None)

    if whole := meaning(letters):
        return {whole}
    halves = {meaning(re.sub(other, "", letters).strip("/()")) for other in ("[ -~]", "[^ -~]")}
    if len(halves) > 1 or None in halves:
        if _USUAL_WORD.sub("", letters):
            return None
        halves = {meaning(word) for word in _USUAL_WORD.findall(letters)}
    return None if None in halves else {state for state in halves if state}


def mentions_result(text: str) -> bool:
    """Tell whether a result's word occurs in a text, whatever surrounds it."""
    words = re.findall(r"[a-z]+|伐除|采伐|砍伐|取样|采样|找到|发现|阳性|阴性", plain(text[:1000]))
    return any((results_in(word, "field") or {NO_RESULT}) != {NO_RESULT} for word in words)


def read_result(text: str, column: str) -> frozenset[str]:
    """Read a cell of a `result`, `field` or `lab` column, or of a column headed by one result."""
    word = plain(text)
    if column == "lab" and word == "-":
        raise Unreadable("'-' may mean negative or untested. Write negative, or leave it empty")
    if is_blank(text):
        return frozenset()
    if column not in WORDS:
        return _read_tick(text, column)
    if (results := results_in(text, column)) is None or (column != "lab" and "+" in word[:1]):
        remark = ", and put any remark in a `note` column" if mentions_result(text) else ""
        raise Unreadable(f"{text!r:.60} is not a result. Write only {_CURES[column]}{remark}")
    return results


def is_yes(text: str) -> bool:
    """Tell whether a cell is a tick, or a word for yes."""
    return plain(text) in _YES


def is_no(text: str) -> bool:
    """Tell whether a cell is a cross, or a word for no."""
    return plain(text) in _NO


def _read_tick(text: str, state: str) -> frozenset[str]:
    if is_no(text):
        return frozenset({"not found" if state == "found" else NO_RESULT})
    if (day := tick_date(text)) and day > (date.today() + timedelta(1)).isoformat():
        raise Unreadable(f"{day} is still to come, so it may be a plan. Write yes once it is done")
    if is_yes(text) or day:
        return frozenset({state})
    if (results := results_in(text)) in ({state}, {NO_RESULT}):
        return results or frozenset()
    raise Unreadable(f"{text!r:.60} is not a result under `{state}`. Write yes, no or a date")


def tick_date(text: str) -> str | None:
    """Return the date that is written in place of a tick, if the cell holds a date alone."""
    return read_date(text) if re.search(r"\d{4}", text) and not plain(text).isdigit() else None


def is_host_gene(name: str) -> bool:
    """Tell whether a PCR target is a gene of the plant itself, which every good sample has."""
    return bool(_HOST_GENES.fullmatch(re.sub(r"[\W_]", "", plain(name[:100]))))
