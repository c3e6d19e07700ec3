"""Decode every block of a raster on all cores, and do nothing with it: a survey's floor."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import rasterio


def decode(part, parts):
    with rasterio.open(sys.argv[1]) as file:
        rows = file.block_shapes[0][0]
        rows *= max(1, 16 // rows)
        for top in range(part * rows, file.height, parts * rows):
            file.read(window=((top, min(top + rows, file.height)), (0, file.width)))


if __name__ == "__main__":
    cores = os.cpu_count()
    with rasterio.Env(GDAL_CACHEMAX=128 * 2**20), ThreadPoolExecutor(cores) as pool:
        list(pool.map(decode, range(cores), [cores] * cores))
