"""The surface that a flight saw, crowns and all, from the heights of its tie points."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from wiltwatch.imagery.photos.flight import Photo
from wiltwatch.imagery.photos.terrain import MAX_CELLS, Terrain

_CELLS_A_PHOTO = 40
_FEWEST_POINTS = 10
_STRAY = 0.1


def fit_surface(points: np.ndarray, photos: Sequence[Photo], ground: Terrain) -> Terrain:
    """Raise or lower `ground` to (n, 3) points. It keeps its own shape where there are none."""
    if len(points) < _FEWEST_POINTS:
        return ground
    rise = points[:, 2] - ground.height_at(points)
    places = np.array([photo.pose.position for photo in photos])
    depth = max(np.median(places[:, 2]) - np.median(points[:, 2]), 1)
    # A false match can fit both photos, at a height that the points around it do not share.
    around = rise[KDTree(points[:, :2]).query(points[:, :2], _FEWEST_POINTS)[1]]
    likely = np.abs(rise - np.median(around, axis=1)) < _STRAY * depth
    likely |= np.sort(np.abs(around - rise[:, None]), axis=1)[:, 3] < _STRAY * depth / 2
    if not likely.any():
        return ground
    points, rise = points[likely], rise[likely]
    side = depth * max(photos[0].camera.width, photos[0].camera.height) / photos[0].camera.fx
    low, high = places[:, :2].min(axis=0) - 1.5 * side, places[:, :2].max(axis=0) + 1.5 * side
    cell = max(side / _CELLS_A_PHOTO, *(high - low) / MAX_CELLS)
    width, height = ((high - low) // cell + 1).astype(int)
    columns = ((points[:, 0] - low[0]) // cell).clip(0, width - 1).astype(int)
    rows = ((high[1] - points[:, 1]) // cell).clip(0, height - 1).astype(int)
    order = np.lexsort((rise, rows * width + columns))
    cells, starts, counts = np.unique((rows * width + columns)[order], True, False, True)
    grid = np.full((height, width), np.nan, np.float32)
    grid.flat[cells] = rise[order[starts + counts // 2]]
    gap, nearest = ndimage.distance_transform_edt(np.isnan(grid), return_indices=True)
    grid = ndimage.median_filter(grid[tuple(nearest)], 3)
    # Far from any point, the nearest one says less than the neighbourhood does.
    far = (gap / 6).clip(0, 1)
    grid = (1 - far) * ndimage.gaussian_filter(grid, 0.7) + far * ndimage.gaussian_filter(grid, 8)
    down, across = (np.mgrid[:height, :width].reshape(2, -1) + 0.5) * cell
    grid += ground.height_at(np.column_stack([low[0] + across, high[1] - down])).reshape(grid.shape)
    return Terrain(grid.astype(np.float32), (low[0], high[1]), cell)
