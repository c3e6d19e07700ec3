"""Time reading a mosaic in each TIFF layout, as a survey does, beside GDAL decoding it once.

    python benchmarks/layouts.py MOSAIC.tif

MOSAIC is any 8-bit RGB orthomosaic of 0.1 m that fits in memory. Times are seconds of CPU, the
least of a few runs. The network is left out, as it costs the same for every layout.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import Resampling

from wiltwatch.imagery.mosaic.reader import open_mosaic

DEFLATE, ONE_STRIP = {"compress": "deflate"}, {"compress": "deflate", "blockysize": 10**6}
LAYOUTS = {
    "tiles": DEFLATE | {"tiled": True},
    "uncompressed tiles": {"tiled": True},
    "LZW tiles": {"tiled": True, "compress": "lzw"},
    "tiles, a band at a time": DEFLATE | {"tiled": True, "interleave": "band"},
    "tiles of 2,048": DEFLATE | {"tiled": True, "blockxsize": 2048, "blockysize": 2048},
    "JPEG tiles": {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"},
    "strips": DEFLATE,
    "strips, a band at a time": DEFLATE | {"interleave": "band"},
    "one strip": ONE_STRIP,
    "one strip a band": ONE_STRIP | {"interleave": "band"},
    "tiles with overviews": DEFLATE | {"tiled": True, "overviews": True},
    "16-bit tiles": DEFLATE | {"tiled": True, "dtype": "uint16"},
    "16-bit, one strip": ONE_STRIP | {"dtype": "uint16"},
    "16-bit, one strip a band": ONE_STRIP | {"dtype": "uint16", "interleave": "band"},
}
WINDOW, STRIDE = 1024, 928


def decode_once(path: Path) -> None:
    with rasterio.open(path) as file:
        if file.profile["interleave"] == "pixel":
            file.read()
        else:
            for band in file.indexes:
                file.read(band)


def read_windows(path: Path) -> None:
    with open_mosaic([path], 0.2) as mosaic:
        columns, rows = range(0, mosaic.width, STRIDE), range(0, mosaic.height, STRIDE)
        for window in mosaic.schedule((x, y, WINDOW, WINDOW) for y in rows for x in columns):
            mosaic.read(*window)


def seconds(work: Callable[[], None], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mosaic", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with rasterio.open(args.mosaic) as source:
        pixels, place = source.read([1, 2, 3]), (source.crs, source.transform)
    print("| Layout | GDAL, s | wiltwatch, s | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "layout.tif")
        for name, layout in LAYOUTS.items():
            options = {"dtype": "uint8", "photometric": "rgb"} | layout
            has_overviews = options.pop("overviews", False)
            gain = np.array(np.iinfo(options["dtype"]).max // 255, options["dtype"])
            with rasterio.open(path, "w", "GTiff", *pixels.shape[::-1], *place, **options) as file:
                file.write(pixels * gain)
                if has_overviews:
                    file.build_overviews([2, 4], Resampling.average)
            gdal, ours = (
                seconds(partial(f, path), args.repeats) for f in (decode_once, read_windows)
            )
            print(f"| {name} | {gdal:.3f} | {ours:.3f} | {ours / gdal:.2f} |", flush=True)


if __name__ == "__main__":
    main()
