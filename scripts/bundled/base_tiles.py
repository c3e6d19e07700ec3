"""The tiles of the base model: `discoloured-trees`, and some ground that is not forest."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from bundled.clutter import add_clutter
from wiltwatch.core.files import staged_folder
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.imagery.io.pictures import read_picture

PARK_PHOTOS = (24, 25, 26, 28, 29, 30, 31, 32, 33, 34, 35)
"""The photos of `dji-flight` that show no dead tree."""
OPEN_LAND = ("AnnualCrop", "PermanentCrop", "Highway", "Industrial", "Residential", "River")
CLUTTERED_SHARE = 0.4
SHEETS = 30


def build_tiles(data: Path, folder: Path) -> None:
    """Copy `discoloured-trees`, and add ground that is not forest to its train split alone."""
    source, rng = data / "discoloured-trees", np.random.default_rng(0)
    with staged_folder(folder) as staged:
        for kind in ("images", "labels"):
            for split in ("train", "val"):
                (staged / kind / split).mkdir(parents=True)
                for file in (source / kind / split).iterdir():
                    shutil.copyfile(file, staged / kind / split / file.name)
        (staged / "data.yaml").write_text(
            "train: images/train\nval: images/val\nnames: [discoloured]\nresolution: 0.1\n"
        )

        def add(name: str, pixels: np.ndarray, labels: str = "") -> None:
            Image.fromarray(pixels).save(staged / "images/train" / f"{name}.jpg", quality=92)
            (staged / "labels/train" / f"{name}.txt").write_text(labels)

        for sample in read_dataset(source).splits["train"]:
            if rng.random() < CLUTTERED_SHARE:
                stem = sample.image.stem
                pixels = add_clutter(rng, read_picture(sample.image), sample.boxes)
                add(f"{stem}_1", pixels, (source / "labels/train" / f"{stem}.txt").read_text())
        for number in PARK_PHOTOS:
            add(
                f"park_{number}", read_picture(data / f"dji-flight/photos/DJI_{number:04}.JPG", 0.4)
            )
        chips = [
            p for kind in OPEN_LAND for p in sorted((data / "eurosat-rgb/train" / kind).iterdir())
        ]
        for number in range(SHEETS):
            add(f"land_{number}", _sheet(rng, chips))


def _sheet(rng: np.random.Generator, chips: list[Path]) -> np.ndarray:
    """Paste satellite chips side by side, with their haze taken off, as textures of open land."""
    sheet = Image.new("RGB", (640, 640))
    for place, index in enumerate(rng.choice(len(chips), 25, replace=False)):
        chip = Image.fromarray(read_picture(chips[index], 2))
        chip = Image.blend(chip, ImageOps.autocontrast(chip, preserve_tone=True), 0.5)
        sheet.paste(chip, (place % 5 * 128, place // 5 * 128))
    return np.asarray(sheet)
