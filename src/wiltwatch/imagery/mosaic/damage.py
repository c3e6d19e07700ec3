"""Blocks of a raster that cannot be decoded."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np
from rasterio.errors import RasterioIOError

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.opening import is_remote, messages
from wiltwatch.imagery.mosaic.raster import Raster

MOST_DAMAGED = 0.25
"""The share of a file beyond which it is refused."""
Span = tuple[tuple[int, int], tuple[int, int]]
"""Rows and columns."""
Lost = tuple[int, int, int, float]
"""A raster's number in its mosaic, a block's row and column, and its share of the raster."""
_DECODER = re.compile(r"decod|jpeg|zstd|lerc|webp|not yet in table", re.I)
_TRANSFER = re.compile(r"(read|seek) error|cannot read|got \d+ bytes|response.code|curl e", re.I)


class Unusable(WiltwatchError):
    """Imagery that no second try can survey."""


def is_damage(source: str, error: RasterioIOError) -> bool:
    """Tell a bad block from a server's failure, which must stop the work until it is over."""
    said = messages(error)
    return not is_remote(source) or bool(_DECODER.search(said) and not _TRANSFER.search(said))


def salvage(
    source: str,
    span: Span,
    block: tuple[int, int],
    read: Callable[[Span, np.ndarray], np.ndarray | None],
    planes: np.ndarray,
) -> tuple[np.ndarray, list[Span]]:
    """Fill `planes` block by block, with what `read` can. Return a mask, and the bad blocks."""
    ((top, bottom), (left, right)), (across, down) = span, block
    mask, lost = np.zeros(planes.shape[1:], np.uint8), []
    for y, x in product(range(top, bottom, down), range(left, right, across)):
        own = (y, min(y + down, bottom)), (x, min(x + across, right))
        place = np.s_[y - top : y - top + down, x - left : x - left + across]
        try:
            seen = read(own, planes[:, *place])
            mask[place] = 255 if seen is None else seen
        except RasterioIOError as error:
            if not is_damage(source, error):
                raise
            planes[:, *place] = 0
            lost.append(own)
    return mask, lost


class Damage:
    """Adds up the bad blocks that windows report, each once."""

    def __init__(self, rasters: Sequence[Raster]) -> None:
        self._rasters, self._seen = rasters, set[tuple[int, ...]]()
        self.shares: dict[int, float] = defaultdict(float)
        """Of each damaged raster, by its number."""

    def add(self, blocks: Iterable[Lost]) -> None:
        """Refuse a raster as soon as too much of it is lost."""
        for number, row, column, share in blocks:
            if (number, row, column) not in self._seen:
                self._seen.add((number, row, column))
                self.shares[number] += share
            if self.shares[number] > MOST_DAMAGED + 1e-9:
                raise Unusable(
                    f"{self.name(number)} is damaged or cut short: over {MOST_DAMAGED:.0%} of it "
                    "cannot be read. Copy or export it again."
                )

    def name(self, number: int) -> str:
        """Return a raster's path, or those of its band files."""
        raster = self._rasters[number]
        return " or ".join(str(part.path) for part in raster.parts or [raster])
