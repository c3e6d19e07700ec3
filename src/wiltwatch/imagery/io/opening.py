"""Rasters opened so that GDAL connects only to the addresses that the user named."""

import logging
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader

from wiltwatch.core.addresses import Address
from wiltwatch.core.files import stamp
from wiltwatch.core.threads import WARNING_FILTERS
from wiltwatch.errors import WiltwatchError

RASTER_SUFFIXES = frozenset({".tif", ".tiff", ".jp2", ".img"})
MAX_VRT_BYTES, MAX_VRT_DEPTH = 64 * 2**20, 8
_SIGNED = ["GTiff", "JP2OpenJPEG", "HFA", "PNG", "JPEG"]
"""Formats that their first bytes give away, so that GDAL cannot take one for another."""
_DRIVERS = [
    *_SIGNED, "VRT", "AAIGrid", "BMP", "EHdr", "ENVI", "GIF", "GPKG", "GRIB", "HDF5", "HDF5Image",
    "netCDF", "NITF", "PNM", "RST", "SAGA", "SRTMHGT", "USGSDEM", "DTED", "WEBP", "XYZ",
]  # fmt: skip
"""Those that hold pixels. Others describe a service, or list files that may be anywhere."""
_REMOTE = re.compile(r"(^|>)/vsi(curl|s3)/")
_REMOTE_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": "NO",
    "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/:/vsis3/",  # a worker outlives a file's versions
}
_PATIENCE = {
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "1",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
}
"""The user's own settings of these come first."""
_NAMES_A_FILE = re.compile(
    r"^(?!mdi ).*filename|sourcedataset|dempath|[xy]_dataset$|overview_file", re.I
)
_BLOCKS_ASKED = 64
_secrets: set[str] = set()


def source_of(path: Path) -> str:
    """Return what GDAL opens for a file or an address, having checked what a file refers to."""
    if not isinstance(path, Address):
        _follow(path, path, set(), 0)
        return str(path.absolute())
    if path.url.startswith("s3:"):
        return f"/vsis3/{path.url.removeprefix('s3://')}"
    return f"/vsicurl/{path.url}"


@contextmanager
def open_raster(source: str | Path, driver: str | None = None) -> Iterator[DatasetReader]:
    """Open a user's file, having checked what it refers to; or, given text, a source of ours.

    A `driver` opens only that format, for a caller that checks the side files itself.
    """
    name = source_of(source) if isinstance(source, Path) and not driver else str(source)
    try:
        with _open(name, [driver]) if driver else open_quietly(name) as file:
            yield file
    except RasterioError as error:
        raise WiltwatchError(
            f"{source} cannot be read as imagery ({reason(name, error)}). Copy it again, or "
            "export it as a GeoTIFF."
        ) from None


@contextmanager
def off_the_map() -> Iterator[None]:
    """Let a raster with no georeference be opened or made without a warning."""
    with WARNING_FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


def is_remote(source: str) -> bool:
    """Tell whether a source is an address, or joins the bands of some."""
    return bool(_REMOTE.search(source))


def gdal_settings(source: str) -> AbstractContextManager[Any]:
    """Return what must be in force on the thread that opens or reads a source."""
    if not is_remote(source):
        return nullcontext()
    for url in re.findall(r"/vsicurl/([^<]+)", source):
        parts = urlsplit(url.replace("&amp;", "&"))
        _secrets.update(filter(None, (parts.query, parts.netloc.rpartition("@")[0])))
    for name in ("rasterio._env", "rasterio._err", "rasterio._base", "rasterio._io"):
        logging.getLogger(name).addFilter(_holds_no_secret)
    own = {key: rasterio.env.get_gdal_config(key, normalize=False) for key in _PATIENCE}
    return rasterio.Env(**_REMOTE_OPTIONS, **{k: own[k] or v for k, v in _PATIENCE.items()})


def open_quietly(source: str | Path, **options: int | None) -> DatasetReader:
    """Open what `source_of` gave, or a virtual raster of ours. It need not lie on the map."""
    return _open(str(source), ["GTiff"] if _REMOTE.match(str(source)) else _DRIVERS, **options)


def reason(source: str, error: Exception) -> str:
    """Return GDAL's words for a failure; for an address, which they may quote, only its gist."""
    if not is_remote(source):
        return str(error.__cause__ or error)
    status = re.search(r"HTTP (?:response|error) code[^:]*: (\d{3})", messages(error))
    return f"HTTP status {status[1]}" if status else "no answer, no access, or no whole GeoTIFF"


def messages(error: BaseException | None) -> str:
    """Return all that GDAL said about a failure."""
    return f"{error}\n{messages(error.__cause__)}" if error else ""


def version_of(file: DatasetReader) -> tuple[Any, ...]:
    """Return what changes when an open raster's pixels do.

    GDAL does not tell a remote file's date, so that is known by where its blocks lie, which any
    change to compressed pixels moves, and by the pixels of its middle block.
    """
    if not is_remote(file.name):
        return tuple(stamp(Path(name)) for name in file.files)
    (down, across), places = file.block_shapes[0], []
    for share in np.linspace(0, 1, _BLOCKS_ASKED):
        x, y = int(share * (file.width - 1)) // across, int(share * (file.height - 1)) // down
        places += [
            file.get_tag_item(f"BLOCK_{fact}_{x}_{y}", "TIFF", 1) for fact in ("OFFSET", "SIZE")
        ]
    try:
        middle = file.block_window(1, file.height // 2 // down, file.width // 2 // across)
        return *places, zlib.crc32(file.read(window=middle))
    except RasterioIOError:  # the survey will come to it
        return tuple(places)


def _holds_no_secret(record: logging.LogRecord) -> bool:
    text = record.getMessage()
    return not any(secret in text or secret.rpartition("/")[2] in text for secret in [*_secrets])


def _open(source: str, drivers: list[str], **options: int | None) -> DatasetReader:
    with rasterio.env.env_ctx_if_needed(), gdal_settings(source), off_the_map():
        file = DatasetReader(source, driver=drivers, **options)  # `rasterio.open` takes only one
    if file.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
        file.close()
        raise RasterioIOError("it takes its overviews from another file")
    return file


def _follow(named: Path, path: Path, seen: set[Path], depth: int) -> None:
    """Refuse a file that leads, by its sources or side files, to anything but files of pixels."""
    if path in seen:
        return
    seen.add(path)
    try:
        if depth > MAX_VRT_DEPTH or "<VRT" in str(path) or not path.is_file():
            raise ValueError("it is missing, on a server, or nested too deeply")
        with path.open("rb") as file:
            virtual = b"<VRTDataset" in file.read(1024).partition(b"\0")[0]
        inner = _vrt_sources(path) if virtual else []
        if depth and not virtual:
            _open(str(path.absolute()), _SIGNED).close()
    except (OSError, ValueError) as error:
        # A source's name may be a signed address.
        what = f"refers to {path.name.partition('?')[0]}, which " if depth else ""
        raise WiltwatchError(
            f"{named} {what}cannot be read as imagery ({error}). Name the GeoTIFFs themselves, "
            "or their addresses."
        ) from error
    sides = (path.with_name(f"{path.name}.{end}") for end in ("ovr", "OVR", "msk", "MSK"))
    for other in [*inner, *filter(Path.exists, sides)]:
        _follow(named, other, seen, depth + 1)


def _vrt_sources(path: Path) -> list[Path]:
    from wiltwatch.core.xml import parse_xml

    if path.stat().st_size > MAX_VRT_BYTES or b"<!DOCTYPE" in (text := path.read_bytes()):
        raise ValueError(f"it is over {MAX_VRT_BYTES >> 20} MB, or no plain VRT")
    sources = []
    for element in parse_xml(text).iter():
        own = {key.lower(): value for key, value in element.attrib.items()}
        label = own.get("key") or own.get("name") or ""
        folder = path.parent if own.get("relativetovrt", "0") != "0" else Path()
        for key, value in [(f"{element.tag} {label}".strip(), element.text or ""), *own.items()]:
            names_a_file = _NAMES_A_FILE.search(key)
            if re.search(r"://|^\s*/vsi", value) and (names_a_file or not key.startswith("MDI")):
                raise ValueError("it refers to a server or an archive")
            if names_a_file and value.strip():
                sources.append(folder / value.strip())
    return sources
