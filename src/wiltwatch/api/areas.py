"""Count a finished survey by area."""

from dataclasses import dataclass
from pathlib import Path

from wiltwatch.api._steps.views import check_views, replace_views
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.area_file import AreaFile, read_areas
from wiltwatch.field.areas import AreaCount, area_counts, count_outside
from wiltwatch.store.survey import open_survey
from wiltwatch.store.views import refuse_edits


@dataclass(frozen=True)
class AreaSummary:
    """A survey's trees by area."""

    areas: list[AreaCount]
    outside: int
    """Trees to visit that are in no area."""
    notes: list[str]


def count_areas(survey: str | Path, areas: AreaFile | str | Path | None = None) -> AreaSummary:
    """Return the counts for each area.

    Args:
        survey: A survey's folder.
        areas: Compartments or plots, which replace the survey's and go into its report.
    """
    with open_survey(survey) as opened:
        if areas is None:
            notes = refuse_edits(opened, reading=True)
        else:
            outlines, remarks = read_areas(areas, opened.settings.crs, opened.imaged())
            with opened.transaction():
                notes = check_views(opened) + remarks
                opened.set_areas(outlines)
                replace_views(opened)
        trees = opened.trees()
        if not (counts := area_counts(opened, trees)):
            raise WiltwatchError(f"{opened.path} has no areas yet. Name a file of them.")
        return AreaSummary(counts, count_outside(opened, trees), notes)
