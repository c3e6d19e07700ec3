"""Plain pictures, turned upright as their EXIF tag says."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from wiltwatch.errors import WiltwatchError

PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})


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
    with _opened(path) as picture:
        return _upright_size(picture)


def read_picture(path: Path, scale: float = 1.0) -> np.ndarray:
    """Return upright 8-bit RGB pixels, shaped (height, width, 3) and resized by `scale`."""
    with _opened(path) as picture:
        width, height = _upright_size(picture)
        if picture.mode.startswith(("I", "F")):
            raise WiltwatchError(
                f"{path} has one band of more than 8 bits. Save it as 8-bit RGB, or use "
                "`wiltwatch survey` if it is an orthomosaic."
            )
        if scale < 0.25:  # JPEG decodes faster at a reduced size; leave a factor 2 to average over
            picture.draft("RGB", (int(picture.width * scale * 2), int(picture.height * scale * 2)))
        ImageOps.exif_transpose(picture, in_place=True)
        pixels = np.array(picture.convert("RGB"))
    return resize(pixels, max(1, round(width * scale)), max(1, round(height * scale)))


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize by averaging when shrinking, and by interpolating when enlarging."""
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=method)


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
