"""The order of the classes through which a sick tree passes."""

from collections.abc import Mapping, Sequence

import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.store.survey import Survey

_STAGE_WORDS = (
    ("healthy", "green", "健康"),
    ("early", "light", "yellow", "早期", "初期"),
    ("mid", "infected", "diseased", "discolo", "red", "brown", "中期", "变色", "染病"),
    ("late", "heavy", "severe", "晚期", "后期"),
    ("dead", "grey", "gray", "枯死"),
)


def advanced(before: np.ndarray, after: np.ndarray, ranks: Mapping[str, int]) -> np.ndarray:
    """Mark the pairs of names of which both have a rank, and the second has the higher."""
    first, second = ([ranks.get(name, np.nan) for name in names] for names in (before, after))
    return np.greater(second, first)


def class_ranks(
    old: Survey, new: Survey, used: set[str], stages: Sequence[str] | None
) -> tuple[dict[str, int], list[str]]:
    """Order the classes from first to last stage: as told, by their names, or as the model does."""
    names = list(dict.fromkeys([*new.settings.classes, *old.settings.classes, *sorted(used)]))
    if stages:
        spelt = {name.casefold(): name for name in names}
        if unknown := [stage for stage in stages if stage.strip().casefold() not in spelt]:
            raise WiltwatchError(
                f"Neither survey has the class {unknown[0]!r}. They have {', '.join(names)}."
            )
        return {spelt[stage.strip().casefold()]: at for at, stage in enumerate(stages)}, []
    look_alikes = {*old.settings.look_alikes, *new.settings.look_alikes}
    names = [name for name in names if name not in look_alikes]
    rank = {name: at for name in names if (at := _stage_of(name)) is not None}
    if len(rank) < len(names):
        rank = {name: at for at, name in enumerate(names)}
    order = ", ".join(sorted(rank, key=rank.__getitem__))
    note = f"A tree has progressed if its class moved along: {order}. --stages sets the order."
    return rank, [note] if len(rank) > 1 else []


def _stage_of(name: str) -> int | None:
    """Return the stage of disease that a class's name gives, if any.

    Words such as early and late say more than infected, so they are tried first.
    """
    words = name.casefold().replace("_", " ").replace("-", " ").split()
    for stage in (4, 1, 3, 0, 2):
        if any(word.startswith(_STAGE_WORDS[stage]) for word in words):
            return stage
    return None
