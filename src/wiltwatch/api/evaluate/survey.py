"""Score a finished survey against trees that are known to be there."""

import math
from pathlib import Path

import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.class_map import ClassMap, Renames
from wiltwatch.evaluation.metrics import is_by_centre
from wiltwatch.field.area_file import AreaFile, read_areas
from wiltwatch.field.sampling.truth import SurveyScores, score_survey, true_classes
from wiltwatch.field.tree_file import read_tree_file
from wiltwatch.store.survey import open_survey


def evaluate_survey(
    survey: str | Path,
    truth: str | Path,
    *,
    match: str = "centre",
    within: float = 3,
    classes: Renames | None = None,
    class_field: str | None = None,
    plots: AreaFile | str | Path | None = None,
    layer: str | None = None,
    crs: str | None = None,
    encoding: str | None = None,
) -> SurveyScores:
    """Return the precision, recall and false alarms of a survey's list, and its model's AP.

    Args:
        survey: A survey's folder.
        truth: A GIS file or a sheet with every true tree, as points or outlines.
        match: How a listed tree hits a true one: with its `centre` in the true tree's box, or at
            an `iou` of 0.5.
        within: The metres, east and north, by which a listed tree may be off a true point.
        classes: New names for classes of the truth or the survey, as in {"dead": "discoloured"}.
            Several may get one name, and None leaves a class out.
        class_field: The field of `truth` that holds the class, or `none`.
        plots: A GIS file of the ground on which `truth` is complete; by default all the imagery.
        layer: The layer of `truth`, if it has several.
        crs: The coordinate system of `truth`, if it records none.
        encoding: Of the text in `truth`, such as `gbk`, if it is read wrongly.
    """
    by_centre = is_by_centre(match)
    if not 0 < within < math.inf:
        raise WiltwatchError(f"--within is {within:g}. Give metres, such as 3.")
    with open_survey(survey) as opened:
        if opened.of_patches:
            raise WiltwatchError(
                f"{survey} lists patches, not trees. Score its model on labelled chips instead."
            )
        own_crs, imaged = opened.settings.crs, opened.imaged()
        trees = read_tree_file(
            Path(truth),
            own_crs,
            imaged,
            layer=layer,
            source_crs=crs,
            encoding=encoding,
            crs_option="--crs",
        )
        ground = None
        if plots is not None:
            ground = shapely.union_all(read_areas(plots, own_crs, imaged)[0].outlines)
        names = true_classes(trees, class_field)
        return score_survey(opened, trees, names, ClassMap(classes), ground, by_centre, within)
