"""SqueezeNet 1.1, and the satellite paper's two changes to it.

Layers have torchvision's names, so that its ImageNet weights load.
"""

from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from wiltwatch.networks.blocks import choose
from wiltwatch.networks.classifiers import Classifier

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky-relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "tanh": nn.Tanh,
}
_FIRES = {2: 3, 3: 4, 4: 6, 5: 7, 6: 9, 7: 10, 8: 11, 9: 12}
"""Each module's number in the papers, and its place in torchvision."""
_POOLS = (2, 5, 8)
_LAST_TWO = (8, 9)


class Fire(nn.Module):
    """A 1x1 squeeze, then 1x1 and 3x3 expansions side by side.

    With `groups` it is a Slim module: the 3x3 expansion is grouped, and the squeeze is left linear
    so that the module has a single nonlinearity.
    """

    def __init__(
        self,
        inputs: int,
        squeeze: int,
        activation: nn.Module,
        *,
        bypass: bool = False,
        norm: bool = False,
        dropout: bool = False,
        groups: int | None = None,
    ) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(inputs, squeeze, 1)
        self.expand1x1 = nn.Conv2d(squeeze, 4 * squeeze, 1)
        self.expand3x3 = nn.Conv2d(squeeze, 4 * squeeze, 3, padding=1, groups=groups or 1)
        self.inner = nn.Identity() if groups else activation
        self.norm = nn.BatchNorm2d(8 * squeeze) if norm else nn.Identity()
        self.drop = nn.Dropout(0.2) if dropout else nn.Identity()
        self.activation, self.bypass = activation, bypass

    def forward(self, features: Tensor) -> Tensor:
        narrow = self.inner(self.squeeze(features))
        wide = torch.cat([self.expand1x1(narrow), self.expand3x3(narrow)], dim=1)
        wide = self.drop(self.activation(self.norm(wide)))
        return features + wide if self.bypass else wide


class SqueezeNet(Classifier):
    """SqueezeNet 1.1, without shortcuts."""

    def __init__(self, classes: int, activation: str = "relu", size: int = 227) -> None:
        super().__init__(size)
        self._build(classes, activation)

    def _build(
        self,
        classes: int,
        activation: str,
        pruned: tuple[int, ...] = (),
        bypass: bool = False,
        norm: bool = False,
        dropout: bool = False,
        groups: int | None = None,
    ) -> None:
        make = ACTIVATIONS[choose("activation", activation.replace("_", "-"), ACTIVATIONS)]
        layers: dict[int, nn.Module] = {0: nn.Conv2d(3, 64, 3, 2), 1: make()}
        layers |= {place: nn.MaxPool2d(3, 2, ceil_mode=True) for place in _POOLS}
        inputs = 64
        for number, place in _FIRES.items():
            squeeze = 16 * (number // 2)
            if number not in pruned:  # only odd modules are pruned, and they keep their width
                layers[place] = Fire(
                    inputs,
                    squeeze,
                    make(),
                    bypass=bypass and number % 2 == 1,
                    norm=norm and number in _LAST_TWO,
                    dropout=dropout and number == 8,
                    groups=groups,
                )
            inputs = 8 * squeeze
        features = nn.Sequential(OrderedDict((str(p), layers[p]) for p in sorted(layers)))
        for layer in features.modules():
            if isinstance(layer, nn.Conv2d):
                linear = bool(groups) and layer.in_channels > layer.out_channels
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear" if linear else "relu")
                nn.init.zeros_(layer.get_parameter("bias"))
        self.backbone = nn.Sequential(OrderedDict(features=features))
        last = nn.Conv2d(inputs, classes, 1)
        nn.init.normal_(last.weight, std=0.01)
        nn.init.ones_(last.get_parameter("bias"))  # or the ReLU could silence a class for good
        self.head = nn.Sequential(
            nn.Dropout(0.5), last, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
        )


class BypassSqueezeNet(SqueezeNet):
    """SqueezeNet with identity shortcuts around the odd modules.

    Args:
        norm: The paper's strategy A, batch norm in Fire8 and Fire9.
        prune: Its B, which removes Fire3 and Fire5.
        dropout: Its C, a further dropout, here after Fire8.
    """

    def __init__(
        self,
        classes: int,
        activation: str = "relu",
        norm: bool = True,
        prune: bool = True,
        dropout: bool = True,
        size: int = 227,
    ) -> None:
        Classifier.__init__(self, size)
        self._build(classes, activation, (3, 5) if prune else (), True, norm, dropout)


class SlimSqueezeNet(SqueezeNet):
    """Slim modules 2, 4, 6, 8 and 9, with batch norm in the last two and dropout in Slim8."""

    def __init__(
        self, classes: int, activation: str = "relu", groups: int = 2, size: int = 227
    ) -> None:
        Classifier.__init__(self, size)
        self._build(classes, activation, (3, 5, 7), False, True, True, groups)
