"""Labels from a reviewed survey, and the ground on which they can be trusted."""

from dataclasses import dataclass

import numpy as np
import shapely

from wiltwatch.datasets.classes import ClassList
from wiltwatch.datasets.cut.chips import POINT_METRES
from wiltwatch.datasets.cut.crowns import Crowns
from wiltwatch.datasets.cut.grid import MIN_VISIBLE, CutSettings
from wiltwatch.errors import WiltwatchError
from wiltwatch.store.classes import class_names
from wiltwatch.store.records import INHERITED, NOT_SEARCHED
from wiltwatch.store.survey import Survey
from wiltwatch.tasks import Kind

OTHER_GROUND = "not affected"
"""The class of rejected and searched chips, where the model has no single class for them."""
_NOT_DETECTED = ("gone", "missed", *NOT_SEARCHED)
_DISC = shapely.Point(0, 0).buffer(1, quad_segs=6)


@dataclass(frozen=True, eq=False)
class Reviewed:
    """What a person has settled."""

    crowns: Crowns
    ground: shapely.Geometry
    """Where anything without a label is known not to be a tree to find."""
    rejected: np.ndarray
    """(n, 2) centres of the model's mistakes."""


class Review:
    """A survey's candidates, sorted by what people have said of them in this flight's imagery."""

    def __init__(self, survey: Survey, searched: shapely.Geometry) -> None:
        self._file, self._settings, self._searched = survey.path, survey.settings, searched
        self._trees = trees = survey.candidates()
        self._names, self._passing = class_names(survey), trees.scores >= survey.threshold()
        verdicts = (e for e in survey.in_force("review") if e.state and e.batch != INHERITED)
        here = np.array([verdict.tree for verdict in verdicts], np.int64)
        # An earlier verdict counts only if the model found the tree again.
        shown = ~np.isin(trees.change, _NOT_DETECTED) | np.isin(trees.ids, here)
        self._accepted = (trees.review == "accepted") & shown & (trees.field != "not found")
        self._rejected = (trees.review == "rejected") & shown & ~trees.confirmed
        self._unjudged = ~self._accepted & ~self._rejected
        if not self._accepted.any():
            raise WiltwatchError(
                f"{survey.path} has no accepted tree to learn from. Run `wiltwatch review` on it "
                "first."
            )
        shapely.prepare(searched)
        self._in_plots = shapely.intersects_xy(searched, trees.centres())
        doubtful = trees.outlines[self._unjudged & trees.is_listed]
        self._plots = _without(shapely.get_parts(searched), doubtful)

    def tiles(self, kind: Kind) -> Reviewed:
        """Return boxes or masks, on the searched ground and around each judged crown.

        A judged crown brings a rim so narrow that an unnoticed neighbour of its size shows no more
        than the sliver that a tile's edge may leave unlabelled. Candidates that nobody has judged
        are cut out, unless they were hidden from a person who then searched their ground.
        """
        trees, names = self._trees, self._trees.classes.copy()
        # A searcher has seen that these are no trees to find, so the model's name for them stands.
        passed_over = self._unjudged & self._in_plots & ~trees.is_listed
        labelled = self._accepted | (
            passed_over & self._passing & np.isin(names, self._settings.look_alikes)
        )
        healthy = self._settings.model and self._settings.model.card.get("healthy")
        if kind.per_pixel and healthy:  # a mask model's candidates are all the crowns that it saw
            names[self._rejected | passed_over] = healthy[0]
            labelled |= self._rejected | passed_over
        shapes = _rounded(trees.outlines[labelled]) if kind.per_pixel else trees.outlines[labelled]

        judged = trees.outlines[~self._unjudged]
        rims = shapely.buffer(
            judged, MIN_VISIBLE * np.sqrt(shapely.area(judged)), join_style="mitre"
        )
        patches = _without(rims, trees.outlines[self._unjudged])
        ground = shapely.union_all([*self._plots, *patches, *trees.outlines[self._accepted]])
        crowns = self._crowns(shapes, names[labelled], self._names)
        return Reviewed(crowns, ground, trees[self._rejected].centres())

    def chips(self, tiling: CutSettings, resolution: float) -> Crowns:
        """Return a point for each chip: of the judged patches, and of some searched ground.

        Nobody says which kind of other ground a chip is, so several look-alike classes become one.
        """
        trees, others, side = self._trees, self._settings.look_alikes, tiling.tile * resolution
        other = others[0] if len(others) == 1 else OTHER_GROUND
        suspect, judged = self._accepted & ~np.isin(trees.classes, others), ~self._unjudged
        middles = [_middles(patch, side) for patch in trees.outlines[judged]]
        names = np.repeat(np.where(suspect, trees.classes, other)[judged], list(map(len, middles)))
        # The chip of a small patch reaches up to half its side beyond it.
        taken = shapely.buffer(trees.outlines[judged], side / 2, join_style="mitre")
        free = shapely.union_all(_without(np.array(self._plots, object), taken))
        spare = np.random.default_rng(tiling.seed % 2**64).permutation(_whole_chips(free, side))
        spare = spare[: round(np.count_nonzero(names != other) * tiling.background)]
        points = shapely.buffer(shapely.points(np.vstack([*middles, spare])), POINT_METRES / 2)
        classes = [other if name in others else name for name in self._names]
        return self._crowns(points, np.append(names, np.full(len(spare), other, object)), classes)

    def _crowns(self, shapes: np.ndarray, names: np.ndarray, known: list[str]) -> Crowns:
        classes = ClassList()
        classes.extend(known)
        labels = np.array([classes.add(name) for name in names], np.int64)
        return Crowns(self._file, shapes, labels, classes.names, 0)


def _without(shapes: np.ndarray, holes: np.ndarray) -> list[shapely.Geometry]:
    index = shapely.STRtree(holes)
    return [shape.difference(shapely.union_all(holes[index.query(shape)])) for shape in shapes]


def _rounded(outlines: np.ndarray) -> np.ndarray:
    """Replace each box by the ellipse inside it, since a box's corners are not crown."""
    outlines = outlines.copy()
    for row in np.flatnonzero(shapely.equals(outlines, shapely.envelope(outlines))):
        corners = np.reshape(outlines[row].bounds, (2, 2))
        ring = shapely.get_coordinates(_DISC) * np.ptp(corners, axis=0) / 2 + corners.mean(axis=0)
        outlines[row] = shapely.Polygon(ring)
    return outlines


def _middles(patch: shapely.Geometry, side: float) -> np.ndarray:
    """Return the (n, 2) middles of the chips that fill a patch. A small one gets a single chip."""
    corners = np.reshape(patch.bounds, (2, 2))
    across, up = np.maximum(np.ptp(corners, axis=0) / side + 0.25, 1).astype(int)
    steps = np.mgrid[:across, :up].reshape(2, -1).T - (np.array([across, up]) - 1) / 2
    middles = corners.mean(axis=0) + steps * side
    middles = middles[shapely.contains_xy(patch, middles)]
    return middles if len(middles) else shapely.get_coordinates(patch.point_on_surface())


def _whole_chips(ground: shapely.Geometry, side: float) -> np.ndarray:
    """Return the (n, 2) middles of chips that lie side by side, and wholly on some ground."""
    found = [np.empty((0, 2))]
    for part in shapely.get_parts(shapely.buffer(ground, -0.499 * side, join_style="mitre")):
        if not part.is_empty:
            west, south, east, north = part.bounds
            middles = np.mgrid[west:east:side, south:north:side].reshape(2, -1).T + side / 2000
            found.append(middles[shapely.contains_xy(part, middles)])
    return np.vstack(found)
