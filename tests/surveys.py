"""Imagery of several windows, and all that a survey says, for comparing two runs."""

import numpy as np
import pytest
import rasterio
from rasters import placed, write
from toy_models import LEAF, SICK, SOIL, toy_model

from wiltwatch import open_survey, run_survey
from wiltwatch.imagery.synthetic.forest import draw_forest

TILED = {"tiled": True, "compress": "deflate", "zlevel": 1}
STRIP = np.tile(draw_forest(640, 8)[0][::2, ::2], (1, 16, 1))
"""Six windows of the bundled model, at 0.2 m."""


def strip(path, **options):
    return write(path, STRIP, placed(0.2), **(TILED | options))


def job_of(kind, folder):
    """Return imagery and a model for boxes, masks or chips."""
    if kind == "boxes":
        return strip(folder / "a.tif"), None
    pixels = np.full((128, 5000, 3), SOIL, np.uint8)
    for x in range(20, 4900, 190):
        pixels[32:96, x : x + 64] = SICK if x % 3 else LEAF
    if kind == "masks":
        model = toy_model(folder / "m", "segment", {"sick": SICK}, [SOIL, LEAF])
    else:
        classes = {"sick": SICK, "soil": SOIL, "leaf": LEAF}
        model = toy_model(folder / "m", "classify", classes, chip=16, look_alikes=["soil", "leaf"])
    return write(folder / "a.tif", pixels, **TILED), model


def contents(folder):
    """Return everything in a survey's folder but dates and the imagery's place."""
    with open_survey(folder) as survey:
        layers = ("detections", "trees", "coverage", "pictures")
        found = {name: survey.query(f"SELECT * FROM {name}") for name in layers}
        found |= {k: v for k, v in survey.settings.items() if k not in ("created", "imagery")}
    assert found["trees"]
    for path in folder.glob("*.tif"):
        with rasterio.open(path) as file:
            found[path.name] = file.read().tobytes()
    found |= {path.name: path.read_bytes() for path in folder.glob("*.csv")}
    return found | {"files": sorted(path.name for path in folder.iterdir())}


def stop_after(count, label, *arguments, **options):
    """Run a survey, and press Ctrl-C at a step."""

    def progress(said, done, total):
        if (said, done) == (label, count):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_survey(*arguments, progress=progress, **options)


def spoil(path, *blocks):
    """Overwrite the (column, row) blocks of a compressed TIFF with noise."""
    with rasterio.open(path) as file:
        spans = [
            [int(file.get_tag_item(f"BLOCK_{f}_{x}_{y}", "TIFF", 1)) for f in ("OFFSET", "SIZE")]
            for x, y in blocks
        ]
    with path.open("r+b") as file:
        for start, size in spans:
            file.seek(start)
            file.write(np.random.default_rng(0).bytes(size))
