"""The one definition of a survey's totals, for every report, page and command."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import shapely

from wiltwatch.core.stages import STAGES
from wiltwatch.store.records import Trees

HECTARE = 10_000


@dataclass(frozen=True)
class FieldTally:
    """What crews and laboratories reported. No review changes it."""

    confirmed: int
    """Listed trees that a crew found, sampled or felled."""
    not_found: int
    extra: int
    """Trees that crews found and the list lacked."""
    felled: int
    positive: int
    negative: int
    accuracy: float | None
    """Confirmed trees as a share of those looked for; None before any visit."""


@dataclass(frozen=True)
class TreeCounts:
    """A survey's totals. `listed` is `to_visit` plus the sum of `left_out`."""

    listed: int
    """The rows of trees.csv."""
    to_visit: int
    """The trees of a crew pack. This is the headline figure."""
    left_out: dict[str, int]
    """The other listed trees by status, such as `felled`. A status with no tree is absent."""
    not_searched: int
    """Trees to visit that an earlier flight found, on ground that this one did not search."""
    by_class: dict[str, int]
    by_stage: dict[str, int]
    """Trees to visit by class, and those whose stage is known by stage."""
    checked: int
    """Trees to visit that a reviewer, a crew or a laboratory has seen."""
    needs_review: int
    hectares: float
    """The ground that was searched."""
    unjudged_hectares: float
    """The ground that was imaged, but that the model cannot judge."""
    per_hectare: float | None
    """Trees to visit on the searched ground, for each hectare of it. None if there is none."""
    field: FieldTally


def count_trees(trees: Trees, coverage: shapely.Geometry, unjudged: shapely.Geometry) -> TreeCounts:
    """Count the listed trees of a survey."""
    visit, hectares = trees.to_visit, coverage.area / HECTARE
    return TreeCounts(
        listed=len(trees),
        to_visit=int(visit.sum()),
        left_out=dict(sorted(Counter(trees.status[~visit]).items())),
        not_searched=int((visit & trees.not_searched).sum()),
        by_class=count_classes(trees.classes[visit]),
        by_stage=count_stages(trees.stage[visit]),
        checked=int((visit & ((trees.review != "") | trees.has_result)).sum()),
        needs_review=int(trees.needs_review.sum()),
        hectares=hectares,
        unjudged_hectares=unjudged.area / HECTARE,
        per_hectare=int(on_searched_ground(trees, coverage).sum()) / hectares if hectares else None,
        field=tally_results(trees),
    )


def on_searched_ground(trees: Trees, coverage: shapely.Geometry) -> np.ndarray:
    """Mark the trees to visit that count towards a density."""
    shapely.prepare(coverage)
    return trees.to_visit & ~trees.not_searched & shapely.intersects_xy(coverage, trees.centres())


def count_classes(classes: np.ndarray) -> dict[str, int]:
    """Count class names, in alphabetical order."""
    return dict(sorted(Counter(classes).items()))


def count_stages(stages: np.ndarray) -> dict[str, int]:
    """Count the stages that occur, from first to last."""
    counts = Counter(stages)
    return {stage: counts[stage] for stage in STAGES if counts[stage]}


def tally_results(trees: Trees) -> FieldTally:
    """Count the results of some trees."""
    missing = (trees.field == "not found") | (trees.field == "seen again")
    there = trees.has_result & ~missing
    confirmed, not_found = int((there & ~trees.extra).sum()), int((missing & ~trees.extra).sum())
    return FieldTally(
        confirmed,
        not_found,
        int((there & trees.extra).sum()),
        int((trees.field == "felled").sum()),
        int((trees.lab == "positive").sum()),
        int((trees.lab == "negative").sum()),
        confirmed / (confirmed + not_found) if confirmed or not_found else None,
    )
