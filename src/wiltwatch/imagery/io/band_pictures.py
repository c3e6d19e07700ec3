"""Plain TIFF pictures with more bands or depth than Pillow reads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.opening import off_the_map
from wiltwatch.imagery.io.valid import has_data
from wiltwatch.imagery.spectral.names import find_bands, name_bands, view_bands
from wiltwatch.imagery.spectral.scaling import imaged_values
from wiltwatch.imagery.spectral.tone import Tone, textured_values

MAX_VALUES = 2**29


def read_named(
    file: DatasetReader, wanted: Sequence[str], given: Sequence[str] | None
) -> np.ndarray:
    """Return (height, width, wanted) values."""
    path = Path(file.name)
    return _read(file, find_bands(path, name_bands(path, file, given), wanted))


def read_view(file: DatasetReader) -> np.ndarray:
    """Return 8-bit RGB for people to look at, in false colour if need be."""
    return to_colours(_read(file, view_bands(name_bands(Path(file.name), file, None))))


def to_colours(pixels: np.ndarray) -> np.ndarray:
    """Give three bands of any depth the tone of an 8-bit picture."""
    if pixels.dtype == np.uint8:
        return pixels
    values = textured_values(pixels)
    return Tone.fit(values if len(values) else imaged_values(pixels)).to_bytes(pixels)


@contextmanager
def open_tiff(path: Path) -> Iterator[DatasetReader]:
    """Open a TIFF as a plain picture, without its place on the map."""
    try:
        with off_the_map():
            # Reading the place would take most of the time. PAM also holds bands' names.
            file = rasterio.open(path, driver="GTiff", GEOREF_SOURCES="PAM")
        with file:
            if file.width * file.height * file.count > MAX_VALUES:
                raise WiltwatchError(
                    f"{path} is too large for a plain picture. Use `wiltwatch survey` or "
                    "`wiltwatch dataset cut` for an orthomosaic."
                )
            yield file
    except RasterioError as error:
        raise WiltwatchError(
            f"{path} cannot be read as a picture ({error}). Copy it again, or remove it."
        ) from error


def _read(file: DatasetReader, places: list[int]) -> np.ndarray:
    """Apply the file's scale and offset, and make nodata 0. Plain 8 and 16 bits stay so."""
    planes = file.read([place + 1 for place in places])
    imaged = has_data(planes, file.nodatavals[places[0]])
    pixels = np.ascontiguousarray(planes.transpose(1, 2, 0))
    scales, offsets = (np.array(own, np.float32)[places] for own in (file.scales, file.offsets))
    if pixels.dtype not in (np.uint8, np.uint16) or (scales != 1).any() or offsets.any():
        pixels[~imaged] = 0  # nodata may be too large for 32 bits
        pixels = pixels.astype(np.float32) * scales + offsets
    pixels[~imaged] = 0
    return pixels
