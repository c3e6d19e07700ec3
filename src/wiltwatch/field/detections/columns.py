"""Find the class and the score among a file's fields, and keep the others as the user's own."""

import math
import re
import unicodedata
from collections.abc import Collection

import numpy as np

from wiltwatch.datasets.classes import ClassList, choose_class_field
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.results.read import is_result_heading
from wiltwatch.geo.vectors.files import Features
from wiltwatch.sheets.headings import DEGREES, GRID, role_of
from wiltwatch.store.records import RESERVED_COLUMNS

DEFAULT_CLASS = "tree"
MAX_COLUMNS = 500
MAX_CLASSES = 1000
_ROLES = {
    "class": "class(name)?|label(name)?|category(name)?|类别",
    "score": "(detection)?(score|conf(idence)?|prob(ability)?)|置信度|得分",
}
_NAMES_OF_NUMBERS = ("name", "class_name", "label", "category_name")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?|")
"""A text such as 007, or one too long for a float, is a code and stays as it is."""
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def numbers_in(cells: Collection[str]) -> np.ndarray:
    """Return texts as numbers, with NaN for any that is none.

    A comma is a decimal comma, unless every comma might also separate thousands.
    """
    comma = "," if all(_THOUSANDS.fullmatch(text) for text in cells if "," in text) else "."

    def number(text: str) -> float:
        try:
            return float(unicodedata.normalize("NFKC", text).replace(",", comma))
        except ValueError:
            return math.nan

    values = np.array([number(text) for text in cells], float)
    return np.where(np.isfinite(values), values, np.nan)


def read_classes(features: Features, field: str | None) -> tuple[np.ndarray, str | None, list[str]]:
    """Return each feature's class, the field that it came from, and notes."""
    notes = []
    if field is None:
        field, candidates = _class_field(features)
        if candidates:
            notes.append(
                f"Every detection has the class {DEFAULT_CLASS}. To take it from "
                f"{' or '.join(candidates):.200}, give --class-field."
            )
    texts = features.texts(field) if field else [""] * len(features.ids)
    classes = ClassList()
    numbers = {text: classes.add(_class_name(text)) for text in dict.fromkeys(texts)}
    if len(classes.names) > MAX_CLASSES:
        raise WiltwatchError(
            f"The field {field!r} of {features.file} has over {MAX_CLASSES:,} different values. "
            "Name the field that holds the class with --class-field."
        )
    names = np.array(classes.names, object)[[numbers[text] for text in texts]]
    return names, field and (features.field_named(field) or field), notes


def read_scores(features: Features, field: str | None) -> tuple[np.ndarray, str | None, list[str]]:
    """Return each feature's score from 0 to 1, the field that it came from, and notes."""
    path, field = features.file, field or next(iter(_with_role(features, "score")), None)
    texts = features.texts(field) if field else []
    if not any(texts):
        return np.ones(len(features.ids)), field, [f"{path.name} has no scores, so each is 1."]
    scores = numbers_in([text.removesuffix("%") for text in texts])
    blank = np.array([not text for text in texts])
    if (broken := ~blank & ~((scores >= 0) & (scores <= 100))).any():
        row = broken.argmax()
        raise WiltwatchError(
            f"{path}: detection {features.ids[row]} has the {field} {texts[row]!r:.40}. Give "
            "scores from 0 to 1 or from 0 to 100, or name their field with --score-field."
        )
    notes = []
    if np.nanmax(scores) > 1 or any(text.endswith("%") for text in texts):
        if np.nanmedian(scores) <= 1 and not any(text.endswith("%") for text in texts):
            raise WiltwatchError(
                f"{path}: detection {features.ids[np.nanargmax(scores)]} has the {field} "
                f"{np.nanmax(scores):g}, but most lie from 0 to 1. Give them all on one scale."
            )
        scores = scores / 100
        notes.append(f"The scores in {field} are taken as per cent.")
    if blank.any():
        notes.append(f"{np.count_nonzero(blank):,} detections have no score, and are given 1.")
    return np.where(blank, 1, scores).round(6), features.field_named(field or ""), notes


def own_columns(features: Features, used: set[str | None]) -> dict[str, np.ndarray]:
    """Return the other fields as numbers or text.

    A name that a survey uses itself, or that a crew's sheet would, gets `source_` before it. So a
    tool's `status` or `review` is never taken for what a person found.
    """
    names = [name for name in features.fields if name not in used]
    if len(names) > MAX_COLUMNS:
        raise WiltwatchError(f"{features.file} has over {MAX_COLUMNS} fields. Export fewer.")
    columns, taken = {}, set(RESERVED_COLUMNS)
    for field in names:
        name = " ".join(field.replace("\0", "").split())[:200] or "field"
        if is_result_heading(name) or role_of(name) in (*DEGREES, *GRID):
            name = f"source_{name}"
        while name.casefold() in taken:
            name = f"source_{name}"
        taken.add(name.casefold())
        texts, stored = features.texts(field), features.fields[field]
        is_numeric = any(texts) and all(map(_PLAIN_NUMBER.fullmatch, set(texts)))
        if not is_numeric or name == "tree_id":  # a crew's sheet prints that one as text
            columns[name] = np.array(texts, object)
        elif stored.dtype.kind == "f":  # by way of text, so that a 32-bit 0.9 stays 0.9
            columns[name] = stored.astype(str).astype(float)
        else:
            columns[name] = numbers_in(texts)
    return columns


def _with_role(features: Features, role: str) -> list[str]:
    return [name for name in features.fields if role_of(name, _ROLES) == role]


def _class_field(features: Features) -> tuple[str | None, list[str]]:
    """Return the field that holds the class, or else the fields that might."""
    named = [name for name in _with_role(features, "class") if any(features.texts(name))]
    if not named:
        return choose_class_field({name: features.texts(name) for name in features.fields})
    if worded := [name for name in named if np.isnan(numbers_in(set(features.texts(name)))).all()]:
        return worded[0], []
    # Ultralytics gives a class as a number, and its name in another column.
    numbers = features.texts(named[0])
    for name in filter(None, map(features.field_named, _NAMES_OF_NUMBERS)):
        texts = features.texts(name)
        if len(set(zip(numbers, texts, strict=True))) == len(set(numbers)) == len(set(texts)):
            return name, []
    return named[0], []


def _class_name(text: str) -> str:
    return f"class {text}" if text.isdecimal() else text or DEFAULT_CLASS
