"""Rebuild the bundled models.

    python scripts/train_bundled.py DATA [MODEL...]

DATA holds the data sets that docs/models.md lists. Repeat the command to resume it.
"""

import argparse
import logging
import math
import shutil
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec
from bundled import cards
from bundled.base_tiles import build_tiles
from bundled.scene_training import train_on_scenes
from bundled.scenes import SceneMaker, shares_with
from bundled.seasons import write_tiles
from bundled.sources import Sources
from bundled.weights import average, halved

from wiltwatch import TrainSettings, train_model
from wiltwatch.core.files import staged_folder
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.evaluation.evaluate import score_split
from wiltwatch.inference.card import BUNDLED, CARD, ONNX, WEIGHTS, load_model
from wiltwatch.networks.catalogue import DEFAULT_BACKBONE, RESNET
from wiltwatch.training.settings import Augmentation

MODELS = ("ground", "discoloured", "larch", "landcover")
STRONG = Augmentation(zoom=0.35, rotate=0.5, mosaic=0.3, hue=8, cast=0.08, blur=0.8, noise=4)
MILD = Augmentation(rotate=0, mosaic=0.1, noise=2)
SECOND_SHARES = shares_with(
    tile=0.36, drone=0.14, aerial=0.03, national=0.17, mountain=0.07, ground=0.16
)
THIRD_SHARES = shares_with(
    tile=0.36, drone=0.18, aerial=0.06, national=0.06, shaded=0.05, mountain=0.07, ground=0.16,
    snags=0.07, gaps=0.12,
)  # fmt: skip
FOURTH_SHARES = shares_with(
    tile=0.12, drone=0.3, aerial=0.06, national=0.04, shaded=0.06, ground=0.14, fields=0.13
)
DISCOLOURED_THRESHOLD = 0.15
"""Chosen on the val splits of benchmarks/forests.py, and not on one source."""
GROUND_THRESHOLD = 0.6

log = logging.getLogger(__name__)


def log_progress(label: str, done: int, total: int) -> None:
    if label.startswith("Training") and (done % 200 == 0 or done == total):
        log.info("%s: step %d of %d", label, done, total)


@dataclass(frozen=True)
class Recipes:
    """Trains each model in `work`, and copies it to `output`."""

    data: Path
    work: Path
    output: Path
    given_base: Path | None
    length: float
    """The share of each stage's steps that is run."""

    @cached_property
    def base(self) -> Path:
        """Train a detector of closed forest. A ResNet teaches it, and then the labels alone."""
        if self.given_base:
            return self.given_base
        tiles = self.work / "tiles"
        if not tiles.exists():
            build_tiles(self.data, tiles)
        teacher = self._train(
            tiles, "teacher", backbone=RESNET, steps=2600, rate=0.0015, augmentation=STRONG
        )
        student = self._train(
            tiles, "student", backbone=DEFAULT_BACKBONE, teacher=teacher, steps=12_000,
            rate=0.003, augmentation=STRONG,
        )  # fmt: skip
        return self._train(
            tiles, "base", start=student, steps=3500, rate=0.001, crop=192, batch=16,
            augmentation=MILD,
        )  # fmt: skip

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.data)

    def discoloured(self) -> None:
        """Train the base model further, on scenes of many forests and of other ground."""
        first = self._scenes(1, self.base, shares_with(drone=0.44), steps=11_000, rate=0.002)
        second = self._scenes(2, first, SECOND_SHARES, steps=8000, rate=0.001)
        both = average([first, second], self.work / "scenes-1-2")
        third = self._scenes(3, both, THIRD_SHARES, steps=4500, rate=0.0005)
        # The first stage is best in open stands, and the third in closed forest and coarse pixels.
        both = average([first, third], self.work / "scenes-1-3")
        trained = self._scenes(4, both, FOURTH_SHARES, steps=1500, rate=0.00015)
        self._bundle(
            trained, "discoloured", self.data / "discoloured-trees", DISCOLOURED_THRESHOLD,
            credit=cards.DISCOLOURED_CREDIT, notes=cards.DISCOLOURED_NOTES, crowns=True,
            checks_ground=True,
        )  # fmt: skip

    def ground(self) -> None:
        """Train the mask model that marks forest which `discoloured` cannot judge."""
        tiles = self.work / "seasons"
        if not tiles.exists():
            with staged_folder(tiles) as staged:
                write_tiles(self.data, self.sources, staged)
        trained = self._train(
            tiles, "ground", start=self.base, resolution=0.4, scale=1, crop=128, batch=12,
            steps=1000, augmentation=Augmentation(zoom=0.15, rotate=0, mosaic=0, hue=2, cast=0.03),
        )  # fmt: skip
        words = {"credit": cards.GROUND_CREDIT, "notes": cards.GROUND_NOTES}
        self._bundle(trained, "ground", tiles, GROUND_THRESHOLD, **words)

    def larch(self) -> None:
        tiles = self.data / "larch-damage"
        trained = self._train(
            tiles, "larch", start=self.base, steps=2500, scale=0.625, crop=160,
            augmentation=Augmentation(zoom=0.55, hue=8, blur=0.8, rotate=0.5),
        )  # fmt: skip
        words = {"credit": cards.LARCH_CREDIT, "notes": cards.LARCH_NOTES}
        self._bundle(trained, "larch", tiles, look_alikes=["other", "healthy"], **words)

    def landcover(self) -> None:
        chips = self.data / "eurosat-rgb"
        trained = self._train(chips, "landcover", backbone=RESNET, steps=3125, resolution=10)
        words = {"credit": cards.LANDCOVER_CREDIT, "notes": cards.LANDCOVER_NOTES}
        self._bundle(halved(trained, self.work / "landcover-16"), "landcover", chips, **words)

    def _scenes(self, number: int, start: Path, shares: dict[str, float], **options) -> Path:
        """Train one stage on scenes, unless an earlier call finished it."""
        folder = self.work / f"scenes-{number}"
        if not (folder / CARD).exists():
            dataset = read_dataset(self.data / "discoloured-trees")
            dataset = replace(dataset, splits=dataset.splits | {"val": dataset.splits["val"][::2]})
            settings = self._settings(
                start=start,
                resolution=0.1,
                scale=0.5,
                batch=10,
                crop=192,
                seed=number - 1,
                **options,
            )
            maker = SceneMaker(self.sources, shares)
            train_on_scenes(maker, load_model(self.base), dataset, folder, settings, log_progress)
        return folder

    def _settings(self, steps: int, **options: object) -> TrainSettings:
        return TrainSettings(steps=math.ceil(steps * self.length), patience=0, **options)

    def _train(self, dataset: Path, name: str, **options: object) -> Path:
        """Train one stage, unless an earlier call finished it."""
        folder = self.work / name
        if not (folder / CARD).exists():
            train_model(dataset, folder, self._settings(**options), progress=log_progress)
        return folder

    def _bundle(
        self, trained: Path, name: str, data: Path, threshold: float | None = None, **fields: object
    ) -> None:
        """Copy a model to the output with its scores. By default, val gives the threshold."""
        model, dataset, scores = load_model(trained), read_dataset(data), {}
        model = replace(model, card=msgspec.structs.replace(model.card, **fields))
        for split in ("val", "test"):
            if split in dataset.splits:
                report = score_split(model, dataset, split, threshold, model.card.resolution)
                threshold, scores[split] = report.threshold, asdict(report)
                log.info("%s: %s %.3f on %s", name, report.metric, report.headline, split)
        folder = self.output / name
        folder.mkdir(parents=True, exist_ok=True)
        msgspec.structs.replace(model.card, threshold=threshold, scores=scores).write(folder)
        for file in (ONNX, WEIGHTS):
            shutil.copyfile(model.file(file), folder / file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"from {', '.join(MODELS)}")
    parser.add_argument("--work", type=Path, default=Path("work/bundled"))
    parser.add_argument("--output", type=Path, default=BUNDLED)
    parser.add_argument("--base", type=Path, help="a trained base model, to skip its stages")
    parser.add_argument("--length", type=float, default=1, help="the share of the steps to run")
    given = parser.parse_args()
    if unknown := set(given.models) - set(MODELS):
        parser.error(f"there is no model {unknown.pop()}")
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    recipes = Recipes(given.data, given.work, given.output, given.base, given.length)
    for model_name in given.models or MODELS:
        getattr(recipes, model_name)()
