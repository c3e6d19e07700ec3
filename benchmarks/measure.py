"""What the survey benchmarks share: timing a process, pasting mosaics and matching trees."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import shapely

from wiltwatch import open_survey
from wiltwatch.geo.boxes import match
from wiltwatch.geo.crs import WGS84, reproject

SHARED = Path(__file__).parents[2] / "shared"
MOSAIC_CRS = "EPSG:4547"


def run(*command, repeats=1):
    """Return the median wall seconds and the peak megabytes of a whole process."""
    seconds, peak = [], 0
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - start)
        if status:
            raise SystemExit(f"{command} failed")
        peak = max(peak, usage.ru_maxrss / 1000)
    return float(np.median(seconds)), peak


def mosaic(work, split, side, strips=False):
    """Paste a mosaic of `side` by `side` tiles, unless it is already there."""
    path = work / f"{split}{side}{'-strips' if strips else ''}.tif"
    if not path.with_suffix(".truth.geojson").exists():
        work.mkdir(parents=True, exist_ok=True)
        tiles = SHARED / "data/discoloured-trees/images" / split
        options = ["--side", side, *["--strips"] * strips]
        run(sys.executable, SHARED / "tools/make_mosaic.py", tiles, path, *options)
    return path


def true_boxes(path):
    """Return a mosaic's true trees in its own CRS."""
    features = json.loads(path.with_suffix(".truth.geojson").read_text())["features"]
    return _boxes([shapely.geometry.shape(f["geometry"]) for f in features], WGS84)


def survey_boxes(folder):
    """Return a survey's trees, best first, in the mosaics' CRS."""
    with open_survey(folder) as survey:
        return _boxes(survey.trees().outlines, survey.settings["crs"])


def shares_matched(found, true, min_iou):
    """Return the share of each list that is matched one to one: precision and recall."""
    hits = (match(found, true, min_iou) >= 0).sum()
    return hits / max(len(found), 1), hits / len(true)


def accuracy_cells(found, true):
    """Return precision, recall and F1 at IoU 0.5, in per cent, as three cells of a table."""
    p, r = (100 * share for share in shares_matched(found, true, 0.5))
    return f"{p:.1f} | {r:.1f} | {2 * p * r / (p + r):.1f}"


def _boxes(polygons, crs):
    return shapely.bounds(shapely.transform(polygons, lambda xy: reproject(xy, crs, MOSAIC_CRS)))
