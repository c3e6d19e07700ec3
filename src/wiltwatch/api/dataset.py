"""Prepare training data: check it, split it, or cut it from an orthomosaic."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wiltwatch.api.cut import CutReport, cut_dataset, cut_survey
from wiltwatch.core.files import staged_file, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets import split
from wiltwatch.datasets.formats.read import read_dataset
from wiltwatch.datasets.formats.write import require_outside, without_repeats, write_dataset
from wiltwatch.datasets.groups import GroupBy, group_samples
from wiltwatch.datasets.quality.check import CheckReport, check
from wiltwatch.datasets.quality.contact_sheet import draw_sheet
from wiltwatch.datasets.quality.statistics import SplitCounts, count_splits, split_warnings
from wiltwatch.errors import WiltwatchError
from wiltwatch.tasks import Task

__all__ = [
    "CutReport",
    "SplitReport",
    "check_dataset",
    "cut_dataset",
    "cut_survey",
    "split_dataset",
]


@dataclass(frozen=True)
class SplitReport:
    """The data set that `split_dataset` wrote."""

    folder: Path
    splits: dict[str, SplitCounts]
    groups: int
    grouped_by: str
    """`prefix`, `folder`, `pattern`, `time` or `picture`."""
    warnings: list[str]
    task: Task


def check_dataset(
    path: str | Path,
    *,
    sheet: str | Path | None = None,
    bands: Sequence[str] | None = None,
    progress: Progress = silent,
) -> CheckReport:
    """Count a data set's labels, and find broken ones, blurred pictures and near-duplicates.

    Args:
        path: The data set's folder, its data.yaml, or a file that labels all its pictures.
        sheet: A new .jpg or .png file to draw a contact sheet in.
        bands: Names for all the pictures' bands, in order, in place of their own.
        progress: Told of each picture.
    """
    path, sheet = Path(path), None if sheet is None else Path(sheet)
    if sheet is not None:
        if sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise WiltwatchError(f"{sheet} must end in .jpg or .png.")
        if sheet.exists():
            raise WiltwatchError(f"{sheet} already exists. Choose a new name, or remove it.")
        require_outside(sheet, path)
    dataset = read_dataset(path, strict=False, bands=bands, progress=progress)
    report = check(dataset, progress)
    if sheet is not None:
        with staged_file(sheet) as staged:
            draw_sheet(dataset, report, progress).save(staged, quality=90)
    return report


def split_dataset(
    path: str | Path,
    output: str | Path,
    *,
    ratio: Sequence[float] = (8, 1, 1),
    seed: int = 0,
    group_by: GroupBy = "auto",
    pattern: str | None = None,
    progress: Progress = silent,
) -> SplitReport:
    """Copy a data set into a new folder, split anew with each group in one split.

    Args:
        path: The data set's folder, its data.yaml, or its one label file. It is only read.
        output: A new or empty folder.
        ratio: The parts for train and val, or train, val and test.
        seed: The same seed gives the same split.
        group_by: See `wiltwatch.datasets.groups.group_samples`.
        pattern: A regular expression that finds the group in each file name.
        progress: Told of each picture.
    """
    path, output, shares = Path(path), Path(output), split.split_shares(ratio)
    require_outside(output, path)
    with staged_folder(output) as staged:
        source = without_repeats(read_dataset(path, progress=progress))
        groups = group_samples(source.samples, group_by, pattern=pattern, progress=progress)
        dataset = split.split_dataset(source, ratio, seed, groups=groups.numbers)
        write_dataset(dataset, staged, progress=progress)
    counts = count_splits(dataset)
    warnings = split_warnings(counts, shares, dataset.task)
    if group_by == "auto" and groups.rule == "picture":
        warnings.append(
            "The file names show no sites, so only copies were kept together. If pictures overlap "
            "or show the same plant, give --group-by or --pattern."
        )
    return SplitReport(
        output, counts, len(set(groups.numbers)), groups.rule, warnings, dataset.task
    )
