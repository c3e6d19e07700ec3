"""From the files and folders that a user names to the rasters that a job reads.

Mapping programs write several things over the same ground: a picture, band files, heights and
indices. Those that suit the job best are kept.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import metric_crs, reproject
from wiltwatch.imagery.mosaic.band_files import are_distinct, group_band_files, join
from wiltwatch.imagery.mosaic.raster import Raster, find_rasters, read_header
from wiltwatch.imagery.spectral.names import (
    ALPHA,
    DERIVED,
    RGB,
    VIEW,
    band_in_name,
    band_name,
    known_band,
)

_UNFIT, _LAST_RESORT, _SECOND, _BEST = range(4)
_COVERED, _UNFIT_COVERED = 0.8, 0.5
"""A raster gives way if better ones cover this share of it."""


def gather(
    inputs: Sequence[Path],
    bands: Sequence[str] | None,
    crs: str | None,
    wanted: Sequence[str] | None,
    terrain: Path | None,
) -> list[Raster]:
    """Return the georeferenced rasters to read the wanted bands from, the best first."""
    rasters = _joined(_headers(find_rasters(inputs), bands, crs, terrain, True))
    ranks = [_rank(raster, wanted) for raster in rasters]
    return [raster.reading(wanted) for raster in _best(rasters, ranks)]


def gather_one(
    inputs: Sequence[Path], bands: Sequence[str] | None, terrain: Path | None
) -> tuple[Raster, list[Path]]:
    """Return all the bands of one piece of ground, on the map or not, and the files left out."""
    paths = find_rasters(inputs)
    rasters = _headers(paths, bands, None, terrain, False)
    named = [raster for raster in rasters if any(map(known_band, _own_names(raster)))]
    if bands and are_distinct(rasters):
        rasters = [join(rasters)]
    elif len(named) > 1 and are_distinct(named) and len({r.bands[0].dtype for r in named}) == 1:
        rasters = [join(named), *(raster for raster in rasters if raster not in named)]
    else:
        rasters = _joined(rasters)
    # A stack made earlier in the same folder gives way to the band files themselves.
    ranks = [_rank(raster, _own_names(raster)) + bool(raster.parts) for raster in rasters]
    first, *others = _best(rasters, ranks)
    if others:
        raise WiltwatchError(
            f"{first.path} and {others[0].path} are not different named bands of the same ground. "
            "Give one raster or one flight's band files, or name the files' bands in order, as in "
            "--bands red,nir."
        )
    used = {part.path for part in first.parts or [first]}
    return first, [path for path in paths if path not in used]


def _headers(
    paths: list[Path],
    bands: Sequence[str] | None,
    crs: str | None,
    terrain: Path | None,
    placed: bool,
) -> list[Raster]:
    """Read the header of each raster.

    `bands` names the bands of each file that has several, or of all the files in turn.
    """
    if not bands or len(paths) == 1:
        return [read_header(path, bands, crs, terrain, placed) for path in paths]
    bare = [read_header(path, None, crs, terrain, placed) for path in paths]
    counts = [len(_own_names(raster)) for raster in bare]
    mixed = len({raster.bands[0].dtype for raster in bare}) > 1  # as a mosaic and its heights are
    if sum(counts) != len(bands) or (mixed and len(bands) in (len(r.bands) for r in bare)):
        if max(counts) == 1 < len(bands):
            raise WiltwatchError(
                f"--bands names {len(bands)} bands but there are {len(paths)} files of one band, "
                f"from {paths[0]} on. Name one for each file, in their order."
            )
        return [
            raster if count == 1 < len(bands) else read_header(path, bands, crs, terrain, placed)
            for path, raster, count in zip(paths, bare, counts, strict=True)
        ]
    rasters, names = [], iter(bands)
    for path, count in zip(paths, counts, strict=True):
        own = [next(names) for _ in range(count)]
        said = band_in_name(f"{path.stem} file")[0]  # a lone letter is too weak to overrule
        if count == 1 and said and known_band(own[0]) not in ("", said):
            raise WiltwatchError(
                f"--bands calls {path} {band_name(own[0])}, but its name says {said}. Leave "
                "--bands out, put it in the order of the files, or rename the file."
            )
        rasters.append(read_header(path, own, crs, terrain, placed))
    return [join(rasters)] if are_distinct(rasters) else rasters


def _own_names(raster: Raster) -> list[str]:
    return [name for name in raster.names if name != ALPHA]


def _joined(rasters: list[Raster]) -> list[Raster]:
    """Put each flight's band files together, in the place of the first."""
    lone = [r for r in rasters if len(names := _own_names(r)) == 1 and known_band(names[0])]
    joined = {group[0]: join(group) for group in group_band_files(lone)}
    return [joined.get(r, r) for r in rasters if r in joined or r not in lone]


def _rank(raster: Raster, wanted: Sequence[str] | None) -> int:
    """Rate how well a raster suits a job that wants these bands.

    People and RGB models are best served by a picture, and other jobs by band files.
    """
    names = set(_own_names(raster))
    if wanted != VIEW and not names - {""} >= set(wanted or RGB):
        return _UNFIT
    picture = names == {*RGB} and not raster.parts
    painted = picture and not DERIVED.isdisjoint(re.split(r"[\W_]", raster.path.stem.lower()))
    if painted or raster.false_colour or not any(map(known_band, names)):
        return _LAST_RESORT
    if not wanted or wanted == VIEW:
        return _SECOND if raster.parts or not names >= {*RGB} else _BEST
    return _SECOND if picture else _BEST


def _best(rasters: list[Raster], ranks: list[int]) -> list[Raster]:
    if len(set(ranks)) == 1:
        return rasters
    import shapely

    kept: list[Raster] = []
    better, crs = shapely.Polygon(), rasters[0].crs
    if crs:
        crs = metric_crs(crs, rasters[0].outline().mean(axis=0))
    for rank in sorted(set(ranks), reverse=True):
        alike = [raster for raster, own in zip(rasters, ranks, strict=True) if own == rank]
        edges = [
            reproject(r.outline(), r.crs, crs) if r.crs and crs else r.outline() for r in alike
        ]
        grounds = shapely.convex_hull(shapely.multipoints(edges))
        shares = shapely.area(shapely.intersection(grounds, better)) / shapely.area(grounds)
        most = _UNFIT_COVERED if rank == _UNFIT else _COVERED
        kept += [raster for raster, share in zip(alike, shares, strict=True) if not share > most]
        better = shapely.union_all([better, *grounds])
    return kept
