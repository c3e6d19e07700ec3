"""Prepare training data: check it, split it, or cut it from an orthomosaic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wiltwatch.datasets import split
from wiltwatch.datasets.check import CheckReport, check
from wiltwatch.datasets.figures import SplitCounts, count_splits, missing_classes
from wiltwatch.datasets.groups import GroupBy, group_samples
from wiltwatch.datasets.read import read_dataset
from wiltwatch.datasets.sheet import draw_sheet
from wiltwatch.datasets.write import without_repeats, write_dataset
from wiltwatch.errors import WiltwatchError
from wiltwatch.files import staged_file, staged_folder
from wiltwatch.progress import Progress, silent

_RATIO_TOLERANCE = 0.05


@dataclass(frozen=True)
class SplitReport:
    """The data set that `split_dataset` wrote."""

    folder: Path
    splits: dict[str, SplitCounts]
    groups: int
    grouped_by: str
    """`prefix`, `folder`, `pattern` or `picture`."""
    warnings: list[str]


@dataclass(frozen=True)
class CutReport:
    """The data set that `cut_dataset` or `cut_survey` wrote."""

    folder: Path
    splits: dict[str, SplitCounts]
    resolution: float
    """Metres a pixel."""
    block: float
    """The side of a block of ground, in metres."""
    labels: int
    labels_left_out: int
    warnings: list[str]


def check_dataset(
    path: Path, *, sheet: Path | None = None, progress: Progress = silent
) -> CheckReport:
    """Count a data set's labels, and find broken ones, blurred pictures and near-duplicates.

    Args:
        path: The data set's folder, its data.yaml, or a COCO JSON file.
        sheet: A new .jpg or .png file to draw a contact sheet in.
        progress: Told of each picture.
    """
    if sheet is not None:
        if sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            raise WiltwatchError(f"{sheet} must end in .jpg or .png.")
        if sheet.exists():
            raise WiltwatchError(f"{sheet} already exists. Choose a new name, or remove it.")
        _require_outside(sheet, path)
    dataset = read_dataset(path, strict=False, progress=progress)
    report = check(dataset, progress)
    if sheet is not None:
        with staged_file(sheet) as staged:
            draw_sheet(dataset, report, progress).save(staged, quality=90)
    return report


def split_dataset(
    path: Path,
    output: Path,
    *,
    ratio: Sequence[float] = (8, 1, 1),
    seed: int = 0,
    group_by: GroupBy = "auto",
    pattern: str | None = None,
    progress: Progress = silent,
) -> SplitReport:
    """Copy a data set into a new YOLO folder, split anew with each group in one split.

    Args:
        path: The data set's folder, its data.yaml, or a COCO JSON file. It is only read.
        output: A new or empty folder.
        ratio: The parts for train and val, or train, val and test.
        seed: The same seed gives the same split.
        group_by: See `wiltwatch.datasets.groups.group_samples`.
        pattern: A regular expression that finds the group in each file name.
        progress: Told of each picture.
    """
    shares = split.split_shares(ratio)
    _require_outside(output, path)
    with staged_folder(output) as staged:
        source = without_repeats(read_dataset(path, progress=progress))
        groups = group_samples(source.samples, group_by, pattern=pattern, progress=progress)
        dataset = split.split_dataset(source, ratio, seed, groups=groups.numbers)
        write_dataset(dataset, staged, progress=progress)
    counts = count_splits(dataset)
    warnings = _split_warnings(counts, shares)
    if group_by == "auto" and groups.rule == "picture":
        warnings.append(
            "The file names show no sites, so only copies were kept together. If pictures overlap "
            "or show the same plant, give --group-by or --pattern."
        )
    return SplitReport(output, counts, len(set(groups.numbers)), groups.rule, warnings)


def cut_dataset(
    mosaics: Sequence[Path],
    labels: Path,
    output: Path,
    *,
    crown: float | str | None = None,
    class_field: str | None = None,
    class_name: str | None = None,
    layer: str | None = None,
    labels_crs: str | None = None,
    area: Path | None = None,
    tile: int = 640,
    resolution: float | None = None,
    bands: Sequence[str] | None = None,
    crs: str | None = None,
    background: float = 1.0,
    block: float | None = None,
    ratio: Sequence[float] = (8, 1, 1),
    seed: int = 0,
    progress: Progress = silent,
) -> CutReport:
    """Cut an orthomosaic into YOLO tiles, labelled from a GIS file and split by ground blocks.

    Args:
        mosaics: One georeferenced raster, or several that adjoin or overlap.
        labels: A point or polygon for each plant, in any CRS.
        output: A new or empty folder.
        crown: For points, the crown diameter in metres, or the field that holds it.
        class_field: The field that holds the class; by default `class`, if there is one.
        class_name: One class for every plant, instead of a field; by default `diseased`.
        layer: The layer of `labels`, if it has several.
        labels_crs: The CRS of `labels`, if it records none or a wrong one.
        area: Polygons around the ground where every plant is labelled. By default that is taken
            to be the rectangle that the labels span.
        tile: The side of a tile, in pixels.
        resolution: Metres a pixel; by default the mosaic's own.
        bands: The name of each band in order, if the mosaic does not record them.
        crs: The mosaic's CRS, if it records none.
        background: The most tiles without a label to add for each tile with one.
        block: The side of a block in metres, rounded to whole tiles; by default 1 to 4 tiles.
        ratio: The parts for train and val, or train, val and test.
        seed: The same seed gives the same tiles and split.
        progress: Told of each tile.
    """
    # Imported here, so that checking and splitting need no GIS library.
    from wiltwatch.datasets.crowns import to_area, to_crowns
    from wiltwatch.datasets.cut import Tiling, cut_tiles
    from wiltwatch.imagery.mosaic import open_mosaic
    from wiltwatch.imagery.vectors import read_features

    _check_resolution(resolution)
    tiling = Tiling(tile, block, background, split.split_shares(ratio), seed)
    with staged_folder(output) as staged, open_mosaic(mosaics, resolution, bands, crs) as mosaic:
        features = read_features(labels, mosaic.crs, layer=layer, source_crs=labels_crs)
        crowns = to_crowns(features, class_field, class_name, crown)
        ground = to_area(read_features(area, mosaic.crs)) if area else None
        cut = cut_tiles(mosaic, crowns, ground, tiling, staged, progress)
        write_dataset(cut.dataset, staged, transfer=Path.rename, progress=progress)
        metres = mosaic.resolution
    counts = count_splits(cut.dataset)
    warnings = _split_warnings(counts, tiling.shares)
    if cut.left_out:
        warnings.append(
            f"{cut.left_out} of {len(crowns.shapes)} labels lie off the imagery"
            f"{' or outside --area' if area else ''}, and were left out."
        )
    if crowns.shapeless:
        warnings.append(f"{crowns.shapeless} feature(s) of {labels} have no shape; left out.")
    return CutReport(output, counts, metres, cut.block, len(crowns.shapes), cut.left_out, warnings)


def cut_survey(
    survey: str | Path,
    output: str | Path,
    *,
    tile: int = 640,
    resolution: float | None = None,
    background: float = 1.0,
    block: float | None = None,
    ratio: Sequence[float] = (8, 1, 1),
    seed: int = 0,
    progress: Progress = silent,
) -> CutReport:
    """Cut the reviewed ground of a survey into YOLO tiles; all other ground is blacked out.

    Accepted trees become labels, and rejected ones hard negatives. `resolution` is by default
    that of the model's training pictures, or the imagery's if that is coarser. The other
    arguments are those of `cut_dataset`.
    """
    from wiltwatch.datasets.cut import Tiling, cut_tiles
    from wiltwatch.datasets.reviewed import reviewed_labels
    from wiltwatch.store.survey import open_survey
    from wiltwatch.web.links import open_imagery
    from wiltwatch.web.plots import searched_ground

    _check_resolution(resolution)
    tiling, output = Tiling(tile, block, background, split.split_shares(ratio), seed), Path(output)
    with open_survey(survey) as source, staged_folder(output) as staged:
        with source.snapshot():  # a review may be going on
            searched = searched_ground(source)
            found = reviewed_labels(source, searched)
        if resolution is None:
            scale = (source.settings.get("model") or {}).get("card", {}).get("scale", 1)
            with open_imagery(source) as mosaic:
                resolution = max(mosaic.resolution, source.settings["resolution"] * scale)
        with open_imagery(source, resolution) as mosaic:
            cut = cut_tiles(
                mosaic, found.crowns, found.ground, tiling, staged, progress, found.rejected
            )
        write_dataset(cut.dataset, staged, transfer=Path.rename, progress=progress)
    counts, labels = count_splits(cut.dataset), len(found.crowns.shapes)
    warnings = _split_warnings(counts, tiling.shares)
    if cut.left_out:
        warnings.append(f"{cut.left_out} of {labels} trees lie off the imagery, and were left out.")
    if searched.is_empty:
        warnings.append(
            "No plot has been searched, so the tiles show only single crowns on black, and no "
            "ordinary ground. Search some under Plots in `wiltwatch review`, and cut again."
        )
    return CutReport(output, counts, resolution, cut.block, labels, cut.left_out, warnings)


def _check_resolution(resolution: float | None) -> None:
    if resolution is not None and not 0 < resolution < math.inf:
        raise WiltwatchError(f"--resolution is {resolution:g}. Give metres a pixel, such as 0.1.")


def _require_outside(output: Path, source: Path) -> None:
    if output.resolve().is_relative_to(source.resolve()):
        raise WiltwatchError(
            f"{output} is inside the data set {source}, and would be read as part of it. Choose a "
            "place outside it."
        )


def _split_warnings(counts: dict[str, SplitCounts], shares: dict[str, float]) -> list[str]:
    total = sum(count.pictures for count in counts.values())
    return [
        f"{name} has {counts[name].pictures / total:.0%} of the pictures, not {share:.0%}, "
        "because groups are kept whole."
        for name, share in shares.items()
        if abs(counts[name].pictures / total - share) > _RATIO_TOLERANCE
    ] + missing_classes(counts)
