"""The pages' text, in English and Chinese. An English phrase is the key of its Chinese."""

import json
import re
from functools import cache
from pathlib import Path

from wiltwatch.sheets.vocabulary import CHINESE, WAYPOINT_PREFIX

_IN_PLACE_OF_TREES = {
    "patch": {
        "trees": "patches", "tree": "patch", "Trees": "Patches", "Tree": "Patch",
        "Crowns": "Patches", "crowns": "patches", "crown": "patch",
        "树冠": "斑块", "树木": "斑块", "本株": "本斑块", "株数": "斑块数", "株": "个",
        "冠幅": "宽",
    },
    "picture": {
        "trees": "labels", "tree": "label", "Trees": "Labels", "Tree": "Label",
        "Crowns": "Labels", "crowns": "labels", "crown": "object",
        "Plots": "Pictures", "plots": "pictures", "plot": "picture",
        "树冠": "标注", "树木": "标注", "本株": "本标注", "株": "个", "样地": "图片",
    },
}  # fmt: skip
_SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z-])")
_PLACEHOLDER = re.compile(r"\\\{(\w+)\\\}")


@cache
def all_words(page: str) -> dict[str, str]:
    """Return the Chinese for each English phrase of the `app`, `review` or `report`."""
    return CHINESE | _read(f"{page}/zh.json")


def review_words(unit: str) -> dict[str, dict[str, str]]:
    """Return, for each language, what the review page says in place of a phrase.

    `terms` has the Chinese for states and for the usual class names.
    """
    own = _read("review/zh.json")
    return {
        "en": {phrase: worded(unit, phrase) for phrase in own},
        "zh": CHINESE | {phrase: worded(unit, chinese) for phrase, chinese in own.items()},
        "terms": CHINESE,
    }


def id_prefix(unit: str) -> str:
    """Return what stands before an id. A tree's id is written as its crew sees it."""
    return WAYPOINT_PREFIX if unit == "tree" else "#"


def worded(unit: str, phrase: str) -> str:
    """Return a phrase about trees as it reads in a survey of patches or of plain pictures."""
    if not (words := _IN_PLACE_OF_TREES.get(unit)):
        return phrase
    return re.sub(f"(?<![a-z{{])({'|'.join(words)})(?![a-z])", lambda word: words[word[0]], phrase)


def sentences(text: str) -> list[str]:
    """Split a message into its sentences."""
    return _SENTENCE_END.split(text.strip())


def translate(text: str) -> tuple[str, str]:
    """Return the Chinese of a stored note or a message, and the sentences that have none."""
    parts = sentences(text)
    chinese = [_sentence(sentence) for sentence in parts]
    unknown = [english for english, known in zip(parts, chinese, strict=True) if not known]
    return "".join(chinese), " ".join(unknown)


def in_both_languages(unit: str, message: str) -> dict[str, str]:
    """Return a message of the server by language. Sentences with no Chinese stay in English."""
    chinese, unknown = translate(message)
    if unknown:  # it may hold a file's name, which must not be reworded
        return {"en": message, "zh": chinese + unknown}
    return {"en": worded(unit, message), "zh": worded(unit, chinese)}


def _sentence(english: str) -> str:
    for pattern, chinese in _patterns():
        if match := pattern.fullmatch(english):
            values = {name: _value(value) for name, value in match.groupdict().items()}
            return chinese.format(**values)
    return ""


def _value(english: str) -> str:
    english = re.sub(r" and ([\d,]+) more$", r" 及另外 \1 个", english)
    english = re.sub(r"([\d,]+) file\(s\) in (.+?/)", r"\2 中的 \1 个文件", english)
    return _read("messages.zh.json").get(english, english)


@cache
def _patterns() -> list[tuple[re.Pattern[str], str]]:
    return [
        (re.compile(_PLACEHOLDER.sub(r"(?P<\1>.+?)", re.escape(english))), chinese)
        for english, chinese in _read("messages.zh.json").items()
    ]


@cache
def _read(name: str) -> dict[str, str]:
    return json.loads((Path(__file__).parent / name).read_bytes())
