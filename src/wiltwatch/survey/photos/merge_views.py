"""All views of a tree, merged into one.

A crown stands above the ground, so it shows at a different place in each photo. Each box is
therefore a ray, and a tree is where rays from several photos meet.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from wiltwatch.flight.align.refine import RefinedFlight
from wiltwatch.flight.align.ties import rows_by, triangulate
from wiltwatch.geo.boxes import Detections, centres
from wiltwatch.imagery.photos.flight import Photo

TALLEST = 35.0
"""Metres by which a crown may stand above or below the surface that the tie points gave."""
_SAME_TREE = 0.45
"""How far apart two views' centres may be, in crown widths."""
_HEIGHT_DOUBT = 8.0
_PARALLEL = 0.03
_LOOSE = 0.2
"""What a view counts for if its photo matched no other."""


@dataclass(frozen=True, eq=False)
class MergedTrees:
    """Columns with one row a tree."""

    found: Detections
    """West, south, east and north; and the mean score of the views that could have seen it."""
    heights: np.ndarray
    views: np.ndarray
    """The photos in which the model found it, at any score."""
    photos: np.ndarray
    """The photos that show its place."""
    best: np.ndarray
    """The number of the photo that shows it best."""
    best_boxes: np.ndarray
    """The number of its box in that photo, counted through all the photos' boxes."""
    top_scores: np.ndarray
    errors: np.ndarray
    """Metres."""


@dataclass(frozen=True, eq=False)
class _Views:
    """Columns with one row a box."""

    photos: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    origins: np.ndarray
    rays: np.ndarray
    """Scaled to fall one metre."""
    depths: np.ndarray
    """Metres down to the surface."""
    spans: np.ndarray
    """The crown's width east and north, for each metre below the camera."""
    quality: np.ndarray
    rows: np.ndarray
    """Its number among its photo's boxes."""


def merge_views(flight: RefinedFlight, found: Sequence[Detections]) -> MergedTrees:
    """Merge each photo's detections, which are in its own pixels."""
    parts = [_views(n, *both) for n, both in enumerate(zip(flight.photos, found, strict=True))]
    views = _Views(*map(np.concatenate, zip(*parts, strict=True)))
    trust = np.where(flight.matched, 1, _LOOSE)
    slack = flight.errors**2 - flight.shared_error**2
    owners = _group(views, np.sqrt(slack)[views.photos])
    count, quality = owners.max(initial=-1) + 1, views.quality * trust[views.photos]
    weights = views.scores * quality**2

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, count).astype(float)

    def mean(values: np.ndarray) -> np.ndarray:
        return total(weights * values) / total(weights)

    # Where the rays are nearly parallel, the surface gives the height.
    met, spread = triangulate(views.origins, views.rays, owners, weights)
    sure = spread**2 / (spread**2 + _PARALLEL**2)
    heights = sure * met[:, 2] + (1 - sure) * mean(views.origins[:, 2] - views.depths)
    depths = np.maximum(views.origins[:, 2] - heights[owners], views.depths / 4)[:, None]
    landed = views.origins + views.rays * depths
    middles = np.column_stack([mean(axis) for axis in landed.T])
    sides = np.column_stack([mean(axis) for axis in (views.spans * depths).T])
    boxes = np.hstack([middles[:, :2] - sides / 2, middles[:, :2] + sides / 2])

    seen = np.bincount(owners, minlength=count)
    missed, missed_weight = _missed(flight, trust, middles, sides.mean(axis=1), views, owners)
    scores = total(quality * views.scores) / (total(quality) + missed_weight)
    votes = np.zeros((count, views.labels.max(initial=0) + 1))
    np.add.at(votes, (owners, views.labels), quality * views.scores)
    best = np.lexsort((quality * np.sqrt(views.scores), owners))[seen.cumsum() - 1]
    top = np.zeros(count)
    np.maximum.at(top, owners, views.scores)

    scatter = mean(((landed - middles[owners]) ** 2).sum(axis=1))
    own = (scatter + mean(slack[views.photos]) + (sides.mean(axis=1) / 8) ** 2) / seen
    lean = np.hypot(mean(views.rays[:, 0]), mean(views.rays[:, 1]))
    height_doubt = np.minimum(_HEIGHT_DOUBT, np.sqrt(own) / np.maximum(spread, 1e-6))
    errors = np.sqrt(flight.shared_error**2 + own + (lean * height_doubt) ** 2)
    merged = Detections(boxes, scores, votes.argmax(axis=1))
    photos = views.photos[best]
    best_boxes = np.cumsum([0, *map(len, found)])[photos] + views.rows[best]
    return MergedTrees(merged, middles[:, 2], seen, seen + missed, photos, best_boxes, top, errors)


def _views(number: int, photo: Photo, found: Detections) -> tuple[np.ndarray, ...]:
    middles, sides = centres(found.boxes), found.boxes[:, 2:] - found.boxes[:, :2]
    rays, right, down = (
        _falling(photo, middles + sides * step / 2) for step in ((0, 0), (1, 0), (0, 1))
    )
    # The ellipse in the box is turned to the map, since the box itself would grow by turning.
    spans = 2 * np.hypot(right - rays, down - rays)[:, :2]
    depths = photo.pose.position[2] - photo.terrain.hit(photo.pose.position, rays)[:, 2]
    quality = _quality(photo, middles, sides.mean(axis=1), rays)
    origins = np.broadcast_to(photo.pose.position, rays.shape)
    columns = np.full(len(found), number), found.scores, found.labels, origins, rays, depths, spans
    on_ground = np.isfinite(depths + spans.sum(axis=1))
    return tuple(column[on_ground] for column in (*columns, quality, np.arange(len(found))))


def _falling(photo: Photo, pixels: np.ndarray) -> np.ndarray:
    rays = photo.rays(pixels)
    return rays / np.where(rays[:, 2:] < 0, -rays[:, 2:], np.nan)


def _quality(photo: Photo, pixels: np.ndarray, widths: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Weigh each view: less if the frame cuts the crown, or if other crowns may hide it."""
    inside = np.minimum(pixels, (photo.camera.width, photo.camera.height) - pixels).min(axis=1)
    whole = np.clip(2 * inside / widths - 0.9, 0.05, 1)
    return whole * rays[:, 2] ** 2 / (rays**2).sum(axis=1)


def _group(views: _Views, slack: np.ndarray) -> np.ndarray:
    """Number each view's tree. The best free view takes the others that meet it at one height."""
    owners, count = np.full(len(slack), -1), 0
    slopes, tops = views.rays[:, :2] @ (1, 1j), views.origins[:, 2]
    feet = views.origins[:, :2] @ (1, 1j) + slopes * tops  # where each ray is at height 0
    widths, levels = views.spans.mean(axis=1), tops - views.depths
    places = (views.origins + views.rays * views.depths[:, None])[:, :2]
    index, worth = KDTree(places), views.scores * views.quality
    for seed in np.argsort(-worth, kind="stable"):
        if owners[seed] >= 0:
            continue
        room, width = min(TALLEST, 0.6 * views.depths[seed]), widths[seed] * views.depths[seed]
        near = np.array(index.query_ball_point(places[seed], room + width + 2 * slack[seed]))
        near = near[(owners[near] < 0) & (views.photos[near] != views.photos[seed])]
        owners[seed], count = count, count + 1
        apart, closing = feet[near] - feet[seed], slopes[near] - slopes[seed]
        meet = (apart * closing.conj()).real / np.maximum(np.abs(closing) ** 2, 1e-9)
        meet = meet.clip(levels[seed] - room, levels[seed] + room)
        other = widths[near] * views.depths[near]
        reach = np.hypot(_SAME_TREE * (width + other) / 2, np.hypot(slack[near], slack[seed]))
        close = np.flatnonzero(np.abs(apart - closing * meet) < reach)
        if not len(close):
            continue
        close = close[np.argsort(views.photos[near[close]], kind="stable")]
        near, heights = near[close], np.append(levels[seed], meet[close])
        gaps = np.abs(apart[close] - closing[close] * heights[:, None]) / reach[close]
        alike = np.minimum(other[close] / width, width / other[close])
        fits = np.maximum(1 - gaps**2, 0) * alike * worth[near]
        starts = np.flatnonzero(np.diff(views.photos[near], prepend=-1))
        support = worth[seed] + np.maximum.reduceat(fits, starts, axis=1).sum(axis=1)
        # Planted rows line up at false heights too, so the surface's own height is preferred.
        fit = fits[np.argmax(support / (1 + ((heights - levels[seed]) / room) ** 2))]
        chosen = np.lexsort((-fit, views.photos[near]))[starts]
        owners[near[chosen[fit[chosen] > 0]]] = owners[seed]
    return owners


def _missed(
    flight: RefinedFlight,
    trust: np.ndarray,
    middles: np.ndarray,
    widths: np.ndarray,
    views: _Views,
    owners: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return how many photos show each tree's place but gave it no box, and what they are worth."""
    count, weight = np.zeros(len(middles), int), np.zeros(len(middles))
    index = shapely.STRtree(shapely.points(middles[:, :2]))
    for number, rows in enumerate(rows_by(views.photos, len(flight.photos))):
        photo = flight.photos[number]
        near = np.setdiff1d(index.query(photo.footprint.buffer(TALLEST, 1)), owners[rows])
        pixels, rays = photo.to_pixels(middles[near]), middles[near] - photo.pose.position
        shown = ((pixels > 0) & (pixels < (photo.camera.width, photo.camera.height))).all(axis=1)
        near, pixels, rays = near[shown], pixels[shown], rays[shown]
        across = widths[near] * photo.camera.fx / (rays @ photo.pose.rotation[:, 2])
        count[near] += 1
        weight[near] += trust[number] * _quality(photo, pixels, across, rays)
    return count, weight
