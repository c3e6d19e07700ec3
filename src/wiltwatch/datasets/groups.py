"""Which pictures show the same ground or plant, and so must stay in one split."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Literal

from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.threads import map_threads
from wiltwatch.datasets.duplicates import find_copies, fingerprint, joined, read_grey
from wiltwatch.datasets.records import Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.photos.tags import read_tags

GroupBy = Literal["auto", "prefix", "folder", "picture"]

_ROBOFLOW_COPY = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+$", re.IGNORECASE)
_ALL_NUMBERS = re.compile(r"([ _-]+[rcxy]?\d+)+$")
_LAST_NUMBER = re.compile(r"[ _-]+[rcxy]?\d+$")
_CUT = re.compile(r"(?:(?P<source>.+)_)?(?P<block>b\d{3,}x\d{3,})_r-?\d+_c-?\d+(-\d+)?")
_FEWEST_SITES = 5
_RUN_GAP, _FEWEST_RUNS = timedelta(seconds=10), 10


@dataclass(frozen=True)
class Groups:
    """The group of each sample."""

    numbers: list[int]
    """One for each sample, counting from 0."""
    rule: str
    """What was used besides near-duplicates: `prefix`, `folder`, `pattern`, `time` or `picture`."""


def group_samples(
    samples: Sequence[Sample],
    by: GroupBy = "auto",
    *,
    pattern: str | None = None,
    progress: Progress = silent,
) -> Groups:
    """Group pictures by name or folder. Near-duplicates and Roboflow's copies are always joined.

    Args:
        samples: The pictures, each of which is decoded.
        by: `prefix` groups by the name without its closing numbers (`m07` for `m07_0123.jpg`),
            `folder` by folder, and `picture` by neither. `auto` uses prefixes where they look
            like sites: five or more, none with over half the pictures, and not one for each class.
            Otherwise it keeps photos together that were taken one after another.
        pattern: A regular expression to find in each file name, used instead of `by`. Its first
            bracket, or else its whole match, names the group.
        progress: Told of each picture decoded.
    """
    rule, names = _names(samples, by, pattern)
    if by == "auto" and rule == "picture" and (runs := _runs_in_time(samples)):
        rule, names = "time", runs
    copies = [_source(s.image) if ".rf." in s.image.name else str(s.image) for s in samples]
    prints = map_threads(
        lambda sample: fingerprint(read_grey(sample, 64)), samples, "Comparing pictures", progress
    )
    pairs = [*_same(names), *_same(copies), *find_copies(prints)]
    return Groups(joined(len(samples), pairs), rule)


def _names(samples: Sequence[Sample], by: GroupBy, pattern: str | None) -> tuple[str, list[str]]:
    if pattern is not None:
        return "pattern", [_matched(pattern, sample.image) for sample in samples]
    if by == "folder":
        return by, [str(sample.image.parent) for sample in samples]
    if by != "picture":
        if blocks := _cut_names(samples, "block"):
            return "prefix", blocks
        for numbers in (_ALL_NUMBERS, _LAST_NUMBER):
            names = [_prefix(sample, numbers) for sample in samples]
            if _look_like_sites(names, samples) or (by == "prefix" and len(set(names)) > 1):
                return "prefix", names
        if by == "prefix":
            return by, names
    return "picture", [str(sample.image) for sample in samples]


def source_images(samples: Sequence[Sample], pattern: str | None = None) -> list[str] | None:
    """Return the scene or site that each picture was cut from, if their names tell."""
    if pattern is None and (sources := _cut_names(samples, "source")):
        return sources
    rule, names = _names(samples, "auto", pattern)
    return None if rule == "picture" else names


def _runs_in_time(samples: Sequence[Sample]) -> list[str] | None:
    """Name each photo's run, if any follow each other so closely that they show the same ground.

    A long run, such as a whole flight, is cut into parts, so that there are enough to share out.
    """
    timed = []
    for index, sample in enumerate(samples):
        with suppress(WiltwatchError):
            if time := read_tags(sample.image).time:
                timed.append((time, sample.image, index))
    names, longest = (
        [str(sample.image) for sample in samples],
        math.ceil(len(samples) / _FEWEST_RUNS),
    )
    length = 1
    for (before, _, previous), (time, _, index) in pairwise(sorted(timed)):
        joins = time - before <= _RUN_GAP and length < longest
        length = length + 1 if joins else 1
        if joins:
            names[index] = names[previous]
    return names if len(set(names)) < len({sample.image for sample in samples}) else None


def _cut_names(samples: Sequence[Sample], part: str) -> list[str] | None:
    """Return one part of each name, if `dataset cut` gave them all."""
    names = [m[part] for s in samples if (m := _CUT.fullmatch(s.image.stem)) and m[part]]
    return names if len(names) == len(samples) else None


def _prefix(sample: Sample, numbers: re.Pattern[str]) -> str:
    """Return a name without its numbers, unless that is a chip's class, as in Forest_12.jpg."""
    name = numbers.sub("", source := _source(sample.image))
    if name == sample.image.parent.name.casefold() and sample.regions is None:
        return source if sample.boxes.tolist() == [[0, 0, sample.width, sample.height]] else name
    return name


def _source(image: Path) -> str:
    return _ROBOFLOW_COPY.sub("", image.stem).casefold()


def _matched(pattern: str, image: Path) -> str:
    try:
        match = re.search(pattern, image.name)
    except re.error as error:
        raise WiltwatchError(f"{pattern} is not a regular expression ({error}).") from error
    if not match:
        raise WiltwatchError(f"The pattern {pattern} is not in the name of {image}. Widen it.")
    return match[1 if match.groups() else 0] or ""


def _look_like_sites(names: list[str], samples: Sequence[Sample]) -> bool:
    sizes = Counter(names)
    sources = {_source(sample.image) for sample in samples}
    if not _FEWEST_SITES <= len(sizes) < len(sources) or max(sizes.values()) > len(names) / 2:
        return False
    homes = defaultdict(set)
    for name, sample in zip(names, samples, strict=True):
        for label in sample.labels.tolist():
            homes[label].add(name)
    # Names such as rust_001 give the class; keeping them apart would hide it from training.
    return sum(len(home) == 1 for home in homes.values()) <= len(homes) / 2


def _same(names: list[str]) -> list[tuple[int, int]]:
    firsts: dict[str, int] = {}
    return [(firsts.setdefault(name, index), index) for index, name in enumerate(names)]
