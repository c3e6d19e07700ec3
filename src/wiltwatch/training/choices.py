"""What a model takes, and what its classes mean, decided from the settings and the data."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from wiltwatch.core.threads import in_threads
from wiltwatch.datasets.classes import class_key
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.pictures import picture_bands, read_bands
from wiltwatch.imagery.spectral.indices import find_index
from wiltwatch.imagery.spectral.names import ALPHA, RGB, known_band
from wiltwatch.imagery.spectral.scaling import BandScaling, imaged_values, sources_of
from wiltwatch.inference.card import Model
from wiltwatch.training.settings import TrainSettings

_PICTURES_SAMPLED = 96
_DISEASED = re.compile(r"diseas|infect|wilt|dead|suspect|affect|positive|hlb|pwd|病")
_HEALTHY = re.compile(
    r"healthy|健康|(?<![a-z])(no|non|not|un)[ _-]?(diseas|infect|affect|wilt)"
    r"|(disease|wilt|hlb|pwd)[ _-]?(free|negative)|[无未非][染发患感]?病"
)
_UNHEALTHY = re.compile(r"(un|(?<![a-z])(non|not))[ _-]?healthy|[不非亚]健康")


def choose_inputs(
    settings: TrainSettings, train: Sequence[Sample], start: Model | None
) -> BandScaling | None:
    """Return the model's bands and indices with their scaling; nothing for 8-bit RGB.

    By default it takes the inputs of the model named by `--from`, or else every band.
    """
    first = train[0]
    offered = [name for name in picture_bands(first.image, first.bands) if name != ALPHA]
    if settings.inputs:
        inputs = list(dict.fromkeys(_input(name, offered) for name in settings.inputs))
    elif settings.start and start:
        inputs = list(start.card.bands)
    elif not all(offered):
        raise WiltwatchError(
            f"{first.image} does not name its bands. Name them in order, as in --bands "
            "blue,green,red,nir."
        )
    else:
        inputs = sorted(offered, key=lambda name: RGB.index(name) if name in RGB else len(RGB))
    sources = tuple(sources_of(inputs, offered))
    some = train[:: -(-len(train) // _PICTURES_SAMPLED)]
    if tuple(inputs) == RGB and read_bands(first.image, RGB, first.bands).dtype == np.uint8:
        return None
    files = tuple((s.image, s.bands, s.image.stat().st_mtime_ns) for s in some)
    values = _values(files, sources)
    if start and start.card.spectra and start.card.bands == tuple(inputs):
        start.card.spectra.check(values, first.image.parent)
        return start.card.spectra
    return BandScaling.fit(values, sources, inputs)


def _input(name: str, offered: list[str]) -> str:
    plain = name.strip().lower()
    if plain in offered:
        return plain
    return (known_band(name) if plain.replace(" ", "").isalnum() else "") or find_index(name).name


@lru_cache(maxsize=4)
def _values(
    files: tuple[tuple[Path, tuple[str, ...] | None, int], ...], sources: tuple[str, ...]
) -> np.ndarray:
    parts = list(in_threads(lambda f: imaged_values(read_bands(f[0], sources, f[1]), 4000), files))
    for (path, *_), part in zip(files, parts, strict=True):
        if part.dtype != parts[0].dtype:
            raise WiltwatchError(
                f"{path} holds {part.dtype} values, but {files[0][0]} holds {parts[0].dtype}. "
                "Export all the pictures alike."
            )
    if not sum(map(len, parts)):
        raise WiltwatchError(f"The pictures in {files[0][0].parent} are blank. Cut them again.")
    return np.vstack(parts)


def class_roles(
    settings: TrainSettings, dataset: Dataset, start: Model | None
) -> tuple[list[str], list[str]]:
    """Return the classes that surveys leave out, and those of them that are healthy plants.

    For masks and chips, names such as `healthy` and `diseased` decide where the settings do not.
    """
    classes = dataset.classes
    asked, targets, healthy = (
        _among(names, dataset, what)
        for names, what in (
            (settings.look_alikes, "look-alikes"),
            (settings.targets, "targets"),
            (settings.healthy, "healthy classes"),
        )
    )
    if start and not (asked or targets or healthy) and start.card.classes == classes:
        return start.card.look_alikes, start.card.healthy
    if not dataset.kind.gives_boxes and len(classes) > 1:
        meanings = {name: _meaning(class_key(name)) for name in classes}
        well = [name for name in classes if meanings[name] == "healthy"]
        healthy = healthy or [name for name in well if name not in targets]
        if dataset.kind.per_picture and not (asked or targets):
            targets = [n for n in classes if meanings[n] == "diseased" and n not in healthy]
    others = [n for n in classes if n in asked + healthy or (targets and n not in targets)]
    if len(others) == len(classes) or set(others) & set(targets):
        raise WiltwatchError(
            f"The look-alikes ({', '.join(others)}) must be some, but not all, of the classes in "
            f"{dataset.root}, and no target. Name the diseased class with --target."
        )
    return others, healthy


def _meaning(key: str) -> str:
    """Tell what a class name means. Negations such as `not healthy` are checked first."""
    if _UNHEALTHY.search(key):
        return "diseased"
    return "healthy" if _HEALTHY.search(key) else "diseased" if _DISEASED.search(key) else ""


def _among(names: Sequence[str], dataset: Dataset, what: str) -> list[str]:
    asked = {class_key(name) for name in names}
    if not asked <= {class_key(name) for name in dataset.classes}:
        raise WiltwatchError(
            f"The {what} ({', '.join(names)}) must be some, but not all, of the classes in "
            f"{dataset.root}: {', '.join(dataset.classes)}."
        )
    return [name for name in dataset.classes if class_key(name) in asked]
