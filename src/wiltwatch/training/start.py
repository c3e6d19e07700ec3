"""A run's first weights: another model's, a pretrained backbone's, or random ones."""

import os

import timm
import torch
from torch import Tensor

from wiltwatch.datasets.classes import class_key
from wiltwatch.errors import WiltwatchError
from wiltwatch.inference.card import Card, Model
from wiltwatch.inference.torch_engine import load_network
from wiltwatch.networks.catalogue import create_network
from wiltwatch.networks.detector import Detector
from wiltwatch.training.plan import Plan


def first_network(plan: Plan) -> Detector:
    """Build the plan's network, seeded, with the weights that it starts from."""
    card = plan.card
    torch.manual_seed(plan.schedule.seed)
    network = create_network(card.architecture, len(card.classes), card.options)
    if plan.start:
        _transfer(plan.start, network, card)
    elif plan.pretrained_backbone:
        weights = _download(plan.pretrained_backbone)
        backbone = network.get_submodule("backbone.model")
        backbone.load_state_dict({name: weights[name] for name in backbone.state_dict()})
    return network


def _transfer(start: Model, network: Detector, card: Card) -> None:
    """Copy every tensor that fits. Classes carry over by name; a new one starts near their mean."""
    old, new = load_network(start).state_dict(), network.state_dict()
    count = len(card.classes)
    wider = create_network(card.architecture, count + 1, card.options).state_dict()
    known = {class_key(name): i for i, name in enumerate(start.card.classes)}
    sources = [known.get(class_key(name), len(known)) for name in card.classes]
    copied = 0
    for name, tensor in new.items():
        if name not in old or old[name].shape[1:] != tensor.shape[1:]:
            continue
        # A class layer has one group of outputs for each anchor, with the classes last.
        groups = len(wider[name]) - len(tensor) if tensor.ndim else 0
        if groups and len(old[name]) - len(tensor) == groups * (len(known) - count):
            before = old[name].unflatten(0, (groups, -1))
            others, classes = before[:, : -len(known)], before[:, -len(known) :]
            tensor.copy_(torch.cat([others, _class_rows(classes, sources)], dim=1).flatten(0, 1))
        elif old[name].shape == tensor.shape:
            tensor.copy_(old[name])
        else:
            continue
        copied += 1
    if copied < len(old) / 2:
        raise WiltwatchError(
            f"The weights of {start.folder} do not fit a network with options {card.options}. "
            "Keep its backbone and width, or add --scratch in place of --from."
        )


def _class_rows(known: Tensor, sources: list[int]) -> Tensor:
    """Pick (groups, classes, ...) rows; a source past the last means a new class."""
    rows = torch.cat([known, known.mean(dim=1, keepdim=True)], dim=1)[:, sources]
    if len(sources) > 1 and known.ndim > 2:
        # Classes with equal weights give the layers below no signal to tell them apart.
        new = torch.tensor(sources) == known.shape[1]
        rows[:, new] += torch.randn_like(rows[:, new]) * known.std()
    return rows


def _download(backbone: str) -> dict[str, Tensor]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        return timm.create_model(backbone, pretrained=True).state_dict()
    except (OSError, RuntimeError, ValueError) as error:
        raise WiltwatchError(
            f"The pretrained weights of {backbone} could not be had ({error}). Leave out "
            "--backbone to start from the bundled model, set HF_ENDPOINT to a mirror, or add "
            "--scratch."
        ) from error
