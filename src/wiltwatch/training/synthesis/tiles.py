"""New training tiles: a copy of each real one, with more plants and their regions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from wiltwatch.core.progress import Progress
from wiltwatch.core.threads import map_threads
from wiltwatch.datasets.formats.write import write_picture
from wiltwatch.datasets.records import SYNTHESISED, Sample
from wiltwatch.training.synthesis.blend import Blender, Plant
from wiltwatch.training.synthesis.crops import Crops, Stock, Tile


def add_plants(
    samples: Sequence[Sample],
    stock: Stock,
    crops: Crops,
    label: int,
    counts: Sequence[int],
    seed: int,
    folder: Path,
    progress: Progress,
) -> list[tuple[Sample, int]]:
    """Write each sample anew with up to its count of plants; return those with any, counted."""
    blender = Blender(stock, crops)

    def make(number: int) -> tuple[Sample, int]:
        source, random = samples[number], np.random.default_rng([seed, number])
        assert source.regions is not None
        tile = Tile.read(source, stock.bands)
        pixels, plants = blender.blend(tile, source.regions(), counts[number], random)
        if not plants:
            return source, 0
        boxes = [(x, y, x + shape.shape[1], y + shape.shape[0]) for x, y, shape in plants]
        stem = source.image.stem.split(".rf.")[0]
        sample = replace(
            source,
            image=write_picture(folder / f"{stem}{SYNTHESISED}{number}", pixels, tile.names),
            boxes=np.vstack([source.boxes, boxes], dtype=np.float32),
            labels=np.append(source.labels, [label] * len(plants)),
            regions=partial(_regions, source, plants),
        )
        return sample, len(plants)

    made = map_threads(make, range(len(samples)), "Blending plants into tiles", progress)
    return [(sample, count) for sample, count in made if count]


def _regions(source: Sample, plants: list[Plant]) -> np.ndarray:
    assert source.regions is not None
    regions = source.regions().copy()
    for number, (left, top, shape) in enumerate(plants, start=len(source.boxes) + 1):
        regions[top : top + shape.shape[0], left : left + shape.shape[1]][shape] = number
    return regions
