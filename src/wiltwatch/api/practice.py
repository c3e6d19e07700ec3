"""Drawn inputs for the four guides, in the forms that users bring."""

from pathlib import Path

import cv2
import numpy as np
import pyogrio.raw
import shapely
from affine import Affine
from PIL import Image

from wiltwatch.core.files import staged_folder
from wiltwatch.core.tables import write_csv
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84
from wiltwatch.geo.vectors.reproject import reproject_shapes
from wiltwatch.imagery.synthetic import scenes
from wiltwatch.imagery.synthetic.forest import CRS, PIXEL_METRES, draw_forest, place, write_drawing


def write_practice(job: str, output: str | Path | None = None) -> list[Path]:
    """Draw small inputs on which to follow a guide, and return their paths.

    Args:
        job: `forest`, `orchard`, `satellite` or `greenhouse`.
        output: A new folder; by default one named after the job.
    """
    if job not in JOBS:
        raise WiltwatchError(f"There is nothing to practise for {job!r}. Use {', '.join(JOBS)}.")
    folder = Path(output or job)
    with staged_folder(folder) as staged:
        JOBS[job](staged)
    return sorted(folder.iterdir())


def _forest(folder: Path) -> None:
    """Draw two flights, the second with more sick trees and a small GPS shift."""
    side, at = 1536, place(PIXEL_METRES)
    write_drawing(folder / "spring.tif", draw_forest(side, 25)[0], at)
    pixels, boxes = draw_forest(side, 34)
    write_drawing(folder / "autumn.tif", pixels, Affine.translation(1.5, -1) @ at)
    halves = shapely.box([0, side / 2], 0, [side / 2, side], side)
    _write_layer(folder / "compartments.gpkg", halves, at, "name", ["West", "East"])
    centres = shapely.points((boxes[:25, :2] + boxes[:25, 2:]) / 2)
    _write_layer(folder / "labels.gpkg", centres, at, "class", ["discoloured"] * len(centres))
    results = [("felled", "positive")] * 3 + [("sampled", "negative"), ("found", "")]
    rows = [(*point, *row) for point, row in zip(_degrees(centres[:5], at), results, strict=True)]
    write_csv(folder / "crew.csv", ("lon", "lat", "result", "lab"), rows)


def _orchard(folder: Path) -> None:
    """Draw a block whose trees were mostly tested, and the next block to survey."""
    side = 768
    for seed, name in enumerate(("tested", "next")):
        reflectance, centres, sick = scenes.draw_orchard(side, seed)
        at = place(PIXEL_METRES) @ Affine.translation(seed * (side + 100), 0)
        (folder / name).mkdir()
        for band, values in zip(scenes.ORCHARD_BANDS, np.dsplit(reflectance, 4), strict=True):
            write_drawing(folder / name / f"result_{band}.tif", values, at)
        points, ids = shapely.points(centres), [f"{name[0].upper()}{n}" for n in range(len(sick))]
        if name == "next":
            _write_layer(folder / "trees.gpkg", points, at, "tree", ids)
            continue
        cycles = np.where(sick, (24 + np.arange(len(sick)) % 9).astype(str), "Undetermined")
        rows = [(n, *p, c) for n, p, c in zip(ids, _degrees(points, at), cycles, strict=True)]
        del rows[::10]
        write_csv(folder / "pcr.csv", ("tree", "longitude", "latitude", "Ct"), rows)


def _satellite(folder: Path) -> None:
    """Draw a 2 m pan image, clear and cloudy 8 m bands, and labels for the western part."""
    side, at = 1280, place(2)
    reflectance, middles, kinds = scenes.draw_county(side, 0)
    pan = reflectance.mean(axis=2, keepdims=True)
    write_drawing(folder / "pan.tif", (pan * 10_000).astype(np.uint16), at, ["pan"])
    coarse = cv2.resize(reflectance, (side // 4, side // 4), interpolation=cv2.INTER_AREA)
    (folder / "scenes").mkdir()
    for name, values in (("july", scenes.with_clouds(coarse, 0)), ("august", coarse)):
        counts = (values * 10_000).astype(np.uint16)
        write_drawing(folder / "scenes" / f"{name}.tif", counts, place(8), scenes.COUNTY_BANDS)
    frame = shapely.box(0, 0, side, side)
    cells = shapely.voronoi_polygons(shapely.multipoints(middles), extend_to=frame, ordered=True)
    west = middles[:, 0] < 0.75 * side
    parcels = shapely.intersection(shapely.get_parts(cells), frame)[west]
    names = np.array(list(scenes.COVERS))[kinds[west]]
    _write_layer(folder / "ground.gpkg", parcels, at, "class", names.tolist())


def _greenhouse(folder: Path) -> None:
    """Draw pictures with LabelImg's labels, and a robot's video of another row with its log."""
    width, height, pictures = 320, 240, folder / "pictures"
    pictures.mkdir()
    (pictures / "classes.txt").write_text("\n".join(scenes.FRUIT), "ascii")
    for n in range(60):
        pixels, boxes, kinds = scenes.draw_tomatoes(width, height, n)
        path = pictures / f"row{n // 6}_{n % 6}.jpg"
        Image.fromarray(pixels).save(path, quality=90)
        middles, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        rows = np.column_stack([kinds, middles / (width, height), sizes / (width, height)])
        np.savetxt(path.with_suffix(".txt"), rows, "%d %.5f %.5f %.5f %.5f")
    rate, seconds, step = 25, 12, 6
    row = scenes.draw_tomatoes(width + rate * seconds * step, height, 100)[0][..., ::-1]
    codec = cv2.VideoWriter.fourcc(*"mp4v")
    video = cv2.VideoWriter(str(folder / "patrol.mp4"), codec, rate, (width, height))
    if not video.isOpened():
        raise WiltwatchError("OpenCV cannot write patrol.mp4 here. Choose another folder.")
    for left in range(0, rate * seconds * step, step):
        video.write(np.ascontiguousarray(row[:, left : left + width]))
    video.release()
    log = [(second, second / 2, "A1" if second < 6 else "A2") for second in range(seconds + 1)]
    write_csv(folder / "patrol.csv", ("seconds", "x", "bay"), log)


JOBS = {"forest": _forest, "orchard": _orchard, "satellite": _satellite, "greenhouse": _greenhouse}


def _on_ground(shapes: np.ndarray, at: Affine) -> np.ndarray:
    return shapely.transform(shapes, lambda xy: np.column_stack(at @ tuple(xy.T)))


def _degrees(points: np.ndarray, at: Affine) -> list[list[float]]:
    placed = reproject_shapes(_on_ground(points, at), CRS, WGS84)
    return shapely.get_coordinates(placed).round(7).tolist()


def _write_layer(path: Path, shapes: np.ndarray, at: Affine, field: str, values: list[str]) -> None:
    outlines, column = shapely.to_wkb(_on_ground(shapes, at)), np.array(values, object)
    pyogrio.raw.write(path, outlines, [column], [field], geometry_type=shapes[0].geom_type, crs=CRS)
