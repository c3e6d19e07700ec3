"""A small survey whose every tree is known, made without a model."""

import csv
import io
import json
import sqlite3
import urllib.error
import urllib.request
from contextlib import closing

import numpy as np
import shapely
from PIL import Image
from rasterio.crs import CRS as Crs
from rasters import CRS, NORTH, WEST, placed, write

from wiltwatch.imagery.mosaic.raster import read_header
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import OVERVIEW, Picture, Plants
from wiltwatch.survey.common.imagery_links import imagery_record

HOSTILE = '<img src=x onerror="document.title=1">{id}&'
METRES, PIXEL = 200, 0.25
GREEN, RED, BLUE = (30, 110, 40), (230, 40, 40), (40, 40, 230)
CANDIDATES = [
    # east and south of the corner in metres, class, score, and what is painted there
    (20, 20, "red", 0.9, RED),
    (35, 30, "red", 0.8, BLUE),  # a roof
    (120, 70, HOSTILE, 0.7, RED),
    (70, 130, "red", 0.6, RED),
    (170, 170, "red", 0.5, BLUE),
    (30, 12, "red", 0.2, RED),  # below the threshold
    (130, 170, "green", 0.95, GREEN),  # a look-alike
]
UNSEEN = (12, 38)
"""A red tree with no candidate."""
CORNER_PLOT = (int(WEST // 50), int(NORTH // 50) - 1)


def box(east, south, half=3):
    x, y = WEST + east, NORTH - south
    return (x - half, y - half, x + half, y + half)


def jpeg(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def cut_out(pixels, east, south, half):
    rows, columns = (
        slice(int((at - half) / PIXEL), int((at + half) / PIXEL)) for at in (south, east)
    )
    return pixels[rows, columns]


def make_survey(folder, candidates=CANDIDATES, soil=GREEN, stages=None, unjudged=None, **settings):
    """Write `folder`, and forest.tif beside it."""
    pixels = np.full((int(METRES / PIXEL),) * 2 + (3,), soil, np.uint8)
    for east, south, *_, colour in [*candidates, (*UNSEEN, RED)]:
        cut_out(pixels, east, south, 3)[:] = colour
    folder.mkdir()
    path = write(folder.parent / "forest.tif", pixels, placed(PIXEL), tiled=True)
    ground = box(METRES / 2, METRES / 2, METRES / 2)
    pictures = {OVERVIEW: Picture(jpeg(pixels[::8, ::8]), ground)}
    for key, (east, south, *_) in enumerate(candidates[:50], 1):
        pictures[key] = Picture(jpeg(cut_out(pixels, east, south, 8)), box(east, south, 8))
    found = Plants(
        np.arange(1, len(candidates) + 1),
        np.array([shapely.box(*box(*row[:2])) for row in candidates], object),
        np.array([row[2] for row in candidates], object),
        np.array([row[3] for row in candidates], float),
    )
    settings = {
        "crs": Crs.from_string(CRS).to_wkt(),
        "resolution": PIXEL,
        "classes": ["red", HOSTILE, "green"],
        "look_alikes": ["green"],
        "threshold": 0.4,
        "model": {"name": HOSTILE, "sha256": "ab12", "card": {"architecture": "mobile"}},
        "imagery": [imagery_record(read_header(path).reading(None), folder)],
        **settings,
    }
    extras = {"measures": {"stage": np.array(stages, object)}} if stages else {}
    coverage = shapely.box(*ground)
    if unjudged:
        extras["unjudged"] = shapely.box(*unjudged)
        coverage -= extras["unjudged"]
    create_survey(folder / "survey.gpkg", found, coverage, pictures, settings, **extras)
    return folder


def stored(folder, columns="review"):
    """Read the list of trees with SQLite alone."""
    with closing(sqlite3.connect(folder / "survey.gpkg", timeout=30)) as file:
        rows = file.execute(f"SELECT id, {columns} FROM trees").fetchall()
    return {tree: rest[0] if len(rest) == 1 else tuple(rest) for tree, *rest in rows}


def events(folder, after=0):
    """Read batch, kind, tree, state, class and details of the later events, with SQLite alone."""
    with closing(sqlite3.connect(folder / "survey.gpkg", timeout=30)) as file:
        sql = "SELECT batch, kind, tree, state, class, details FROM events WHERE batch > ?"
        return [(*row, json.loads(details)) for *row, details in file.execute(sql, (after,))]


def listed_in_csv(folder):
    with (folder / "trees.csv").open(encoding="utf-8-sig") as file:
        return {int(row["id"]): row["review"] for row in csv.DictReader(file)}


def call(address, decision=None, headers=None):
    """Return the status, body and headers of one request to the test's own server."""
    body = decision if isinstance(decision, bytes | None) else json.dumps(decision).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(address, body, headers or {}), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read(), response.headers
