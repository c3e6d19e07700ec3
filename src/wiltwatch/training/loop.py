"""The training loop. It knows nothing of boxes: a `Task` supplies the loss and the score."""

import copy
import math
import time
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from wiltwatch.errors import WiltwatchError
from wiltwatch.progress import Progress
from wiltwatch.training.checkpoint import State
from wiltwatch.training.device import keep_wide_depthwise_in_float
from wiltwatch.training.plan import Schedule
from wiltwatch.training.recipes import STEP_DROPS

VALIDATIONS = 20
FEWEST_STEPS_BETWEEN = 25
CHECKPOINT_SECONDS = 30
MAX_GRADIENT = 10.0


class Task(Protocol):
    """A kind of model with its data."""

    device: torch.device
    half: torch.dtype | None
    starts_usable: bool
    """Whether the first weights already do this task, so that training must beat them."""

    def loss(self, network: nn.Module, rng: np.random.Generator, batch: int) -> Tensor:
        """Draw an augmented batch with `rng`, and return the network's loss on it."""

    def validate(self, network: nn.Module) -> dict[str, float]:
        """Return scores on the validation data. Their mean decides which weights are best."""


def fit(
    network: nn.Module, task: Task, schedule: Schedule, checkpoint: Path, progress: Progress
) -> State:
    """Train, from the checkpoint if there is one. The result's `best` holds the weights to keep."""
    network.to(task.device).to(memory_format=torch.channels_last)
    average = copy.deepcopy(network).eval().requires_grad_(False)
    if task.device.type == "cpu" and task.half:
        keep_wide_depthwise_in_float(network)
    scaler = torch.amp.GradScaler(task.device.type, enabled=task.half == torch.float16)
    state = State(network, average, _optimizer(network, schedule), scaler)
    if checkpoint.exists():
        state.load(checkpoint)
    elif task.starts_usable:
        state.losses += task.loss(average, np.random.default_rng(schedule.seed), schedule.batch)
        state.note(task.validate(average))
    live, averaged = (
        [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
        for module in (network, average)
    )
    between = max(FEWEST_STEPS_BETWEEN, math.ceil(schedule.steps / VALIDATIONS))
    saved, began = time.monotonic(), time.monotonic() - state.seconds
    for layer in network.modules():
        layer.training = not (schedule.gentle and isinstance(layer, nn.BatchNorm2d))
    while state.step < schedule.steps and not 0 < schedule.patience <= state.stale():
        for group in state.optimizer.param_groups:
            group["lr"] = rate_at(state.step, schedule)
        loss = task.loss(
            network, np.random.default_rng([schedule.seed, state.step]), schedule.batch
        )
        state.optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(state.optimizer)
        nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT, foreach=True)
        scaler.step(state.optimizer)
        scaler.update()
        # The average spans about a tenth of the steps so far.
        torch._foreach_lerp_(averaged, live, 9 / (9 + state.step))
        state.losses += loss.detach()
        state.step += 1
        validating = state.step % between == 0 or state.step == schedule.steps
        if validating:
            if not state.losses.isfinite():
                checkpoint.unlink(missing_ok=True)
                raise WiltwatchError(f"Training diverged by step {state.step}. Lower --rate.")
            state.seconds = time.monotonic() - began
            state.note(task.validate(average))
        if validating or time.monotonic() - saved > CHECKPOINT_SECONDS:
            state.seconds = time.monotonic() - began
            state.save(checkpoint)
            saved = time.monotonic()
        progress(state.label(), state.step, schedule.steps)
    return state


def rate_at(step: int, schedule: Schedule) -> float:
    """Return the learning rate: a short warm-up, then a cosine or two tenfold drops."""
    warm = min(1, (step + 1) / np.clip(schedule.steps / 25, 20, 1000))
    done = step / schedule.steps
    if schedule.schedule == "step":
        return float(schedule.rate * warm * 0.1 ** sum(done >= drop for drop in STEP_DROPS))
    return float(schedule.rate * warm * (0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2))


def _optimizer(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Only convolution and linear weights decay."""
    named = list(network.named_parameters())
    decays = {name for name, tensor in named if tensor.ndim > 1 and name.endswith("weight")}
    groups = [
        {"params": [p for n, p in named if n in decays], "weight_decay": schedule.weight_decay},
        {"params": [p for n, p in named if n not in decays], "weight_decay": 0.0},
    ]
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(
            groups, schedule.rate, schedule.momentum, nesterov=True, foreach=True
        )
    kind = torch.optim.AdamW if schedule.optimizer == "adamw" else torch.optim.Adam
    return kind(groups, schedule.rate, (schedule.momentum, 0.999), fused=True)
