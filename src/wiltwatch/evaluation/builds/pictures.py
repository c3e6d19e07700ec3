"""The pictures that builds are calibrated and checked on. Never those of a test split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from wiltwatch.core.progress import Progress
from wiltwatch.datasets.formats.folders import split_named
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.records import UNSPLIT
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import find_pictures, picture_size
from wiltwatch.imagery.io.resize import resize
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.inference.card import MAX_SCALE, Card
from wiltwatch.inference.pictures import check_values, read_inputs
from wiltwatch.inference.tiling import SHAPE_STEP, WINDOW, round_up

USUAL_SIDE = 640
_PIXELS, _FEWEST, _MOST = 2**24, 16, 500


@dataclass(frozen=True)
class BuildPictures:
    """The picture files that builds are calibrated and checked on. There may be none."""

    card: Card
    calibration: list[Path]
    checks: list[Path]
    has_val: bool = False
    resolution: float | None = None
    bands: Sequence[str] | None = None

    @classmethod
    def find(
        cls,
        card: Card,
        dataset: Path | None,
        folder: Path | None,
        resolution: float | None,
        bands: Sequence[str] | None,
        progress: Progress,
    ) -> Self:
        """Choose pictures: `folder` or train to calibrate, and val or half of those to check."""
        pool: list[Path] = []
        val: list[Path] = []
        held: set[Path] = set()
        if dataset:
            data = read_dataset(dataset, bands=bands, progress=progress)
            images = {name: [s.image for s in part] for name, part in data.splits.items()}
            val, resolution = images.get("val", []), resolution or data.resolution
            held = {path.resolve() for path in images.get("test", []) + val}
            pool = images.get("train") or _not_test(images.get(UNSPLIT, []), data.root)
        if folder:
            if not folder.is_dir():
                raise WiltwatchError(f"{folder} is not a folder. Give a folder of pictures.")
            pool = _not_test(find_pictures(folder), folder)
        pool = [path for path in pool if path.resolve() not in held]
        if (dataset or folder) and not pool:
            raise WiltwatchError(
                f"{folder or dataset} has no pictures outside val and test, which are never "
                "calibrated on. Give training pictures, or others from your camera."
            )
        if pool:
            check_values(card, pool, bands)
        calibration, checks = (pool, val) if val else (pool[::2], pool[1::2] or pool)
        return cls(card, calibration, checks, bool(val), resolution, bands)

    def usual_size(self) -> tuple[int, int]:
        """Return the (width, height) that holds nine in ten of them as the network sees them."""
        if not self.checks:
            return (min(self.card.long_side or USUAL_SIDE, WINDOW),) * 2
        sizes = [picture_size(path) for path in _spread(self.calibration + self.checks, 200)]
        seen = [np.round(np.multiply(size, self._scale(size))) for size in sizes]
        width, height = np.percentile(seen, 90, axis=0, method="higher").clip(None, WINDOW)
        step = SHAPE_STEP if self.card.kind.per_pixel else 1
        return round_up(width, step), round_up(height, step)

    def for_calibration(self, width: int, height: int) -> Iterator[np.ndarray]:
        """Yield inputs no larger than this, cut from seeded places."""
        random = np.random.default_rng(0)
        for path in _spread(self.calibration, _count(width, height)):
            image = self._read(path)
            y, x = random.integers(np.maximum(np.subtract(image.shape[:2], (height, width)), 0) + 1)
            yield image[y : y + height, x : x + width]

    def for_checks(self, width: int, height: int) -> list[np.ndarray]:
        """Return inputs at their own size, up to a window; or else drawn ones of this size."""
        if not self.checks:
            forests = (draw_forest(USUAL_SIDE, 12, seed)[0] for seed in range(2))
            planes, scale = np.arange(len(self.card.bands)) % 3, self.card.scale
            drawn = [resize(f, *[round(USUAL_SIDE * scale) or 1] * 2)[..., planes] for f in forests]
            grow = ((0, height), (0, width), (0, 0))
            return [np.pad(image, grow, "wrap")[:height, :width].copy() for image in drawn]
        images: list[np.ndarray] = []
        usual = (width, height) if self.card.chip else self.usual_size()
        for path in _spread(self.checks, _count(*usual)):
            image = self._read(path)[: max(WINDOW, height), : max(WINDOW, width)]
            unit = 1 if self.card.chip else self.card.multiple
            missing = [(0, round_up(side, unit) - side) for side in image.shape[:2]]
            images.append(np.pad(image, [*missing, (0, 0)]))
        return images

    def _scale(self, size: tuple[int, int]) -> float:
        return min(self.card.picture_scale(*size, self.resolution), MAX_SCALE)

    def _read(self, path: Path) -> np.ndarray:
        return read_inputs(self.card, path, self._scale(picture_size(path)), self.bands)


def _not_test(paths: list[Path], root: Path) -> list[Path]:
    """Drop the pictures that lie in a folder named as a test split."""
    root = root.absolute()
    top = root.parent.parent if root.name.lower() == "images" else root.parent
    folders = (path.absolute().parts[len(top.parts) : -1] for path in paths)
    return [p for p, own in zip(paths, folders, strict=True) if "test" not in map(split_named, own)]


def _count(width: int, height: int) -> int:
    return int(np.clip(_PIXELS // (width * height), _FEWEST, _MOST))


def _spread(paths: list[Path], most: int) -> list[Path]:
    count = min(most, len(paths))
    return [paths[i * len(paths) // count] for i in range(count)]
