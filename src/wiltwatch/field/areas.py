"""Trees counted by compartment or plot."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import shapely

from wiltwatch.store.counts import (
    HECTARE,
    FieldTally,
    count_classes,
    count_stages,
    on_searched_ground,
    tally_results,
)
from wiltwatch.store.records import Areas, Trees
from wiltwatch.store.survey import Survey

MIN_IMAGED_SHARE = 0.01
"""Less than this is a sliver along a border, from which no density can be told."""
_OFF_THE_LINE = (1e-6, 1.7e-6)  # so that a tree on a shared border counts on one side only


@dataclass(frozen=True)
class AreaCount:
    """One area's figures. Its trees to visit are `trees` plus `earlier_trees`."""

    name: str
    outline: shapely.Geometry
    hectares: float
    imaged_share: float
    """The share of the area that was imaged and searched."""
    trees: int | None
    """Trees to visit, without `earlier_trees`. None if it was not searched and has no such tree."""
    by_class: dict[str, int]
    per_hectare: float | None
    """Trees on the searched part, for each hectare of it. None if the area was not searched."""
    field: FieldTally
    suspect_hectares: float | None = None
    """In a survey of patches: their ground inside the area, if it was searched."""
    earlier_trees: int = 0
    """Trees to visit that an earlier flight found, on ground that this one did not search."""
    by_stage: dict[str, int] = dataclasses.field(default_factory=dict)
    unjudged_share: float = 0.0
    """The share of the area that was imaged, but that the model cannot judge."""

    @property
    def why_unsearched(self) -> str:
        """The words to show where `trees` or `per_hectare` is None."""
        return "not judged" if self.unjudged_share >= MIN_IMAGED_SHARE else "not flown"


def area_counts(survey: Survey, trees: Trees | None = None) -> list[AreaCount]:
    """Count each area. `trees` saves reading `survey.trees()` again."""
    areas = survey.areas()
    if not len(areas):
        return []
    trees = survey.trees() if trees is None else trees
    coverage, sizes = survey.coverage(), shapely.area(areas.outlines)
    searched = imaged_area(areas.outlines, coverage)
    unjudged = imaged_area(areas.outlines, survey.unjudged())
    earlier = trees.to_visit & trees.not_searched
    counted, seen = trees.to_visit & ~earlier, on_searched_ground(trees, coverage)
    in_area, rows = members(survey, areas, trees)
    suspect = None
    if survey.of_patches:
        shared = shapely.area(shapely.intersection(areas.outlines[in_area], trees.outlines[rows]))
        suspect = np.bincount(in_area, shared * counted[rows], len(areas)) / HECTARE
    counts, has_result = [], trees.has_result
    for index, own in enumerate(np.split(rows, np.searchsorted(in_area, range(1, len(areas))))):
        share, found = min(float(searched[index] / sizes[index]), 1), own[counted[own]]
        flown = share >= MIN_IMAGED_SHARE
        counts.append(
            AreaCount(
                name=areas.names[index],
                outline=areas.outlines[index],
                hectares=float(sizes[index] / HECTARE),
                imaged_share=share,
                trees=len(found) if flown or len(found) else None,
                by_class=count_classes(trees.classes[found]),
                per_hectare=float(seen[own].sum() / searched[index] * HECTARE) if flown else None,
                field=tally_results(trees[own[has_result[own]]]),
                suspect_hectares=float(suspect[index]) if suspect is not None and flown else None,
                earlier_trees=int(earlier[own].sum()),
                by_stage=count_stages(trees.stage[found]),
                unjudged_share=min(float(unjudged[index] / sizes[index]), 1),
            )
        )
    return counts


def count_outside(survey: Survey, trees: Trees | None = None) -> int:
    """Count the trees to visit that are in no area."""
    trees = survey.trees() if trees is None else trees
    outside = trees.to_visit
    outside[members(survey, survey.areas(), trees)[1]] = False
    return int(outside.sum())


def members(survey: Survey, areas: Areas, trees: Trees) -> np.ndarray:
    """Return the rows of areas, in order, and of the trees in them.

    A tree is where its centre is. A patch is in every area that it reaches into.
    """
    if not survey.of_patches:
        return _points_in(areas, trees.centres())
    pairs = shapely.STRtree(trees.outlines).query(areas.outlines, "intersects")
    shared = shapely.intersection(areas.outlines[pairs[0]], trees.outlines[pairs[1]])
    return pairs[:, shapely.area(shared) > 1]


def area_names(areas: Areas, centres: np.ndarray) -> np.ndarray:
    """Return the smallest area around each point, or empty text where there is none."""
    in_area, rows = _points_in(areas, centres)
    order = np.argsort(shapely.area(areas.outlines)[in_area], kind="stable")
    inside, first = np.unique(rows[order], return_index=True)
    names = np.full(len(centres), "", object)
    names[inside] = areas.names[in_area[order][first]]
    return names


def imaged_area(outlines: np.ndarray, ground: shapely.Geometry) -> np.ndarray:
    """Return the square metres of each outline that lie on some ground.

    Each ring of the ground is measured on its own, and holes are subtracted. An outline then
    meets only the holes near it, so that the time does not grow with outlines times holes.
    """
    rings, owners = shapely.get_rings(shapely.get_parts(ground), return_index=True)
    signs = np.where(np.diff(owners, prepend=-1) > 0, 1, -1)
    filled = shapely.polygons(rings) if len(rings) else rings
    ring, outline = shapely.STRtree(outlines).query(filled, "intersects")
    shapely.prepare(filled)
    shared = shapely.area(outlines)[outline]
    cut = ~shapely.covers(filled[ring], outlines[outline])
    shared[cut] = shapely.area(shapely.intersection(filled[ring[cut]], outlines[outline[cut]]))
    return np.bincount(outline, signs[ring] * shared, len(outlines)).clip(0)


def _points_in(areas: Areas, centres: np.ndarray) -> np.ndarray:
    """Return the indices of areas, in order, and of the points in them."""
    points = shapely.points(centres + _OFF_THE_LINE)
    return shapely.STRtree(points).query(areas.outlines, "intersects")
