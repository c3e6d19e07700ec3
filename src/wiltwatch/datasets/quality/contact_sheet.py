"""The contact sheet: one picture that shows what `dataset check` found, and some of the labels."""

from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.threads import map_threads
from wiltwatch.datasets.quality.check import CheckReport
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.imagery.io.pictures import read_picture

_CELL, _GAP, _CAPTION, _HEADING = 224, 8, 20, 36
_COLUMNS = 6
_COLOURS = ("#ffe119", "#00e5ff", "#ff3df2", "#ffffff", "#ff8c1a", "#7dff6b", "#9d8cff", "#ff5252")

Cell = tuple[Sample, str]
"""A picture and its caption."""


def draw_sheet(dataset: Dataset, report: CheckReport, progress: Progress = silent) -> Image.Image:
    """Draw near-duplicates, the most blurred pictures and examples of each class, labelled."""
    samples = {sample.image: sample for sample in dataset.samples}
    across, blurred = report.duplicates_across_splits, report.blurred
    pairs = [copy for copies in across[: _COLUMNS * 2] for copy in (copies[0], copies[-1])]
    sections: dict[str, list[Cell]] = {
        f"Near-duplicates across splits, in pairs: {len(pairs) // 2} of {len(across)}": [
            (samples[copy.image], copy.split) for copy in pairs
        ],
        f"Blurred, worst first: {min(len(blurred), _COLUMNS * 2)} of {len(blurred)}": [
            (samples[picture.image], f"{picture.blur} px") for picture in blurred[: _COLUMNS * 2]
        ],
        "Examples of the labels": _examples(dataset, {p.file for p in report.problems}),
    }
    places, headings, top = [], [], 0
    for heading, cells in sections.items():
        if cells:
            headings.append((heading, top + 10))
            for index, cell in enumerate(cells):
                row, column = divmod(index, _COLUMNS)
                y = top + _HEADING + row * (_CELL + _CAPTION + _GAP)
                places.append((cell, (_GAP + column * (_CELL + _GAP), y)))
            top = y + _CELL + _CAPTION + _GAP
    sheet = Image.new("RGB", (_COLUMNS * (_CELL + _GAP) + _GAP, max(top, 1)), "#202020")
    for heading, y in headings:
        ImageDraw.Draw(sheet).text((_GAP, y), heading, "white", ImageFont.load_default(18))
    drawn = map_threads(_draw_cell, [cell for cell, _ in places], "Drawing the sheet", progress)
    for picture, (_, corner) in zip(drawn, places, strict=True):
        sheet.paste(picture, corner)
    return sheet


def _examples(dataset: Dataset, broken: set[Path]) -> list[Cell]:
    """Take a picture of each class, and one of background, in turn."""
    samples = [sample for sample in dataset.samples if sample.image not in broken]
    by_class: list[list[Cell]] = [[] for _ in range(len(dataset.classes) + 1)]
    for index in np.random.default_rng(0).permutation(len(samples)):
        sample = samples[index]
        if labels := set(sample.labels.tolist()):
            label = min(labels, key=lambda label: len(by_class[label]))
            by_class[label].append((sample, dataset.classes[label]))
        else:
            by_class[-1].append((sample, "background"))
    cells = [cell for turn in zip_longest(*filter(None, by_class)) for cell in turn if cell]
    return cells[: _COLUMNS * 3]


def _draw_cell(cell: Cell) -> Image.Image:
    sample, caption = cell
    scale = _CELL / max(sample.width, sample.height)
    picture = Image.new("RGB", (_CELL, _CELL + _CAPTION), "#202020")
    pixels = read_picture(sample.image, scale)
    picture.paste(Image.fromarray(_with_mask(pixels, sample) if sample.regions else pixels))
    draw = ImageDraw.Draw(picture)
    for box, label in zip(sample.boxes * scale, sample.labels, strict=True):
        if not sample.regions:
            draw.rectangle(box.clip(0, _CELL - 1).tolist(), outline=_COLOURS[label % len(_COLOURS)])
    name = sample.image.name if len(sample.image.name) < 18 else f"...{sample.image.name[-14:]}"
    draw.text((0, _CELL + 3), f"{name}  {caption}", "white", ImageFont.load_default(12))
    return picture


def _with_mask(pixels: np.ndarray, sample: Sample) -> np.ndarray:
    """Outline each region in its class's colour, and hatch unlabelled ground."""
    assert sample.regions
    regions = cv2.resize(sample.regions(), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    around = np.pad(regions, 1)
    sides = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    edge = (regions > 0) & (np.array(sides) != regions).any(axis=0)
    colours = np.array([ImageColor.getrgb(colour) for colour in _COLOURS])
    pixels[edge] = colours[sample.labels[regions[edge] - 1] % len(colours)]
    pixels[(regions < 0) & (np.indices(regions.shape).sum(axis=0) % 5 == 0)] = 160
    return pixels
