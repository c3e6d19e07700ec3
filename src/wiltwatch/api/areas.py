"""Count a finished survey by area."""

from dataclasses import dataclass
from pathlib import Path

import shapely

from wiltwatch.api._steps.views import replace_views
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.area_file import AreaFile, read_areas
from wiltwatch.field.areas import AreaCount, area_counts, area_names
from wiltwatch.store.survey import open_survey
from wiltwatch.store.trees import present


@dataclass(frozen=True)
class AreaSummary:
    """A survey's trees by area."""

    areas: list[AreaCount]
    outside: int
    """Trees that are in no area."""
    notes: list[str]


def count_areas(survey: str | Path, areas: AreaFile | str | Path | None = None) -> AreaSummary:
    """Return the counts for each area.

    Args:
        survey: A survey's folder.
        areas: Compartments or plots, which replace the survey's and go into its report.
    """
    notes: list[str] = []
    with open_survey(survey) as opened:
        if areas is not None:
            outlines, notes = read_areas(areas, opened.settings["crs"], opened.coverage())
            with opened.transaction():
                opened.set_areas(outlines)
                replace_views(opened)
        trees = opened.trees()
        if not (counts := area_counts(opened, trees)):
            raise WiltwatchError(f"{opened.path} has no areas yet. Name a file of them.")
        standing, outlines = trees[present(trees)], opened.areas()
        outside = area_names(outlines, standing.centres()) == ""
        if opened.of_patches:
            index = shapely.STRtree(standing.outlines)
            outside[:] = True
            outside[index.query(outlines.outlines, "intersects")[1]] = False
    return AreaSummary(counts, int(outside.sum()), notes)
