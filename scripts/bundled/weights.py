"""Models that are made from the weights of trained ones."""

from pathlib import Path

import numpy as np
from safetensors.torch import load_file
from torch import Tensor

from wiltwatch.core.files import staged_folder
from wiltwatch.inference.card import CARD, WEIGHTS, Card, load_model
from wiltwatch.training.export import write_model


def average(stages: list[Path], folder: Path) -> Path:
    """Write a model with the mean of some stages' weights, which does better on other forests."""
    if not (folder / CARD).exists():
        models = [load_model(stage) for stage in stages]
        every = [load_file(model.file(WEIGHTS)) for model in models]
        weights = {
            name: sum(own[name] for own in every) / len(every) if last.is_floating_point() else last
            for name, last in every[-1].items()
        }
        _write(folder, models[-1].card, weights)
    return folder


def halved(trained: Path, folder: Path) -> Path:
    """Copy a model with its kernels in 16 bits, which halves the download."""
    if not (folder / CARD).exists():
        model = load_model(trained)
        weights = load_file(model.file(WEIGHTS))
        weights |= {name: tensor.half() for name, tensor in weights.items() if tensor.ndim == 4}
        _write(folder, model.card, weights)
    return folder


def _write(folder: Path, card: Card, weights: dict[str, Tensor]) -> None:
    example = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    with staged_folder(folder) as staged:
        write_model(staged, card, weights, example)
