"""Time `bands index` beside only reading and writing the same files, and band reading beside RGB.

    python benchmarks/bands.py [--side 8192]

The imagery is pasted from dead-tree-masks, with noise below its 8 bits as a real sensor has.
"""

import argparse
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine
from measure import MOSAIC_CRS, SHARED, run

from wiltwatch.imagery.mosaic.reader import open_mosaic

NAMES = ("red", "green", "blue", "nir")
TILES = {"tiled": True, "blockxsize": 512, "blockysize": 512}
COPY = """
import sys, rasterio, rasterio.shutil
form, output, *inputs = sys.argv[1:]
files = [rasterio.open(path) for path in inputs]
bands = [1, 4] if len(files) == 1 else [1]
tiles = dict(tiled=True, blockxsize=512, blockysize=512, count=1, dtype="float32", bigtiff="yes")
packed = dict(compress="deflate", num_threads="all_cpus")
options = {**files[0].profile, **tiles, **(packed if form == "deflate" else {"compress": None})}
with rasterio.open(output, "w", **options) as written:
    for row in range(0, written.height, 512):
        window = ((row, min(row + 512, written.height)), (0, written.width))
        planes = [plane for file in files for plane in file.read(bands, window=window)]
        written.write(planes[0].astype("float32"), 1, window=window)
if form == "cog":
    rasterio.shutil.copy(output, output + ".cog.tif", driver="COG", resampling="average", **packed)
"""
"""Reads red and NIR and writes one band of floats, with no arithmetic."""


def paste(work, side):
    """Write the same ground as a 16-bit stack, as float band files in strips, and as RGB."""
    scenes = []
    for path in sorted((SHARED / "data/dead-tree-masks/train/images").iterdir())[:32]:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
            scenes.append(cv2.resize(file.read().transpose(1, 2, 0), (512, 512)))
    grid = ("w", "GTiff", side, side)
    place = (MOSAIC_CRS, Affine(0.1, 0, 512_000, 0, -0.1, 3_380_000))
    packed = {"compress": "deflate", "zlevel": 1, "num_threads": "all_cpus", "bigtiff": "yes"}
    (work / "map").mkdir()
    stack = rasterio.open(work / "stack.tif", *grid, 4, *place, "uint16", **TILES, **packed)
    rgb = rasterio.open(work / "rgb.tif", *grid, 3, *place, "uint8", **TILES, **packed)
    red, nir = (
        rasterio.open(work / f"map/result_{name}.tif", *grid, 1, *place, "float32", **packed)
        for name in ("Red", "NIR")
    )
    random = np.random.default_rng(0)
    with stack, rgb, red, nir:
        stack.descriptions = NAMES
        for row in range(0, side, 512):
            picked = random.integers(len(scenes), size=side // 512)
            planes = np.hstack([scenes[n] for n in picked]).transpose(2, 0, 1)
            counts = planes * np.uint16(32) + random.integers(1, 32, planes.shape, np.uint16)
            window = ((row, row + 512), (0, side))
            stack.write(counts, window=window)
            rgb.write(planes[:3], window=window)
            red.write(counts[:1] / np.float32(10_000), window=window)
            nir.write(counts[3:] / np.float32(10_000), window=window)


def index(work, inputs):
    output = work / "out.tif"
    command = ("-m", "wiltwatch", "bands", "index", *inputs, "--name", "ndvi", "-o", output)
    ours, peak = run(sys.executable, *command, "--overwrite", repeats=3)
    print(f"bands index, {', '.join(p.name for p in inputs)}: {ours:.2f} s, {peak:.0f} MB")
    for form in ("cog", "deflate", "uncompressed"):
        seconds = run(sys.executable, "-c", COPY, form, output, *inputs, repeats=3)[0]
        print(f"  reading, and writing {form} with GDAL: {seconds:.2f} s; {ours / seconds:.2f}x")


def reading(path, wanted):
    for resolution in (0.1, 0.13, 0.2):
        start = time.process_time()
        with open_mosaic([path], resolution, wanted=wanted) as mosaic:
            steps = (range(0, side, 512) for side in (mosaic.height, mosaic.width))
            rows, columns = map(list, steps)
            for window in mosaic.schedule((x, y, 512, 512) for y in rows for x in columns):
                mosaic.read(*window)
        each = (time.process_time() - start) / len(wanted or "rgb")
        print(f"{path.name}, {wanted or 'RGB'} at {resolution} m: {each:.2f} core-seconds a band")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8192, help="a multiple of 512")
    side = parser.parse_args().side
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as pool:  # or its memory would count in every later peak
            pool.submit(paste, work := Path(folder), side).result()
        index(work, [work / "stack.tif"])
        index(work, sorted((work / "map").iterdir()))
        reading(work / "rgb.tif", None)
        reading(work / "rgb.tif", NAMES[:3])
        reading(work / "stack.tif", NAMES)


if __name__ == "__main__":
    main()
