"""Look a data set over for what would spoil training or flatter its scores."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.threads import map_threads
from wiltwatch.datasets.duplicates import find_copies, fingerprint, joined
from wiltwatch.datasets.formats.labels import picture_problem
from wiltwatch.datasets.quality.statistics import (
    BoxSizes,
    SplitCounts,
    count_splits,
    measure_boxes,
    missing_classes,
)
from wiltwatch.datasets.records import UNLABELLED, Dataset, Problem, Sample
from wiltwatch.datasets.regions import count_bytes
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import inspect_picture
from wiltwatch.imagery.spectral.names import ALPHA
from wiltwatch.tasks import Task

MAX_BLUR = 2.0
"""Pixels of blur from which a picture is reported."""

_LONGEST_SIDE = 640
_PROBE = 2.0
_PROBE_KERNEL = cv2.getGaussianKernel(13, _PROBE)
_CELL = 32
_FAINTEST = 0.2  # the least slope that counts as an edge, in grey levels a pixel


@dataclass(frozen=True)
class Blurred:
    """A picture whose sharpest edges are soft."""

    image: Path
    blur: float
    """The Gaussian sigma of those edges, in pixels of the picture shrunk to 640 at most."""


@dataclass(frozen=True)
class Copy:
    """One of a set of near-duplicates."""

    image: Path
    split: str


@dataclass(frozen=True)
class CheckReport:
    """What `dataset check` finds."""

    root: Path
    classes: list[str]
    resolution: float | None
    splits: dict[str, SplitCounts]
    box_sizes: dict[str, BoxSizes]
    problems: list[Problem]
    """These stop training."""
    notes: list[Problem]
    blurred: list[Blurred]
    """The worst first."""
    duplicates_across_splits: list[list[Copy]]
    duplicates_within_splits: list[list[Copy]]
    task: Task
    bands: list[str]
    depth: str
    """Those of most pictures; a band without a name is empty text."""
    cover: dict[str, float]
    """For masks, the share of all pixels that is background, each class, and unlabelled."""


class _Look(NamedTuple):
    blur: float
    fingerprint: np.ndarray
    bands: tuple[str, ...]
    depth: str
    pixels: np.ndarray | int


def check(dataset: Dataset, progress: Progress = silent) -> CheckReport:
    """Decode every picture once, and report on pictures and labels."""
    members = [(split, s) for split, samples in dataset.splits.items() for s in samples]
    looks = map_threads(_look, dataset.samples, "Checking pictures", progress)
    problems, blurred, readable, prints = list(dataset.problems), [], [], []
    seen: dict[Path, _Look] = {}
    for (split, sample), look in zip(members, looks, strict=True):
        if isinstance(look, Problem):
            problems.append(look)
            continue
        blur, one = look[:2]
        seen[sample.image] = look
        readable.append(Copy(sample.image, split))
        prints.append(one)
        if blur >= MAX_BLUR:
            blurred.append(Blurred(sample.image, round(blur, 1)))
    sets = defaultdict(list)
    for copy, number in zip(readable, joined(len(prints), find_copies(prints)), strict=True):
        sets[number].append(copy)
    duplicates = [copies for copies in sets.values() if len(copies) > 1]
    counts = count_splits(dataset)
    forms = Counter((look.bands, look.depth) for look in seen.values())
    bands, depth = max(forms, key=forms.__getitem__, default=((), ""))
    problems += [
        Problem(
            image,
            None,
            f"has {_form(look.bands, look.depth)}, but most pictures have {_form(bands, depth)}. "
            "Export them alike, or remove it.",
        )
        for image, look in seen.items()
        if look.depth != depth or not set(bands) <= set(look.bands)
    ]
    notes = missing_classes(counts, dataset.task)
    if "" in bands:
        notes.append(f"{bands.count('')} band(s) have no name, and are not used without --bands.")
    pixels = np.zeros(256, np.int64)
    for look in seen.values():
        pixels += look.pixels
    names = {**dict(enumerate(["background", *dataset.classes])), UNLABELLED: "unlabelled"}
    cover = (
        {name: round(float(pixels[n] / pixels.sum()), 5) for n, name in names.items()}
        if pixels.any()
        else {}
    )
    return CheckReport(
        dataset.root,
        dataset.classes,
        dataset.resolution,
        counts,
        {} if dataset.kind.per_picture else measure_boxes(dataset),
        problems,
        [Problem(dataset.root, None, text) for text in notes] + dataset.notes,
        sorted(blurred, key=lambda picture: -picture.blur),
        [copies for copies in duplicates if copies[0].split != copies[-1].split],
        [copies for copies in duplicates if copies[0].split == copies[-1].split],
        dataset.task,
        list(bands),
        depth,
        cover,
    )


def _form(bands: tuple[str, ...], depth: str) -> str:
    return f"{', '.join(name or 'unnamed' for name in bands)} as {depth}"


def _look(sample: Sample) -> _Look | Problem:
    try:
        scale = min(1, _LONGEST_SIDE / max(sample.width, sample.height))
        colours, names, depth = inspect_picture(sample.image, sample.bands, scale)
    except WiltwatchError as error:
        return picture_problem(sample.image, error).problem
    grey = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)
    bands = tuple(name for name in names if name != ALPHA)
    pixels = count_bytes(sample.mask()) if sample.regions else 0
    return _Look(measure_blur(grey), fingerprint(grey), bands, depth, pixels)


def measure_blur(grey: np.ndarray) -> float:
    """Return the blur of a picture's steepest edges as a Gaussian sigma, or 0 if it has none.

    Blurring an edge of sigma s again by p flattens it by sqrt(s² + p²) / s, whatever its
    contrast. Only the steepest edges count, so a sharp leaf on a soft background passes.
    """
    if min(grey.shape) < _CELL:
        return 0.0
    soft = cv2.sepFilter2D(grey, cv2.CV_32F, _PROBE_KERNEL, _PROBE_KERNEL)
    before, after = _steepest_by_cell(grey), _steepest_by_cell(soft)
    # The median over a quarter of the cells is not swayed by a sharp border or a caption.
    steep = after >= max(np.percentile(after, 75), _FAINTEST)
    if not steep.any():
        return 0.0
    return _PROBE / math.sqrt(max(np.median(before[steep] / after[steep]) ** 2 - 1, 0.01))


def _steepest_by_cell(pixels: np.ndarray) -> np.ndarray:
    slopes, down = (cv2.Sobel(pixels, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (1, 0))
    cv2.magnitude(slopes, down, slopes)
    rows, columns = slopes.shape[0] // _CELL, slopes.shape[1] // _CELL
    strips = slopes[: rows * _CELL, : columns * _CELL].reshape(rows, _CELL, -1).max(axis=1)
    return strips.reshape(rows, columns, _CELL).max(axis=2)
