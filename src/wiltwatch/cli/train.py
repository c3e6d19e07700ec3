"""`wiltwatch train`, and the training options that `compare` shares."""

import inspect
import os
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from wiltwatch.cli.evaluate import print_scores
from wiltwatch.cli.shared import (
    BandNames,
    JsonFlag,
    PictureResolution,
    names,
    pairs,
    print_json,
    progress_bar,
)
from wiltwatch.errors import WiltwatchError
from wiltwatch.training.settings import Augmentation, TrainSettings

Name = str | None
Count = int | None
Number = float | None


def _settings(
    arch: Annotated[Name, Option(help="See `wiltwatch models`, or a timm classifier.")] = None,
    attention: Annotated[
        Name, Option(help="se, ca, eca, cbam, simam, bot3, hybrid, mga, none.")
    ] = None,
    backbone: Annotated[
        Name, Option(help="A timm network to download; plain for U-Net's own.")
    ] = None,
    weights: Annotated[
        Name, Option(metavar="FILE", help="The pretrained weights, on disk.")
    ] = None,
    bands: BandNames = None,
    inputs: Annotated[
        Name, Option(metavar="NAMES", help="Bands and indices to take, as in nir,red,green,ndvi.")
    ] = None,
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An option of the architecture.")
    ] = None,
    recipe: Annotated[Name, Option(help="A paper's settings; see `wiltwatch models`.")] = None,
    start: Annotated[Name, Option("--from", metavar="MODEL", help="A model to fine-tune.")] = None,
    scratch: Annotated[bool, Option("--scratch", help="Start from random weights.")] = False,
    teacher: Annotated[Name, Option(metavar="MODEL", help="A larger model to imitate.")] = None,
    look_alike: Annotated[
        list[str] | None, Option(metavar="CLASS", help="A class to learn but leave out of surveys.")
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="A diseased class; the rest are look-alikes."),
    ] = None,
    healthy: Annotated[
        list[str] | None, Option(metavar="CLASS", help="A class of healthy trees or forest.")
    ] = None,
    balance: Annotated[bool, Option(help="Draw the classes of chips equally often.")] = True,
    resolution: PictureResolution = None,
    scale: Annotated[Number, Option(help="Resize pictures by this for the network.")] = None,
    crop: Annotated[Count, Option(help="The side of a training crop, after resizing.")] = None,
    batch: Annotated[Count, Option(help="Crops in a step.")] = None,
    epochs: Annotated[Count, Option(help="Length of the run, in crops for each picture.")] = None,
    steps: Annotated[Count, Option(help="Length of the run, in steps.")] = None,
    optimizer: Annotated[Name, Option(help="adamw (default), adam or sgd.")] = None,
    rate: Annotated[Number, Option(help="The highest learning rate.")] = None,
    momentum: Annotated[Number, Option(help="SGD's momentum, or Adam's first beta.")] = None,
    weight_decay: Annotated[Number, Option(help="By default, what suits the optimizer.")] = None,
    schedule: Annotated[Name, Option(help="cosine (default), step, halving or constant.")] = None,
    box_loss: Annotated[Name, Option(help="ciou or giou.")] = None,
    augment: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A strength, as in mosaic=0.5.")
    ] = None,
    patience: Annotated[
        int, Option(help="Stop after this many validations without a gain; 0 for never.")
    ] = TrainSettings.patience,
    seed: Annotated[int, Option(help="The same seed repeats a run.")] = 0,
    device: Annotated[Name, Option(help="cpu or cuda; by default a GPU if there is one.")] = None,
    mixed_precision: Annotated[bool, Option(help="Use 16 bits where that is faster.")] = True,
    credit: Annotated[str, Option(help="The data's source and terms, for the card.")] = "",
) -> TrainSettings:
    strengths, known = pairs(augment), [column.name for column in fields(Augmentation)]
    if not strengths.keys() <= set(known):
        raise WiltwatchError(f"--augment takes {', '.join(known)}.")
    return TrainSettings(
        architecture=arch, attention=attention, backbone=backbone, options=pairs(option),
        recipe=recipe, start=start, scratch=scratch, teacher=teacher,
        look_alikes=tuple(look_alike or ()), resolution=resolution, scale=scale, crop=crop,
        batch=batch, epochs=epochs, steps=steps, optimizer=optimizer, rate=rate, momentum=momentum,
        weight_decay=weight_decay, schedule=schedule, box_loss=box_loss, patience=patience,
        seed=seed, augmentation=Augmentation(**strengths), device=device,
        mixed_precision=mixed_precision, credit=credit, weights=weights, balance=balance,
        bands=names(bands), inputs=names(inputs), targets=tuple(target or ()),
        healthy=tuple(healthy or ()),
    )  # fmt: skip


def takes_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the training options in place of its `settings` parameter.

    An option that the command defines itself is left to it.
    """
    own = inspect.signature(command).parameters
    shared = {n: p for n, p in inspect.signature(_settings).parameters.items() if n not in own}

    @wraps(command)
    def with_settings(**given: Any) -> None:
        command(settings=_settings(**{name: given.pop(name) for name in shared}), **given)

    parameters = [p for name, p in {**own, **shared}.items() if name != "settings"]
    with_settings.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_settings.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_settings


@takes_settings
def train(
    dataset: Annotated[Path, Argument(help="Pictures with boxes, masks or classes.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="A new folder.")],
    settings: TrainSettings,
    json: JsonFlag = False,
) -> None:
    """Train a model on your own labels. Repeat the command to resume a stopped run.

    \b
    Example:
      wiltwatch train my-tiles -o my-model --resolution 0.05
    """
    from wiltwatch.api.train import train_model

    with progress_bar() as progress:
        model = train_model(dataset, output, settings, progress=progress)
    if os.environ.get("RANK", "0") != "0":  # under torchrun, one process speaks
        return
    if json:
        print_json({"folder": output, **model.card.scores, "training": model.card.training})
        return
    if model.card.scores:
        print_scores(model.card.scores["val"])
    print(f"Use it with: --model {output}")
