"""A run's first weights: another model's, a pretrained backbone's, or random ones."""

import torch
from torch import Tensor, nn

from wiltwatch.datasets.classes import class_key
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.spectral.names import RGB
from wiltwatch.inference.card import Card, Model
from wiltwatch.inference.engines.pytorch import load_network
from wiltwatch.networks.catalogue import create_network
from wiltwatch.networks.inputs import change_bands, first_convolution
from wiltwatch.training.plan import TrainingPlan
from wiltwatch.training.pretrained import pretrained_weights


def first_network(plan: TrainingPlan) -> nn.Module:
    """Build the plan's network, seeded, with the weights that it starts from."""
    card, start = plan.card, plan.start
    known = start.card.bands if start else RGB if plan.pretrained_backbone else card.bands
    torch.manual_seed(plan.schedule.seed)
    network = create_network(card.architecture, len(card.classes), card.options, known)
    if start and start.card.task == card.task:
        _transfer(start, network, card)
    elif start:
        _load_backbone(network, _backbone(load_network(start)).state_dict(), start.folder)
    elif name := plan.pretrained_backbone:
        _load_backbone(network, pretrained_weights(name, plan.weights), plan.weights or name)
    change_bands(network, known, card.bands)
    if not start and not plan.pretrained_backbone and card.spectra:
        first_convolution(network).reset_parameters()
    return network


def _backbone(network: nn.Module) -> nn.Module:
    backbone = network.get_submodule("backbone")
    return getattr(backbone, "model", backbone)


def _load_backbone(network: nn.Module, weights: dict[str, Tensor], source: object) -> None:
    """Load a backbone's weights. Every convolution needs its own; batch norms may lack theirs."""
    backbone = _backbone(network)
    own = backbone.state_dict()
    fitting = {
        n: weights[n] for n, t in own.items() if n in weights and weights[n].shape == t.shape
    }
    if missing := [name for name, t in own.items() if t.ndim > 1 and name not in fitting]:
        raise WiltwatchError(
            f"{source} has no weights that fit this backbone's {missing[0]}. Give the weights of "
            "the same network, name another with --backbone, or add --scratch."
        )
    backbone.load_state_dict(fitting, strict=False)


def _transfer(start: Model, network: nn.Module, card: Card) -> None:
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
