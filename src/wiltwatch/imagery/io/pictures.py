"""Plain pictures, turned upright as their EXIF tag says. Only a multispectral TIFF loads GDAL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.resize import resize, scaled_size
from wiltwatch.imagery.spectral.names import RGB, band_name, find_bands, name_bands

PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})
_GDAL_METADATA = 42112


def find_pictures(folder: Path) -> list[Path]:
    """Return the pictures in and below a folder, sorted, without hidden files and folders."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in PICTURE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def picture_size(path: Path) -> tuple[int, int]:
    """Return the upright (width, height) without decoding the pixels."""
    if _needs_gdal(path):
        from wiltwatch.imagery.io.band_pictures import open_tiff

        with open_tiff(path) as file:
            return file.width, file.height
    with _opened(path) as picture:
        return _upright_size(picture)


def picture_bands(path: Path, given: Sequence[str] | None = None) -> list[str]:
    """Name a picture's bands; `given` names all of them, in order."""
    if _needs_gdal(path, given):
        from wiltwatch.imagery.io.band_pictures import open_tiff

        with open_tiff(path) as file:
            return name_bands(path, file, given)
    return _plain_bands(path, given)


def _plain_bands(path: Path, given: Sequence[str] | None) -> list[str]:
    if given and len(given) != len(RGB):
        raise WiltwatchError(f"--bands names {len(given)} bands but {path} has 3. Name them all.")
    return [band_name(name) for name in given or RGB]


def read_picture(path: Path, scale: float = 1.0) -> np.ndarray:
    """Return upright 8-bit (height, width, 3) colours to show people, resized by `scale`."""
    if _needs_gdal(path):
        from wiltwatch.imagery.io.band_pictures import open_tiff, read_view

        with open_tiff(path) as file:
            return _resize_by(read_view(file), file.width, file.height, scale)
    return _read_rgb(path, scale)


def inspect_picture(
    path: Path, given: Sequence[str] | None, scale: float
) -> tuple[np.ndarray, list[str], str]:
    """Return `read_picture`, `picture_bands` and the values' type. GDAL is slow to open a file."""
    if _needs_gdal(path):
        from wiltwatch.imagery.io.band_pictures import open_tiff, read_view

        with open_tiff(path) as file:
            colours = _resize_by(read_view(file), file.width, file.height, scale)
            return colours, name_bands(path, file, given), file.dtypes[0]
    return _read_rgb(path, scale), picture_bands(path, given), "uint8"


def read_bands(
    path: Path, wanted: Sequence[str], given: Sequence[str] | None = None, scale: float = 1.0
) -> np.ndarray:
    """Return (height, width, wanted) bands at their full depth, resized by `scale`."""
    if _needs_gdal(path, given):
        from wiltwatch.imagery.io.band_pictures import open_tiff, read_named

        with open_tiff(path) as file:
            return _resize_by(read_named(file, wanted, given), file.width, file.height, scale)
    places = find_bands(path, _plain_bands(path, given), wanted)
    pixels = _read_rgb(path, scale)
    return pixels if places == [0, 1, 2] else np.ascontiguousarray(pixels[..., places])


def _read_rgb(path: Path, scale: float) -> np.ndarray:
    with _opened(path) as picture:
        width, height = _upright_size(picture)
        if picture.mode.startswith(("I", "F")):
            raise WiltwatchError(
                f"{path} has one band of more than 8 bits. Save it as 8-bit RGB or as a TIFF."
            )
        if scale < 0.25:  # JPEG decodes faster at a reduced size; leave a factor 2 to average over
            picture.draft("RGB", (int(picture.width * scale * 2), int(picture.height * scale * 2)))
        ImageOps.exif_transpose(picture, in_place=True)
        return _resize_by(np.array(picture.convert("RGB")), width, height, scale)


def _resize_by(pixels: np.ndarray, width: int, height: int, scale: float) -> np.ndarray:
    return resize(pixels, *scaled_size(width, height, scale))


def _needs_gdal(path: Path, given: Sequence[str] | None = None) -> bool:
    """Tell whether a file is a TIFF of which Pillow would drop bands, band names or bit depth."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return False
    if given:
        return True
    unread = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
    with suppress(*unread), Image.open(path) as picture:
        tags = getattr(picture, "tag_v2", None)
        return tags is not None and (
            _GDAL_METADATA in tags
            or max(tags.get(ExifTags.Base.BitsPerSample, (1,))) > 8
            or tags.get(ExifTags.Base.SamplesPerPixel, 1) != len(picture.getbands())
        )
    return True


def _upright_size(picture: Image.Image) -> tuple[int, int]:
    # Pillow's TIFF reader already reports the upright size.
    sideways = picture.format != "TIFF" and picture.getexif().get(ExifTags.Base.Orientation) in (
        5, 6, 7, 8,
    )  # fmt: skip
    return (picture.height, picture.width) if sideways else picture.size


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as picture:
            yield picture
    except Image.DecompressionBombError as error:
        raise WiltwatchError(
            f"{path} is too large for a plain picture. Use `wiltwatch survey` or "
            "`wiltwatch dataset cut` for an orthomosaic."
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise WiltwatchError(
            f"{path} cannot be read as a picture ({error}). Copy it again, or remove it."
        ) from error
