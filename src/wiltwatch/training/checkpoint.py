"""The state of a run, saved as tensors and JSON so that resuming unpickles nothing."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from wiltwatch.core.files import staged_file
from wiltwatch.errors import WiltwatchError


class State:
    """Everything that changes during a run."""

    def __init__(
        self,
        network: nn.Module,
        average: nn.Module,
        optimizer: torch.optim.Optimizer,
        scaler: torch.amp.GradScaler,
    ) -> None:
        self.network, self.average, self.optimizer, self.scaler = (
            network,
            average,
            optimizer,
            scaler,
        )
        self.step, self.seconds = 0, 0.0
        self.losses = torch.zeros((), device=next(network.parameters()).device)
        """Summed since the last validation."""
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}

    def note(self, scores: dict[str, float]) -> None:
        """Record a validation of the averaged weights, and keep them if they are the best yet.

        With no scores, the latest weights are kept.
        """
        steps = max(1, self.step - (self.history[-1]["step"] if self.history else 0))
        row = {"step": self.step, "seconds": self.seconds, "loss": self.losses.item() / steps}
        fitness = sum(scores.values()) / len(scores) if scores else 0.0
        self.history.append(row | scores | {"fitness": fitness})
        self.losses.zero_()
        if self.best_step() == self.step:
            self.best = plain_tensors(self.average.state_dict())

    def best_step(self) -> float:
        """Return the step of the best validation; a tie goes to the later."""
        return max(reversed(self.history), key=lambda row: row["fitness"])["step"]

    def stale(self) -> int:
        """Return how many validations have passed since the best that training has reached."""
        latest_first = [row["fitness"] for row in reversed(self.history) if row["step"]]
        return latest_first.index(max(latest_first)) if latest_first else 0

    def label(self) -> str:
        """Return words for a progress bar."""
        latest = list(self.history[-1].items())[3:-1] if self.history else []
        return "Training" + "".join(f", {name} {value:.1%}" for name, value in latest)

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        parts = {
            "network": self.network.state_dict(),
            "average": self.average.state_dict(),
            "best": self.best,
            "run": {"losses": self.losses},
            **{str(index): kept for index, kept in self.optimizer.state_dict()["state"].items()},
        }
        flat = {
            f"{part}/{name}": t for part, tensors in parts.items() for name, t in tensors.items()
        }
        figures = json.dumps([self.step, self.seconds, self.history, self.scaler.state_dict()])
        with staged_file(path) as staged:
            staged.write_bytes(save(plain_tensors(flat), {"figures": figures}))

    def load(self, path: Path) -> None:
        """Restore the state from a checkpoint."""
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(path, "pt") as file:
                self.step, self.seconds, self.history, scale = json.loads(
                    file.metadata()["figures"]
                )
                for key in file.keys():  # noqa: SIM118 (it is not a mapping)
                    part, _, name = key.partition("/")
                    parts[part][name] = file.get_tensor(key).clone()
            self.network.load_state_dict(parts["network"])
            self.average.load_state_dict(parts["average"])
        except (SafetensorError, RuntimeError, KeyError, TypeError, ValueError) as error:
            raise WiltwatchError(f"{path} is damaged. Remove it to start again.") from error
        self.best = parts["best"]
        self.losses.copy_(parts["run"]["losses"])
        if scale:
            self.scaler.load_state_dict(scale)
        # Fused optimisers need their state laid out in memory as its parameter is.
        tensors = [tensor for group in self.optimizer.param_groups for tensor in group["params"]]
        kept = {
            index: {
                name: torch.empty_like(tensor).copy_(saved) if saved.ndim else saved
                for name, saved in parts[str(index)].items()
            }
            for index, tensor in enumerate(tensors)
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": kept})


def plain_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return contiguous copies on the CPU, as safetensors stores them."""
    return {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
