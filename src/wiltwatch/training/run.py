"""One training run, from a data set to a model folder."""

import hashlib
import logging
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import torch

from wiltwatch.core.files import require_new_folder, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.tables import write_csv
from wiltwatch.datasets.records import Dataset, count_labels
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.evaluate import score_split
from wiltwatch.inference.card import HISTORY, Model, load_model
from wiltwatch.inference.engines.fallback import warn_of_gpu
from wiltwatch.training.checkpoint import State
from wiltwatch.training.device import choose_device, half_type
from wiltwatch.training.export import write_model
from wiltwatch.training.loop import fit
from wiltwatch.training.plan import TrainingPlan, make_plan
from wiltwatch.training.settings import FEWEST_VAL_LABELS, TrainSettings
from wiltwatch.training.start import first_network
from wiltwatch.training.task import Task
from wiltwatch.training.team import join_team, team_size


def train(dataset: Dataset, folder: Path, settings: TrainSettings, progress: Progress) -> Model:
    """Train on `train`, choose the weights and threshold on `val`, and never read `test`."""
    require_new_folder(folder)
    device = choose_device(settings.device)
    plan = make_plan(settings, dataset)
    try:
        _train_on(device, plan, dataset, folder, settings.mixed_precision, progress)
    except RuntimeError as error:  # such as running out of memory
        if device.type == "cpu" or settings.device or team_size() > 1:
            raise
        warn_of_gpu(error)
        _train_on(torch.device("cpu"), plan, dataset, folder, settings.mixed_precision, progress)
    return load_model(folder)


def _train_on(
    device: torch.device,
    plan: TrainingPlan,
    dataset: Dataset,
    folder: Path,
    mixed_precision: bool,
    progress: Progress,
) -> None:
    """Train from the last checkpoint, if there is one, and write the model."""
    network = first_network(plan)
    record = run_record(plan, dataset)
    checkpoint = _checkpoint_path(folder, plan, record)
    with join_team(device, plan.schedule.batch) as team:
        progress = progress if team.rank == 0 else silent
        progress("Reading pictures", 0, plan.schedule.steps)
        half = half_type(team.device) if mixed_precision else None
        task = dataset.kind.load("trainer")(plan, dataset, team.device, half)
        state = fit(network, task, team, checkpoint, progress)
        if team.rank == 0:
            _write(folder, task, dataset, state, record, progress)
            shutil.rmtree(checkpoint.parent)
        team.wait()


def _write(
    folder: Path,
    task: Task,
    dataset: Dataset,
    state: State,
    record: dict[str, Any],
    progress: Progress,
) -> None:
    plan = task.plan
    progress("Exporting", state.step, state.step)
    with staged_folder(folder) as staged:
        model = write_model(staged, plan.card, state.best, task.train[0].cpu().numpy())
        card = plan.card
        if plan.validates:
            val = score_split(model, dataset, "val", None, card.resolution, progress)
            card = msgspec.structs.replace(
                card, threshold=val.threshold, scores={"val": asdict(val)}
            )
        else:
            _warn_of_small_val(dataset, card.threshold)
        record |= {
            "steps_run": state.step,
            "best_step": state.best_step(),
            "seconds": round(state.seconds, 1),
            "parameters": sum(tensor.numel() for tensor in state.network.parameters()),
        }
        msgspec.structs.replace(card, training=record).write(staged)
        write_csv(
            staged / HISTORY, list(state.history[0]), (list(r.values()) for r in state.history)
        )


def _warn_of_small_val(dataset: Dataset, threshold: float) -> None:
    units, count = dataset.kind.units, count_labels(dataset.splits["val"])
    logging.getLogger("wiltwatch").warning(
        "The model has not been scored. That needs a val split with at least %d %s, and this run "
        "had %d. It keeps its last weights, and the threshold stays at %g.",
        FEWEST_VAL_LABELS, units, count, threshold,
    )  # fmt: skip


def run_record(plan: TrainingPlan, dataset: Dataset) -> dict[str, Any]:
    """Return what decides a run's result, without naming a path."""
    digest = hashlib.sha256()
    for sample in (*dataset.splits["train"], *dataset.splits["val"]):
        digest.update(repr((sample.image.name, sample.image.stat().st_size)).encode())
        digest.update(sample.boxes.tobytes() + sample.labels.tobytes())
        if dataset.kind.per_pixel:
            digest.update(sample.mask().tobytes())
    return {
        **asdict(plan.schedule),
        "crop": plan.crop,
        "box_loss": plan.box_loss,
        **dataset.kind.load("trainer").record(plan),
        "augmentation": asdict(plan.augmentation),
        "start": plan.start.digest() if plan.start else plan.pretrained_backbone,
        **(
            {"weights": hashlib.sha256(plan.weights.read_bytes()).hexdigest()}
            if plan.weights
            else {}
        ),
        "teacher": plan.teacher and plan.teacher.digest(),
        "pictures": len(dataset.splits["train"]),
        "data": digest.hexdigest(),
    }


def _checkpoint_path(folder: Path, plan: TrainingPlan, record: dict[str, Any]) -> Path:
    """Name the checkpoint for its settings and data, so that only the same run resumes it."""
    home = folder.resolve().with_name(f"{folder.resolve().name}.training")
    card = msgspec.structs.replace(plan.card, credit="", notes="")
    path = (
        home / f"{hashlib.sha256(msgspec.json.encode([card, record])).hexdigest()[:16]}.safetensors"
    )
    if any(other != path for other in home.glob("[!.]*")):
        raise WiltwatchError(
            f"{home} holds an unfinished run with other settings or data. Repeat that command to "
            "resume it, or remove the folder to start afresh."
        )
    return path
