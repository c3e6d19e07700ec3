"""Cut training data from imagery: tiles with boxes or masks, or chips."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from wiltwatch.api._steps.checks import check_resolution
from wiltwatch.core.files import as_paths, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.sources import Imagery, Source, path_of
from wiltwatch.datasets import split
from wiltwatch.datasets.formats.write import LabelFormat, check_format, write_dataset
from wiltwatch.datasets.quality.statistics import SplitCounts, count_splits, split_warnings
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.lab.settings import LabResults, Verdicts
from wiltwatch.imagery.spectral.names import RGB, VIEW
from wiltwatch.tasks import BOXES, KINDS, MASKS, Kind, Task

if TYPE_CHECKING:
    from wiltwatch.store.survey import Survey


@dataclass(frozen=True)
class CutReport:
    """The data set that `cut_dataset` or `cut_survey` wrote."""

    folder: Path
    splits: dict[str, SplitCounts]
    resolution: float
    """Metres a pixel; 0 for plain pictures, unless it was given."""
    block: float
    """The side of a block of ground, in metres; 0 for plain pictures."""
    labels: int
    labels_left_out: int
    warnings: list[str]
    task: Task = BOXES.name
    bands: list[str] = field(default_factory=lambda: list(RGB))
    crowns: Verdicts | None = None
    """What a laboratory's results made of the crowns."""
    notes: list[str] = field(default_factory=list)
    """How the imagery's files were chosen and read."""


def cut_dataset(
    mosaics: Imagery,
    labels: str | Path | None,
    output: str | Path,
    *,
    task: Task | None = None,
    results: LabResults | None = None,
    crown: float | str | None = None,
    class_field: str | None = None,
    class_name: str | None = None,
    layer: str | None = None,
    labels_crs: str | None = None,
    encoding: str | None = None,
    area: str | Path | None = None,
    tile: int | None = None,
    resolution: float | None = None,
    bands: Sequence[str] | None = None,
    keep: Sequence[str] | None = None,
    crs: str | None = None,
    terrain: Source | None = None,
    background: float = 1.0,
    block: float | None = None,
    ratio: Sequence[float] = (8, 1, 1),
    seed: int = 0,
    label_format: LabelFormat = "yolo",
    progress: Progress = silent,
) -> CutReport:
    """Cut imagery into tiles or chips, labelled from a GIS file and split by ground blocks.

    Args:
        mosaics: One georeferenced raster, or several that adjoin or overlap.
        labels: A point or polygon for each plant, in any CRS. With `results`, crown outlines;
            if there are none, crowns about `crown` metres across are found in the imagery.
        output: A new or empty folder.
        task: `detect` for boxes (the default), `segment` for masks or `classify` for chips.
        results: Tests of single trees, which make masks of `diseased` and `healthy` crowns.
        crown: For points, the crown diameter in metres, or the field that holds it.
        class_field: The field that holds the class; by default one named like `class`.
        class_name: One class for every plant, instead of a field; by default `diseased`.
        layer: The layer of `labels`, if it has several.
        labels_crs: The CRS of `labels`, if it records none or a wrong one.
        encoding: The encoding of `labels`, if it is detected wrongly.
        area: Polygons around the ground where every plant is labelled. By default that is taken
            to be the rectangle that each group of nearby labels spans.
        tile: The side of a tile, in pixels; by default 640, 512 for masks or 200 for chips.
            The first two shrink if the labelled ground is too small for the splits.
        resolution: Metres a pixel; by default the mosaic's own.
        bands: The name of each band in order, if the mosaic does not record them.
        keep: The bands to save at full depth, or `["all"]`. By default masks and chips keep all,
            and boxes are 8-bit RGB if the imagery has those bands.
        crs: The mosaic's CRS, if it records none.
        terrain: Heights for a satellite product that is not yet on a map grid.
        background: The most tiles without a label to add for each tile with one.
        block: The side of a block in metres, rounded to whole tiles; by default 1 to 4 tiles.
        ratio: The parts for train and val, or train, val and test.
        seed: The same seed gives the same tiles and split.
        label_format: How boxes are written: `yolo` or `coco`.
        progress: Told of each tile.
    """
    # Imported here, so that checking and splitting need no GIS library.
    from wiltwatch.datasets.cut.chips import POINT_METRES, cut_chips
    from wiltwatch.datasets.cut.crowns import to_area, to_crowns
    from wiltwatch.datasets.cut.grid import CutSettings
    from wiltwatch.datasets.cut.plan import fit_to_ground, kept_bands, label_warnings
    from wiltwatch.datasets.cut.tiles import cut_tiles
    from wiltwatch.geo.vectors.files import read_features
    from wiltwatch.imagery.mosaic.reader import open_mosaic
    from wiltwatch.sheets.places import read_places

    mosaics, output = as_paths(mosaics), Path(output)
    labels, area = (Path(path) if path else None for path in (labels, area))
    check_resolution(resolution)
    task = task or (MASKS if results else BOXES).name
    if task not in KINDS:
        raise WiltwatchError(f"There is no task {task!r}. Use {', '.join(KINDS)}.")
    kind = KINDS[task]
    check_format(label_format, kind)
    _check_options(kind, labels, results, area=area, crown=crown, named=class_field or class_name)
    tiling = CutSettings(
        kind.tile if tile is None else tile, block, background, split.split_shares(ratio), seed
    )
    opened = partial(
        open_mosaic, bands=bands, crs=crs, terrain=path_of(terrain) if terrain else None
    )
    with opened(mosaics, resolution, wanted=VIEW) as view:
        tiling = replace(tiling, bands=kept_bands(view, kind, keep))
    with (
        staged_folder(output) as staged,
        opened(mosaics, resolution, wanted=tiling.bands) as mosaic,
    ):
        metres, features, crowns, canopy, tested = mosaic.resolution, None, None, None, None
        if labels:
            features = read_places(
                labels, mosaic.crs, layer=layer, source_crs=labels_crs, encoding=encoding,
                crs_option="--labels-crs",
            )  # fmt: skip
            size = POINT_METRES if kind.per_picture else crown
            name, split_parts = "tree" if results else class_name, not (results or kind.per_picture)
            crowns = to_crowns(features, class_field, name, size, split_parts)
        ground = to_area(read_features(area, mosaic.crs)) if area else None
        warnings: list[str] = []
        if results:
            from wiltwatch.field.lab.join import tested_crowns

            crowns, canopy, tested = tested_crowns(
                results, mosaic, tiling.bands or (), features, crowns, crown, progress
            )
            canopy = None if labels and area else canopy  # there, every crown has its outline
            warnings += tested.warnings(bool(canopy or area))
        assert crowns
        if kind.per_picture:
            cut = cut_chips(mosaic, crowns, tiling, staged, progress)
        else:
            if tile is None:
                tiling, changes = fit_to_ground(tiling, mosaic, crowns)
                warnings += changes
            cut = cut_tiles(
                mosaic, crowns, ground, tiling, staged, progress, kind=kind, canopy=canopy
            )
        write_dataset(
            cut.dataset, staged, transfer=Path.rename, label_format=label_format, progress=progress
        )
    counts, total = count_splits(cut.dataset), crowns.count
    warnings += split_warnings(counts, tiling.shares, task) + cut.warnings
    warnings += label_warnings(crowns, cut.left_out, kind, bool(area))
    if tiling.bands and not keep and "" in mosaic.rasters[0].names:
        warnings.append("Bands without a name were left out. To keep them, name all with --bands.")
    kept = list(tiling.bands or RGB)
    return CutReport(
        output,
        counts,
        metres,
        cut.block,
        total,
        cut.left_out,
        warnings,
        task,
        kept,
        tested,
        mosaic.notes,
    )


def _check_options(
    kind: Kind, labels: Path | None, results: LabResults | None, **given: object
) -> None:
    if not (labels or results):
        raise WiltwatchError("Give --labels FILE from a GIS, or --results FILE from a laboratory.")
    if results and (not kind.per_pixel or given["named"]):
        raise WiltwatchError(
            "--results gives masks of `diseased` and `healthy`. Leave out --chips, --class-field "
            "and --class-name."
        )
    if kind.per_picture and (given["area"] or given["crown"]):
        raise WiltwatchError("--area and --crown do not go with --chips. Leave them out.")


def cut_survey(
    survey: str | Path,
    output: str | Path,
    *,
    tile: int | None = None,
    resolution: float | None = None,
    background: float = 1.0,
    block: float | None = None,
    ratio: Sequence[float] = (8, 1, 1),
    seed: int = 0,
    label_format: LabelFormat = "yolo",
    progress: Progress = silent,
) -> CutReport:
    """Cut the reviewed ground of a survey into the labels that its model learns from.

    These are boxes, masks or chips. Accepted trees become labels, and rejected ones hard negatives.
    The pictures have the bands that the model read. `resolution` is by default that of the model's
    training pictures, or the imagery's if that is coarser, and chips are as large as the model's.
    Labelled plain pictures are copied whole. The other arguments are those of `cut_dataset`.
    """
    from wiltwatch.datasets.cut.chips import cut_chips
    from wiltwatch.datasets.cut.grid import LEAST_TILE, CutSettings
    from wiltwatch.datasets.cut.plan import fit_to_ground, kept_bands
    from wiltwatch.datasets.cut.reviewed import Review
    from wiltwatch.datasets.cut.tiles import cut_tiles
    from wiltwatch.field.sampling.plots import searched_ground
    from wiltwatch.store.survey import open_survey
    from wiltwatch.survey.common.imagery_links import open_imagery
    from wiltwatch.survey.common.resolution import training_resolution
    from wiltwatch.survey.display.board import record_in

    check_resolution(resolution)
    output, shares = Path(output), split.split_shares(ratio)
    with open_survey(record_in(survey)) as source, staged_folder(output) as staged:
        if source.settings.pictures:
            if tile or block:
                raise WiltwatchError("Plain pictures are used whole. Leave out --tile and --block.")
            check_format(label_format, BOXES)
            report = _copy_pictures(source, staged, ratio, seed, resolution, label_format, progress)
            return replace(report, folder=output)
        card = source.settings.model.card if source.settings.model else {}
        kind = KINDS[card.get("task", BOXES.name)]
        check_format(label_format, kind)
        with source.snapshot():  # a review may be going on
            searched = searched_ground(source)
            review = Review(source, searched)
        with open_imagery(source) as view:
            bands = kept_bands(view, kind, list((card.get("spectra") or {}).get("sources", ())))
        if resolution is None:
            trained = training_resolution(kind, card.get("scale", 1), source.settings.resolution)
            resolution = max(view.resolution, trained) if card else view.resolution
        chip = source.settings.chip_m
        usual = max(round(chip / resolution), LEAST_TILE) if chip else kind.tile
        tiling = CutSettings(
            usual if tile is None else tile, block, background, shares, seed, bands
        )
        warnings: list[str] = []
        with open_imagery(source, resolution, bands or VIEW) as mosaic:
            if kind.per_picture:
                crowns = review.chips(tiling, mosaic.resolution)
                cut = cut_chips(mosaic, crowns, tiling, staged, progress)
            else:
                found = review.tiles(kind)
                crowns, ground = found.crowns, found.ground
                if tile is None:
                    tiling, warnings = fit_to_ground(tiling, mosaic, crowns)
                cut = cut_tiles(
                    mosaic, crowns, ground, tiling, staged, progress, found.rejected, kind=kind
                )
        write_dataset(
            cut.dataset, staged, transfer=Path.rename, label_format=label_format, progress=progress
        )
    counts, labels = count_splits(cut.dataset), crowns.count
    warnings += split_warnings(counts, tiling.shares, kind.name) + cut.warnings
    if cut.left_out:
        warnings.append(f"{cut.left_out} of {labels} labels are in no picture, and were left out.")
    if searched.is_empty:
        warnings.append(
            "No plot has been searched, so the data set has only what was accepted or rejected, "
            "and no ordinary ground. Search some under Plots in `wiltwatch review`, and cut again."
        )
    kept = list(bands or RGB)
    return CutReport(
        output, counts, resolution, cut.block, labels, cut.left_out, warnings, kind.name, kept
    )


def _copy_pictures(
    labelling: "Survey",
    folder: Path,
    ratio: Sequence[float],
    seed: int,
    resolution: float | None,
    label_format: LabelFormat,
    progress: Progress,
) -> CutReport:
    """Write the finished pictures of a labelling as a data set."""
    from wiltwatch.survey.display.board_labels import finished_pictures

    pooled, unfinished = finished_pictures(labelling)
    dataset = split.split_dataset(replace(pooled, resolution=resolution), ratio, seed)
    write_dataset(dataset, folder, label_format=label_format, progress=progress)
    counts, used = count_splits(dataset), sum(len(sample.labels) for sample in dataset.samples)
    warnings = split_warnings(counts, split.split_shares(ratio), BOXES.name)
    if unfinished:
        warnings.append(
            f"{unfinished} label(s) are in pictures that nobody has marked as finished, and were "
            "left out. Finish those in `wiltwatch review`, and cut again."
        )
    return CutReport(folder, counts, resolution or 0, 0, used + unfinished, unfinished, warnings)
