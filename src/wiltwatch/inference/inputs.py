"""A picture to predict on, from a file, an array, a PIL image or an open rasterio data set."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from wiltwatch.core.sources import OpenRaster
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import picture_size, read_bands, read_picture
from wiltwatch.imagery.io.resize import resize, scaled_size
from wiltwatch.imagery.spectral.names import ALPHA, RGB, band_name, find_bands, view_bands
from wiltwatch.inference.pixel_size import pixel_size_of_file, pixel_size_of_raster

AnyPicture = np.ndarray | Image.Image | str | Path | OpenRaster
_ARRAY = Path("The array")


class InputPicture(ABC):
    """An upright picture with named bands."""

    name: Path
    """What messages call it."""
    size: tuple[int, int]
    """Width and height."""

    @abstractmethod
    def read(self, wanted: Sequence[str], scale: float = 1) -> np.ndarray:
        """Return (height, width, wanted) values at their full depth, resized by `scale`."""

    @abstractmethod
    def colours(self) -> np.ndarray:
        """Return 8-bit RGB to show people."""

    @abstractmethod
    def pixel_size(self) -> float | None:
        """Return the metres a pixel that its own tags give, if they do."""


class FilePicture(InputPicture):
    """A picture file. `bands` names all its bands, in place of its own names."""

    def __init__(self, path: Path, bands: Sequence[str] | None) -> None:
        self.name, self._bands = path, bands

    @cached_property
    def size(self) -> tuple[int, int]:  # type: ignore[override]
        return picture_size(self.name)

    def read(self, wanted: Sequence[str], scale: float = 1) -> np.ndarray:
        return read_bands(self.name, wanted, self._bands, scale)

    def colours(self) -> np.ndarray:
        return read_picture(self.name)

    def pixel_size(self) -> float | None:
        return pixel_size_of_file(self.name)


class ArrayPicture(InputPicture):
    """(height, width, bands) values in memory, with a name for each band."""

    def __init__(
        self, pixels: np.ndarray, bands: Sequence[str], metres: float | None = None
    ) -> None:
        self.name, self.size = _ARRAY, (pixels.shape[1], pixels.shape[0])
        self._pixels, self._bands, self._metres = pixels, bands, metres

    def read(self, wanted: Sequence[str], scale: float = 1) -> np.ndarray:
        pixels = self._pick(find_bands(self.name, self._bands, wanted))
        return resize(pixels, *scaled_size(*self.size, scale))

    def colours(self) -> np.ndarray:
        return as_bytes(self._pick(view_bands(self._bands)))

    def pixel_size(self) -> float | None:
        return self._metres

    def _pick(self, places: list[int]) -> np.ndarray:
        if places == list(range(len(self._bands))):
            return self._pixels
        return np.ascontiguousarray(self._pixels[..., places])


def open_picture(
    given: AnyPicture, sources: Sequence[str] | None, bands: Sequence[str] | None
) -> InputPicture:
    """Take whatever a caller gives. `sources` are the model's bands, unless it takes 8-bit RGB."""
    if isinstance(bands, str):
        bands = bands.split(",")
    if isinstance(given, str | os.PathLike):
        if not Path(given).is_file():
            raise WiltwatchError(
                f"{given} is not a file. Give one picture, or use `predict_images` for a folder."
            )
        return FilePicture(Path(given), bands)
    if isinstance(given, Image.Image):
        return _from_pil(given, sources, bands)
    if hasattr(given, "__array__"):
        return _from_array(given, sources, bands)
    if isinstance(given, OpenRaster):
        return _from_raster(given, sources or RGB, bands)
    raise WiltwatchError(
        "Give one picture as a NumPy array, a PIL image, a path or an open rasterio data set, not "
        f"as {type(given).__name__}."
    )


def as_bytes(pixels: np.ndarray) -> np.ndarray:
    """Return three bands of any depth as 8-bit colours."""
    if pixels.dtype == np.uint8:
        return pixels
    from wiltwatch.imagery.io.band_pictures import to_colours  # only now, since it loads GDAL

    return to_colours(pixels)


def _from_pil(
    image: Image.Image, sources: Sequence[str] | None, bands: Sequence[str] | None
) -> ArrayPicture:
    upright = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # one band of more than 8 bits
        return _from_array(upright, sources, bands)
    path, metres = Path(getattr(image, "filename", "")), None
    if path.is_file() and picture_size(path) == upright.size:  # or it has been resized since
        metres = pixel_size_of_file(path)
    return _from_array(upright.convert("RGB"), sources, bands or RGB, metres)


def _from_raster(file: Any, wanted: Sequence[str], bands: Sequence[str] | None) -> ArrayPicture:
    from wiltwatch.imagery.io.band_pictures import MAX_VALUES, read_named

    if file.closed:
        raise WiltwatchError(f"{file.name} has been closed. Open it again, or give its path.")
    if file.width * file.height * file.count > MAX_VALUES:
        raise WiltwatchError(f"{file.name} is too large for a plain picture. Use `run_survey`.")
    picture = ArrayPicture(read_named(file, wanted, bands), wanted, pixel_size_of_raster(file))
    picture.name = Path(file.name)
    return picture


def _from_array(
    given: Any,
    sources: Sequence[str] | None,
    bands: Sequence[str] | None,
    metres: float | None = None,
) -> ArrayPicture:
    """Take the bands last, or first as rasterio gives them. By default they are the model's."""
    pixels = np.asarray(np.ma.filled(given, 0) if np.ma.isMaskedArray(given) else given)
    layouts = [[band_name(name) for name in bands]] if bands else [list(sources or RGB)]
    if not bands and not sources and pixels.dtype == np.uint8:
        layouts.append([*RGB, ALPHA])
    if pixels.ndim in (2, 3) and pixels.size and pixels.dtype.kind in "uif":
        for axis in (2, 0):
            for names in layouts:
                if np.atleast_3d(pixels).shape[axis] == len(names):
                    values = _plain_values(np.moveaxis(np.atleast_3d(pixels), axis, 2))
                    return ArrayPicture(values if sources else _unscaled(values), names, metres)
    raise WiltwatchError(
        f"The array has shape {pixels.shape} and type {pixels.dtype}. Give one picture of numbers "
        f"with shape (height, width, {len(layouts[0])}) for {', '.join(layouts[0])}, or name its "
        "bands in order with --bands."
    )


def _plain_values(pixels: np.ndarray) -> np.ndarray:
    """Return a copy in a type that files are read as. Pixels that are not finite become 0."""
    if pixels.dtype in (np.uint8, np.uint16):
        return pixels.copy()
    pixels = pixels.astype(np.float32, order="C")
    pixels[~np.isfinite(pixels).all(axis=2)] = 0
    return pixels


def _unscaled(pixels: np.ndarray) -> np.ndarray:
    """Return bytes for an 8-bit picture that was cast to another type, or divided by 255."""
    if pixels.dtype == np.uint8 or pixels.min() < 0 or pixels.max() > 255:
        return pixels
    scaled = pixels * np.float32(255 if pixels.max() <= 1 else 1)
    whole = scaled.round()
    return whole.astype(np.uint8) if np.abs(scaled - whole).max() < 0.07 else pixels
