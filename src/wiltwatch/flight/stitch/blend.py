"""Blend placed photos into square tiles of a map.

Each photo is decoded once and cut into its pieces of tiles. Pieces wait on disk until their tile is
complete, so memory does not grow with the flight. Geometry is worked out on a coarse mesh.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import shapely
from affine import Affine

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import in_threads
from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.stitch.exposure import Light, brightened
from wiltwatch.imagery.io.cog.writer import BLOCK, Cog, RasterGrid
from wiltwatch.imagery.photos.flight import Flight, Photo

MAX_PIXELS = 2**36
STEP = 16
"""Pixels between the mesh's nodes. A tile's mesh has one more node beyond each edge."""
_NODES = BLOCK // STEP + 2
_FEATHER = 0.03
"""The difference in score, about the tangent of the viewing angle, over which photos are mixed."""
_RIM = 0.04

Tile = tuple[int, int]
"""The column and row of its first pixel."""


@dataclass(frozen=True, eq=False)
class _Piece:
    """A photo's part of a tile: its weights on a box of the mesh, and that box's first node."""

    tile: Tile
    photo: int
    corner: tuple[int, int]
    weights: np.ndarray

    def file(self, folder: Path) -> Path:
        return folder / f"{self.tile[0]}-{self.tile[1]}-{self.photo}"

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Interpolate values at the nodes to the pixels inside the outermost ones."""
        whole = cv2.resize(values, None, fx=STEP, fy=STEP, interpolation=cv2.INTER_LINEAR)
        return whole[STEP:-STEP, STEP:-STEP]


def mosaic_grid(flight: Flight, resolution: float) -> RasterGrid:
    """Return a north-up grid round the photos."""
    bounds = shapely.total_bounds([photo.footprint for photo in flight.photos]) / resolution
    (west, south), (east, north) = np.floor(bounds[:2]), np.ceil(bounds[2:])
    if not (east - west) * (north - south) <= MAX_PIXELS:
        raise WiltwatchError(
            f"The mosaic would be {east - west:,.0f} by {north - south:,.0f} pixels. Give a "
            "coarser --resolution, or the photos of one site at a time."
        )
    transform = Affine(resolution, 0, west * resolution, 0, -resolution, north * resolution)
    return RasterGrid(int(east - west), int(north - south), flight.crs, transform)


def blend_photos(
    photos: Sequence[Photo],
    read: Callable[[int], np.ndarray],
    light: Light | None,
    penalties: np.ndarray,
    grid: RasterGrid,
    out: Cog,
    scratch: Path,
    progress: Progress,
) -> None:
    """Write the mosaic. Each spot comes from the photo that looks most steeply down on it.

    `read` gives a photo's (height, width, bands) pixels, by its number and at any size. A photo
    with a penalty gives way to its neighbours.
    """
    assert grid.transform is not None
    place, tiles = grid.transform, _plan(photos, penalties, grid, progress)
    pieces = defaultdict(list)
    for piece in (piece for own in tiles.values() for piece in own):
        pieces[piece.photo].append(piece)

    def cut(number: int) -> int:
        picture = read(number)
        for piece in pieces[number]:
            with piece.file(scratch).open("wb") as file:
                for array in _draw(piece, photos[number], picture, light, place):
                    np.save(file, array)
        return number

    def complete(numbers: Iterator[int]) -> Iterator[Tile]:
        arrived = Counter[Tile]()
        for done, number in enumerate(numbers, 1):
            progress("Blending", done, len(pieces))
            for piece in pieces[number]:
                arrived[piece.tile] += 1
                if arrived[piece.tile] == len(tiles[piece.tile]):
                    yield piece.tile

    def write(tile: Tile) -> None:
        pixels, imaged = _mix(tiles[tile], scratch)
        inside = np.s_[: grid.height - tile[1], : grid.width - tile[0]]
        out.write(*tile, pixels[inside], imaged[inside])

    with closing(in_threads(cut, sorted(pieces))) as numbers:
        for _ in in_threads(write, complete(numbers)):
            pass


def _plan(
    photos: Sequence[Photo], penalties: np.ndarray, grid: RasterGrid, progress: Progress
) -> dict[Tile, list[_Piece]]:
    """Share every tile out among the photos that show it."""
    assert grid.transform is not None
    place, near = grid.transform, defaultdict(list)
    for number, photo in enumerate(photos):
        outline = shapely.transform(
            photo.footprint.convex_hull, lambda xy: (xy - (place.c, place.f)) / (place.a, place.e)
        )
        if outline.is_empty:
            continue
        outline = outline.buffer(outline.length / 100, quad_segs=1)
        left, top, right, bottom = np.maximum(outline.bounds, 0).astype(int)
        x, y = np.meshgrid(
            np.arange(left - left % BLOCK, min(right + 1, grid.width), BLOCK),
            np.arange(top - top % BLOCK, min(bottom + 1, grid.height), BLOCK),
        )
        met = shapely.intersects(outline, shapely.box(x, y, x + BLOCK, y + BLOCK))
        for tile in zip(x[met].tolist(), y[met].tolist(), strict=True):
            near[tile].append(number)
    tiles = {}
    for done, (tile, numbers) in enumerate(near.items(), 1):
        points = _mesh(photos[numbers[0]], place, tile, (0, 0), (_NODES, _NODES))
        scores = np.array([_score(photos[n], points) - penalties[n] for n in numbers])
        best = scores.max(axis=0).clip(min=-1e3)
        weights = (1 + (scores - best) / _FEATHER).clip(0).reshape(-1, _NODES, _NODES)
        pairs = zip(numbers, weights, strict=True)
        tiles[tile] = [_piece(tile, number, own) for number, own in pairs if own.any()]
        progress("Laying seams", done, len(near))
    return tiles


def _mesh(
    photo: Photo, place: Affine, tile: Tile, corner: tuple[int, int], shape: tuple[int, ...]
) -> np.ndarray:
    """Return the (n, 3) ground points of a box of nodes."""
    nodes = np.indices(shape).reshape(2, -1)[::-1].T + corner
    points = (tile + (nodes - 0.5) * STEP) * (place.a, place.e) + (place.c, place.f)
    return np.column_stack([points, photo.terrain.height_at(points)])


def _score(photo: Photo, points: np.ndarray) -> np.ndarray:
    """Rate a photo's view of points. It fades at the rim, so that no seam is a hard edge."""
    x, y = photo.to_pixels(points).T
    inside = 0.5 - np.maximum(
        np.abs(x / photo.camera.width - 0.5), np.abs(y / photo.camera.height - 0.5)
    )
    east, north, up = (photo.pose.position - points).T
    score = -np.hypot(east, north) / up.clip(1) - (1 - inside / _RIM).clip(0)
    return np.where(inside >= 0, score, -1e6)


def _piece(tile: Tile, number: int, weights: np.ndarray) -> _Piece:
    """Keep the nodes that have weight, and two beyond: one to fade to, and one for the edge."""
    left, top, width, height = cv2.boundingRect((weights > 0).view(np.uint8))
    corner = max(left - 2, 0), max(top - 2, 0)
    kept = weights[corner[1] : top + height + 2, corner[0] : left + width + 2]
    return _Piece(tile, number, corner, kept.astype(np.float16))


def _draw(
    piece: _Piece, photo: Photo, picture: np.ndarray, light: Light | None, place: Affine
) -> tuple[np.ndarray, np.ndarray]:
    """Return a piece's pixels, and where the photo has them."""
    (height, width, bands), shape = picture.shape, piece.weights.shape
    points = _mesh(photo, place, piece.tile, piece.corner, shape)
    at = photo.to_pixels(points) * (width / photo.camera.width, height / photo.camera.height) - 0.5
    at = cv2.patchNaNs(piece.spread(at.reshape(*shape, 2).astype(np.float32)).copy(), -9)
    shown = cv2.inRange(at, (-0.5, -0.5), (width - 0.5, height - 0.5)) > 0
    # Cubic keeps the detail of colours, but its overshoot would make reflectance negative.
    method = cv2.INTER_CUBIC if picture.dtype == np.uint8 else cv2.INTER_LINEAR
    pixels = cv2.remap(picture, at, None, method, borderMode=cv2.BORDER_REPLICATE)
    pixels = pixels.reshape(*shown.shape, bands)
    if light:
        gain = light.gain(piece.photo, photo, points).reshape(*shape, -1)
        pixels = brightened(pixels, piece.spread(gain))
    if pixels.dtype != np.uint8:
        shown &= np.isfinite(pixels[..., 0])
        pixels[~shown] = 0
    return pixels, shown


def _mix(pieces: Sequence[_Piece], scratch: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a tile's weighted mean, and where it has one."""
    sums, totals = None, np.zeros((BLOCK, BLOCK), np.float32)
    for piece in pieces:
        with piece.file(scratch).open("rb") as file:
            pixels, shown = np.load(file), np.load(file)
        piece.file(scratch).unlink()
        if sums is None:
            sums = np.zeros((BLOCK, BLOCK, pixels.shape[2]), np.float32)
        weights = piece.spread(piece.weights.astype(np.float32)) * shown
        left, top = (STEP * node for node in piece.corner)
        box = np.s_[top : top + len(shown), left : left + shown.shape[1]]
        sums[box] += pixels * _repeated(weights, pixels.shape[2])
        totals[box] += weights
    assert sums is not None
    sums /= _repeated(np.maximum(totals, 1e-12), sums.shape[2])
    return cv2.convertScaleAbs(sums) if pixels.dtype == np.uint8 else sums, totals > 0


def _repeated(plane: np.ndarray, bands: int) -> np.ndarray:
    """Repeat a plane for each band. NumPy is several times slower to broadcast it."""
    return cv2.merge([plane] * bands).reshape(*plane.shape, bands)
