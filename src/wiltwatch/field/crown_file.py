"""The user's own trees, from a GIS file or a sheet, for a mask survey to judge."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.datasets.cut.crowns import MAX_CROWN_METRES, diameter
from wiltwatch.datasets.formats.labels import number
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.vectors.files import Features
from wiltwatch.inference.masks import DISEASED_SHARE
from wiltwatch.sheets.headings import role_of
from wiltwatch.sheets.places import read_places
from wiltwatch.survey.mosaic.masks.verdicts import CrownOptions, GivenCrowns

MAX_CROWNS = 1_000_000


@dataclass(frozen=True)
class CrownSettings:
    """Where a mask survey gets its trees from, and how it judges them."""

    path: str | Path | None = None
    """A GIS file or a sheet of the trees. Without one, crowns are found in the imagery."""
    width: float | str | None = None
    """The usual crown width in metres, or the name of the field that holds each point's width."""
    id_field: str | None = None
    """The field that holds the trees' ids. By default it is `id`, `tree`, `name` or the like."""
    layer: str | None = None
    crs: str | None = None
    """The file's coordinate system, where it records none or a wrong one."""
    share: float | None = None
    """How much of its crown makes a tree diseased; by default a tenth."""
    regions: bool = False
    """List diseased regions, without looking for the crowns around them."""
    encoding: str | None = None
    """The encoding of a CSV file or a Shapefile. By default it is detected."""


def crown_options(
    said: CrownSettings | str | Path, crs: str, ground: shapely.Geometry
) -> CrownOptions:
    """Check the settings and read the file into `crs`. Some of its trees must be on `ground`."""
    said = said if isinstance(said, CrownSettings) else CrownSettings(said)
    share = DISEASED_SHARE if said.share is None else said.share
    if not 0 <= share <= 1:
        raise WiltwatchError(f"--diseased-share is {share:g}. Give from 0 to 1, such as 0.1.")
    width, field = None, None
    if said.width is not None:
        try:
            number(said.width)
        except ValueError:
            field = str(said.width)
        else:
            width = diameter(said.width, "--crown")
    if said.path is None:
        if field or said.id_field or said.layer or said.crs:
            raise WiltwatchError("A field, layer or CRS of crowns needs their file. Add --crowns.")
        return CrownOptions(None, width, share, said.regions)
    if said.regions:
        raise WiltwatchError("--regions lists diseased regions instead of --crowns. Give only one.")
    return CrownOptions(_read(Path(said.path), said, field, crs, ground), width, share)


def _read(
    path: Path, said: CrownSettings, width_field: str | None, crs: str, ground: shapely.Geometry
) -> GivenCrowns:
    features = read_places(
        path,
        crs,
        layer=said.layer,
        source_crs=said.crs,
        encoding=said.encoding,
        limit=MAX_CROWNS,
        crs_option="--crowns-crs",
    )
    shapes, rows = _shapes(features)
    shapely.prepare(ground)
    if not shapely.intersects(ground, shapes).any():
        raise WiltwatchError(
            f"No tree in {path} is on the imagery: the nearest is "
            f"{shapely.distance(ground, shapes).min() / 1000:,.1f} km away. Check that it is the "
            "right file and that x and y are not swapped, or name its CRS with --crowns-crs."
        )
    usual = [f for role in ("id", "name") for f in features.fields if role_of(f) == role]
    named_by = said.id_field or next((f for f in usual if any(features.texts(f))), None)
    names = features.texts(named_by) if named_by else list(map(str, features.ids.tolist()))
    widths = np.full(len(rows), math.nan)
    if width_field:
        texts = features.texts(width_field)
        for at in np.flatnonzero(shapely.get_dimensions(shapes) == 0):
            widths[at] = diameter(texts[rows[at]], f"{path}, feature {features.ids[rows[at]]}")
    return GivenCrowns(shapes, widths, np.array(names, object)[rows], named_by)


def _shapes(features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Return points and valid polygons, and the row that each is from."""
    shapes = features.geometries.copy()
    closed = (shapely.get_num_points(shapes) > 3) & shapely.is_closed(shapes)
    shapes[closed] = [shapely.Polygon(line.coords) for line in shapes[closed]]
    flat = shapely.get_dimensions(shapes) == 2
    shapes[flat] = shapely.make_valid(shapes[flat], method="structure", keep_collapsed=False)
    spots = (shapely.get_dimensions(shapes) == 0) & ~shapely.is_empty(shapes)
    bounds = shapely.bounds(shapes)
    wide = flat & ((bounds[:, 2:] - bounds[:, :2]).max(axis=1) > MAX_CROWN_METRES)
    for bad, fault in (
        (~spots & ~(shapely.area(shapes) > 0), "is neither a point nor a polygon"),
        (wide, f"is over {MAX_CROWN_METRES} m wide"),
    ):
        if bad.any():
            raise WiltwatchError(
                f"{features.file}: feature {features.ids[bad.argmax()]} {fault}. Give each tree "
                "one position or outline; compartments go with --areas."
            )
    points, owners = shapely.get_parts(shapes[spots], return_index=True)
    rows = np.concatenate([np.flatnonzero(flat), np.flatnonzero(spots)[owners]])
    return np.concatenate([shapes[flat], points]), rows
