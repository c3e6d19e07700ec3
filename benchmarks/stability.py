"""Survey the same ground in other forms, and count the trees that stay the same.

    python benchmarks/stability.py [--split test] [--model MODEL]

The forms are made by GDAL's own resampling. Trees match at IoU 0.3, one to one.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import rasterio
from affine import Affine
from measure import mosaic, shares_matched, survey_boxes
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from wiltwatch import run_survey
from wiltwatch.inference.tiling import Tiling


def save(path, pixels, crs, transform):
    count, height, width = pixels.shape
    layout = {"photometric": "RGB", "alpha": "yes", "tiled": True}
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, pixels.dtype, **layout
    ) as file:
        file.write(pixels)


def resampled(metres, file):
    side = round(file.width * 0.1 / metres)
    pixels = file.read(out_shape=(4, side, side), resampling=Resampling.cubic)
    return pixels, file.crs, file.transform @ Affine.scale(file.width / side)


def geographic(file):
    with WarpedVRT(file, crs="EPSG:4326", resampling=Resampling.cubic) as warped:
        return warped.read(), warped.crs, warped.transform


def deep(file):
    return file.read().astype(np.uint16) * 257, file.crs, file.transform


def padded(file):
    pixels = np.pad(file.read(), ((0, 0), (517, 0), (333, 0)))
    return pixels, file.crs, file.transform @ Affine.translation(-333, -517)


FORMS = {
    "Padded by 333 and 517 px": padded,
    "4 cm": partial(resampled, 0.04),
    "6 cm": partial(resampled, 0.06),
    "13 cm": partial(resampled, 0.13),
    "EPSG:4326": geographic,
    "16 bits": deep,
}
NUDGE = (0.7, -1.1)


def compare(path, model, folder):
    def trees(imagery):
        run_survey(imagery, folder / "survey", model=model, overwrite=True)
        return survey_boxes(folder / "survey")

    def report(name, boxes):
        kept = shares_matched(boxes, usual, 0.3)
        print(f"| {name} | {len(boxes)} | {kept[1]:.1%} | {kept[0]:.1%} |", flush=True)

    usual = trees(path)
    print(f"| Form | Trees | Of the original's {len(usual)} | Of its own |\n|---|---|---|---|")
    with mock.patch.object(Tiling, "fit", partial(Tiling.fit, window=720)):
        report("Other window seams", trees(path))
    with rasterio.open(path) as file:
        for name, form in FORMS.items():
            save(folder / "form.tif", *form(file))
            report(name, trees(folder / "form.tif"))
        # A new georeference puts the same pixels in other cells of the network.
        save(
            folder / "form.tif", file.read(), file.crs, Affine.translation(*NUDGE) @ file.transform
        )
        report("Georeference moved by 1.3 m", trees(folder / "form.tif") - NUDGE * 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="val")
    parser.add_argument("--side", type=int, default=12, help="in 608 px tiles")
    parser.add_argument("--model")
    parser.add_argument("--work", type=Path, default=Path("work"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(mosaic(args.work, args.split, args.side), args.model, Path(folder))


if __name__ == "__main__":
    main()
