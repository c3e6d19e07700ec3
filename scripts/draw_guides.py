"""Follow the four guides, and draw their pictures from the results. Needs the `train` extra.

python scripts/draw_guides.py FOLDER

A guide whose folder is already in FOLDER is not followed again.
"""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import rasterio
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wiltwatch import open_survey
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.imagery.synthetic.forest import CRS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from docs.pages import JOBS, ROOT, guide_steps

YELLOW, CYAN, PINK = "#ffe600", "#00e5ff", "#ff5cf0"


def follow(job: str, folder: Path) -> None:
    for program, *words in guide_steps(job):
        if program == "cd":
            folder /= words[0]
        elif words[0] != "review":
            subprocess.run([sys.executable, "-m", program, *words], cwd=folder, check=True)


def show(axes: Axes, title: str, *sources: tuple[Path, list[int] | None]) -> None:
    """Draw bands of rasters as red, green and blue."""
    planes = []
    for path, bands in sources:
        with rasterio.open(path) as file:
            planes += list(file.read(bands))
            west, south, east, north = file.bounds
    pixels = np.dstack(planes)
    if pixels.dtype != np.uint8:
        pixels = np.clip(pixels / np.percentile(pixels, 99.5), 0, 1) ** 0.7
    axes.imshow(pixels, extent=(west, east, south, north))
    axes.set_title(title, y=1)
    axes.set(xlim=(west, east), ylim=(south, north))


def outline(axes: Axes, folder: Path, colour: str, **states: str) -> None:
    with open_survey(folder) as survey:
        trees = survey.trees()
    for n, shape in enumerate(trees.outlines):
        if all(getattr(trees, kind)[n] == state for kind, state in states.items()):
            for part in getattr(shape, "geoms", [shape]):
                axes.plot(*part.exterior.xy, color=colour, linewidth=1.2)


def forest(folder: Path, left: Axes, right: Axes) -> None:
    show(left, "Spring: the trees found", (folder / "spring.tif", None))
    outline(left, folder / "spring", YELLOW)
    show(right, "Autumn: new (blue), not felled after all (pink)", (folder / "autumn.tif", None))
    outline(right, folder / "changes", CYAN, change="new")
    outline(right, folder / "changes", PINK, field="still standing")


def orchard(folder: Path, left: Axes, right: Axes) -> None:
    show(left, "The tested block in false colour", (folder / "false-colour.tif", [1, 2, 3]))
    bands = [(folder / "next" / f"result_{name}.tif", None) for name in ("NIR", "Red", "Green")]
    show(right, "The next block in infrared: diseased trees", *bands)
    outline(right, folder / "survey", YELLOW)


def satellite(folder: Path, left: Axes, right: Axes) -> None:
    for axes, title in ((left, "Suspect patches"), (right, "Blocks to fly, by rank")):
        show(axes, title, (folder / "sharp.tif", [3, 2, 1]))
    outline(left, folder / "county", YELLOW)
    for rank, path in enumerate(sorted(folder.glob("flights/block-*.kml")), 1):
        corners = ElementTree.parse(path).findtext(".//{*}coordinates", "").split()
        ring = reproject(np.array([corner.split(",")[:2] for corner in corners], float), WGS84, CRS)
        right.plot(*ring.T, color=CYAN, linewidth=1.2)
        right.text(*ring.mean(axis=0), str(rank), color="white", ha="center", va="center", size=13)


def greenhouse(folder: Path, left: Axes, right: Axes) -> None:
    video = cv2.VideoCapture(str(folder / "patrol" / "annotated.mp4"))
    for axes, second in ((left, 6), (right, 7)):
        video.set(cv2.CAP_PROP_POS_MSEC, 1000 * second)
        axes.imshow(video.read()[1][..., ::-1])
        axes.set_title(f"After {second} s")
    left.figure.set_figheight(3.5)


def main() -> None:
    work = Path(sys.argv[1]).resolve()
    work.mkdir(parents=True, exist_ok=True)
    for job, draw in zip(JOBS, (forest, orchard, satellite, greenhouse), strict=True):
        if not (work / job).exists():
            follow(job, work)
        figure = Figure((8.6, 4.5), layout="constrained")
        draw(work / job, *figure.subplots(1, 2))
        for axes in figure.axes:
            axes.set_axis_off()
        figure.savefig(ROOT / "docs" / "guides" / f"{job}.jpg", pil_kwargs={"quality": 72})


if __name__ == "__main__":
    main()
