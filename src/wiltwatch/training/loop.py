"""The training loop. It knows nothing of boxes: a `Task` supplies the loss and the score."""

import copy
import math
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from wiltwatch.core.progress import Progress
from wiltwatch.errors import WiltwatchError
from wiltwatch.training.checkpoint import State, plain_tensors
from wiltwatch.training.device import keep_wide_depthwise_in_float
from wiltwatch.training.plan import Schedule
from wiltwatch.training.recipes import STEP_DROPS
from wiltwatch.training.task import Task
from wiltwatch.training.team import Team

VALIDATIONS, VALIDATIONS_OF_SHORT_RUN = 20, 3
FEWEST_STEPS_BETWEEN = 25
CHECKPOINT_SECONDS = 30
MAX_GRADIENT = 10.0


def fit(network: nn.Module, task: Task, team: Team, checkpoint: Path, progress: Progress) -> State:
    """Train, from the checkpoint if there is one. The result's `best` holds the weights to keep."""
    schedule = task.plan.schedule
    network.to(task.device).to(memory_format=torch.channels_last)
    first = plain_tensors(network.state_dict()) if schedule.share < 1 else {}
    average = copy.deepcopy(network).eval().requires_grad_(False)
    if task.device.type == "cpu" and task.half:
        keep_wide_depthwise_in_float(network)
    scaler = torch.amp.GradScaler(task.device.type, enabled=task.half == torch.float16)
    state = State(network, average, _optimizer(network, schedule), scaler)
    if checkpoint.exists():
        state.load(checkpoint)
    elif task.plan.starts_usable:
        state.losses += task.loss(
            average, np.random.default_rng(schedule.seed), range(schedule.batch)
        )
        _validate(state, task, team)
    live, averaged = (
        [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
        for module in (network, average)
    )
    validations = VALIDATIONS if schedule.share == 1 else VALIDATIONS_OF_SHORT_RUN
    between = max(FEWEST_STEPS_BETWEEN, math.ceil(schedule.steps / validations))
    saved, began = time.monotonic(), time.monotonic() - state.seconds
    for layer in network.modules():
        layer.training = not (schedule.gentle and isinstance(layer, nn.BatchNorm2d))
    shared = team.joined(network)
    while state.step < schedule.steps and not 0 < schedule.patience <= state.stale():
        for group in state.optimizer.param_groups:
            group["lr"] = rate_at(state.step, schedule)
        rng = np.random.default_rng([schedule.seed, state.step, team.rank])
        torch.manual_seed(schedule.seed + 2**32 * (state.step * team.size + team.rank))  # dropout
        loss = task.loss(shared, rng, team.share(state.step * schedule.batch, schedule.batch))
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
            if not team.mean(state.losses).isfinite():
                checkpoint.unlink(missing_ok=True)
                raise WiltwatchError(f"Training diverged by step {state.step}. Lower --rate.")
            state.seconds = time.monotonic() - began
            _validate(state, task, team)
        if team.rank == 0 and (validating or time.monotonic() - saved > CHECKPOINT_SECONDS):
            state.seconds = time.monotonic() - began
            state.save(checkpoint)
            saved = time.monotonic()
        progress(state.label(), state.step, schedule.steps)
    # Weights part of the way to the trained ones keep more of what the first ones knew.
    for name, tensor in first.items():
        if tensor.is_floating_point():
            state.best[name] = tensor.lerp(state.best[name], schedule.share)
    return state


def _validate(state: State, task: Task, team: Team) -> None:
    scores = task.validate(state.average) if task.plan.validates else {}
    means = team.mean(torch.tensor(list(scores.values()), dtype=torch.float64))
    state.losses = team.mean(state.losses)
    state.note(dict(zip(scores, means.tolist(), strict=True)))


def rate_at(step: int, schedule: Schedule) -> float:
    """Return the learning rate: a short warm-up, then what the schedule says."""
    warm = min(1, (step + 1) / np.clip(schedule.steps / 25, 20, 1000))
    done = step / schedule.steps
    if schedule.schedule in ("constant", "halving"):
        halvings = math.floor(4 * done) if schedule.schedule == "halving" else 0
        return float(schedule.rate * warm * 0.5**halvings)
    if schedule.schedule == "step":
        return float(schedule.rate * warm * 0.1 ** sum(done >= drop for drop in STEP_DROPS))
    return float(schedule.rate * warm * (0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2))


def _optimizer(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Build the optimizer, with weight decay on convolution and linear weights only."""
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
