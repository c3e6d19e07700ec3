"""Draw the inputs of commands.py, each in a folder of its own name.

python benchmarks/command_inputs.py FOLDER SCALE [WORD ...]

SCALE is 1 or 10. The inputs that are among the words are drawn, unless they are already there.
"""

import sys
from pathlib import Path

import cv2
import field
import numpy as np
import pyogrio.raw
import shapely
from PIL import Image

from wiltwatch.core.files import staged_folder
from wiltwatch.imagery.synthetic import scenes as drawn
from wiltwatch.imagery.synthetic.forest import CRS, draw_forest, place, write_drawing

TESTS = Path(__file__).parents[1] / "tests"
sys.path += [str(TESTS / part) for part in ("", "training", "video")]
import cameras  # noqa: E402
import orchards  # noqa: E402
from films import timecode  # noqa: E402

SPLITS = ["train"] * 8 + ["val", "test"]


def spread(pixels, scale, times=1):
    """Repeat a picture `times` each way, and that to `scale` times the area."""
    down, across = (2, 5) if scale == 10 else (1, 1)
    return np.tile(pixels, (times * down, times * across, 1))


def windows(pixels, count, side):
    """Yield the corners and pixels of squares at random, each with its own noise."""
    rng = np.random.default_rng(0)
    for x, y in rng.integers(0, len(pixels) - side, (count, 2)):
        noise = rng.integers(0, 6, (side, side, 3), np.uint8)
        yield (x, y), cv2.add(pixels[y : y + side, x : x + side], noise)


def forest(folder, scale):
    pixels, boxes = draw_forest(1500, 25, 81)
    whole = spread(pixels, scale, 2)
    write_drawing(folder / "forest.tif", whole, place(0.1))
    corners = np.mgrid[0 : whole.shape[1] : 1500, 0 : whole.shape[0] : 1500].reshape(2, -1).T
    left, top, right, bottom = np.vstack([boxes + np.tile(at, 2) for at in corners]).T
    crowns = shapely.to_wkb(shapely.box(*place(0.1) @ (left, bottom), *place(0.1) @ (right, top)))
    names = np.full(len(crowns), "discoloured", object)
    pyogrio.raw.write(
        folder / "labels.gpkg", crowns, [names], ["class"], geometry_type="Polygon", crs=CRS
    )


def surveys(folder, scale):
    field.build(folder, 3_000 * scale)


def boxes(folder, scale):
    pixels, crowns = draw_forest(4000, 400, 82)
    for n, (corner, picture) in enumerate(windows(pixels, 40 * scale, 480)):
        images, labels = (folder / kind / SPLITS[n % 10] for kind in ("images", "labels"))
        for parent in (images, labels):
            parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(images / f"plot{n}.jpg")
        moved = ((crowns - np.tile(corner, 2)) / 480).clip(0, 1)
        middles, sizes = (moved[:, :2] + moved[:, 2:]) / 2, moved[:, 2:] - moved[:, :2]
        rows = np.hstack([middles, sizes])[sizes.min(axis=1) > 0.03]
        np.savetxt(labels / f"plot{n}.txt", rows, "0 %.5f %.5f %.5f %.5f")
    splits = "".join(f"{split}: images/{split}\n" for split in sorted(set(SPLITS)))
    (folder / "data.yaml").write_text(f"{splits}names: [discoloured]\n")


def masks(folder, scale):
    for n in range(20 * scale):
        pixels, mask = orchards.draw_orchard(n, 256)
        split = folder / SPLITS[n % 10]
        orchards.write_bands(split / "images" / f"row{n}.tif", pixels)
        (split / "masks").mkdir(exist_ok=True)
        cv2.imwrite(str(split / "masks" / f"row{n}.png"), mask)
    (folder / "classes.txt").write_text("background\nhealthy\ndiseased\n")


def chips(folder, scale):
    for n in range(90 * scale):
        path = folder / SPLITS[n % 10] / f"class{n % 3}" / f"chip{n}.tif"
        orchards.write_bands(path, orchards.draw_orchard(n, 64)[0] + 200 * (n % 3))


def county(folder, scale):
    reflectance = drawn.draw_county(800, 83)[0]
    counts = spread((reflectance * 10_000).astype(np.uint16), scale, 2)
    write_drawing(folder / "fine.tif", counts, place(2), drawn.COUNTY_BANDS)
    pan = counts.mean(axis=2, keepdims=True, dtype=np.float32).astype(np.uint16)
    write_drawing(folder / "pan.tif", pan, place(2), ["pan"])
    coarse = cv2.resize(counts, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    write_drawing(folder / "coarse.tif", coarse, place(8), drawn.COUNTY_BANDS)


def land(folder, scale):
    write_drawing(folder / "land.tif", spread(draw_forest(640, 4, 84)[0], scale), place(10))


def scenes(folder, scale):
    reflectance = drawn.draw_county(640, 85)[0]
    for n in range(3 * scale):
        counts = (drawn.with_clouds(reflectance, n) * 10_000).astype(np.uint16)
        write_drawing(folder / f"day{n}.tif", counts, place(8), drawn.COUNTY_BANDS)


def photos(folder, scale):
    ground = draw_forest(5000 if scale == 10 else 2000, 20 * scale, 86)[0]
    for n, pose in enumerate(cameras.lawnmower(*((5, 12) if scale == 10 else (2, 3)), 25, 50)):
        seen = cameras.view(ground, (-70, len(ground) / 10 - 70), 0.1, (1000, 750), **pose)
        cameras.write_photo(folder / f"{n:03}.jpg", seen, **pose)


def film(folder, scale):
    ground, codec = draw_forest(2000, 80, 87)[0][..., ::-1], cv2.VideoWriter.fourcc(*"mp4v")
    video = cv2.VideoWriter(str(folder / "film.mp4"), codec, 25, (1280, 720))
    for top in range(0, 120 * scale, 4):
        video.write(np.ascontiguousarray(ground[top : top + 720, :1280]))
    video.release()


def subtitles(folder, scale):
    cues = (
        f"{n + 1}\n{timecode(n / 30)} --> {timecode((n + 1) / 30)}\n"
        f"[latitude: {30 + n / 1e6:.6f}] [longitude: 114.1] [rel_alt: 100.0]\n\n"
        for n in range(5_000 * scale)
    )
    (folder / "film.srt").write_text("".join(cues))


INPUTS = (forest, surveys, boxes, masks, chips, county, land, scenes, photos, film, subtitles)

if __name__ == "__main__":
    root, scale, *words = sys.argv[1:]
    for draw in INPUTS:
        if draw.__name__ in words and not (folder := Path(root, draw.__name__)).exists():
            with staged_folder(folder) as staged:
                draw(staged, int(scale))
