"""Masked tiles that teach the `ground` model to tell autumn, leafless and snowy forest."""

import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from bundled.camera import photograph
from bundled.painting import LUMA, Scene, log_uniform, mixed_colour, noise, pick
from bundled.scenes import SceneMaker, photograph_scene
from bundled.sources import LABELS, Picture, Sources
from wiltwatch.imagery.io.pictures import read_picture

SIDE = 256
"""Of a scene at 0.2 m a pixel. Tiles are stored at half of that."""
TILES = {"train": 1600, "val": 200}
VAL_PHOTOS = (9, 10)
"""The places, in order of name, of the autumn photos that only `val` shows."""
AUTUMN_COLOURS = np.float32([
    (215, 140, 70), (205, 170, 70), (185, 95, 70), (160, 110, 80), (190, 130, 90), (220, 185, 90),
    (150, 125, 110), (170, 140, 75),
])  # fmt: skip
LITTER_COLOURS = np.float32([(150, 120, 95), (125, 110, 100), (165, 135, 115), (115, 105, 105)])
BARK_COLOURS = np.float32([(185, 170, 160), (150, 135, 130), (200, 190, 175), (110, 95, 90)])


def write_tiles(data: Path, sources: Sources, folder: Path) -> None:
    """Write a data set whose masks mark the forest that `discoloured` cannot judge."""
    maker = SceneMaker(sources)
    for split, count in TILES.items():
        rng = np.random.default_rng([count])
        forest, lawn = _autumn_parts(data, split)
        for kind in ("images", "masks"):
            (folder / split / kind).mkdir(parents=True)
        for number in range(count):
            pixels, mask = _tile(rng, maker, forest, lawn)
            Image.fromarray(pixels).save(folder / split / "images" / f"{split}{number}.png")
            Image.fromarray(mask).save(folder / split / "masks" / f"{split}{number}.png")
    (folder / "classes.txt").write_text("background\nout-of-season\n")


def _autumn_parts(data: Path, split: str) -> tuple[list[Picture], list[Picture]]:
    """Return the parts of the autumn photos that are all forest, and those with none."""
    labels = json.loads(LABELS.read_text())["pictures"]
    parts: dict[str, list[Picture]] = {"autumn": [], "open": []}
    for place, path in enumerate(sorted((data / "other-ground/autumn").iterdir())):
        pixels = read_picture(path)
        for kind, found in parts.items():
            if kind == "open" or (place in VAL_PHOTOS) == (split == "val"):
                boxes = labels.get(path.name, {}).get(kind, [])
                found += [Picture(pixels[y0:y1, x0:x1]) for x0, y0, x1, y1 in boxes]
    return parts["autumn"], parts["open"]


def _tile(
    rng: np.random.Generator, maker: SceneMaker, forest: list[Picture], lawn: list[Picture]
) -> tuple[np.ndarray, np.ndarray]:
    share = pick(rng, (0, 0, 0, 0.5, 0.5, 1))
    mask = np.full((SIDE, SIDE), share == 1)
    if share == 0.5:
        mask = noise(rng, SIDE, SIDE, 400) + 0.1 * noise(rng, SIDE, SIDE, 30)
        mask = mask > np.quantile(mask, rng.uniform(0.3, 0.65))
    pixels = np.zeros((SIDE, SIDE, 3), np.uint8)
    if share < 1 and rng.random() < 0.1:
        pixels = photograph(rng, _mirrored(rng, pick(rng, lawn)), 1, 0.7, stretch=False)
    elif share < 1:
        pixels = photograph_scene(rng, maker.compose(rng, SIDE)).pixels
    if share > 0:
        kind = rng.random()
        if kind < 0.4:
            other = _mirrored(rng, pick(rng, forest))
        else:
            other = _recoloured(rng, maker.sources) if kind < 0.75 else _leafless(rng)
        coarseness = rng.uniform(1.5, 3) if rng.random() < 0.2 else 1
        pixels[mask] = photograph(rng, other, coarseness, 0.8, stretch=False)[mask]
    half = cv2.resize(pixels, (SIDE // 2,) * 2, interpolation=cv2.INTER_AREA)
    return half, mask[::2, ::2].astype(np.uint8)


def _mirrored(rng: np.random.Generator, part: Picture) -> np.ndarray:
    """Fill a scene with a part of a photo, mirrored at its edges."""
    pixels = np.pad(part.pixels, ((0, 2 * SIDE), (0, 2 * SIDE), (0, 0)), "symmetric")
    return Scene.cut(rng, Picture(pixels), SIDE, log_uniform(rng, 0.5, 1.3)).pixels


def _recoloured(rng: np.random.Generator, sources: Sources) -> np.ndarray:
    """Give green forest a patchwork of autumn colours, or the browns of bare crowns."""
    picture = pick(rng, pick(rng, (sources.huoditang, sources.huoditang, sources.discoloured)))
    pixels = Scene.cut(rng, picture, SIDE, log_uniform(rng, 0.85, 1.5)).pixels
    luma = (pixels @ LUMA)[..., None]
    colours = AUTUMN_COLOURS if rng.random() < 0.7 else np.vstack([LITTER_COLOURS, BARK_COLOURS])
    grain = rng.uniform(20, 50)

    def patches(above: float) -> np.ndarray:
        ragged = noise(rng, SIDE, SIDE, grain) + 0.25 * noise(rng, SIDE, SIDE, 5)
        return ((ragged - above) * 4).clip(0, 1)[..., None]

    tint = mixed_colour(rng, colours)
    for _ in range(4):
        tint = tint + patches(0.4) * (mixed_colour(rng, colours) - tint)
    autumn = luma * tint / (tint @ LUMA)[..., None] * rng.uniform(0.9, 1.3)
    return (autumn + patches(rng.uniform(0.8, 2.5)) * (pixels - autumn)).astype(np.float32)


def _leafless(rng: np.random.Generator) -> np.ndarray:
    """Draw bare crowns and the shadows of their trunks, on leaf litter or snow."""
    snow = rng.random() < 0.25
    floor = np.float32((225, 228, 238)) if snow else mixed_colour(rng, LITTER_COLOURS)
    light = sum(noise(rng, 2 * SIDE, 2 * SIDE, grain) * 0.05 for grain in (3, 12, 60))
    pixels = ((1 + light[..., None]) * floor).clip(0, 255).astype(np.uint8)
    reach = log_uniform(rng, 16, 50)
    trunks = rng.uniform(-20, 2 * SIDE + 20, (int((2 * SIDE / reach) ** 2 * 0.7), 2))
    shadow = rng.normal(0, 60, 2)
    dark = (floor * rng.uniform(0.35, 0.9) * (0.95, 1, 1.1)).tolist()
    lines = np.stack([trunks, trunks + shadow * rng.uniform(0.5, 1.5, (len(trunks), 1))], axis=1)
    cv2.polylines(pixels, lines.astype(np.int32), False, dark, 2, cv2.LINE_AA)
    bark = mixed_colour(rng, BARK_COLOURS) * (0.6 if snow else 1)
    for offset, colour in ((shadow, dark), (0, (bark * 0.7).tolist()), (0, bark.tolist())):
        roots = np.repeat(trunks + offset, rng.integers(5, 14), axis=0)
        elbows = roots + rng.normal(0, reach / 3, roots.shape)
        tips = 1.7 * elbows - 0.7 * roots + rng.normal(0, reach / 5, roots.shape)
        branches = np.stack([roots, elbows, tips], axis=1).astype(np.int32)
        cv2.polylines(pixels, branches, False, colour, 1, cv2.LINE_AA)
    return cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
