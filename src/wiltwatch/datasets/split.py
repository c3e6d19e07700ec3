"""Share out groups of pictures among train, val and test."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.groups import group_samples
from wiltwatch.datasets.records import SPLITS, SYNTHESISED, Dataset, Sample
from wiltwatch.errors import WiltwatchError


def split_dataset(
    dataset: Dataset,
    ratio: Sequence[float],
    seed: int = 0,
    *,
    groups: Sequence[int] | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Pool a data set's pictures and split them anew, in memory, keeping each group whole.

    Args:
        dataset: Split or not.
        ratio: The parts for train and val, or train, val and test.
        seed: The same seed gives the same split.
        groups: A number for each of `dataset.samples`; by default from `group_samples`.
        progress: Told of each picture decoded while looking for near-duplicates.
    """
    shares, samples = split_shares(ratio), dataset.samples
    refuse_synthesised(dataset)
    if groups is None:
        groups = group_samples(samples, progress=progress).numbers
    if len(set(groups)) < len(shares):
        raise WiltwatchError(
            f"The pictures in {dataset.root} form {len(set(groups))} group(s), too few for "
            f"{len(shares)} splits. Add pictures that differ, or group them more finely."
        )
    parts = share_out([sample.labels for sample in samples], groups, list(shares.values()), seed)
    splits: dict[str, list[Sample]] = {name: [] for name in shares}
    names = list(shares)
    for sample, part in zip(samples, parts, strict=True):
        splits[names[part]].append(sample)
    return replace(dataset, splits=splits)


def refuse_synthesised(dataset: Dataset) -> None:
    """Refuse synthesised tiles, since a new split would put copies of test plants in training."""
    if any(SYNTHESISED in sample.image.name for sample in dataset.samples):
        raise WiltwatchError(
            f"{dataset.root} has synthesised tiles. Use the data set that it was made from."
        )


def split_shares(ratio: Sequence[float]) -> dict[str, float]:
    """Return each split's share of 1, leaving out a split whose part is 0."""
    usable = len(ratio) in (2, 3) and all(0 <= part < math.inf for part in ratio)
    if not usable or not ratio[0] or not any(ratio[1:]):
        raise WiltwatchError(
            f"The ratio {':'.join(f'{part:g}' for part in ratio)} cannot be used. Give "
            "train:val:test such as 8:1:1, or train:val such as 8:2."
        )
    return {name: part / sum(ratio) for name, part in zip(SPLITS, ratio, strict=False) if part}


def share_out(
    labels: Sequence[np.ndarray], groups: Sequence[int], shares: Sequence[float], seed: int = 0
) -> list[int]:
    """Return the part that each picture goes to; k equal shares give k folds.

    Each part comes as near to its share of the pictures, and of each class's boxes, as whole
    groups allow, and none is empty. There must be at least as many groups as parts.

    Args:
        labels: The class numbers of each picture's boxes.
        groups: Each picture's group.
        shares: The size of each part, above 0.
        seed: The same seed gives the same parts.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    classes, box_classes = np.unique(np.concatenate(labels), return_inverse=True)
    boxes = np.zeros((len(sizes), len(classes)))
    np.add.at(boxes, (np.repeat(members, [len(one) for one in labels]), box_classes), 1)
    # The count of pictures is what the user asked for, so it outweighs all the classes together.
    boxes /= boxes.sum(axis=0) * math.sqrt(max(len(classes), 1))
    loads = np.column_stack([2 * sizes / sizes.sum(), boxes])
    random = np.random.default_rng(seed % 2**64)
    wanted = np.array(shares) / sum(shares)
    attempts = [_attempt(loads, wanted, random) for _ in range(np.clip(500 // len(loads), 1, 16))]
    return min(attempts, key=lambda attempt: attempt[0])[1][members].tolist()


def _attempt(
    loads: np.ndarray, shares: np.ndarray, random: np.random.Generator
) -> tuple[float, np.ndarray]:
    """Put each group, in random order, where it adds least to the chi-squared misfit; repeat."""
    excess = -np.outer(shares, loads.sum(axis=0))
    parts, counts = np.full(len(loads), -1), np.zeros(len(shares), int)
    order = random.permutation(len(loads))
    for _ in range(3):
        for position, group in enumerate(order):
            load = loads[group]
            if parts[group] >= 0:
                if counts[parts[group]] == 1:
                    continue
                excess[parts[group]] -= load
                counts[parts[group]] -= 1
            # Rounding settles ties alike on every processor.
            costs = ((2 * excess + load) @ load / shares).round(14)
            if len(order) - position <= len(shares) - np.count_nonzero(counts):
                costs[counts > 0] = np.inf
            parts[group] = part = costs.argmin()
            excess[part] += load
            counts[part] += 1
    return round(float((excess**2 / shares[:, None]).sum()), 12), parts
