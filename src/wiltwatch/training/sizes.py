"""How large a network sees its pictures, and how large a crop it trains on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wiltwatch.datasets.records import Sample
from wiltwatch.geo.boxes import areas
from wiltwatch.inference.card import Model
from wiltwatch.inference.tiling import round_up
from wiltwatch.training.anchors import fit_anchors
from wiltwatch.training.settings import TrainSettings

SMALL_BOX = 10
"""Pictures are shrunk until the smallest twentieth of their boxes are about this many pixels."""
SMALLEST_PICTURE = 304
"""Pictures of unknown ground resolution may be close-ups, and keep this long a side."""
LARGE_BOX = 96
"""`mobile` gets its coarser heads if the largest twentieth of the boxes exceed this."""
USUAL_REGION = 48
"""Pictures with masks are shrunk until the middle region is no more than about this wide."""
LARGEST_CHIP = 227
_SCALES = np.array([1, 3 / 4, 1 / 2, 3 / 8, 1 / 3, 1 / 4, 1 / 5, 1 / 6, 1 / 8, 1 / 12, 1 / 16])


@dataclass(frozen=True)
class Sizes:
    """The sizes that the card records, and the side of a training crop."""

    scale: float
    box_pixels: tuple[float, float, float]
    crop: float
    long_side: int | None = None
    chip: int | None = None


def box_sizes(
    settings: TrainSettings,
    train: list[Sample],
    start: Model | None,
    architecture: str,
    options: dict[str, Any],
) -> Sizes:
    """Choose a detector's sizes, and add to its `options` those that depend on the boxes."""
    light = architecture == "mobile"
    scale, long_side = _input_size(train, settings, detail=1 if light else 2)
    if not long_side:
        scale = _inherited(scale, settings, train, start)
    factors = [long_side / max(s.width, s.height) if long_side else scale for s in train]
    boxes = np.vstack([sample.boxes * k for sample, k in zip(train, factors, strict=True)])
    sizes = _spread(boxes)
    if architecture == "yolov5s-hybrid" and "anchors" not in options:
        options["anchors"] = fit_anchors(boxes[:, 2:] - boxes[:, :2])
    if light and sizes[2] > LARGE_BOX:
        options.setdefault("large", True)
    longest = max(max(s.width, s.height) * k for s, k in zip(train, factors, strict=True))
    crop = settings.crop or max(64, min(max(128 if light else 256, 3 * sizes[2]), longest, 640))
    return Sizes(scale, _rounded(sizes / scale), crop, long_side)


def mask_sizes(settings: TrainSettings, train: list[Sample], start: Model | None) -> Sizes:
    """Choose a segmenter's sizes."""
    sizes = _spread(np.vstack([sample.boxes for sample in train]))
    scale = _inherited(settings.scale or _nearest(USUAL_REGION / sizes[1]), settings, train, start)
    longest = scale * max(max(sample.width, sample.height) for sample in train)
    crop = settings.crop or max(64, min(max(192, 2 * scale * sizes[2]), longest, 512))
    return Sizes(scale, _rounded(sizes), crop)


def chip_sizes(settings: TrainSettings, train: list[Sample]) -> Sizes:
    """Choose a classifier's sizes. It sees every picture as a square of the median side."""
    side = float(np.median([max(sample.width, sample.height) for sample in train]))
    chip = max(1, round(side * settings.scale if settings.scale else min(side, LARGEST_CHIP)))
    return Sizes(chip / side, (side, side, side), chip, chip=chip)


def _spread(boxes: np.ndarray) -> np.ndarray:
    return np.percentile(np.sqrt(areas(boxes)), [5, 50, 95])


def _rounded(sizes: np.ndarray) -> tuple[float, float, float]:
    small, middle, large = sizes.astype(float).round(2).tolist()
    return small, middle, large


def _nearest(scale: float) -> float:
    return float(_SCALES[np.abs(np.log(_SCALES / scale)).argmin()])


def _inherited(
    scale: float, settings: TrainSettings, train: list[Sample], start: Model | None
) -> float:
    """Return the starting model's own scale, unless it is far from `scale`."""
    if start is None or settings.scale:
        return scale
    own = start.card.picture_scale(train[0].width, train[0].height, settings.resolution)
    return own if scale / 1.6 <= own <= min(1.6 * scale, 1) else scale


def _input_size(
    train: list[Sample], settings: TrainSettings, detail: int
) -> tuple[float, int | None]:
    """Return the card's `scale` and `long_side`.

    Pictures of many sizes and no ground resolution are photographs, and get one long side.
    """
    scale, resolution = settings.scale, settings.resolution
    sides = np.array([max(sample.width, sample.height) for sample in train])
    short, usual, long = np.percentile(sides, [10, 50, 90])
    photos = resolution is None and long > 1.2 * short
    if scale is None:
        alike = usual / sides if photos else np.ones(len(train))
        sizes = np.concatenate(
            [np.sqrt(areas(s.boxes)) * k for s, k in zip(train, alike, strict=True)]
        )
        wanted = max(
            SMALL_BOX / np.percentile(sizes, 5), 0 if resolution else SMALLEST_PICTURE / usual
        )
        scale = _nearest(detail * wanted)
    return scale, min(round_up(usual * scale, 32), 2048) if photos else None
