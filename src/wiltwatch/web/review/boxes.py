"""Check a box that a person has drawn, and propose one from a click."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from wiltwatch.errors import WiltwatchError
from wiltwatch.store.records import Trees
from wiltwatch.store.survey import Survey
from wiltwatch.survey.display.ground import Bounds, Ground
from wiltwatch.web.words import id_prefix

SAME_TREE = 0.6
"""Two outlines are one tree if they share this much of the smaller."""
_SAME_CANDIDATE = 0.4
"""A box stands for an unlisted candidate with which it has this intersection over union."""
_WIDEST_CROWN, _USUAL_CROWN = 40.0, 5.0
_LEAST_PIXELS = 3
_SAMPLED_CROWNS = 200
_LIGHTNESS_WEIGHT = 0.35
"""Sun and shade change a crown's lightness much more than its colour."""


@dataclass(frozen=True)
class BoxLimits:
    """The sizes that a drawn box may have, in metres. The page checks them while it is drawn."""

    least: float
    usual: float
    most: float
    longest_shape: float
    """The most times that a box may be as long as it is wide."""
    same_tree: float = SAME_TREE


def box_limits(survey: Survey) -> BoxLimits:
    """Return the limits for a survey's trees, patches or labels in plain pictures."""
    widths = survey.detections(range(1, _SAMPLED_CROWNS)).crown_widths()
    usual = float(np.median(widths)) if len(widths) else _USUAL_CROWN
    least = min(_LEAST_PIXELS * survey.settings.resolution, usual / 4)
    if survey.settings.unit == "tree":
        return BoxLimits(least, usual, max(_WIDEST_CROWN, 3 * usual), 5)
    span = float(np.ptp(np.reshape(survey.imaged().bounds, (2, 2)), axis=0).max())
    return BoxLimits(least, usual, 1.1 * span if survey.of_patches else 52, 100)


def checked_box(survey: Survey, box: Bounds) -> shapely.Polygon:
    """Return a box as an outline, or refuse one that no crown could have."""
    west, south, east, north = (round(edge, 3) for edge in box)
    limits, (short, long) = box_limits(survey), sorted((east - west, north - south))
    if not (short > 0 and short >= limits.least):
        raise WiltwatchError("That box is too small. Draw it round one whole crown.")
    if not long <= limits.most:
        raise WiltwatchError("That box is too large. Draw it round one crown.")
    if long > limits.longest_shape * short:
        raise WiltwatchError("That box is too narrow. Draw it round one crown.")
    outline = shapely.box(west, south, east, north)
    if not survey.imaged().intersects(outline):
        raise WiltwatchError("There is no imagery there.")
    return outline


def trees_in(survey: Survey, outline: shapely.Geometry) -> Trees:
    """Return the candidates and drawn trees that reach into an outline."""
    near = survey.candidates(survey.ids_near(outline.bounds))
    return near[shapely.area(shapely.intersection(near.outlines, outline)) > 0]


def refuse_duplicate(survey: Survey, outline: shapely.Polygon, own: int | None = None) -> None:
    """Refuse a box that mostly holds, or mostly lies in, that of another marked tree."""
    near = trees_in(survey, outline)
    near = near[(near.to_visit | near.has_result | (near.review == "accepted")) & (near.ids != own)]
    shared = shapely.area(shapely.intersection(near.outlines, outline))
    # In plain pictures one object may lie on another, as a spot does on a leaf.
    measure = np.maximum if survey.settings.pictures else np.minimum
    shares = shared / measure(shapely.area(near.outlines), outline.area)
    if (shares >= SAME_TREE).any():
        name = f"{id_prefix(survey.settings.unit)}{near.ids[shares.argmax()]}"
        raise WiltwatchError(f"That is {name}, which is marked already.")


def candidate_under(survey: Survey, outline: shapely.Polygon) -> int | None:
    """Return the unlisted candidate that a new box stands for, so that it is never listed twice."""
    near = trees_in(survey, outline)
    near = near[~near.to_visit & ~near.has_result]
    shared = shapely.area(shapely.intersection(near.outlines, outline))
    overlap = shared / (shapely.area(near.outlines) + outline.area - shared)
    return int(near.ids[overlap.argmax()]) if (overlap >= _SAME_CANDIDATE).any() else None


def propose_box(survey: Survey, ground: Ground | None, east: float, north: float) -> Bounds:
    """Return the box of the crown at a point: the model's candidate there, or else by colour."""
    limits = box_limits(survey)
    near = trees_in(survey, shapely.Point(east, north).buffer(limits.least / 10))
    near = near[near.status == "low score"]
    off_centre = np.hypot(*(near.centres() - (east, north)).T) / near.crown_widths().clip(0.1)
    if (off_centre < 0.3).any():
        return near.outlines[np.where(off_centre < 0.3, near.scores, -1).argmax()].bounds
    if ground is None:
        half = limits.usual / 2
        return east - half, north - half, east + half, north + half
    pixels, (west, _, right, top) = ground.around(east, north, 5 * limits.usual)
    size = (right - west) / len(pixels)
    x, y = (east - west) / size, (top - north) / size
    left, upper, far, lower = grow_crown(pixels, x, y, limits.usual / size)
    return west + left * size, top - lower * size, west + far * size, top - upper * size


def grow_crown(pixels: np.ndarray, x: float, y: float, usual: float) -> Bounds:
    """Return left, top, right and bottom of the patch that has the colour of the point x, y.

    If no patch stands out, return a box of the `usual` width. All are in pixels.
    """
    colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB).astype(np.float32)
    colours = cv2.GaussianBlur(colours, (0, 0), max(0.6, usual / 14)) * (_LIGHTNESS_WEIGHT, 1, 1)
    row, column = min(int(y), len(pixels) - 1), min(int(x), pixels.shape[1] - 1)
    reach = max(1, round(usual / 8))
    seed = colours[max(row - reach, 0) : row + reach, max(column - reach, 0) : column + reach]
    distances = np.linalg.norm(colours - seed.mean(axis=(0, 1)), axis=2)
    for share in (0.6, 0.45, 0.3):  # stricter each time that the patch runs into its surroundings
        alike = distances < share * np.median(distances)
        _, patches, sizes, _ = cv2.connectedComponentsWithStats(alike.view(np.uint8))
        left, top, width, height, _ = sizes[patches[row, column]].tolist()
        short, long = sorted((width, height))
        if alike[row, column] and usual / 3 <= short and long <= min(4 * usual, 2 * short):
            return left, top, left + width, top + height
    return x - usual / 2, y - usual / 2, x + usual / 2, y + usual / 2
