"""A training run's plan: the user's settings, with defaults that suit the data set."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from wiltwatch.datasets.records import Dataset, count_labels
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.inference.card import DEFAULT_MODEL, Card, Model, load_model
from wiltwatch.inference.tiling import round_up
from wiltwatch.networks.catalogue import (
    PLAIN,
    create_network,
    find_architecture,
)
from wiltwatch.tasks import KINDS
from wiltwatch.training import adapting
from wiltwatch.training.choices import choose_inputs, class_roles
from wiltwatch.training.recipes import RECIPES
from wiltwatch.training.settings import FEWEST_VAL_LABELS, Augmentation, TrainSettings

FEW_PICTURES = 300
"""With fewer, a model that already knows the classes would forget more than it learns."""
_BUNDLED_STARTS = {
    **dict.fromkeys(("mobile", "unet", "mga-unet"), DEFAULT_MODEL),
    "light-classifier": "landcover",
}
"""These start from a bundled model, or its backbone, so that a default run downloads nothing."""
_BY_OPTIMIZER = {"adamw": (2e-3, 0.05), "adam": (1e-3, 0.0), "sgd": (1e-2, 5e-4)}
"""Rate and weight decay."""


@dataclass(frozen=True)
class Schedule:
    """What the training loop needs to know, whatever the task."""

    steps: int
    batch: int
    optimizer: str
    rate: float
    momentum: float
    weight_decay: float
    schedule: str
    patience: int
    seed: int
    gentle: bool
    """Whether it fine-tunes: the batch norms' statistics are kept, and the default rate is low."""
    share: float = 1.0
    """How far the weights that are kept go from the first ones to the trained ones."""


@dataclass(frozen=True)
class TrainingPlan:
    """Every setting of a run. The card still lacks its scores, and val may move its threshold."""

    card: Card
    schedule: Schedule
    crop: int
    box_loss: str | None
    balance: bool
    augmentation: Augmentation
    start: Model | None
    pretrained_backbone: str | None
    weights: Path | None
    """A local copy of the pretrained backbone."""
    teacher: Model | None
    validates: bool = True
    """Whether val is large enough to choose the weights and the threshold."""

    @property
    def starts_usable(self) -> bool:
        """Whether the first weights already do this task, so that training must beat them."""
        return _has_same_job(self.start, self.card)


def make_plan(settings: TrainSettings, dataset: Dataset) -> TrainingPlan:
    """Choose every setting that the user has not. `dataset` has a train split with labels."""
    resolution = settings.resolution or dataset.resolution
    settings = replace(_with_recipe(settings), resolution=resolution)
    task, train = dataset.task, dataset.splits["train"]
    start, name, options = _network_choice(settings, dataset)
    same_kind = start if start and start.card.task == task else None
    adapts = adapting.adapts(settings, dataset, same_kind)
    if same_kind and adapts:
        settings = adapting.with_sizes(settings, same_kind.card, train[0])
        options.setdefault("large", False)
    sizes = dataset.kind.load("trainer").sizes(settings, train, same_kind, name, options)
    spectra = choose_inputs(settings, train, same_kind)
    bands = tuple(spectra.ranges) if spectra else RGB
    network = create_network(name, len(dataset.classes), options, bands)
    look_alikes, healthy = class_roles(settings, dataset, same_kind)
    card = Card(
        task=task,
        architecture=name,
        options=options,
        classes=dataset.classes,
        look_alikes=look_alikes,
        healthy=healthy,
        bands=bands,
        spectra=spectra,
        resolution=resolution,
        scale=sizes.scale,
        long_side=sizes.long_side,
        chip=sizes.chip,
        box_pixels=sizes.box_pixels,
        strides=network.strides,
        multiple=network.multiple,
        threshold=0.25 if dataset.kind.gives_boxes else 0.5,
        credit=f"{settings.credit} {start.card.credit if start else ''}".strip(),
        notes=settings.notes,
    )
    if same_kind and (adapts or _has_same_job(same_kind, card)):
        card = adapting.inherit(card, same_kind.card, train)
    teacher = load_model(settings.teacher) if settings.teacher else None
    if teacher:
        teacher.require_own()
        _check_teacher(teacher, card)
    pretrained = None if start or settings.scratch else _pretrained(name, options)
    if settings.weights and not pretrained:
        raise WiltwatchError(f"This {name} has no pretrained backbone. Leave out --weights.")
    if settings.weights and not Path(settings.weights).is_file():
        raise WiltwatchError(f"{settings.weights} does not exist. Check --weights.")
    return TrainingPlan(
        card=card,
        schedule=_schedule(settings, dataset, card, start, pretrained, adapts),
        crop=round_up(sizes.crop, network.multiple),
        box_loss=settings.box_loss and settings.box_loss.lower(),
        balance=settings.balance,
        augmentation=settings.augmentation,
        start=start,
        pretrained_backbone=pretrained,
        weights=Path(settings.weights) if settings.weights else None,
        teacher=teacher,
        validates=count_labels(dataset.splits.get("val", [])) >= FEWEST_VAL_LABELS,
    )


def _with_recipe(settings: TrainSettings) -> TrainSettings:
    if settings.recipe is None:
        return settings
    if settings.recipe.lower() not in RECIPES:
        raise WiltwatchError(f"There is no recipe {settings.recipe!r}. Use {', '.join(RECIPES)}.")
    recipe = RECIPES[settings.recipe.lower()]
    fill = {key: value for key, value in recipe.items() if getattr(settings, key) is None}
    if settings.epochs or settings.steps:
        fill |= {"epochs": settings.epochs, "steps": settings.steps}
    if (settings.architecture or recipe["architecture"]).lower() == recipe["architecture"]:
        fill["options"] = recipe["options"] | settings.options
    return replace(settings, **fill)


def _network_choice(
    settings: TrainSettings, dataset: Dataset
) -> tuple[Model | None, str, dict[str, Any]]:
    """Return the model to start from, and the architecture with its options.

    A model of another task lends only its backbone.
    """
    named = {key: getattr(settings, key) for key in ("attention", "backbone")}
    options = settings.options | {key: value for key, value in named.items() if value}
    start = load_model(settings.start) if settings.start else None
    if start:
        start.require_own()
    alike = start is not None and start.card.task == dataset.task
    usual = start.card.architecture if start and alike else dataset.kind.architecture
    chosen = find_architecture(settings.architecture or usual)
    if chosen.task != dataset.task:
        raise WiltwatchError(
            f"{chosen.name} learns from {KINDS[chosen.task].labels}, but {dataset.root} has "
            f"{dataset.kind.labels}. Use --arch {dataset.kind.architecture}, or see "
            "`wiltwatch models`."
        )
    name = chosen.name
    if not (start or settings.scratch or settings.weights or "backbone" in options):
        start = load_model(_BUNDLED_STARTS[name]) if name in _BUNDLED_STARTS else None
    if start is None:
        return None, name, options
    if start.card.task != dataset.task:
        lent = {key: value for key, value in start.card.options.items() if key == "backbone"}
        return start, name, lent | options
    if name != start.card.architecture:
        raise WiltwatchError(
            f"{start.folder} is a {usual} model, so it cannot start a {name}. Leave out --arch "
            "or --from."
        )
    return start, name, start.card.options | options


def _pretrained(name: str, options: dict[str, Any]) -> str | None:
    if name not in _BUNDLED_STARTS:
        return find_architecture(name).pretrained
    backbone = options.get("backbone") or load_model(_BUNDLED_STARTS[name]).card.options["backbone"]
    return None if backbone == PLAIN else backbone


def _has_same_job(start: Model | None, card: Card) -> bool:
    """Tell whether the starting model has the card's task, classes and bands."""
    same = ("task", "classes", "bands")
    return start is not None and all(getattr(start.card, k) == getattr(card, k) for k in same)


def _schedule(
    settings: TrainSettings,
    dataset: Dataset,
    card: Card,
    start: Model | None,
    pretrained: str | None,
    adapts: bool,
) -> Schedule:
    train = dataset.splits["train"]
    adapts = adapts and not card.spectra
    gentle = adapts or (_has_same_job(start, card) and len(train) < FEW_PICTURES)
    trainer = card.kind.load("trainer")
    batch = 24 if card.architecture == "mobile" else trainer.usual_batch
    batch = settings.batch or (adapting.BATCH if adapts else batch)
    epoch = len(train) / batch
    usual = trainer.usual_steps(epoch, start is not None, pretrained is not None)
    usual = adapting.STEPS if adapts else usual
    optimizer = (settings.optimizer or "adamw").lower()
    rate, decay = _BY_OPTIMIZER[optimizer]
    if card.kind.per_picture and card.architecture not in _BUNDLED_STARTS:
        rate /= 4  # some of these have no batch norm
    if gentle:
        rate /= 3 if adapts else 10
    return Schedule(
        steps=settings.steps or math.ceil(settings.epochs * epoch if settings.epochs else usual),
        batch=batch,
        optimizer=optimizer,
        rate=settings.rate or rate,
        momentum=settings.momentum or 0.9,
        weight_decay=decay if settings.weight_decay is None else settings.weight_decay,
        schedule=(settings.schedule or "cosine").lower(),
        patience=settings.patience,
        seed=settings.seed,
        gentle=gentle,
        share=adapting.SHARE if adapts else 1,
    )


def _check_teacher(teacher: Model, card: Card) -> None:
    if card.architecture.startswith("yolov5s"):
        raise WiltwatchError(f"{card.architecture} cannot learn from a teacher. Leave it out.")
    shared = card.kind.load("trainer").teacher_shares
    for name in (shared, "classes", "scale", "long_side", "bands", "spectra"):
        if getattr(teacher.card, name) != getattr(card, name):
            raise WiltwatchError(
                f"The teacher {teacher.folder} has {name} {getattr(teacher.card, name)}, but this "
                f"run has {getattr(card, name)}. Train the teacher on the same data and scale."
            )
