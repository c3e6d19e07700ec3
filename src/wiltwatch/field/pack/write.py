"""Write the files of a crew pack."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wiltwatch.core.progress import Progress
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.areas import area_counts, count_outside
from wiltwatch.field.pack.map_files import write_gpx, write_kmz, write_tree_layer, write_zone_layer
from wiltwatch.field.pack.printouts import CrewSheets
from wiltwatch.field.pack.stops import PackCrs, Stop, in_gcj02, plan_walks
from wiltwatch.field.pack.workbook import write_workbook
from wiltwatch.field.pack.zones import Zones, check_radius, make_zones
from wiltwatch.field.sampling.sample import accuracy
from wiltwatch.field.sampling.trust import cautions
from wiltwatch.geo import gcj02
from wiltwatch.store.counts import TreeCounts
from wiltwatch.store.survey import Survey

MAX_TREES = 1_000_000
"""A worksheet has 1,048,576 rows."""
MAX_CREWS = 500
MAX_PICTURES = 10_000
"""The most crown pictures in a KMZ file."""
STEPS = 6


@dataclass(frozen=True)
class PackOptions:
    """What a crew pack is to hold. `export_survey` describes each option."""

    crews: int
    waypoint_limit: int
    radii: dict[str, float]
    """The metres of each kind of zone."""
    gcj02: bool
    layers: list[str]
    """The suffixes of the GIS files to add."""
    language: str

    def __post_init__(self) -> None:
        if not 1 <= self.crews <= MAX_CREWS:
            raise WiltwatchError(f"There are {self.crews} crews. Give from 1 to {MAX_CREWS}.")
        if self.waypoint_limit < 1:
            raise WiltwatchError(f"The waypoint limit is {self.waypoint_limit}. Give 1 or more.")
        for kind, radius in self.radii.items():
            check_radius(kind, radius)


def write_pack(
    survey: Survey, folder: Path, grid: PackCrs, options: PackOptions, progress: Progress
) -> tuple[list[list[Stop]], list[Zones]]:
    """Write the trees to visit into a staged folder. Returns each crew's walk, and the zones."""
    with survey.snapshot():
        listed, crs, pack = survey.trees(), survey.settings.crs, survey.identity()
        counts, outside = area_counts(survey, listed), count_outside(survey, listed)
        trees, areas = listed[listed.to_visit], survey.areas()
    if len(trees) > MAX_TREES:
        raise WiltwatchError(
            f"{survey.path} lists more than {MAX_TREES:,} trees. Survey the imagery in parts."
        )
    progress("Planning the walks", 1, STEPS)
    # A region that stands for a tree is wholly diseased, which says nothing of its crown.
    measures = {} if survey.settings.crowns == "regions" else trees.measures
    crews = min(options.crews, len(trees))
    walks = plan_walks(trees, areas, crs, grid, crews, measures) if crews else []
    stops, limit = [stop for walk in walks for stop in walk], options.waypoint_limit
    shifted = None
    if options.gcj02 and stops:
        if not gcj02.applies(np.array([[stops[0].lon, stops[0].lat]]))[0]:
            raise WiltwatchError(
                f"{survey.path.parent} is not in China, where GCJ-02 is used. Leave out --gcj02."
            )
        shifted = in_gcj02(stops)
    zones = [make_zones(*zone, trees.centres(), crs) for zone in options.radii.items() if stops]

    progress("Writing GPX and KMZ", 2, STEPS)
    best = trees.ids[np.argsort(-trees.scores, kind="stable")[:MAX_PICTURES]]
    pictures = {key: picture.jpeg for key, picture in survey.pictures(best.tolist()).items()}
    write_gpx(folder, "trees", stops, limit, pack)
    write_kmz(folder / "trees.kmz", stops, pictures, zones, crs)
    if shifted:
        (apart := folder / "gcj02").mkdir()
        write_gpx(apart, "trees-gcj02", shifted, limit, pack)
        write_kmz(apart / "trees-gcj02.kmz", shifted, pictures, zones, crs, shifted=True)

    progress("Writing the sheets", 3, STEPS)
    with CrewSheets(survey, trees, grid, options.language) as sheets:
        for number, walk in enumerate(walks, 1):
            own = folder
            if len(walks) > 1:
                (own := folder / f"crew-{number}").mkdir()
                write_gpx(own, own.name, walk, limit, pack)
                if shifted:
                    write_gpx(own, f"{own.name}-gcj02", in_gcj02(walk), limit, pack)
            sheets.write(own, walk)

    progress("Writing the workbook", 4, STEPS)
    write_workbook(folder / "trees.xlsx", stops, shifted, grid, pack, counts, outside, zones)
    progress("Writing GIS layers", 5, STEPS)
    for suffix in options.layers:
        write_tree_layer(folder / f"trees{suffix}", stops, crs, grid)
        if zones:
            write_zone_layer(folder / f"zones{suffix}", zones, crs, grid)
    return walks, zones


def pack_notes(survey: Survey, counts: TreeCounts, crews: int) -> list[str]:
    """Return what to tell of the trees that a pack holds and leaves out."""
    notes = []
    if not counts.to_visit:
        notes.append("No listed tree still stands, so the lists are empty.")
    notes += [caution.en for caution in cautions(survey, counts.to_visit, accuracy(survey))]
    if counts.left_out:
        reasons = ", ".join(f"{count:,} {status}" for status, count in counts.left_out.items())
        notes.append(f"Of {counts.listed:,} listed trees, these are left out: {reasons}.")
    if counts.not_searched:
        notes.append(
            f"{counts.not_searched:,} of the trees are from an earlier flight, on ground that this "
            "one did not search."
        )
    if 0 < counts.to_visit < crews:
        notes.append(f"There are trees for only {counts.to_visit} of the {crews} crews.")
    if counts.to_visit > MAX_PICTURES:
        notes.append(f"In the KMZ file, only the {MAX_PICTURES:,} highest scores have a picture.")
    return notes
