"""The states that wiltwatch 0.1.0 and 0.2.0 gave to trees, to show where today's rules differ."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wiltwatch.store.records import STATES, Trees
from wiltwatch.store.trees import standing

if TYPE_CHECKING:
    from wiltwatch.store.survey import Survey


def earlier_trees(survey: "Survey") -> Trees:
    """Return the list as those versions made it. The last event of each kind gave the state."""
    known = survey.candidates()
    states = {kind: np.full(len(known), "", object) for kind in STATES}
    rows = {tree: row for row, tree in enumerate(known.ids.tolist())}
    for event in standing(survey.events()):
        if event.kind in STATES and event.state and event.tree in rows:
            states[event.kind][rows[event.tree]] = event.state
    left_out = np.isin(states["field"], ("felled", "not found")) | (states["change"] == "gone")
    trees = replace(known, **states, status=np.where(left_out, "gone", "to visit").astype(object))
    listed_before = (trees.change != "") & (trees.change != "new")
    vouched = (trees.review == "accepted") | trees.has_result | listed_before
    ruled_out = (trees.review == "rejected") | np.isin(trees.classes, survey.settings.look_alikes)
    return trees[((trees.scores >= survey.threshold()) | vouched) & ~ruled_out]


def restated_trees(survey: "Survey") -> dict[int, tuple[str, str]]:
    """Return, by id, the earlier and the present state in words of each tree where they differ."""
    before, now = _in_words(earlier_trees(survey)), _in_words(survey.trees())
    return {
        tree: (before.get(tree, "not listed"), now.get(tree, "not listed"))
        for tree in sorted(before.keys() | now.keys())
        if before.get(tree) != now.get(tree)
    }


def _in_words(trees: Trees) -> dict[int, str]:
    visit = np.where(trees.to_visit, "to visit", "not to visit")
    columns = zip(trees.field, trees.lab, trees.change, visit, strict=True)
    return {
        tree: ", ".join(filter(None, states))
        for tree, states in zip(trees.ids.tolist(), columns, strict=True)
    }
