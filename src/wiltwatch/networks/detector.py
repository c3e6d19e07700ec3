"""What every detection network takes and gives."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class CellPredictions(NamedTuple):
    """One prediction for each cell of the maps of `Detector.strides`, row by row."""

    logits: Tensor
    """(batch, cells, classes)."""
    distances: Tensor
    """(batch, cells, 4): pixels from the cell's centre to the left, top, right and bottom."""

    def scores(self) -> Tensor:
        """Return (batch, cells, classes) from 0 to 1."""
        return self.logits.sigmoid()


class Detector(nn.Module):
    """Maps (batch, bands, height, width) from 0 to 255 to `CellPredictions`.

    Distances rather than corners come out, so that 16-bit engines lose no precision far from a
    window's origin.
    """

    strides: tuple[int, ...]
    """The stride of each prediction map."""
    multiple: int
    """The height and width of the input are multiples of this."""


def flatten_maps(maps: list[Tensor]) -> Tensor:
    """Join (batch, channels, rows, columns) maps into (batch, cells, channels)."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1)
