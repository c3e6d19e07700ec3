"""The settings that a comparison varies. Importing this needs no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import product
from typing import Any

from wiltwatch.errors import WiltwatchError
from wiltwatch.training.settings import TrainSettings

MAX_RUNS = 1000
_ALIASES = {"arch": "architecture", "from": "start"}
_BARE = ("architecture", "recipe")
"""Their values name a row with no more said."""
_ROW_SETTINGS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("architecture", "attention", "recipe", "start", "teacher"), str),
    **dict.fromkeys(("optimizer", "schedule", "box_loss", "weights", "data"), str),
    "inputs": (str, list, tuple),
    **dict.fromkeys(("crop", "batch", "epochs", "steps", "patience"), int),
    **dict.fromkeys(("scale", "rate", "momentum", "weight_decay"), (int, float)),
    **dict.fromkeys(("scratch", "balance"), bool),
}


@dataclass(frozen=True)
class Grid:
    """Every combination of these is a row of the table, trained once for each seed and fold."""

    rows: Sequence[Mapping[str, Any]] = ()
    """Chosen combinations, such as `{"architecture": "yolov5s", "attention": "ca"}`. A key that
    is no training setting is an option of the architecture."""
    recipes: Sequence[str] = ()
    architectures: Sequence[str] = ()
    attentions: Sequence[str] = ()
    options: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The values to try for options of the architecture."""
    optimizers: Sequence[str] = ()
    batches: Sequence[int] = ()
    rates: Sequence[float] = ()
    seeds: Sequence[int] = ()
    folds: int | None = None
    """Pool train and val, and hold out each of this many parts in turn."""

    def __post_init__(self) -> None:
        if self.folds is not None and self.folds < 2:
            raise WiltwatchError(f"folds is {self.folds}. Give 2 or more, or leave it out.")

    def __bool__(self) -> bool:
        return any(getattr(self, column.name) for column in fields(self))

    def variants(self, shared: TrainSettings) -> dict[str, list[TrainSettings]]:
        """Return each row's name, with its settings for each seed."""
        named: dict[str, Sequence[Any]] = {
            "recipe": self.recipes,
            "architecture": self.architectures,
            "attention": self.attentions,
            **self.options,
            "optimizer": self.optimizers,
            "batch": self.batches,
            "rate": self.rates,
        }
        axes = {key: values for key, values in named.items() if values}
        seeds = list(dict.fromkeys(self.seeds)) or [shared.seed]
        rows = [{_setting(key): value for key, value in row.items()} for row in self.rows] or [{}]
        runs = len(rows) * math.prod(map(len, axes.values())) * len(seeds) * (self.folds or 1)
        if runs > MAX_RUNS:
            raise WiltwatchError(f"The grid has {runs} runs. Narrow it to {MAX_RUNS} or fewer.")
        variants = {}
        for row, values in product(rows, product(*axes.values())):
            if twice := sorted(row.keys() & axes.keys()):
                raise WiltwatchError(f"{twice[0]} is set in a row and for the grid. Keep one.")
            changes = row | dict(zip(axes, values, strict=True))
            settings = _changed(shared, changes)
            # A value that all rows share tells none of them apart.
            told = {k: v for k, v in changes.items() if k in (*_BARE, *row) or len(axes[k]) > 1}
            variants[_name(told, settings)] = [replace(settings, seed=seed) for seed in seeds]
        return variants


def _setting(key: str) -> str:
    key = key.strip().replace("-", "_")
    return _ALIASES.get(key, key)


def _changed(shared: TrainSettings, changes: dict[str, Any]) -> TrainSettings:
    own = {key: value for key, value in changes.items() if key in _ROW_SETTINGS}
    for key, value in own.items():
        if not isinstance(value, _ROW_SETTINGS[key]):
            raise WiltwatchError(f"{key} cannot be {value!r}. See `wiltwatch train --help`.")
    if "inputs" in own:  # a row's commas part its settings, so its inputs are joined by +
        names = own["inputs"]
        own["inputs"] = tuple(names.split("+") if isinstance(names, str) else names)
    options = shared.options | {key: value for key, value in changes.items() if key not in own}
    if own.keys() & {"epochs", "steps"}:
        own = {"epochs": None, "steps": None} | own
    return replace(shared, **own, options=options)


def _name(changes: dict[str, Any], settings: TrainSettings) -> str:
    words = [str(changes[key]) for key in _BARE if key in changes]
    words = words or [settings.architecture or settings.recipe or "default"]
    for key, value in changes.items():
        if key not in _BARE:
            words.append(f"{key}={str(value).lower() if isinstance(value, bool) else value}")
    return " ".join(words)
