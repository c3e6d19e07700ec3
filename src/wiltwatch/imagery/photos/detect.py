"""Tell a flight's photos from mosaics. A mosaic's survey asks too, so little is imported."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from rasterio.errors import RasterioError

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.opening import RASTER_SUFFIXES, open_quietly, source_of

_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".tif", ".tiff")
_SAMPLE = 12


def is_photo_flight(paths: Sequence[Path]) -> bool:
    """Tell, from a few headers, whether these files and folders are a camera's photos.

    A georeferenced raster among them, or directly in a folder, makes them a mosaic.
    """
    inside = (f for p in paths for f in p.glob("[!.]*") if f.suffix.lower() in RASTER_SUFFIXES)
    rasters = chain(
        (p for p in paths if p.suffix.lower() in _PHOTO_SUFFIXES and p.is_file()), inside
    )
    if any(map(_is_georeferenced, islice(rasters, _SAMPLE))):
        return False
    files = (f for p in paths for f in (p.rglob("[!.]*") if p.is_dir() else [p]))
    photos = (f for f in files if f.suffix.lower() in _PHOTO_SUFFIXES)
    return any(map(_is_from_camera, islice(photos, 10 * _SAMPLE)))


def _is_georeferenced(path: Path) -> bool:
    with suppress(RasterioError, WiltwatchError), open_quietly(source_of(path)) as file:
        return not file.transform.is_identity or bool(file.rpcs)
    return False


def _is_from_camera(path: Path) -> bool:
    from wiltwatch.imagery.photos.tags import read_tags

    with suppress(WiltwatchError):
        tags = read_tags(path)
        return bool(tags.place or tags.number("FocalLength", "FocalLengthIn35mmFilm"))
    return False
