"""The user's own trees, from a GIS file or a sheet, for a mask survey to judge."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from wiltwatch.datasets.cut.crowns import diameter
from wiltwatch.datasets.formats.labels import number
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.tree_file import read_tree_file
from wiltwatch.inference.masks import DISEASED_SHARE
from wiltwatch.sheets.headings import role_of
from wiltwatch.survey.mosaic.masks.verdicts import CrownOptions, GivenCrowns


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
    features, shapes, rows = read_tree_file(
        path,
        crs,
        ground,
        layer=said.layer,
        source_crs=said.crs,
        encoding=said.encoding,
        crs_option="--crowns-crs",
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
