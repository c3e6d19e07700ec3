"""The ground under a flight. Heights are metres above take-off, as drones record them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rasterio.crs import CRS
from rasterio.enums import Resampling
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.imagery.io.opening import open_raster

MAX_CELLS = 2048
"""A terrain model is held at no more than this many cells a side."""
_STEPS, _HALVINGS = 48, 14


@dataclass(frozen=True, eq=False)
class Terrain:
    """Heights on a north-up grid, whose edge runs on outwards. The default is level ground."""

    heights: np.ndarray = field(default_factory=lambda: np.zeros((1, 1)))
    corner: tuple[float, float] = (0.0, 0.0)
    """East and north of the grid's top left corner."""
    cell: float = 1.0
    span: tuple[float, float] = field(init=False)
    """The lowest and highest ground."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "span", (float(self.heights.min()), float(self.heights.max())))

    @classmethod
    def level(cls, height: float) -> "Terrain":
        """Return a plane at a height."""
        return cls(np.full((1, 1), height))

    def height_at(self, points: np.ndarray) -> np.ndarray:
        """Return the ground's height under (n, 2) or (n, 3) points."""
        if self.span[0] == self.span[1]:
            return np.full(len(points), self.span[0])
        from scipy.ndimage import map_coordinates

        cells = np.array([self.corner[1] - points[:, 1], points[:, 0] - self.corner[0]])
        cells = np.nan_to_num(cells / self.cell - 0.5)
        return map_coordinates(self.heights, cells, np.float64, order=1, mode="nearest")

    def hit(self, origin: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Return (n, 3) points where rays from one origin first meet the ground, or else NaN."""
        low, high = self.span
        above = origin[2] > self.height_at(origin[None])[0]
        drop = np.where((rays[:, 2] < -1e-6) & above, -rays[:, 2], np.nan)
        near, far = max(origin[2] - high, 0) / drop, (origin[2] - low) / drop
        if low < high:
            # March, so that a ridge hides what lies behind it; then halve the last step.
            lengths = np.linspace(near, far, _STEPS + 1, axis=1)
            under = self._is_under(origin + lengths[..., None] * rays[:, None])
            under[:, -1] = True
            first, rows = under.argmax(axis=1), np.arange(len(rays))
            near, far = lengths[rows, np.maximum(first - 1, 0)], lengths[rows, first]
            for _ in range(_HALVINGS):
                middle = (near + far) / 2
                under = self._is_under(origin + middle[:, None] * rays)
                near, far = np.where(under, near, middle), np.where(under, middle, far)
        return origin + far[:, None] * rays

    def _is_under(self, points: np.ndarray) -> np.ndarray:
        return points[..., 2] <= self.height_at(points.reshape(-1, 3)).reshape(points.shape[:-1])


def read_terrain(
    path: Path, crs: CRS, cameras: np.ndarray, reach: float, takeoff: float | tuple[float, float]
) -> Terrain:
    """Read a raster of elevations in metres, to `reach` metres around (n, 2) camera positions.

    `takeoff` is the elevation of the take-off point in that raster, or its (lon, lat).
    """
    (west, south), (east, north) = cameras.min(axis=0) - reach, cameras.max(axis=0) + reach
    cell = max(max(east - west, north - south) / MAX_CELLS, 0.5)
    if not path.exists():
        raise WiltwatchError(f"{path} does not exist. Give a GeoTIFF of elevations.")
    with open_raster(path) as file:
        if file.crs is None or file.count > 2:
            raise WiltwatchError(
                f"{path} is not a terrain model. Give a georeferenced raster of elevations."
            )
        with WarpedVRT(
            file, crs=crs, transform=Affine(cell, 0, west, 0, -cell, north), dtype="float32",
            width=int((east - west) / cell) + 1, height=int((north - south) / cell) + 1,
            resampling=Resampling.bilinear, nodata=np.nan,
        ) as warped:  # fmt: skip
            heights = warped.read(1) * file.scales[0] + file.offsets[0]
        if isinstance(takeoff, tuple):
            place = reproject(np.array([takeoff], float), WGS84, file.crs)
            value = next(file.sample(place, 1, masked=True)).astype(float).filled(np.nan)[0]
            takeoff = float(value * file.scales[0] + file.offsets[0])
    if not np.isfinite(takeoff):
        raise WiltwatchError(
            f"{path} does not cover the take-off point. Give its longitude, then its latitude, "
            "or else its elevation."
        )
    empty = ~(np.abs(heights) < 9000)  # also -9999 and its like, where the file does not say so
    columns, rows = ((cameras - (west, north)) / (cell, -cell)).astype(int).T
    if empty[rows, columns].mean() > 0.1:
        raise WiltwatchError(f"{path} does not cover the flight. Give a terrain model that does.")
    if empty.any():
        from scipy.ndimage import distance_transform_edt

        heights = heights[tuple(distance_transform_edt(empty, None, False, True))]
    return Terrain(heights - takeoff, (west, north), cell)
