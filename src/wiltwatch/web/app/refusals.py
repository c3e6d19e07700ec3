"""Word a message for the page: a control's name where the shell would have an option."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePath
from typing import Any

from wiltwatch.errors.arguments import OPTION
from wiltwatch.web.app.orders import LABELS
from wiltwatch.web.words import all_words, sentences, translate

_FIND_IMAGERY = "Choose it with “Find the imagery”."
_TAKE_EDITS = r"\1, press “Take the edits”."
_COMMANDS = (
    (r"(Say where it is now|Add it) with: wiltwatch review .*", _FIND_IMAGERY, "relink"),
    (r"Give it one of its ground first: wiltwatch review .*", _FIND_IMAGERY, "relink"),
    (r", which is asked only if you name it: wiltwatch .*", f". {_FIND_IMAGERY}", "relink"),
    (r"(To record the edits), run: wiltwatch .*", _TAKE_EDITS, "trees.csv"),
    (r"(To record the edits as decisions), run: wiltwatch .*", _TAKE_EDITS, "survey.gpkg"),
    (r"Run `wiltwatch review` on it first\.", "Review it first.", ""),
    (r"Search some under Plots in `wiltwatch review`.*", "Search some in the review.", ""),
    (r"run `wiltwatch changes` again", "compare them again", ""),
    (r"run the (same )?command again", "try again", ""),
    (r"(has the layers .* Name one of them),", r"\1 with --areas-layer,", ""),
    (r"or train a model on imagery like this", "or a model that was made for it", ""),
    (r"`wiltwatch \w+` wrote", "wiltwatch wrote", ""),
    (r"(;|, or) (for plain pictures )?use `wiltwatch predict`[a-z ]*", "", ""),
    (r", or add -{2}overwrite", "", ""),
    (r"Give -{2}log, or -{2}resolution for the scale alone", "Choose the “Flight log”", ""),
    (r"`watch (-{2}no-map)` does without it", r"To do without it, add \1", ""),
    (r"give -{2}shift or a larger", "give a larger", ""),
)  # fmt: skip
"""Advice for the shell, the page's words for it, and any cure: `relink`, or a file to import."""
_FOR_A_SHELL = re.compile(r"[`:] ?wiltwatch [a-z]|pip install")
_LEAD = r"(?P<lead>,? as in |\b[Aa]dd |\b[Ll]eave out |\bwith )?"
_TICKS = ("all_ground", "aircraft_yaw", "no_map", "gcj02", "shapefile")
_CHINESE_OPTION = r" ?(?<![\w-])(?P<option>-{2}[a-z][a-z0-9-]*) ?"
_KEPT = 0xF0000
"""The first of the private characters that stand in for file names while a message is reworded."""


def for_page(message: str, controls: Collection[str], paths: Iterable[str] = ()) -> dict[str, Any]:
    """Return a message in both languages, with the `controls` and further `cures` that it names.

    Advice that no control can follow is left out. The names in `paths` stay as they are.
    """
    parts = {part for path in paths for part in PurePath(path).parts}
    odd = [part for part in parts if re.search(r"[ (`]-|[.?] |`", part)]
    kept = dict(enumerate(sorted(odd, key=len, reverse=True), _KEPT))
    for code, name in kept.items():
        message = message.replace(name, chr(code))
    cures = []
    for pattern, words, cure in _COMMANDS:
        message, count = re.subn(pattern, words, message)
        cures += [cure] if cure and count else []
    english, chinese, named = [], [], []
    for number, sentence in enumerate(sentences(" ".join(message.splitlines()))):
        asked = [_control(match["option"]) for match in re.finditer(OPTION, sentence)]
        offered = [name for name in asked if name in controls]
        if number and (_FOR_A_SHELL.search(sentence) or (asked and not offered)):
            continue
        named += offered
        english.append(re.sub(_LEAD + OPTION, _in_english, sentence))
        known = translate(sentence)[0]
        chinese.append(re.sub(_CHINESE_OPTION, _in_chinese, known, flags=re.A) or f"{english[-1]} ")
    return {
        "en": " ".join(english).translate(kept),
        "zh": "".join(chinese).strip().translate(kept),
        "controls": list(dict.fromkeys(named)),
        "cures": cures,
    }


def _control(option: str) -> str:
    return option.lstrip("-").replace("-", "_")


def _label(name: str) -> str:
    return LABELS.get(name) or name.replace("_", " ")


def _in_english(match: re.Match[str]) -> str:
    name, lead = _control(match["option"]), match["lead"] or ""
    label, verb = f"“{_label(name)}”", lead.strip(", ").lower()
    if verb == "as in":
        return f" under {label}, as in"
    verbs = {"add": "fill in ", "leave out": "clear ", "with": "under "}
    if name in _TICKS:
        verbs = {"add": "tick ", "leave out": "untick "}
    words = verbs.get(verb, lead)
    return (words.capitalize() if lead[:1].isupper() else words) + label


def _in_chinese(match: re.Match[str]) -> str:
    label = _label(_control(match["option"]))
    return f"“{all_words('app').get(label, label)}”"
