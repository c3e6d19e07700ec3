"""A survey scored against trees that are known to be there."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.datasets.classes import choose_class_field, class_key
from wiltwatch.datasets.records import Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.class_map import ClassMap
from wiltwatch.evaluation.metrics import Matches
from wiltwatch.field.tree_file import TreeFile
from wiltwatch.geo.boxes import Detections, centres
from wiltwatch.store.counts import HECTARE
from wiltwatch.store.records import Plants
from wiltwatch.store.survey import Survey

NO_FIELD = "none"


@dataclass(frozen=True)
class SurveyScores:
    """A survey's list against the true trees on the ground that it searched."""

    match: str
    true: int
    listed: int
    found: int
    """The true trees that are listed."""
    precision: float | None
    """None if nothing is listed."""
    recall: float
    ap: float
    """Of the model's own candidates at every threshold, whatever a reviewer has decided."""
    hectares: float
    false_alarms_per_hectare: float
    not_judged: int
    """Further true trees on ground that the model cannot judge. They are not scored."""
    outside: int
    """Further true trees outside the imagery or the plots. They are not scored."""


def true_classes(trees: TreeFile, field: str | None) -> list[str] | None:
    """Return each true tree's class, or nothing if the file does not tell classes apart."""
    features = trees.features
    if field and field.casefold() == NO_FIELD:
        return None
    if not field:
        field, candidates = choose_class_field({f: features.texts(f) for f in features.fields})
        if candidates:
            raise WiltwatchError(
                f"{features.file} may hold each tree's class in the field "
                f"{' or '.join(candidates)}. Give --class-field {candidates[0]}, or, if every "
                f"tree in it is one to find, --class-field {NO_FIELD}."
            )
    return np.array(features.texts(field), object)[trees.rows].tolist() if field else None


def score_survey(
    survey: Survey,
    truth: TreeFile,
    names: list[str] | None,
    rename: ClassMap,
    plots: shapely.Geometry | None,
    by_centre: bool,
    within: float,
) -> SurveyScores:
    """Score the list on the searched ground. A true point stands for a square `within` of it."""
    path, settings = truth.features.file, survey.settings
    targets = [name for name in settings.classes if name not in settings.look_alikes]
    classes, labels = _number_classes(path, names, targets, rename, len(truth.shapes))
    points = shapely.get_dimensions(truth.shapes) == 0
    if points.any() and not by_centre:
        raise WiltwatchError(f"{path} holds points, which have no IoU. Use --match centre.")
    boxes = shapely.bounds(truth.shapes) + np.outer(points, [-within, -within, within, within])
    boxes, labels = boxes[labels >= 0], labels[labels >= 0]
    ground, unjudged = (
        part if plots is None else part.intersection(plots)
        for part in (survey.coverage(), survey.unjudged())
    )
    shapely.prepare([ground, unjudged])
    searched = shapely.intersects_xy(ground, centres(boxes))
    not_judged = int(shapely.intersects_xy(unjudged, centres(boxes[~searched])).sum())
    if not searched.any():
        raise WiltwatchError(
            f"No tree to score in {path} is on the ground that {survey.name} searched. Check "
            "the file, the classes and the plots."
        )
    corner = np.tile(ground.bounds[:2], 2)
    true = Sample(path, 0, 0, boxes[searched] - corner, labels[searched])

    def matches(plants: Plants) -> Matches:
        own = rename.numbers(plants.classes, classes or rename.names(targets))
        scores = np.nan_to_num(plants.scores, nan=1)  # a tree that a person added
        found = Detections(shapely.bounds(plants.outlines) - corner, scores, own * bool(classes))
        found = found[(own >= 0) & shapely.intersects_xy(ground, plants.centres())]
        return Matches.of([found], [true], len(classes) or 1, by_centre, most=len(found))

    trees = survey.trees()
    listed = matches(trees[(trees.to_visit | (trees.status == "felled")) & ~trees.not_searched])
    hits, count, hectares = int(listed.hits[:, 0].sum()), len(listed.scores), ground.area / HECTARE
    return SurveyScores(
        match="centre" if by_centre else "iou",
        true=len(true.labels),
        listed=count,
        found=hits,
        precision=hits / count if count else None,
        recall=hits / len(true.labels),
        ap=matches(survey.detections()).weighted_ap50(),
        hectares=hectares,
        false_alarms_per_hectare=(count - hits) / hectares,
        not_judged=not_judged,
        outside=int((~searched).sum()) - not_judged,
    )


def _number_classes(
    path: Path, names: list[str] | None, targets: list[str], rename: ClassMap, count: int
) -> tuple[list[str], np.ndarray]:
    """Return the classes to score, and each true tree's number among them or -1.

    There are no classes, and every tree has number 0, if any listed class is to count as a hit.
    """
    used = list(dict.fromkeys(names or []))
    rename.check([*used, *targets])
    classes = rename.names(targets)
    known = set(map(class_key, classes))
    unknown = [name for name in rename.names(used) if class_key(name) not in known]
    if names is None or (len(used) == 1 and (unknown or not used[0])):
        return [], np.zeros(count, np.int64)
    if "" in used:
        raise WiltwatchError(f"Some trees in {path} have no class. Fill in the field.")
    if unknown:
        raise WiltwatchError(
            f"{path} has trees of {', '.join(map(repr, unknown)):.200}, but the survey lists "
            f"{', '.join(map(repr, classes))}. Say which are the same with --class, as in "
            f"`{unknown[0]}={classes[0]}`. Nothing after the = leaves a class out."
        )
    return classes, rename.numbers(names, classes)
