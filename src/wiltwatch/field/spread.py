"""What a comparison of two surveys found, read from the survey that it wrote."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from wiltwatch.store.records import SPREAD_COLUMNS, STATES, Trees
from wiltwatch.store.survey import Survey

_ALWAYS = ("new", "unchanged", "progressed", "gone", "not flown")
COMPASS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")


@dataclass(frozen=True)
class Spread:
    """How far new trees stand from the nearest earlier one, on ground flown both times."""

    trees: int
    median_m: float
    ninetieth_percentile_m: float
    farthest_m: float
    by_direction: dict[str, int]
    """New trees by the point of the compass in which they lie from that earlier tree."""


@dataclass(frozen=True)
class ChangeSummary:
    """What changed between two flights. The figures follow later reviews and results."""

    old: str
    new: str
    """The names of the two surveys' folders."""
    shift_m: tuple[float, float]
    """East and north, from the old flight to the new."""
    aligned: bool
    """False if the surveys share too few trees for a shift to be measured."""
    counts: dict[str, int]
    """Trees in each change state."""
    first_flown: int
    """How many of the new trees are on ground that the old flight lacks."""
    still_standing: list[int]
    """The ids of trees that were recorded as felled, yet show in the new imagery."""
    spread: Spread | None
    seen_again: list[int]
    """The ids of trees that a crew did not find, yet show in the new imagery."""
    missed: list[int]
    """The ids of trees that a person vouched for, and that the model did not find this time."""


def change_summary(survey: Survey, trees: Trees | None = None) -> ChangeSummary | None:
    """Return None unless `changes` wrote this survey."""
    if (made := survey.settings.changes) is None:
        return None
    trees = survey.trees() if trees is None else trees
    counts, steps = Counter(trees.change), np.diff(spread_steps(survey, trees)[1], axis=1)[:, 0]
    return ChangeSummary(
        made.old,
        made.new,
        made.shift_m,
        made.aligned,
        {state: counts[state] for state in STATES["change"] if counts[state] or state in _ALWAYS},
        int(trees.first_flown.sum()),
        trees.ids[trees.field == "still standing"].tolist(),
        _spread(steps) if len(steps) else None,
        trees.ids[trees.field == "seen again"].tolist(),
        trees.ids[trees.change == "missed"].tolist(),
    )


def spread_steps(survey: Survey, trees: Trees) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of new trees, and (n, 2, 2) lines to each from the nearest earlier tree."""
    (new, earlier), centres = _nearest_earlier(trees), trees.centres()
    return new, np.stack([centres[earlier], centres[new]], axis=1)


def _nearest_earlier(trees: Trees) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the new trees on ground flown both times, and of their nearest old."""
    from scipy.spatial import KDTree  # only a comparison waits for it to load

    centres = trees.centres()
    real = np.isin(trees.status, ("to visit", "felled", "gone"))
    earlier = np.flatnonzero(real & (trees.change != "") & (trees.change != "new"))
    new = np.flatnonzero(real & (trees.change == "new") & ~trees.first_flown)
    if not len(earlier):
        return new[:0], earlier
    return new, earlier[KDTree(centres[earlier], balanced_tree=False).query(centres[new])[1]]


def spread_columns(trees: Trees) -> dict[str, np.ndarray]:
    """Return each new tree's distance and direction from the nearest earlier one."""
    (new, earlier), centres = _nearest_earlier(trees), trees.centres()
    steps = centres[new] - centres[earlier]
    columns = trees.ids[new], trees.ids[earlier], np.hypot(*steps.T).round(1), compass_points(steps)
    return dict(zip(SPREAD_COLUMNS, columns, strict=True))


def compass_points(steps: np.ndarray) -> np.ndarray:
    """Return the nearest of `COMPASS` to each step east and north."""
    eighths = np.round(np.arctan2(steps[:, 0], steps[:, 1]) / (np.pi / 4)).astype(int)
    return np.array(COMPASS, object)[eighths % 8]


def _spread(steps: np.ndarray) -> Spread:
    median, most, farthest = np.percentile(np.hypot(*steps.T), (50, 90, 100)).round(1).tolist()
    ways = Counter(compass_points(steps))
    return Spread(len(steps), median, most, farthest, {way: ways[way] for way in COMPASS})
