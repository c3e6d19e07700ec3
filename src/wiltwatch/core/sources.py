"""Imagery as Python callers give it: a path, an address or an open rasterio data set."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from wiltwatch.core.addresses import as_path
from wiltwatch.errors import WiltwatchError


@runtime_checkable
class OpenRaster(Protocol):
    """What `rasterio.open` returns."""

    name: str
    mode: str
    closed: bool
    driver: str


Source = str | Path | OpenRaster
Imagery = Source | Sequence[Source]


def as_sources(given: Imagery) -> list[Source]:
    """Return one source, or several, as a list."""
    if isinstance(given, str) or not isinstance(given, Iterable) or hasattr(given, "shape"):
        return [given]  # type: ignore[list-item]
    return list(given)


def path_of(source: Source) -> Path:
    """Return the file or address of a source. An open data set is read again from its file."""
    if isinstance(source, str | os.PathLike):
        return as_path(source)
    if not isinstance(source, OpenRaster):
        raise WiltwatchError(
            f"A path or an open rasterio data set is needed, not {type(source).__name__}. For "
            "pixels that are in memory, use `load_model().predict`."
        )
    if source.mode != "r" and not source.closed:
        raise WiltwatchError(f"{source.name} is still open for writing. Close it first.")
    if source.name.startswith(("/vsimem/", "WarpedVRT(")) or source.driver == "MEM":
        raise WiltwatchError(
            f"{source.name} exists only in memory, and this job needs a file. Save it first, with "
            "`rasterio.shutil.copy(dataset, 'imagery.tif', driver='GTiff')`."
        )
    return as_path(source.name)
