"""What a raster file holds: where it lies, which band is which, and what marks empty ground."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.enums import MaskFlags
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.crs import WGS84, reproject

RGB = ("red", "green", "blue")
RASTER_SUFFIXES = frozenset({".tif", ".tiff", ".jp2", ".img"})
_BAND_NAMES = {
    **{name: name for name in (*RGB, "alpha", "nir", "rededge")},
    **{"r": "red", "g": "green", "b": "blue", "a": "alpha", "nearinfrared": "nir"},
}


@dataclass(frozen=True, eq=False)
class Raster:
    """A georeferenced file. Band numbers start at 1, as in GDAL."""

    path: Path
    crs: CRS
    transform: Affine
    width: int
    height: int
    dtype: str
    colours: tuple[int, ...]
    """The red, green and blue bands."""
    alpha: int | None
    masked: bool
    """Whether it has a mask of its own, inside the file or beside it."""
    nodata: float | None
    overviews: tuple[int, ...]

    def outline(self) -> np.ndarray:
        """Return points around the edge, in the file's CRS."""
        side = np.linspace(0, 1, 9)
        x = np.concatenate([side, np.ones(9), side[::-1], np.zeros(9)]) * self.width
        y = np.concatenate([np.zeros(9), side, np.ones(9), side[::-1]]) * self.height
        return apply(self.transform, np.column_stack([x, y]))


def apply(transform: Affine, points: np.ndarray) -> np.ndarray:
    """Send (n, 2) points through an affine transform."""
    a, b, c, d, e, f = transform[:6]
    return points @ np.array([[a, d], [b, e]]) + (c, f)


def find_rasters(inputs: Sequence[Path]) -> list[Path]:
    """Return each file once, with every folder replaced by the rasters in it."""
    paths = []
    for path in inputs:
        if not path.exists():
            raise WiltwatchError(f"{path} does not exist. Check the path.")
        if not path.is_dir():
            paths.append(path)
            continue
        inside = [p for p in sorted(path.glob("[!.]*")) if p.suffix.lower() in RASTER_SUFFIXES]
        if not inside:
            raise WiltwatchError(
                f"{path} holds no GeoTIFF. Name the orthomosaic itself, or use "
                "`wiltwatch predict` for plain pictures."
            )
        paths += inside
    if not paths:
        raise WiltwatchError("No imagery was given. Name at least one orthomosaic.")
    return list({path.resolve(): path for path in paths}.values())


def describe(path: Path, bands: Sequence[str] | None = None, crs: str | None = None) -> Raster:
    """Read a file's header. `bands` names all its bands; `crs` serves a file that has none."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            file = rasterio.open(path)
    except RasterioIOError as error:
        raise WiltwatchError(
            f"{path} cannot be read as imagery ({error}). Export it again as a GeoTIFF."
        ) from error
    with file:
        if file.transform.is_identity or file.transform.is_degenerate:
            raise WiltwatchError(
                f"{path} has no georeference, so its trees cannot be put on a map. Export it as "
                "a GeoTIFF or keep its world file (.tfw, .jgw) beside it; for plain pictures use "
                "`wiltwatch predict`."
            )
        place = _crs(path, file, crs)
        names = _band_names(path, file, bands)
        colours = tuple(names.index(name) + 1 for name in RGB)
        flags = file.mask_flag_enums[colours[0] - 1]
        return Raster(
            path=path,
            crs=place,
            transform=file.transform,
            width=file.width,
            height=file.height,
            dtype=file.dtypes[colours[0] - 1],
            colours=colours,
            alpha=names.index("alpha") + 1 if "alpha" in names else None,
            masked=flags == [MaskFlags.per_dataset],
            nodata=file.nodatavals[colours[0] - 1],
            overviews=tuple(file.overviews(colours[0])),
        )


def _crs(path: Path, file: DatasetReader, given: str | None) -> CRS:
    crs, sidecar = file.crs, path.with_suffix(".prj")
    cure = "Name the right one, as in --crs EPSG:4547."
    if not (crs and (crs.is_projected or crs.is_geographic)):
        if not given and not sidecar.is_file():
            raise WiltwatchError(f"{path} has coordinates but no coordinate system. {cure}")
        try:
            crs = CRS.from_user_input(given or sidecar.read_text("utf-8-sig", "replace").strip())
        except (CRSError, ValueError) as error:
            raise WiltwatchError(f"{given or sidecar} is no coordinate system. {cure}") from error
    middle = apply(file.transform, np.array([[file.width / 2, file.height / 2]]))
    try:
        on_earth = (np.abs(reproject(middle, crs, WGS84)) <= (360, 90)).all()
    except CPLE_BaseError:
        on_earth = False
    if not on_earth:
        raise WiltwatchError(
            f"{path} lies at {middle[0, 0]:.0f}, {middle[0, 1]:.0f}, which is nowhere on Earth in "
            f"{crs}. Export it again with the right coordinate system."
        )
    return crs


def _band_names(path: Path, file: DatasetReader, given: Sequence[str] | None) -> list[str]:
    """Name every band: by the user's word, else its description, else its colour tag."""
    tagged = [_known(colour.name) for colour in file.colorinterp]
    if given:
        if len(given) != file.count:
            raise WiltwatchError(
                f"--bands names {len(given)} bands but {path} has {file.count}. Name them all."
            )
        names = [_known(name) for name in given]
    else:
        names = [_known(text or "") for text in file.descriptions]
        if any(name not in ("", "alpha") for name in names):
            # Writers tag four 8-bit bands as RGBA unasked, so descriptions overrule tags.
            names = [
                "alpha" if tag == "alpha" and not text else name
                for name, tag, text in zip(names, tagged, file.descriptions, strict=True)
            ]
        else:
            names = [name or tag for name, tag in zip(names, tagged, strict=True)]
        # Three unnamed bands, with or without a cut-out, are what every GIS shows as RGB.
        if names[:3] == [""] * 3 and (
            names[3:] in ([], ["alpha"]) or (names[3:] == [""] and _is_cut_out(file, 4))
        ):
            names = [*RGB, "alpha"][: file.count]
    missing = [name for name in RGB if names.count(name) != 1]
    if missing:
        raise WiltwatchError(
            f"{path} needs one band each of red, green and blue, but its bands are: "
            f"{', '.join(name or 'unnamed' for name in names)}. Use the RGB orthomosaic, or name "
            "the bands in order, as in --bands blue,green,red,nir."
        )
    return names


def _known(text: str) -> str:
    """Return the band that text such as `Red`, `red_band` or `Red (650 nm)` means, or nothing."""
    return _BAND_NAMES.get(re.sub(r"band|nm\b|[^a-z]", "", text.lower()), "")


def _is_cut_out(file: DatasetReader, band: int) -> bool:
    """Tell whether a band is only ever off or fully on, along rows spread over the file."""
    rows = np.linspace(0, file.height - 1, 9).astype(int)
    values = np.concatenate([file.read(band, window=((r, r + 1), (0, file.width))) for r in rows])
    return bool(values.any() and np.isin(values, (0, 1, 255, 65280, 65535)).mean() > 0.99)
