"""The processes that `torchrun` starts for one run. Without it, a team has one member."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from wiltwatch.errors import WiltwatchError


@dataclass(frozen=True)
class Team:
    """The processes of one run. Each takes a share of every batch; the first writes files."""

    device: torch.device
    rank: int = 0
    size: int = 1

    def share(self, first: int, batch: int) -> range:
        """Return the numbers of this member's crops, in a batch that begins at `first`."""
        return range(first + self.rank, first + batch, self.size)

    def joined(self, network: nn.Module) -> nn.Module:
        """Return the network with its gradients averaged over the team."""
        if self.size == 1:
            return network
        return nn.parallel.DistributedDataParallel(network, static_graph=True)

    def mean(self, values: Tensor) -> Tensor:
        """Average over the team, so that all members decide alike."""
        if self.size == 1:
            return values
        total = values.to(self.device, copy=True)
        distributed.all_reduce(total)
        return total / self.size

    def wait(self) -> None:
        """Return once every member has come this far."""
        self.mean(torch.zeros(())).item()


def team_size() -> int:
    """Return how many processes torchrun has started, or 1 without it."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "TORCHELASTIC_RUN_ID" in os.environ else 1


@contextmanager
def join_team(device: torch.device, batch: int) -> Iterator[Team]:
    """Connect to the other processes that torchrun started, each on its own card."""
    size = team_size()
    if size == 1:
        yield Team(device)
        return
    if batch < 2 * size:
        raise WiltwatchError(f"{size} processes share each batch. Give --batch {2 * size} or more.")
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        if device.index >= torch.cuda.device_count():
            raise WiltwatchError("There are more processes than cards. Use --nproc-per-node gpu.")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()
