"""Raw multispectral captures: one file a band, each through its own lens."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.band_pictures import open_tiff
from wiltwatch.imagery.io.resize import resize, scaled_size
from wiltwatch.imagery.photos.camera import Camera, read_camera
from wiltwatch.imagery.photos.captures.alignment import LEVELS, edges, find_warp, from_shares
from wiltwatch.imagery.photos.radiometry import reflectance
from wiltwatch.imagery.photos.tags import Tags, read_tags
from wiltwatch.imagery.spectral.names import band_name

_ORDER = ("coastal", "blue", "green", "yellow", "red", "rededge", "rededge2", "rededge3", "nir")


@dataclass(frozen=True, eq=False)
class Capture:
    """The bands of one moment, seen through the main band's lens without its distortion."""

    pixels: np.ndarray
    """(height, width, bands) float32 reflectance; NaN in all bands where one is empty."""
    bands: tuple[str, ...]
    unaligned: tuple[str, ...] = ()
    """Bands with too little detail to match, which lie where the camera's calibration says."""


def is_raw_band(path: Path) -> bool:
    """Tell whether a file is one band of a capture, as the camera wrote it."""
    try:
        return path.suffix.lower() in (".tif", ".tiff") and bool(raw_band(read_tags(path)))
    except WiltwatchError:
        return False


def raw_band(tags: Tags) -> str:
    """Return the band that a raw file holds, or nothing for any other picture."""
    name = tags.text("BandName")
    if tags.number("BitsPerSample") != 16 or "," in name:
        return ""
    # A dual MicaSense's second camera has `Green-531` and the like, beside the first's `Green`.
    return f"{second[1]}nm" if (second := re.search(r"-(\d{3})$", name)) else band_name(name)


def group_captures(paths: Iterable[Path]) -> list[list[Path]]:
    """Sort raw band files into captures, each with its bands by wavelength."""
    return [[tags.path for tags in group] for group in group_tags(map(read_tags, paths))]


def group_tags(bands: Iterable[Tags]) -> list[list[Tags]]:
    """Sort raw bands by the capture that they name, or else by the start of their file names."""
    groups: dict[str, list[Tags]] = {}
    for tags in sorted(bands, key=lambda tags: tags.path):
        stem = tags.path.stem.rpartition("_")[0]
        key = tags.text("CaptureUUID", "CaptureId") or str(tags.path.parent / stem)
        groups.setdefault(key, []).append(tags)
    rank = {name: place for place, name in enumerate(_ORDER)}
    return [sorted(group, key=lambda t: rank.get(raw_band(t), 99)) for group in groups.values()]


def main_band(capture: Sequence[Tags]) -> Tags:
    """Return the band that the others are aligned to: green, which resembles them all."""
    return next((tags for tags in capture if raw_band(tags) == "green"), capture[0])


def read_capture(files: Sequence[Path], scale: float = 1.0) -> Capture:
    """Return one capture's aligned reflectance, shrunk by `scale`. A thermal band is left out."""
    groups = group_tags(map(read_tags, files))
    bands = [tags for group in groups for tags in group if raw_band(tags) != "thermal"]
    names = tuple(map(raw_band, bands))
    if len(groups) != 1 or not names or "" in names or len(set(names)) < len(names):
        raise WiltwatchError(
            f"{', '.join(map(str, files[:6]))} are not the raw bands of one capture, once each. "
            "Give the camera's own TIFFs, and remove any copies."
        )
    main = _Lens.read(main_band(bands), scale)
    size = main.camera.width, main.camera.height
    sizes = [scaled_size(*size, min(1, width / size[0])) for width, _ in LEVELS]
    targets = [edges(main.draw(main.rays(main), own)) for own in sizes if len(bands) > 1]
    pixels, unaligned = np.empty((size[1], size[0], len(bands)), np.float32), []
    for place, tags in enumerate(bands):
        lens = main if tags is main.tags else _Lens.read(tags, scale)
        rays = lens.rays(main)
        if lens is not main:
            if (warp := lens.match(rays, targets, sizes)) is None:
                unaligned.append(names[place])
            else:
                rays = rays @ warp
        pixels[..., place] = lens.draw(rays, size)
    pixels[~np.isfinite(pixels @ np.ones(len(bands), np.float32))] = np.nan
    return Capture(pixels, names, tuple(unaligned))


def read_main_band(files: Sequence[Path], scale: float = 1.0) -> np.ndarray:
    """Return the (height, width) reflectance that `read_capture` gives the main band, sooner."""
    main = _Lens.read(main_band([read_tags(file) for file in files]), scale)
    return main.draw(main.rays(main), (main.camera.width, main.camera.height))


def read_counts(path: Path) -> np.ndarray:
    """Return a raw band as the camera stored it."""
    with open_tiff(path) as file:
        return file.read(1)


@dataclass(frozen=True, eq=False)
class _Lens:
    """One band's reflectance, still distorted."""

    tags: Tags
    camera: Camera
    pixels: np.ndarray

    @classmethod
    def read(cls, tags: Tags, scale: float) -> "_Lens":
        width, height = tags.width, tags.height  # a lens without distortion needs no focal length
        camera = read_camera(tags) or Camera(width, height, width, width, width / 2, height / 2)
        size = scaled_size(width, height, scale)
        pixels = reflectance(tags, resize(read_counts(tags.path), *size))
        return cls(tags, camera.resized(*size), pixels)

    def rays(self, main: "_Lens") -> np.ndarray:
        """Return the matrix from shares of the main band's frame to rays in this lens."""
        own, other = self._to_common_plane(), main._to_common_plane()
        rays = np.linalg.solve(main.camera.matrix, from_shares(*main.pixels.shape[::-1]))
        return rays if own is None or other is None else np.linalg.solve(own, other) @ rays

    def _to_common_plane(self) -> np.ndarray | None:
        """Return DJI's matrix from this lens's rays to the plane that all bands share."""
        numbers = self.tags.numbers("CalibratedHMatrix")
        if not numbers:
            numbers = self.tags.numbers("DewarpHMatrix")
            x, y = (self.tags.number(f"RelativeOpticalCenter{axis}") for axis in "XY")
            # A Mavic 3M's matrix enlarges a band to its RGB photo. A P4 Multispectral's does not,
            # and lays no band over another: there each band records its shift from the NIR band.
            if x is not None and y is not None and not (numbers and numbers[0] > 1.2):
                numbers = (1, 0, -x, 0, 1, -y, 0, 0, 1)
        if len(numbers) != 9 or abs(np.linalg.det(warp := np.reshape(numbers, (3, 3)))) < 1e-9:
            return None
        return warp @ self.camera.resized(self.tags.width, self.tags.height).matrix

    def match(
        self, rays: np.ndarray, targets: list[np.ndarray], sizes: list[tuple[int, int]]
    ) -> np.ndarray | None:
        return find_warp(targets, lambda level, warp: self.draw(rays @ warp, sizes[level]))

    def draw(self, rays: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return the band at a size, where `rays` says what each share of the frame looks at."""
        pixels = self.pixels
        while pixels.shape[1] >= 2 * size[0] and min(pixels.shape) > 1:
            pixels = resize(pixels, pixels.shape[1] // 2, pixels.shape[0] // 2)
        camera = self.camera.resized(*pixels.shape[::-1])
        turn = from_shares(*size) @ np.linalg.inv(rays)
        x, y = cv2.initUndistortRectifyMap(
            camera.matrix, np.array(camera.distortion), turn, np.eye(3), size, cv2.CV_32FC1
        )
        drawn = cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        drawn[(x < -0.5) | (y < -0.5) | (x > camera.width - 0.5) | (y > camera.height - 0.5)] = (
            np.nan
        )
        return drawn
