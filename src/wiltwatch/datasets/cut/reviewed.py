"""Labels from a reviewed survey, and the ground on which they can be trusted."""

from dataclasses import dataclass

import numpy as np
import shapely

from wiltwatch.datasets.classes import ClassList
from wiltwatch.datasets.cut.crowns import Crowns
from wiltwatch.datasets.cut.grid import MIN_VISIBLE
from wiltwatch.errors import WiltwatchError
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import listed


@dataclass(frozen=True, eq=False)
class Reviewed:
    """What a person has settled."""

    crowns: Crowns
    ground: shapely.Geometry
    """Where anything without a label is known not to be a tree to find."""
    rejected: np.ndarray
    """(n, 2) centres of the model's mistakes."""


def reviewed_labels(survey: Survey, searched: shapely.Geometry) -> Reviewed:
    """Return accepted trees as labels, on the `searched` ground and around each judged crown.

    A judged crown brings a rim so narrow that an unnoticed neighbour of its size shows no more
    than the sliver that a tile's edge may leave unlabelled. Candidates that nobody has judged are
    cut out, unless they were hidden from a person who then searched their ground.
    """
    trees, threshold = survey.candidates(), survey.threshold()
    look_alikes = survey.settings["look_alikes"]
    disputed = (trees.field == "not found") | np.isin(trees.change, ("gone", "not flown"))
    accepted, rejected = (trees.review == "accepted") & ~disputed, trees.review == "rejected"
    if not accepted.any():
        raise WiltwatchError(
            f"{survey.path} has no accepted tree to learn from. Run `wiltwatch review` on it first."
        )
    shapely.prepare(searched)
    unjudged = ~accepted & ~rejected
    on_the_list = np.isin(trees.ids, listed(trees, threshold, look_alikes).ids)
    # The searcher has seen that these are no trees to find, so the model's name for them stands.
    passed_over = unjudged & (trees.scores >= threshold) & np.isin(trees.classes, look_alikes)
    passed_over &= shapely.intersects_xy(searched, trees.centres())

    judged = trees.outlines[accepted | rejected]
    rim = MIN_VISIBLE * np.sqrt(shapely.area(judged))
    patches = _without(shapely.buffer(judged, rim, join_style="mitre"), trees.outlines[unjudged])
    plots = _without(shapely.get_parts(searched), trees.outlines[unjudged & on_the_list])
    ground = shapely.union_all([*plots, *patches, *trees.outlines[accepted]])

    labelled, classes = trees[accepted | passed_over], ClassList()
    classes.extend(survey.settings["classes"])
    labels = np.array([classes.add(name) for name in labelled.classes], np.int64)
    crowns = Crowns(survey.path, labelled.outlines, labels, classes.names, 0)
    return Reviewed(crowns, ground, trees[rejected].centres())


def _without(shapes: np.ndarray, holes: np.ndarray) -> list[shapely.Geometry]:
    index = shapely.STRtree(holes)
    return [shape.difference(shapely.union_all(holes[index.query(shape)])) for shape in shapes]
