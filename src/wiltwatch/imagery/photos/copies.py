"""Find the copies among a flight's photos. Each would count as a further view of every tree."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.imagery.io.resize import resize
from wiltwatch.imagery.photos.makers import read_attitude, read_height
from wiltwatch.imagery.photos.tags import Tags

_CELL_DEGREES = 5e-6
"""About half a metre. EXIF and XMP round one position differently."""
_SIDE, _ALIKE = 32, 0.98
_MOST_COMPARED = 16


def find_copies(photos: Sequence[Tags]) -> set[Path]:
    """Return the photos that repeat another, which has more tags or pixels or a shorter name.

    A copy was taken at the same place, has no tag that disagrees, and shows the same picture.
    """
    thumbnail = cache(_thumbnail)
    originals: defaultdict[tuple[int, int], list[Tags]] = defaultdict(list)
    copies = set()
    for tags in sorted(photos, key=_rank):
        if not (place := tags.place):
            continue
        x, y = (round(degrees / _CELL_DEGREES) for degrees in place)
        cells = product((x - 1, x, x + 1), (y - 1, y, y + 1))
        near = [other for cell in cells for other in originals.get(cell, ())[-_MOST_COMPARED:]]
        if any(
            _tags_agree(tags, other)
            and _look_alike(thumbnail(tags.path, tags.width), thumbnail(other.path, other.width))
            for other in near
        ):
            copies.add(tags.path)
        else:
            originals[x, y].append(tags)
    return copies


def _rank(tags: Tags) -> tuple[object, ...]:
    lacking = _recorded(tags).count(None)
    return lacking, -tags.width * tags.height, len(str(tags.path)), tags.path


def _recorded(tags: Tags) -> list[object]:
    attitude = read_attitude(tags)
    numbers = (read_height(tags), attitude.yaw, attitude.pitch)
    second = tags.time and tags.time.replace(microsecond=0)
    return [second, *(None if number is None else round(number) for number in numbers)]


def _tags_agree(one: Tags, other: Tags) -> bool:
    pairs = zip(_recorded(one), _recorded(other), strict=True)
    return all(a is None or b is None or a == b for a, b in pairs)


def _thumbnail(path: Path, width: int) -> np.ndarray | None:
    """Return a small grey picture with a mean of 0 and a length of 1."""
    try:
        picture = read_picture(path, min(1, 4 * _SIDE / max(width, 1)))
    except WiltwatchError:
        return None
    grey = resize(picture, _SIDE, _SIDE).mean(axis=2)
    grey -= grey.mean()
    return grey / max(float(np.linalg.norm(grey)), 1e-9)


def _look_alike(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    if one is None or other is None:
        return False
    return any((np.rot90(one, turns) * other).sum() > _ALIKE for turns in range(4))
