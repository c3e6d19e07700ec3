"""Train a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wiltwatch.api._steps.checks import require_extra
from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.records import UNSPLIT, Dataset, count_labels
from wiltwatch.datasets.split import split_dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import Model
from wiltwatch.training.folds import with_other_train
from wiltwatch.training.settings import FEWEST_VAL_LABELS, TrainSettings

HOLD_OUT = (4, 1)


def train_model(
    dataset: str | Path,
    output: str | Path,
    settings: TrainSettings | None = None,
    *,
    progress: Progress = silent,
) -> Model:
    """Train the kind of model that the labels call for. The same call resumes a stopped run.

    Args:
        dataset: Labelled pictures. With no `val` split, a fifth of them is held out by group,
            unless that would be too few to score.
        output: A new folder for the model.
        settings: Anything left open is chosen to suit the data.
        progress: Told of each step.
    """
    require_extra("train")
    settings = settings or TrainSettings()
    data = read_for_training(Path(dataset), settings.bands, progress, needs_val=False)
    from wiltwatch.training.run import train

    return train(with_other_train(data, settings), Path(output), settings, progress)


def read_for_training(
    path: Path, bands: Sequence[str], progress: Progress, needs_val: bool = True
) -> Dataset:
    """Read a data set so that it has a `train` split with labels, and a `val` split."""
    data = read_dataset(path, bands=bands or None, progress=progress)
    pool = data.splits.get("train") or data.splits.get(UNSPLIT)
    if not pool:
        raise WiltwatchError(f"{path} has no train split. Run `wiltwatch dataset split` on it.")
    if "val" not in data.splits:
        splits = {"train": pool, "val": []}
        if needs_val or count_labels(pool) >= FEWEST_VAL_LABELS * sum(HOLD_OUT):
            whole = replace(data, splits={UNSPLIT: pool})
            splits = split_dataset(whole, HOLD_OUT, progress=progress).splits
        kept = {name: samples for name, samples in data.splits.items() if name == "test"}
        data = replace(data, splits={"val": []} | splits | kept)
    for name in ("train", "val") if needs_val else ("train",):
        if not count_labels(data.splits.get(name, [])):
            raise WiltwatchError(
                f"The {name} split of {path} has no {data.kind.labels}. Label more pictures."
            )
    return data
