"""Add plants of a rare class to the training tiles of a mask data set."""

import itertools
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np

from wiltwatch.api._steps.checks import require_extra
from wiltwatch.core.files import staged_file, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.formats.write import require_outside, write_dataset
from wiltwatch.datasets.records import Dataset, Sample
from wiltwatch.datasets.split import refuse_synthesised
from wiltwatch.errors import WiltwatchError
from wiltwatch.training.synthesis.checks import GanChecks, check_crops, draw_samples
from wiltwatch.training.synthesis.crops import gather
from wiltwatch.training.synthesis.tiles import add_plants

FEWEST_CROPS = 20
_MOST = {"copies": 100, "plants": 10_000, "steps": 1_000_000}
_GENERATED_VALUES = 2**25


@dataclass(frozen=True)
class SynthesisReport:
    """The data set that `synthesize_dataset` wrote."""

    folder: Path
    sheet: Path
    method: str
    class_name: str
    crops: int
    """How many real plants were learnt from."""
    tiles_added: int
    plants_added: int
    real_size: float
    """The median of the real plants' longer sides, in pixels."""
    added_size: float
    checks: GanChecks | None
    """None for `paste`."""


def synthesize_dataset(
    dataset: str | Path,
    output: str | Path,
    *,
    method: Literal["dcgan", "paste"] = "dcgan",
    class_name: str | None = None,
    copies: int = 1,
    plants: int | None = None,
    steps: int = 4000,
    bands: Sequence[str] | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> SynthesisReport:
    """Copy a mask data set, adding training tiles with more plants of one class.

    Only the training split is learnt from and added to. A sheet of samples is drawn beside
    `output`, also when the generator is refused.

    Args:
        dataset: Pictures with masks, in `train` and `val` splits. It is only read.
        output: A new or empty folder.
        method: `dcgan` generates plants; `paste`, its control, reuses the real ones.
        class_name: The class to add; by default the one with the fewest plants.
        copies: New tiles for each training tile.
        plants: Plants to add to each new tile; by default as many as real tiles have on average.
        steps: Batches that the DCGAN trains on.
        bands: The name of each band in order, if the pictures do not record them.
        seed: The same seed gives the same tiles, on the same device.
        device: `cpu` or `cuda`; by default a CUDA card if there is one.
        progress: Told of each tile and step.

    Raises:
        WiltwatchError: Also if the DCGAN has collapsed, or copies the training crops.
    """
    dataset, output, seed = Path(dataset), Path(output), seed % 2**63
    if method not in ("dcgan", "paste"):
        raise WiltwatchError(f"There is no method {method!r}. Use dcgan or paste.")
    for name, value in {"copies": copies, "plants": plants, "steps": steps}.items():
        if value is not None and not 1 <= value <= _MOST[name]:
            raise WiltwatchError(f"--{name} is {value}. Give 1 to {_MOST[name]:,}.")
    require_outside(output, dataset)
    with staged_folder(output) as staged:
        data = read_dataset(dataset, bands=bands, progress=progress)
        train = _training_tiles(dataset, data)
        label = _rare_class(dataset, data.classes, train, class_name)
        name, stock = data.classes[label], gather(train, label, progress)
        fewest = FEWEST_CROPS if method == "dcgan" else 1
        if stock is None or len(stock.crops) < fewest:
            raise WiltwatchError(
                f"The training tiles of {dataset} have {len(stock.crops) if stock else 0} whole "
                f"plants of {name}, and {method} needs {fewest}. Label more"
                f"{', or use --method paste' if stock else ''}."
            )
        crops, checks, sheet = stock.crops, None, _sheet_path(output)
        title = f"{name}: {len(crops)} real plants"
        if method == "dcgan":
            if find_spec("torch") is None:  # the rest of the training extra is not needed
                require_extra("train")
            from wiltwatch.training.device import choose_device
            from wiltwatch.training.synthesis.dcgan import generate

            count = int(np.clip(_GENERATED_VALUES // crops.pixels[0].size, 256, 4096))
            made = generate(crops, count, steps, seed, choose_device(device), progress)
            checks, crops = check_crops(stock.crops, made)
            title += f"; {checks}"
            if checks.fault:
                with staged_file(sheet) as file:
                    draw_samples(file, stock, made, title)
                raise WiltwatchError(
                    f"The DCGAN {checks.fault}, so no data set was written. See {sheet}. Try "
                    "other --steps or another --seed, label more plants, or use --method paste."
                )
        areas = np.array([sample.width * sample.height for sample in train])
        usual = sum(int((s.labels == label).sum()) for s in train) * areas / areas.sum()
        counts = [plants or max(1, round(count)) for count in usual.tolist()] * copies
        (scratch := staged / ".tiles").mkdir()
        added = add_plants(train * copies, stock, crops, label, counts, seed, scratch, progress)
        if not added:
            raise WiltwatchError(
                f"The training tiles of {dataset} have no unlabelled ground like that around "
                f"{name}, with room for a plant. Cut larger tiles, or add some without labels."
            )
        splits = data.splits | {"train": [*train, *(sample for sample, _ in added)]}
        write_dataset(replace(data, splits=splits), staged, progress=progress)
        shutil.rmtree(scratch)
        with staged_file(sheet) as file:
            draw_samples(file, stock, crops if checks else None, title)
    boxes = np.vstack([sample.boxes[-count:] for sample, count in added])
    sizes = np.median(stock.crops.sizes), np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1))
    counted = len(stock.crops), len(added), len(boxes)
    return SynthesisReport(
        output, sheet, method, name, *counted, float(sizes[0]), float(sizes[1]), checks
    )


def _training_tiles(path: Path, data: Dataset) -> list[Sample]:
    if not data.kind.per_pixel:
        raise WiltwatchError(f"{path} has no masks. Give a data set with a mask for each picture.")
    if not {"train", "val"} <= data.splits.keys():
        raise WiltwatchError(
            f"{path} has no train and val splits, and splitting it afterwards would leak copies "
            "of training plants into val. Run `wiltwatch dataset split` on it first."
        )
    refuse_synthesised(data)
    held = {s.image for name, samples in data.splits.items() if name != "train" for s in samples}
    return [sample for sample in data.splits["train"] if sample.image not in held]


def _rare_class(path: Path, classes: list[str], train: list[Sample], name: str | None) -> int:
    if name is None:
        counts = [sum((s.labels == label).sum() for s in train) for label in range(len(classes))]
        return int(np.argmin([count or np.inf for count in counts]))
    if name not in classes:
        raise WiltwatchError(f"{path} has no class {name}. Use one of: {', '.join(classes)}.")
    return classes.index(name)


def _sheet_path(output: Path) -> Path:
    """Return a free name outside the data set, where it cannot be taken for a tile."""
    output = output if output.name not in ("", "..") else output.resolve()
    ends = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (output.with_name(f"{output.name}-samples{end}.png") for end in ends)
    return next(path for path in paths if not path.exists())
