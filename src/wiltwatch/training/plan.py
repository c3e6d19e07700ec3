"""Settings made definite for one data set."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wiltwatch.boxes import areas
from wiltwatch.datasets.classes import class_key
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import Card, Model, load_model
from wiltwatch.inference.tiling import round_up
from wiltwatch.networks.catalogue import DEFAULT_ARCHITECTURE, create_network, find_architecture
from wiltwatch.training.anchors import fit_anchors
from wiltwatch.training.recipes import RECIPES
from wiltwatch.training.settings import Augmentation, TrainSettings

SMALL_BOX = 10
"""Pictures are shrunk until the smallest twentieth of their boxes are about this many pixels."""
SMALLEST_PICTURE = 304
"""Pictures of unknown ground resolution may be close-ups, and keep this long a side."""
LARGE_BOX = 96
"""`mobile` gets its coarser heads if the largest twentieth of the boxes exceed this."""
FEW_PICTURES = 300
"""With fewer, a model that already knows the classes would forget more than it learns."""
_SCALES = np.array([1, 3 / 4, 1 / 2, 3 / 8, 1 / 3, 1 / 4, 1 / 5, 1 / 6, 1 / 8, 1 / 12, 1 / 16])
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
    """Keep the batch norms' statistics, and learn slowly by default."""


@dataclass(frozen=True)
class Plan:
    """A run with nothing left open. The card still lacks its threshold and scores."""

    card: Card
    schedule: Schedule
    crop: int
    box_loss: str | None
    augmentation: Augmentation
    start: Model | None
    pretrained_backbone: str | None
    teacher: Model | None


def make_plan(settings: TrainSettings, dataset: Dataset) -> Plan:
    """Fill in what the user left open. `dataset` has a train split with boxes."""
    settings = _with_recipe(settings)
    start, name, options = _network_choice(settings)
    teacher = load_model(settings.teacher) if settings.teacher else None
    light, train = name == DEFAULT_ARCHITECTURE, dataset.splits["train"]
    resolution = settings.resolution or dataset.resolution
    scale, long_side = _input_size(train, settings.scale, resolution, detail=1 if light else 2)
    if start and not settings.scale and not long_side:
        # The start has learnt its plants at its own scale: keep that unless it is far off.
        inherited = start.card.picture_scale(train[0].width, train[0].height, resolution)
        if scale / 1.6 <= inherited <= min(1.6 * scale, 1):
            scale = inherited
    factors = [long_side / max(s.width, s.height) if long_side else scale for s in train]
    boxes = np.vstack([sample.boxes * k for sample, k in zip(train, factors, strict=True)])
    sizes = np.percentile(np.sqrt(areas(boxes)), [5, 50, 95])
    if name == "yolov5s-hybrid" and "anchors" not in options:
        options["anchors"] = fit_anchors(boxes[:, 2:] - boxes[:, :2])
    if light and sizes[2] > LARGE_BOX:
        options.setdefault("large", True)
    network = create_network(name, len(dataset.classes), options)
    longest = max(max(s.width, s.height) * k for s, k in zip(train, factors, strict=True))
    crop = settings.crop or max(64, min(max(128 if light else 256, 3 * sizes[2]), longest, 640))
    card = Card(
        architecture=name,
        options=options,
        classes=dataset.classes,
        look_alikes=_look_alikes(settings, dataset, start),
        resolution=resolution,
        scale=scale,
        long_side=long_side,
        box_pixels=tuple((sizes / scale).astype(float).round(2).tolist()),
        strides=network.strides,
        multiple=network.multiple,
        credit=f"{settings.credit} {start.card.credit if start else ''}".strip(),
        notes=settings.notes,
    )
    if teacher:
        _check_teacher(teacher, card)
    pretrained = options.get("backbone") if light and not (start or settings.scratch) else None
    return Plan(
        card=card,
        schedule=_schedule(settings, len(train), light, start, dataset.classes),
        crop=round_up(crop, network.multiple),
        box_loss=settings.box_loss and settings.box_loss.lower(),
        augmentation=settings.augmentation,
        start=start,
        pretrained_backbone=pretrained,
        teacher=teacher,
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


def _network_choice(settings: TrainSettings) -> tuple[Model | None, str, dict[str, Any]]:
    """Return the model to start from, and the architecture with its options."""
    named = {key: getattr(settings, key) for key in ("attention", "backbone")}
    options = settings.options | {key: value for key, value in named.items() if value}
    start = load_model(settings.start) if settings.start else None
    usual = start.card.architecture if start else DEFAULT_ARCHITECTURE
    name = find_architecture(settings.architecture or usual).name
    if start is None and name == usual and not settings.scratch and "backbone" not in options:
        start = load_model()
    if start is None:
        return None, name, options
    if name != usual:
        raise WiltwatchError(
            f"{start.folder} is a {usual} model, so it cannot start a {name}. Leave out --arch "
            "or --from."
        )
    return start, name, start.card.options | options


def _input_size(
    train: list[Sample], scale: float | None, resolution: float | None, detail: int
) -> tuple[float, int | None]:
    """Return the card's `scale` and `long_side`.

    Pictures of many sizes and no ground resolution are photographs, and get one long side.
    """
    sides = np.array([max(sample.width, sample.height) for sample in train])
    short, usual, long = np.percentile(sides, [10, 50, 90])
    photos = resolution is None and long > 1.2 * short
    if scale is None:
        alike = usual / sides if photos else np.ones(len(train))
        sizes = np.concatenate(
            [np.sqrt(areas(s.boxes)) * k for s, k in zip(train, alike, strict=True)]
        )
        wanted = max(
            SMALL_BOX / np.percentile(sizes, 5), 0 if resolution else SMALLEST_PICTURE / usual
        )
        scale = float(_SCALES[np.abs(np.log(_SCALES / (detail * wanted))).argmin()])
    return scale, min(round_up(usual * scale, 32), 2048) if photos else None


def _schedule(
    settings: TrainSettings, pictures: int, light: bool, start: Model | None, classes: list[str]
) -> Schedule:
    gentle = start is not None and start.card.classes == classes and pictures < FEW_PICTURES
    batch = settings.batch or (24 if light else 16)
    epoch = pictures / batch
    usual = np.clip(100 * epoch, 1000, 5000) if start else np.clip(300 * epoch, 3000, 30_000)
    optimizer = (settings.optimizer or "adamw").lower()
    rate, decay = _BY_OPTIMIZER[optimizer]
    return Schedule(
        steps=settings.steps or math.ceil(settings.epochs * epoch if settings.epochs else usual),
        batch=batch,
        optimizer=optimizer,
        rate=settings.rate or (rate / 10 if gentle else rate),
        momentum=settings.momentum or 0.9,
        weight_decay=decay if settings.weight_decay is None else settings.weight_decay,
        schedule=(settings.schedule or "cosine").lower(),
        patience=settings.patience,
        seed=settings.seed,
        gentle=gentle,
    )


def _look_alikes(settings: TrainSettings, dataset: Dataset, start: Model | None) -> list[str]:
    names = {class_key(name): name for name in dataset.classes}
    asked = {class_key(name) for name in settings.look_alikes}
    if start and not asked and start.card.classes == dataset.classes:
        return start.card.look_alikes
    if not asked < names.keys():
        raise WiltwatchError(
            f"The look-alikes ({', '.join(settings.look_alikes)}) must be some, but not all, of "
            f"the classes in {dataset.root}: {', '.join(dataset.classes)}."
        )
    return [name for key, name in names.items() if key in asked]


def _check_teacher(teacher: Model, card: Card) -> None:
    if card.architecture.startswith("yolov5s"):
        raise WiltwatchError(f"{card.architecture} cannot learn from a teacher. Leave it out.")
    for name in ("architecture", "classes", "scale", "long_side"):
        if getattr(teacher.card, name) != getattr(card, name):
            raise WiltwatchError(
                f"The teacher {teacher.folder} has {name} {getattr(teacher.card, name)}, but this "
                f"run has {getattr(card, name)}. Train the teacher on the same data and scale."
            )
