"""Time `areas`, `export`, `import` and `changes` on two drawn surveys of 100,000 trees.

    python benchmarks/field.py [--trees N] [--holes] [--keep FOLDER] [--only STEP ...]

The ground is that of one gigapixel at 0.1 m. The second flight is 3 m off, turned by 0.03 degrees,
and places each crown with an error of 0.4 m; a tenth of its trees are new. `--holes` cuts
a small hole in the coverage for every four trees, to show how the time grows with `--trees`.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyogrio.raw
import pyproj
import shapely
from PIL import Image

from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import OVERVIEW, Picture, Plants
from wiltwatch.store.survey import open_survey

CRS, ORIGIN = "EPSG:32650", np.array([608_000.0, 3_328_000.0])
SQUARE_METRES_A_TREE, SPACING = 100, 4


def jpeg(side: int, size: int) -> bytes:
    picture = Image.fromarray(draw_forest(side, 1)[0]).resize((size, size))
    picture.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return buffer.getvalue()


def ground(side: float, holes: int) -> shapely.Polygon:
    across = int(np.ceil(np.sqrt(holes)))
    corners = ORIGIN + np.column_stack(np.divmod(np.arange(holes), across or 1)) * side / (
        across or 1
    )
    rings = shapely.get_exterior_ring(shapely.box(*corners.T, *(corners + 1).T))
    return shapely.Polygon(shapely.box(*(ORIGIN - 10), *(ORIGIN + side + 10)).exterior, list(rings))


def write_survey(
    folder: Path, centres: np.ndarray, coverage: shapely.Polygon, rng: np.random.Generator
) -> None:
    half, ids = rng.uniform(1.5, 2.5, (len(centres), 1)), np.arange(1, len(centres) + 1)
    boxes = np.hstack([ORIGIN + centres - half, ORIGIN + centres + half]).round(3)
    classes = rng.choice(np.array(["early", "dead"], object), len(ids))
    plants = Plants(ids, shapely.box(*boxes.T), classes, rng.uniform(0.3, 1, len(ids)).round(4))
    crown = jpeg(128, 112)
    pictures = {key: Picture(crown, tuple(box)) for key, box in enumerate(boxes.tolist(), 1)}
    pictures[OVERVIEW] = Picture(jpeg(1024, 2048), coverage.bounds)
    settings = {"crs": pyproj.CRS(CRS).to_wkt(), "classes": ["early", "dead"], "look_alikes": []}
    settings |= {"threshold": 0.25, "resolution": 0.1, "imagery": [], "model": None}
    settings |= {"created": "2027-01-01T00:00:00+00:00", "wiltwatch": "0"}
    folder.mkdir(parents=True)
    create_survey(folder / "survey.gpkg", plants, coverage, pictures, settings)


def build(folder: Path, trees: int, holes: bool) -> np.ndarray:
    """Return the place in the new flight of each old tree, or NaN if it has gone."""
    rng, side = np.random.default_rng(0), np.sqrt(trees * SQUARE_METRES_A_TREE)
    across, changed = int(side / SPACING), trees // 10
    cells = np.divmod(rng.choice(across**2, trees + changed, replace=False), across)
    true = np.column_stack(cells) * SPACING + rng.uniform(-0.5, 0.5, (trees + changed, 2))
    turned = (true - side / 2)[:, ::-1] * (-1, 1) * np.radians(0.03)
    later = true + np.array([2.4, -1.8]) + turned + rng.normal(0, 0.4, true.shape)
    coverage = ground(side, trees // 4 if holes else 0)
    write_survey(folder / "old", true[:trees], coverage, rng)
    write_survey(folder / "new", rng.permutation(later[changed:]), coverage, rng)
    corners = ORIGIN + np.mgrid[0:side:150, 0:side:150].reshape(2, -1).T
    plots = shapely.to_wkb(shapely.box(*corners.T, *(corners + 150).T))
    names = np.array([f"{number:04}" for number in range(len(plots))], object)
    pyogrio.raw.write(
        folder / "areas.gpkg", plots, [names], ["name"], geometry_type="Polygon", crs=CRS
    )
    rows = "".join(f"{tree},felled\n" for tree in range(1, changed + 100))
    (folder / "felled.csv").write_text(f"id,result\n{rows}")
    return np.vstack([np.full((changed, 2), np.nan), ORIGIN + later[changed:trees]])


def share_matched(folder: Path, places: np.ndarray) -> float:
    with open_survey(folder) as survey:
        trees = survey.trees()
    old = trees[np.isin(trees.change, ("unchanged", "progressed"))]
    right = np.hypot(*(old.centres() - places[old.ids - 1]).T) < 0.01
    return right.sum() / np.isfinite(places[:, 0]).sum()


def run(folder: Path, trees: int, holes: bool, only: list[str] | None) -> None:
    places = build(folder, trees, holes)
    steps = {
        "areas": "areas old areas.gpkg",
        "export": "export old -o pack --crews 8 --grid cgcs2000",
        "zones": "export old -o zones --felling-radius 3 --buffer-radius 30",
        "import": "import old felled.csv",
        "changes": "changes old new -o changes",
    }
    for name in only or steps:
        before, start = os.times(), time.perf_counter()
        command = [sys.executable, "-m", "wiltwatch", *steps[name].split()]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        wall, used = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
        print(f"{wall:6.1f} s, {used:6.1f} s of processor: {steps[name]}", flush=True)
    if (folder / "changes").exists():
        print(f"{share_matched(folder / 'changes', places):.2%} of the common trees kept their ids")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=100_000)
    parser.add_argument("--holes", action="store_true")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the files")
    parser.add_argument("--only", nargs="+", help="areas, export, zones, import or changes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(options.keep or Path(scratch), options.trees, options.holes, options.only)
