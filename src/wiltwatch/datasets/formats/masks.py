"""Data sets with a mask image for each picture."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import map_threads
from wiltwatch.datasets.classes import is_background, is_unlabelled
from wiltwatch.datasets.formats.folders import Listing
from wiltwatch.datasets.formats.labels import BrokenFile, Labelled, LabelProblems
from wiltwatch.datasets.formats.layouts import Members
from wiltwatch.datasets.formats.legend import Value, explain, find_names
from wiltwatch.datasets.formats.yolo import Config
from wiltwatch.datasets.records import UNLABELLED
from wiltwatch.datasets.regions import count_bytes, find_regions

MAX_VALUES = 2**16
MAX_PIXELS = 2**26


def read_masks(
    members: Members,
    listing: Listing,
    config: Config | None,
    findings: LabelProblems,
    progress: Progress,
) -> list[Labelled]:
    """Find what the masks' values mean. A picture that has no mask is left out."""
    masks: dict[Path, Path] = {}
    for picture, (first, *others) in listing.masks.items():
        if others:
            findings.problem(first, f"masks the same picture as {others[0]}. Remove one of them.")
        else:
            masks[picture] = first
    files = list(dict.fromkeys(masks[picture] for picture, _ in members if picture in masks))
    seen = {}
    for file, found in zip(
        files, map_threads(_count, files, "Reading masks", progress), strict=True
    ):
        if isinstance(found, BrokenFile):
            findings.problems.append(found.problem)
        else:
            seen[file] = found
    findings.unmatched([p for p, _ in members if p not in listing.masks], listing.spare_masks)
    try:
        names = explain(seen, find_names(listing, config), findings)
    except BrokenFile as error:
        findings.problems.append(error.problem)
        return []
    if len(findings.classes.names) >= UNLABELLED:
        raise BrokenFile(files[0].parent, f"has over {UNLABELLED - 1} classes. Merge some.")
    codes = {
        value: UNLABELLED
        if is_unlabelled(n)
        else 0
        if is_background(n)
        else findings.classes.add(n) + 1
        for value, n in names.items()
    }
    return [
        Labelled(
            picture, split, masks[picture], draw=partial(_draw, masks[picture], instances, codes)
        )
        for picture, split in members
        if masks.get(picture) in seen
        for instances in listing.instances.get(picture, [None])[:1]
    ]


def _count(file: Path) -> dict[Value, int] | BrokenFile:
    try:
        return dict(_read(file)[1].values())
    except BrokenFile as error:
        return error


def _draw(
    file: Path, instances: Path | None, codes: Mapping[Value, int], width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    def look_up(path: Path, meaning: Mapping[Value, int] | None) -> np.ndarray:
        pixels, values = _read(path)
        if pixels.shape != (height, width):
            raise BrokenFile(
                path,
                f"is {pixels.shape[1]} x {pixels.shape[0]}, but its picture is {width} x {height}. "
                "Save it at the size of the upright picture.",
            )
        table = np.zeros(max(values) + 1, np.uint8 if meaning else np.int32)
        for place, (value, _) in values.items():
            table[place] = meaning[value] if meaning else (place + 1) * (value.number != 0)
        return table.take(pixels)

    return find_regions(look_up(file, codes), look_up(instances, None) if instances else None)


def _read(file: Path) -> tuple[np.ndarray, dict[int, tuple[Value, int]]]:
    """Return a small number for each pixel, and the value and count of each such number."""
    try:
        with Image.open(file) as mask:
            if mask.width * mask.height > MAX_PIXELS:
                raise BrokenFile(
                    file,
                    f"is {mask.width} x {mask.height}, and a mask may have {MAX_PIXELS:,} pixels. "
                    "Cut it and its picture into tiles.",
                )
            palette = np.zeros((256, 3), int)
            if mask.mode == "P":
                own = np.reshape(mask.getpalette() or [0] * 3, (-1, 3))
                palette[: len(own)] = own
            else:
                palette += np.arange(256)[:, None]
            pixels = _pixels(file, mask)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise BrokenFile(file, f"cannot be read as a mask ({error}). Save it as PNG.") from error
    if pixels.dtype == np.uint8 and pixels.ndim == 2:
        counts = enumerate(count_bytes(pixels).tolist())
        return pixels, {i: (Value(i, tuple(palette[i].tolist())), n) for i, n in counts if n}
    coloured = pixels.ndim == 3
    if coloured:
        pixels = pixels.astype(np.int32) @ np.array([2**16, 2**8, 1], np.int32)
    kinds, numbers = np.unique(pixels, return_counts=True)
    if len(kinds) > MAX_VALUES or (kinds % 1).any():
        raise BrokenFile(file, "is not a mask. Give each class one whole number or one colour.")
    values = [_colour(kind) if coloured else Value(int(kind), None) for kind in kinds.tolist()]
    return kinds.searchsorted(pixels), dict(enumerate(zip(values, numbers.tolist(), strict=True)))


def _pixels(file: Path, mask: Image.Image) -> np.ndarray:
    if mask.mode.startswith(("I", "F")):  # a GIS marks ground without data by NaN or below 0
        deep = np.asarray(mask)
        deep = np.where(deep >= 0, deep, UNLABELLED)
        return deep.astype(np.uint8) if deep.max() < 256 and not (deep % 1).any() else deep
    if mask.mode in ("P", "L", "1") and mask.format != "JPEG":
        return np.asarray(mask.convert("L") if mask.mode == "1" else mask)
    rgba = np.asarray(mask.convert("RGBA"))
    colours = rgba[..., :3] * (rgba[..., 3:] > 127)
    grey = np.ascontiguousarray(colours[..., 1])
    tint = np.abs(colours.astype(np.int16) - grey[..., None]).max()
    if mask.format != "JPEG":
        return colours if tint else grey
    if tint > 64 or 0 < grey.max() < 128:
        raise BrokenFile(file, "is a JPEG, which spoils all but black and white. Save it as PNG.")
    return (grey > 127) * np.uint8(255)


def _colour(packed: int) -> Value:
    colour = tuple(packed.to_bytes(3))
    return Value(colour[0] if len(set(colour)) == 1 else None, colour)
