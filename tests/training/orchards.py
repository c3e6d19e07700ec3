"""Drawn multispectral data in which only the near infrared tells the sick trees."""

import cv2
import numpy as np
import rasterio

BANDS = ("green", "red", "rededge", "nir")
SOIL, LEAF = (0.10, 0.14, 0.18, 0.22), (0.08, 0.04, 0.25, 0.50)


def draw_orchard(seed, side=96):
    """Return 16-bit pixels, and a mask of 1 for healthy and 2 for sick crowns."""
    rng = np.random.default_rng(seed)
    mask = np.zeros((side, side), np.uint8)
    for y in range(16, side, 32):
        for x in range(16, side, 32):
            at = (x + int(rng.integers(-4, 5)), y + int(rng.integers(-4, 5)))
            cv2.circle(mask, at, int(rng.integers(8, 12)), int(rng.integers(1, 3)), -1)
    pixels = np.array([SOIL, LEAF, (*LEAF[:3], 0.25)])[mask]
    return (10_000 * pixels * rng.normal(1, 0.03, pixels.shape)).astype(np.uint16), mask


def write_bands(path, pixels, names=BANDS):
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, count = pixels.shape
    place = rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 2_500_000)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, "EPSG:32649", place, pixels.dtype,
        photometric="minisblack",
    ) as file:  # fmt: skip
        file.write(pixels.transpose(2, 0, 1))
        if names:
            file.descriptions = names
    return path


def write_masks(root):
    for seed, split in enumerate(["train"] * 6 + ["val"] * 2 + ["test"] * 2):
        pixels, mask = draw_orchard(seed)
        write_bands(root / split / "images" / f"row{seed}.tif", pixels)
        (root / split / "masks").mkdir(exist_ok=True)
        cv2.imwrite(str(root / split / "masks" / f"row{seed}.png"), mask)
    (root / "classes.txt").write_text("background\nhealthy\ndiseased\n")
    return root


def write_chips(root):
    rng = np.random.default_rng(0)
    kinds = {"diseased forest": (*LEAF[:3], 0.25), "healthy forest": LEAF, "field": SOIL}
    for split, count in (("train", 8), ("val", 7)):
        for name, colour in kinds.items():
            for number in range(count):
                pixels = 10_000 * np.array(colour) * rng.normal(1, 0.05, (32, 32, 4))
                write_bands(root / split / name / f"{split}{number}.tif", pixels.astype(np.uint16))
    return root
