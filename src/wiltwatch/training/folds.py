"""Which pictures a run trains on: folds that keep groups whole, or another data set's.

Importing this needs no torch.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from wiltwatch.datasets.classes import with_classes
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.datasets.split import refuse_synthesised, share_out
from wiltwatch.errors import WiltwatchError
from wiltwatch.training.settings import TrainSettings


def pooled(dataset: Dataset) -> list[Sample]:
    """Return the pictures that folds are made of, each once: never those of `test`."""
    both = (*dataset.splits["train"], *dataset.splits["val"])
    return list({sample.image: sample for sample in both}.values())


def make_folds(dataset: Dataset, groups: Sequence[int], count: int) -> list[Dataset]:
    """Return data sets whose `val` splits share out the pool. `groups` numbers its pictures."""
    refuse_synthesised(dataset)
    pool = pooled(dataset)
    if len(set(groups)) < count:
        raise WiltwatchError(
            f"The train and val pictures of {dataset.root} form {len(set(groups))} group(s), too "
            f"few for {count} folds. Ask for fewer folds."
        )
    parts = share_out([sample.labels for sample in pool], groups, [1] * count)
    folds = []
    for fold in range(count):
        val = [sample for sample, part in zip(pool, parts, strict=True) if part == fold]
        train = [sample for sample, part in zip(pool, parts, strict=True) if part != fold]
        if not any(len(sample.boxes) for sample in val):
            raise WiltwatchError(f"Fold {fold + 1} of {dataset.root} has no boxes. Ask for fewer.")
        folds.append(replace(dataset, splits=dataset.splits | {"train": train, "val": val}))
    return folds


def with_other_train(dataset: Dataset, settings: TrainSettings) -> Dataset:
    """Use the train split of `settings.data`, if given. Refuse one with held-out pictures."""
    if settings.data is None:
        return dataset
    other = read_dataset(Path(settings.data), bands=settings.bands or None)
    if other.task != dataset.task or "train" not in other.splits:
        raise WiltwatchError(f"{settings.data} has no train split like that of {dataset.root}.")
    train = with_classes(other, dataset.classes).splits["train"]
    own = {sample.image.stem for sample in dataset.splits["train"]}
    if leaked := ({s.image.stem for s in dataset.samples} - own) & {s.image.stem for s in train}:
        raise WiltwatchError(
            f"{settings.data} trains on {min(leaked)}, which {dataset.root} holds out here. Make "
            "it from the same splits, and leave out --folds."
        )
    return replace(dataset, splits=dataset.splits | {"train": train})
