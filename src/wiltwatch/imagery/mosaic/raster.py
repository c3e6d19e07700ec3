"""What a raster file holds: where it lies, which band is which, and what marks empty ground."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.enums import MaskFlags
from rasterio.errors import CRSError, RasterioIOError
from rasterio.io import DatasetReader

from wiltwatch.core.addresses import Address
from wiltwatch.core.files import stamp
from wiltwatch.core.limits import check_size
from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.affine import apply, around
from wiltwatch.geo.crs import WGS84, parse_crs, reproject
from wiltwatch.imagery.io.opening import (
    RASTER_SUFFIXES,
    gdal_settings,
    open_quietly,
    reason,
    source_of,
    version_of,
)
from wiltwatch.imagery.io.overviews import has_older_mask
from wiltwatch.imagery.satellite.detect import (
    ARCHIVE,
    CAVEATS,
    band_file,
    find_products,
    is_product,
)
from wiltwatch.imagery.satellite.sources import product_source
from wiltwatch.imagery.spectral.names import (
    ALPHA,
    RGB,
    SENTINEL_BANDS,
    VIEW,
    band_name,
    find_bands,
    name_bands,
    view_bands,
)

RANGES = "FALSE_COLOUR_RANGES"
MAX_BANDS = 1024
MAX_FILE_PIXELS = 10**12
MAX_PRJ_MEGABYTES = 1
_PROJECTS = ("map", "4_index/reflectance", "3_dsm_ortho/2_mosaic", "odm_orthophoto")
"""Where DJI Terra, Pix4D and OpenDroneMap put their mosaics, within a project's folder."""
_OF_PRODUCTS = RASTER_SUFFIXES | {".xml", ".txt", ".json", ".rpb"}
_ODM_MOSAIC = "odm_orthophoto.tif"
_HUGE_STRIP_PIXELS = 2**22
_OLDER_MASK = (
    "is newer than the .msk file beside it, so that mask was not used. Delete the mask, or save "
    "it again if it still holds"
)


@dataclass(frozen=True)
class Band:
    """One band as it is stored."""

    name: str
    """Empty if nothing names it."""
    dtype: str
    nodata: float | None
    masked: bool
    """Whether it has a mask of its own, inside the file or beside it."""
    scale: float
    offset: float


@dataclass(frozen=True, eq=False)
class Raster:
    """A file, a product or a set of band files. Band numbers start at 1, as in GDAL."""

    path: Path
    """What the user named."""
    source: str = field(repr=False)
    """What GDAL opens. It may hold an address's secrets."""
    crs: CRS
    """Empty for a plain picture."""
    transform: Affine
    width: int
    height: int
    block: tuple[int, int]
    """The width and height of what is decoded at once."""
    overviews: tuple[int, ...]
    bands: tuple[Band, ...]
    false_colour: bool
    """Whether `bands composite` made it."""
    colours: tuple[int, ...] = ()
    """The bands to read: red, green and blue, unless others were wanted."""
    parts: tuple["Raster", ...] = ()
    """Its files, if its bands lie in several."""
    version: tuple[Any, ...] = ()
    """Changes when its pixels do."""
    product: Path | None = None
    """Its absolute path, if it is one."""
    terrain: Path | None = None
    """The heights that put a scene on the map."""
    lossy: bool = False
    """Whether it was compressed in a way that changes values."""
    in_order: bool = False
    """Whether it can be decoded only from its first row on, or in huge strips."""
    caveats: tuple[str, ...] = ()
    """What the user should know, each as the rest of a sentence that starts with its name."""

    def source_here(self) -> str:
        """Return `source` for this process, which may not be the one that described a product."""
        source = self.source
        for part in self.parts or [self]:
            if part.product:
                source = source.replace(part.source, product_source(part.product, part.terrain))
        return source

    def reading(self, wanted: Sequence[str] | None) -> Self:
        """Return it set to read the wanted bands, `VIEW`, or else red, green and blue."""
        if wanted == VIEW:
            places = view_bands(self.names)
        else:
            named = self.path.parent if self.parts else self.path
            places = find_bands(named, self.names, wanted or RGB)
        return replace(self, colours=tuple(place + 1 for place in places))

    @property
    def names(self) -> list[str]:
        """Of every band."""
        return [band.name for band in self.bands]

    @property
    def alpha(self) -> int | None:
        """The band that cuts empty ground out."""
        return self.names.index(ALPHA) + 1 if ALPHA in self.names else None

    @property
    def chosen(self) -> list[Band]:
        """The bands to read."""
        return [self.bands[number - 1] for number in self.colours]

    @property
    def first(self) -> Band:
        """The first band to read, whose type, nodata and mask are those of all."""
        return self.bands[self.colours[0] - 1]

    @property
    def scaling(self) -> np.ndarray | None:
        """The scales and the offsets of the bands to read, unless they change nothing."""
        pairs = [(band.scale, band.offset) for band in self.chosen]
        return None if set(pairs) == {(1, 0)} else np.array(pairs, np.float32).T

    @property
    def depth(self) -> str:
        """The type of its values at full depth."""
        plain = self.first.dtype in ("uint8", "uint16") and self.scaling is None
        return self.first.dtype if plain else "float32"

    def outline(self) -> np.ndarray:
        """Return points around the edge, in the file's CRS."""
        return apply(self.transform, around(self.width, self.height, 9))


def caveat_notes(rasters: Sequence[Raster]) -> list[str]:
    """Return a sentence for each caveat, naming the rasters that have it."""
    names = defaultdict(list)
    for raster in rasters:
        for caveat in raster.caveats:
            names[caveat].append(raster.path.absolute().name)
    return [f"{name_some(own)} {caveat}." for caveat, own in names.items()]


def find_rasters(inputs: Sequence[Path]) -> list[Path]:
    """Return each file or product once, with every other folder replaced by those in it."""
    paths = []
    for path in inputs:
        if not (isinstance(path, Address) or path.exists()):
            raise WiltwatchError(f"{path} does not exist. Check the path.")
        if not (inside := _inside(path) if path.is_dir() else [path]):
            raise WiltwatchError(
                f"{path} holds no GeoTIFF. Name the orthomosaic itself, or use "
                "`wiltwatch predict` for plain pictures."
            )
        paths += inside
    if not paths:
        raise WiltwatchError("No imagery was given. Name at least one orthomosaic.")
    return list({getattr(path, "url", path.resolve()): path for path in paths}.values())


def read_header(
    path: Path,
    bands: Sequence[str] | None = None,
    crs: str | None = None,
    terrain: Path | None = None,
    placed: bool = True,
) -> Raster:
    """Describe a file or a product.

    `bands` names all its bands. If it must be `placed`, `crs` serves a file that has none, and a
    scene with RPCs is put on a map grid, as it always is with `terrain`.
    """
    delivered = not isinstance(path, Address) and (is_product(path) or band_file(path))
    product, terrain = path.absolute() if delivered else None, terrain and terrain.absolute()
    source = product_source(product, terrain) if product else source_of(path)
    try:
        with gdal_settings(source), ExitStack() as stack:
            file = stack.enter_context(open_quietly(source))
            _check_header(path, file)
            masked = (flags in ([], [MaskFlags.per_dataset]) for flags in file.mask_flag_enums)
            names, lossy = name_bands(path, file, bands), _is_lossy(file)
            version = _product_version(product, terrain) if product else version_of(file)
            caveats = [*file.tags(ns=CAVEATS).values()] if product else []
            if not isinstance(path, Address) and has_older_mask(path):
                masked = (False for _ in names)
                caveats.append(_OLDER_MASK)
            if product and bands:
                _check_product_names(path, file, bands)
            if file.rpcs and (placed or terrain) and not _is_on_map(file, crs):
                from wiltwatch.imagery.satellite.rpc import LEVEL_GROUND, mapped_source

                source = mapped_source(file, terrain)
                file = stack.enter_context(open_quietly(source))
                masked = (False for _ in names)
                version += (stamp(terrain),) if terrain else ()
                caveats += [] if terrain else [LEVEL_GROUND]
            elif terrain and not product:
                caveats.append("already lies on a map, so --terrain was not used")
            place = file.crs or CRS()
            if placed or (not (place or file.transform.is_identity) and _sidecar(file).is_file()):
                place = _crs(path, file, crs)
            facts = (file.dtypes, file.nodatavals, masked, file.scales, file.offsets)
            return Raster(
                path,
                source,
                place,
                file.transform,
                file.width,
                file.height,
                block=file.block_shapes[0][::-1],
                overviews=tuple(file.overviews(1)),
                bands=tuple(map(Band, names, *facts)),
                false_colour=RANGES in file.tags(),
                version=version,
                product=product,
                terrain=terrain,
                lossy=lossy,
                in_order=_decodes_in_order(file),
                caveats=tuple(caveats),
            )
    except RasterioIOError as error:
        cure = "Check the address" if isinstance(path, Address) else "Export it again as a GeoTIFF"
        raise WiltwatchError(
            f"{path} cannot be read as imagery ({reason(source, error)}). {cure}."
        ) from None


def _check_header(path: Path, file: DatasetReader) -> None:
    if not 0 < file.count <= MAX_BANDS or "complex" in file.dtypes[0]:
        raise WiltwatchError(
            f"{path} must have 1 to {MAX_BANDS} bands of real numbers. Export the bands that you "
            "need as a GeoTIFF."
        )
    if file.width * file.height > MAX_FILE_PIXELS:
        raise WiltwatchError(f"{path} has more than {MAX_FILE_PIXELS:,} pixels. Cut it into parts.")


def _check_product_names(path: Path, file: DatasetReader, bands: Sequence[str]) -> None:
    for given, own in zip(map(band_name, bands), file.descriptions, strict=False):
        if given != own and given in SENTINEL_BANDS.values() and file.count == 1:
            raise WiltwatchError(
                f"--bands calls {path} {given}, but on this satellite it is {own}. Leave --bands "
                "out, or give the file of the band that you mean."
            )


def _is_lossy(file: DatasetReader) -> bool:
    structure = file.tags(ns="IMAGE_STRUCTURE")
    if structure.get("COMPRESSION_REVERSIBILITY") == "LOSSLESS":
        return False
    codec = structure.get("COMPRESSION", "")
    # These drivers do not always say how the pixels behind them were compressed.
    unsure = file.driver in ("JPEG", "JP2OpenJPEG", "WEBP", "GPKG", "VRT")
    return unsure or any(name in codec for name in ("JPEG", "WEBP", "JXL"))


def _decodes_in_order(file: DatasetReader) -> bool:
    rows, columns = file.block_shapes[0]
    if file.width * file.height < _HUGE_STRIP_PIXELS // 4 or columns != file.width:
        return False
    if file.driver != "GTiff":
        return file.driver in ("PNG", "JPEG")
    # GDAL shows a single compressed strip as blocks of one row, of which only the first is stored.
    stored_rows = range(1, file.height, max(1, file.height // 8))
    split = rows == 1 and not any(
        file.get_tag_item(f"BLOCK_OFFSET_0_{row}", "TIFF", 1) for row in stored_rows
    )
    return split or rows * columns >= _HUGE_STRIP_PIXELS


def _product_version(path: Path, terrain: Path | None) -> tuple[Any, ...]:
    """Stamp all of a product's files, also where only one of them was named."""
    if ARCHIVE.fullmatch(path.name):
        files = [path]
    else:
        around = (path if path.is_dir() else path.parent).rglob("[!.]*")
        ours = (f for f in around if not any(part.startswith(".partial-") for part in f.parts))
        files = sorted(f for f in ours if f.suffix.lower() in _OF_PRODUCTS)
    return tuple(map(stamp, [*files, *filter(None, [terrain])]))


def _inside(folder: Path) -> list[Path]:
    if is_product(folder):
        return find_products(folder) or [folder]
    if files := _files(folder) + find_products(folder):
        return files
    return [file for inner in _PROJECTS for file in _files(folder / inner)]


def _files(folder: Path) -> list[Path]:
    if (folder / _ODM_MOSAIC).is_file():  # the others there are steps towards it
        return [folder / _ODM_MOSAIC]
    files = [p for p in sorted(folder.glob("[!.]*")) if p.suffix.lower() in RASTER_SUFFIXES]
    # Pix4D can write each band twice, with its empty ground marked and without.
    cut = {p.name.replace("_transparent_", "_noalpha_") for p in files if "_transparent_" in p.name}
    return [file for file in files if file.name not in cut]


def _is_on_map(file: DatasetReader, crs: str | None) -> bool:
    return not file.transform.is_identity and bool(file.crs or crs or _sidecar(file).is_file())


def _sidecar(file: DatasetReader) -> Path:
    return Path(file.name).with_suffix(".prj")


def _crs(path: Path, file: DatasetReader, given: str | None) -> CRS:
    if file.transform.is_identity or file.transform.is_degenerate:
        raise WiltwatchError(
            f"{path} has no georeference, so its trees cannot be put on a map. Export it as "
            "a GeoTIFF or keep its world file (.tfw, .jgw) beside it; for plain pictures use "
            "`wiltwatch predict`."
        )
    crs, sidecar = file.crs, _sidecar(file)
    cure = "Name the right one, as in --crs EPSG:4547."
    if not (crs and (crs.is_projected or crs.is_geographic)):
        if not given and not sidecar.is_file():
            raise WiltwatchError(f"{path} has coordinates but no coordinate system. {cure}")
        try:
            if given:
                crs = CRS.from_user_input(given)
            else:
                check_size(sidecar, MAX_PRJ_MEGABYTES, cure)
                crs = parse_crs(sidecar.read_text("utf-8-sig", "replace").strip())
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
