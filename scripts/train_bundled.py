"""Rebuild the bundled models, in about an hour on two cores.

    python scripts/train_bundled.py DATA

DATA holds `discoloured-trees`, `larch-damage`, `eurosat-rgb` and `dji-flight`; docs/models.md gives
their sources. Repeat the command to resume it.
"""

import argparse
import shutil
from dataclasses import asdict
from pathlib import Path

import msgspec
import numpy as np
from clutter import add_clutter
from PIL import Image, ImageOps
from safetensors.torch import load_file

from wiltwatch import TrainSettings, train_model
from wiltwatch.cli.shared import progress_bar
from wiltwatch.core.files import staged_folder
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.evaluation.evaluate import score_split
from wiltwatch.imagery.io.pictures import read_picture
from wiltwatch.inference.card import BUNDLED, CARD, ONNX, WEIGHTS, load_model
from wiltwatch.networks.catalogue import DEFAULT_BACKBONE, RESNET
from wiltwatch.training.export import write_model
from wiltwatch.training.settings import Augmentation

DISCOLOURED_CREDIT = (
    "Trained on data_attackedtree from dorbodwolf/darknet (the repository's public-domain notice; "
    "nothing specific to the data). Backgrounds from EuroSAT (Helber, Bischke, Dengel and Borth; "
    "Copernicus Sentinel-2; MIT) and drone_dataset_brighton_beach (Piero Toffanin; BSD-2-Clause). "
    "Started from timm's ImageNet weights."
)
DISCOLOURED_NOTES = (
    "Finds discoloured or dead trees, whatever the cause; it does not diagnose pine wilt. It has "
    "seen red, orange and grey crowns in green forest on 28 drone mosaics, whose resolution is "
    "judged from crown sizes. It has seen few real roads, roofs and fields, and drawn ones. It has "
    "not seen autumn colour, leafless or snowy forest, burns, towns, early-stage crowns that are "
    "still green, or whole dead stands."
)
LARCH_CREDIT = (
    "Trained on Swedish Forest Agency (2021), Forest Damages: Larch Casebearer, as resized in "
    "florianber/DL_project (CDLA-Permissive-1.0, as TorchGeo lists it). Started from the "
    f"discoloured model: {DISCOLOURED_CREDIT}"
)
LANDCOVER_CREDIT = (
    "Trained on EuroSAT (Helber, Bischke, Dengel and Borth; Copernicus Sentinel-2; MIT). Started "
    "from timm's ImageNet weights."
)
LANDCOVER_NOTES = (
    "Tells ten kinds of land cover in 8-bit true-colour Sentinel-2 chips of Europe. It knows no "
    "disease: it is the start for training on your own chips."
)
LARCH_NOTES = (
    "Tells light from high insect damage in larch. Healthy larch and other species are found too, "
    "but left out of a survey's trees. It has seen only a few Swedish stands, of unstated "
    "resolution, and few healthy larches."
)
STRONG = Augmentation(zoom=0.35, rotate=0.5, mosaic=0.3, hue=8, cast=0.08, blur=0.8, noise=4)
MILD = Augmentation(rotate=0, mosaic=0.1, noise=2)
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


def stage(dataset: Path, folder: Path, **settings: object) -> Path:
    """Train one model, unless an earlier call finished it."""
    if not (folder / CARD).exists():
        with progress_bar() as progress:
            train_model(dataset, folder, TrainSettings(patience=0, **settings), progress=progress)
    return folder


def bundle(trained: Path, name: str, data: Path, **fields: object) -> None:
    """Copy a model into the package, with its threshold from val and its scores on val and test."""
    model, dataset = load_model(trained), read_dataset(data)
    val = score_split(model, dataset, "val", None, None)
    test = score_split(model, dataset, "test", val.threshold, None)
    scores = {"val": asdict(val), "test": asdict(test)}
    (BUNDLED / name).mkdir(parents=True, exist_ok=True)
    card = msgspec.structs.replace(model.card, threshold=val.threshold, scores=scores, **fields)
    card.write(BUNDLED / name)
    for file in (ONNX, WEIGHTS):
        shutil.copyfile(model.file(file), BUNDLED / name / file)
    print(f"{name}: {val.metric} {val.headline:.1%} on val, {test.headline:.1%} on test")


def halved(trained: Path, folder: Path) -> Path:
    """Copy a model with its kernels in 16 bits, which halves the download."""
    if not (folder / CARD).exists():
        model = load_model(trained)
        weights = load_file(model.file(WEIGHTS))
        weights |= {name: tensor.half() for name, tensor in weights.items() if tensor.ndim == 4}
        example = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
        with staged_folder(folder) as staged:
            write_model(staged, model.card, weights, example)
    return folder


def rebuild(data: Path, work: Path) -> None:
    """A ResNet teaches the small network, which then learns on from the labels alone."""
    tiles = work / "tiles"
    if not tiles.exists():
        build_tiles(data, tiles)
    teacher = stage(
        tiles, work / "teacher", backbone=RESNET, steps=2600, rate=0.0015,
        augmentation=STRONG,
    )  # fmt: skip
    student = stage(
        tiles, work / "student", backbone=DEFAULT_BACKBONE, teacher=teacher, steps=12_000,
        rate=0.003, augmentation=STRONG,
    )  # fmt: skip
    final = stage(
        tiles, work / "final", start=student, steps=3500, rate=0.001, crop=192, batch=16,
        augmentation=MILD,
    )  # fmt: skip
    words = {"credit": DISCOLOURED_CREDIT, "notes": DISCOLOURED_NOTES}
    bundle(final, "discoloured", data / "discoloured-trees", **words)
    larch = stage(
        data / "larch-damage", work / "larch", start=final, steps=2500, scale=0.625, crop=160,
        augmentation=Augmentation(zoom=0.55, hue=8, blur=0.8, rotate=0.5),
    )  # fmt: skip
    words = {"credit": LARCH_CREDIT, "notes": LARCH_NOTES}
    bundle(larch, "larch", data / "larch-damage", look_alikes=["other", "healthy"], **words)
    chips = data / "eurosat-rgb"
    landcover = stage(chips, work / "landcover", backbone=RESNET, epochs=50, resolution=10)
    words = {"credit": LANDCOVER_CREDIT, "notes": LANDCOVER_NOTES}
    bundle(halved(landcover, work / "landcover-16"), "landcover", chips, **words)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("work/bundled"))
    arguments = parser.parse_args()
    rebuild(arguments.data, arguments.work)
