"""Measure how well a data set's classes differ by their bands, and drop samples that do not."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wiltwatch.core.files import require_new_folder, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.threads import in_threads
from wiltwatch.datasets.classes import class_key
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.formats.write import require_outside, write_dataset
from wiltwatch.datasets.groups import source_images
from wiltwatch.datasets.quality import separability as jm
from wiltwatch.datasets.records import UNSPLIT, Dataset, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import picture_bands, read_bands
from wiltwatch.imagery.spectral.indices import find_index
from wiltwatch.imagery.spectral.names import ALPHA, band_name
from wiltwatch.imagery.spectral.scaling import BandScaling, imaged_values, sources_of

_INDICES = ("ndvi", "gndvi", "savi", "ndre", "nir-r", "g/r", "nir/r", "rgri")


@dataclass(frozen=True)
class Pair:
    """Two classes and their Jeffries-Matusita distance, from 0 (alike) to 2 (wholly apart)."""

    first: str
    second: str
    distance: float


@dataclass(frozen=True)
class Combination:
    """Some bands and indices, and the distances between classes over them."""

    inputs: list[str]
    mean: float
    least: float


@dataclass(frozen=True)
class SeparabilityReport:
    """What `dataset_separability` finds."""

    split: str
    """The one that was measured."""
    inputs: list[str]
    overall: list[Pair]
    sources: dict[str, list[Pair]]
    """For each source image that shows two classes or more."""
    combinations: list[Combination]
    """The best first."""
    dropped: list[Path]
    folder: Path | None


def dataset_separability(
    path: str | Path,
    *,
    inputs: Sequence[str] | None = None,
    candidates: Sequence[str] | None = None,
    size: int = 3,
    classes: Sequence[str] | None = None,
    pattern: str | None = None,
    bands: Sequence[str] | None = None,
    drop_below: float | None = None,
    output: str | Path | None = None,
    progress: Progress = silent,
) -> SeparabilityReport:
    """Compare the classes of chips or masks. Only the training split is measured or thinned.

    Args:
        path: The data set's folder or data.yaml. It is only read.
        inputs: The bands and indices for the tables; by default every band.
        candidates: Those to combine and rank; by default every band and the usual indices.
        size: How many make a combination.
        classes: Only these are compared; a mask's ground is `background`.
        pattern: A regular expression that finds the source image in each file name.
        bands: Names for all the pictures' bands, in order, in place of their own.
        drop_below: Drop a source image's samples of two classes that are nearer than this in it.
            Where chips name no source, drop each that is so near to the whole of another class.
        output: A new or empty folder for what is left.
        progress: Told of each picture.
    """
    path, output = Path(path), None if output is None else Path(output)
    if (drop_below is None) != (output is None) or not (drop_below is None or 0 < drop_below <= 2):
        raise WiltwatchError("Give --drop-below, above 0 and up to 2, together with -o FOLDER.")
    if size < 1:
        raise WiltwatchError(f"--size is {size}. Give 1 or more.")
    if output:
        require_outside(output, path)
        require_new_folder(output)
    dataset = read_dataset(path, bands=bands, progress=progress)
    split = next((name for name in ("train", UNSPLIT) if name in dataset.splits), None)
    if dataset.kind.gives_boxes or split is None:
        raise WiltwatchError(f"{path} has no masks or chips to train on. Give a data set of those.")
    samples, names = dataset.splits[split], _class_names(dataset, classes)
    offered = [n for n in picture_bands(samples[0].image, samples[0].bands) if n not in ("", ALPHA)]
    if not offered:
        raise WiltwatchError(f"{samples[0].image} does not name its bands. Give --bands.")
    usual = [name for name in _INDICES if set(find_index(name).bands) <= set(offered)]
    pool, chosen = _named(candidates or offered + usual), _named(inputs or offered)
    every = _named(pool + chosen)
    table = np.array([[every.index(name) for name in chosen]])
    read, sources = sources_of(every, offered), source_images(samples, pattern)
    white = _white(samples, read)
    # Without source images, a tile of masks is its own; a chip is compared with the whole set.
    keys = sources or [str(sample.image) for sample in samples]
    overall, parts = jm.Classes(), defaultdict[str, jm.Classes](dict)
    with closing(in_threads(lambda s: jm.measure(s, read, every, white), samples)) as stream:
        for done, (key, found) in enumerate(zip(keys, stream, strict=True), 1):
            found = {label: moments for label, moments in found.items() if label in names}
            overall = jm.pooled([overall, found])
            if sources or output:
                parts[key] = jm.pooled([parts[key], found])
            progress("Measuring classes", done, len(samples))

    def pairs(own: jm.Classes) -> list[Pair]:
        distances = jm.pair_distances(own, table).items()
        return [Pair(names[a], names[b], round(float(d[0]), 4)) for (a, b), d in distances]

    if not (whole := pairs(overall)):
        raise WiltwatchError(f"{path} has under two classes with enough pixels. Label more.")
    ranked = jm.rank(overall, jm.independent(read, pool, size))
    dropped = []
    if output and drop_below:
        others = overall if dataset.kind.per_picture and not sources else {}
        poor = {key: jm.too_near(own, others, table, drop_below) for key, own in parts.items()}
        dropped = [
            sample
            for sample, key in zip(samples, keys, strict=True)
            if poor[key].intersection(sample.labels.tolist())
        ]
        _write_rest(dataset, split, set(dropped), output, progress)
    return SeparabilityReport(
        split,
        chosen,
        whole,
        {key: own for key in sorted(set(sources or ())) if (own := pairs(parts[key]))},
        [Combination([pool[i] for i in places], mean, least) for places, mean, least in ranked],
        [sample.image for sample in dropped],
        output,
    )


def _named(inputs: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(map(band_name, inputs)))


def _class_names(dataset: Dataset, wanted: Sequence[str] | None) -> dict[int, str]:
    names = dict(enumerate(dataset.classes))
    if dataset.kind.per_pixel:
        names[-1] = "background"
    labels = {class_key(name): label for label, name in names.items()}
    if unknown := [name for name in wanted or () if class_key(name) not in labels]:
        raise WiltwatchError(
            f"{dataset.root} has no class {unknown[0]!r}. Choose from {', '.join(names.values())}."
        )
    return {labels[key]: names[labels[key]] for key in map(class_key, wanted or labels)}


def _white(samples: list[Sample], bands: list[str]) -> float:
    few = samples[:: len(samples) // 16 + 1]
    values = np.vstack([imaged_values(read_bands(s.image, bands, s.bands)) for s in few])
    return BandScaling.fit(values, bands, bands).white if len(values) else 1.0


def _write_rest(
    dataset: Dataset, split: str, dropped: set[Sample], output: Path, progress: Progress
) -> None:
    rest = [sample for sample in dataset.splits[split] if sample not in dropped]
    before, after = ({n for s in own for n in s.labels.tolist()} for own in (dropped, rest))
    if lost := sorted(before - after):
        raise WiltwatchError(
            f"No sample of {', '.join(dataset.classes[label] for label in lost)} would be left in "
            f"{dataset.root}. Give a lower --drop-below, or other --inputs or --classes."
        )
    with staged_folder(output) as staged:
        write_dataset(
            replace(dataset, splits=dataset.splits | {split: rest}), staged, progress=progress
        )
