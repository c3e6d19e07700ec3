"""A grid's training runs, each kept under a name made from all that decides its result."""

import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from wiltwatch.core.progress import Progress
from wiltwatch.datasets.records import Dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import CARD, Model, load_model
from wiltwatch.networks.catalogue import create_network
from wiltwatch.training.device import choose_device
from wiltwatch.training.folds import with_other_train
from wiltwatch.training.plan import TrainingPlan, make_plan
from wiltwatch.training.run import run_record, train
from wiltwatch.training.settings import TrainSettings
from wiltwatch.training.start import first_network


@dataclass(frozen=True, eq=False)
class ExperimentRun:
    """One training run of a comparison: a row's settings with one seed and one fold."""

    settings: TrainSettings
    dataset: Dataset
    fold: int | None
    folder: Path

    @property
    def finished(self) -> bool:
        """Whether its model is there; a model's folder appears whole or not at all."""
        return (self.folder / CARD).is_file()

    def model(self, progress: Progress) -> Model:
        """Return the model, after whatever training it still lacks."""
        if self.finished:
            return load_model(self.folder)
        return train(self.dataset, self.folder, self.settings, progress)


def plan_runs(
    variants: dict[str, list[TrainSettings]],
    folds: Sequence[Dataset],
    home: Path,
    progress: Progress,
) -> dict[str, list[ExperimentRun]]:
    """Return each row's runs, or refuse if any row cannot be trained. Nothing is written."""
    runs = {}
    for done, (name, seeds) in enumerate(variants.items()):
        progress("Checking the grid", done, len(variants))
        try:
            runs[name] = [
                _run(settings, dataset, fold if len(folds) > 1 else None, home)
                for settings in seeds
                for fold, dataset in enumerate(folds, 1)
            ]
            if waiting := next((run for run in runs[name] if not run.finished), None):
                choose_device(waiting.settings.device)
                first_network(make_plan(waiting.settings, waiting.dataset))
        except WiltwatchError as error:
            raise WiltwatchError(f'Nothing was trained. In the row "{name}": {error}') from error
    return runs


def _run(settings: TrainSettings, dataset: Dataset, fold: int | None, home: Path) -> ExperimentRun:
    dataset = with_other_train(dataset, settings)
    plan = make_plan(settings, dataset)
    parts = [plan.card.architecture, f"seed{settings.seed}", fold and f"fold{fold}"]
    name = "-".join(map(str, filter(None, [*parts, _fingerprint(plan, settings, dataset)])))
    return ExperimentRun(settings, dataset, fold, home / name)


def _fingerprint(plan: TrainingPlan, settings: TrainSettings, dataset: Dataset) -> str:
    """Hash the resolved settings, so that a wider grid finds its earlier runs."""
    card = plan.card
    kind = type(create_network(card.architecture, len(card.classes), card.options))
    defaults = {key: one.default for key, one in inspect.signature(kind).parameters.items()}
    defaults["attention"] = defaults.get("attention") or "none"
    options = {key: value for key, value in card.options.items() if value != defaults[key]}
    card = msgspec.structs.replace(card, options=options, credit="", notes="")
    decisive = [card, run_record(plan, dataset), settings.mixed_precision]
    return hashlib.sha256(msgspec.json.encode(decisive, order="sorted")).hexdigest()[:10]
