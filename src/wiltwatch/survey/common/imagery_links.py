"""Record which imagery a survey was made from, and find it again after it has moved."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS

from wiltwatch import __version__
from wiltwatch.core.addresses import Address, as_path
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import reproject
from wiltwatch.imagery.mosaic.raster import Raster, find_rasters, read_header
from wiltwatch.imagery.mosaic.reader import Mosaic, open_mosaic
from wiltwatch.imagery.spectral.names import VIEW
from wiltwatch.store.records import Event
from wiltwatch.store.settings import SurveySettings
from wiltwatch.store.survey import Survey

_named: dict[str, Path] = {}
"""The URLs that the user gave to this process. A URL from a survey file alone is never opened."""
_GIVEN = ("given_bands", "given_crs", "given_terrain")


def first_settings(crs: CRS) -> dict[str, Any]:
    """Return what every new survey records, even one without a mosaic."""
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "wiltwatch": __version__,
        "crs": crs.to_wkt(version="WKT2_2019"),
        "imagery": [],
    }


def origin_settings(
    mosaic: Mosaic, folder: Path, bands: Sequence[str] | None, crs: str | None
) -> dict[str, Any]:
    """Return when and from what a survey was made, enough to read its imagery again."""
    return {
        **first_settings(mosaic.crs),
        "imagery": [
            imagery_record(file, folder) for r in mosaic.rasters for file in r.parts or [r]
        ],
        "given_bands": bands and list(bands),
        "given_crs": crs,
        "given_terrain": mosaic.terrain and str(mosaic.terrain.resolve()),
    }


def imagery_record(raster: Raster, folder: Path) -> dict[str, Any]:
    """Return what a survey in `folder` keeps about one of its files or products."""
    path = raster.path.resolve()
    return {
        "path": str(path),
        "relative_path": relative_path(path, folder),
        "bytes": _size(path),
        "width": raster.width,
        "height": raster.height,
        "bands": raster.names,
    }


def imagery_names(survey: Survey) -> list[str]:
    """Return the rasters' file names, whichever system the survey was made on."""
    return [_name(record) for record in _records(survey)]


def flight_date(survey: Survey) -> date | None:
    """Return the day on which the imagery was taken, if a person or the imagery has said so."""
    given = survey.in_force("flown")
    day = given[-1].details["date"] if given else survey.settings.flown
    return date.fromisoformat(day) if day else None


def open_imagery(
    survey: Survey, resolution: float | None = None, wanted: Sequence[str] = VIEW
) -> AbstractContextManager[Mosaic]:
    """Open the rasters that a survey was made from, or say how to relink them."""
    if not (records := _records(survey)):
        raise WiltwatchError(
            f"{survey.path} has no mosaic. Give it one of its ground first: "
            f'wiltwatch review "{survey.path.parent}" --imagery FILE'
        )
    return _open(survey, records, survey.settings.stored, resolution, wanted)


@contextmanager
def open_earlier_imagery(survey: Survey) -> Iterator[Mosaic | None]:
    """Open the rasters of the older of two compared surveys, if they can still be found."""
    earlier = survey.settings.earlier or {}
    with ExitStack() as stack:
        mosaic = None
        if earlier.get("imagery"):
            with suppress(WiltwatchError):
                mosaic = stack.enter_context(_open(survey, earlier["imagery"], earlier, None, VIEW))
        yield mosaic if mosaic and mosaic.crs == CRS.from_wkt(survey.settings.crs) else None


def _open(
    survey: Survey,
    records: list[dict[str, Any]],
    settings: Mapping[str, Any] | SurveySettings,
    resolution: float | None,
    wanted: Sequence[str],
) -> AbstractContextManager[Mosaic]:
    paths = [_find(survey, record) for record in records]
    bands, crs, terrain = _given(settings)
    return open_mosaic(paths, resolution, bands, crs, wanted=wanted, terrain=terrain, tolerant=True)


def relink(survey: Survey, places: Sequence[Path]) -> None:
    """Record where the rasters have moved to: `places` are the files, or folders that hold them."""
    offered, (_, crs, terrain) = [], _given(survey.settings.stored)
    for path in find_rasters(places):
        with suppress(WiltwatchError):  # a folder may hold other things too
            offered.append(read_header(path, None, crs, terrain))
    ground, records = survey.imaged(), []
    for record in _records(survey):
        fits = [raster for raster in offered if _fits(raster, record, survey, ground)]
        # Another season's flight may have the same grid, so a name or a size must agree too.
        named = [raster for raster in fits if raster.path.name == _name(record)]
        sized = [raster for raster in fits if _is_twin(raster, record)]
        likely = [raster for raster in named if raster in sized] or named or sized
        if not likely:
            raise WiltwatchError(
                f"{', '.join(map(str, places))} does not hold {_name(record)} ({record['width']:,} "
                f"by {record['height']:,} pixels), which {survey.path} was made from. Give that "
                "file or its folder; a re-exported copy must keep its name."
            )
        offered.remove(likely[0])
        if isinstance(path := likely[0].path, Address):
            _named[str(path)] = path
        records.append(imagery_record(likely[0], survey.path.parent))
    if records != _records(survey):
        survey.record([Event("imagery", details={"imagery": records})])


def attach(survey: Survey, paths: list[Path]) -> None:
    """Give a mosaic to a survey that was made without one."""
    with open_mosaic(paths, wanted=VIEW) as mosaic:
        crs, rasters = CRS.from_wkt(survey.settings.crs), mosaic.rasters
        edges = np.vstack([reproject(raster.outline(), raster.crs, crs) for raster in rasters])
        shown = shapely.MultiPoint(edges).envelope
        if mosaic.crs != crs or not survey.imaged().intersects(shown):
            raise WiltwatchError(
                f"{paths[0]} must show the ground of {survey.path}, in its coordinate system "
                f"({crs}). Make one from the same photos with `wiltwatch flight mosaic`."
            )
        files = [file for raster in rasters for file in raster.parts or [raster]]
        records = [imagery_record(file, survey.path.parent) for file in files]
    survey.record([Event("imagery", details={"imagery": records})])


def carried_settings(old: Survey, new: Survey, folder: Path) -> dict[str, Any]:
    """Return the settings by which a comparison in `folder` finds the imagery of both flights."""
    days = [day and day.isoformat() for day in map(flight_date, (old, new))]
    earlier = {key: old.settings.get(key) for key in _GIVEN}
    earlier |= {"imagery": records_from(old, folder), "flown": days[0]}
    settings = {"imagery": records_from(new, folder), "flown": days[1], "earlier": earlier}
    if cameras := new.settings.cameras:
        settings["cameras"] = cameras | {"folder": folder_record(photo_folder(new), folder)}
    return settings


def folder_record(photos: Path, folder: Path) -> dict[str, Any]:
    """Return what a survey in `folder` keeps about the folder that holds its photos."""
    return {"path": str(photos.resolve()), "relative_path": relative_path(photos.resolve(), folder)}


def photo_folder(survey: Survey) -> Path:
    """Return the folder of a survey's photos or plain pictures. It may no longer exist."""
    moves = survey.in_force("photos")
    cameras = survey.settings.cameras
    first = cameras["folder"] if cameras else survey.settings["picture_folder"]
    record = moves[-1].details["folder"] if moves else first
    beside = survey.path.parent / (record.get("relative_path") or record["path"])
    return beside if beside.is_dir() else Path(record["path"])


def relink_photos(survey: Survey, places: Sequence[Path], name: str, size: int) -> bool:
    """Record the folder that now holds the photo `name`. Return whether `places` hold it."""
    parts = Path(name).parts
    for place in filter(Path.is_dir, places):
        for found in place.rglob(glob.escape(parts[-1])):
            if found.parts[-len(parts) :] == parts and found.stat().st_size == size:
                record = folder_record(found.parents[len(parts) - 1], survey.path.parent)
                survey.record([Event("photos", details={"folder": record})])
                return True
    return False


def records_from(survey: Survey, folder: Path) -> list[dict[str, Any]]:
    """Return a survey's records of its imagery, as another survey in `folder` keeps them."""
    records = []
    for record in _records(survey):
        beside = survey.path.parent / (record["relative_path"] or record["path"])
        path = beside.resolve() if beside.exists() else as_path(record["path"])
        records.append(record | {"path": str(path), "relative_path": relative_path(path, folder)})
    return records


def relative_path(path: Path, folder: Path) -> str | None:
    """Return a path as seen from `folder`, or None if it is on another drive or on a server."""
    folder = folder.resolve()
    near = path.drive == folder.drive and not isinstance(path, Address)
    return Path(os.path.relpath(path, folder)).as_posix() if near else None


def _records(survey: Survey) -> list[dict[str, Any]]:
    moves = survey.in_force("imagery")
    return (moves[-1].details if moves else survey.settings).get("imagery", [])


def _given(
    settings: Mapping[str, Any] | SurveySettings,
) -> tuple[list[str] | None, str | None, Path | None]:
    bands, crs, terrain = map(settings.get, _GIVEN)
    return bands, crs, Path(terrain) if terrain else None


def _size(path: Path) -> int:
    """Return a file's bytes. A product's folder counts as 0, since a GIS adds files to it."""
    return 0 if isinstance(path, Address) or path.is_dir() else path.stat().st_size


def _is_twin(raster: Raster, record: dict[str, Any]) -> bool:
    """Tell whether a raster has the recorded size and band. Band files often share a size."""
    same_band = len(raster.bands) > 2 or raster.names == record.get("bands")
    return same_band and 0 < _size(raster.path) == record["bytes"]


def _name(record: dict[str, Any]) -> str:
    return record["path"].replace("\\", "/").rpartition("/")[2]


def _find(survey: Survey, record: dict[str, Any]) -> Path:
    folder, name = survey.path.parent, _name(record)
    if isinstance(address := as_path(record["path"]), Address):
        if str(address) in _named:
            return _named[str(address)]
        raise WiltwatchError(
            f"{address} is on a server, which is asked only if you name it: "
            f'wiltwatch review "{folder}" --imagery ADDRESS'
        )
    places = [folder / (record["relative_path"] or name), Path(record["path"]), folder / name]
    for path in places:
        if path.exists() and _size(path) == record["bytes"]:
            return path
    raise WiltwatchError(
        f"{record['path']} has been moved or changed. Say where it is now with: "
        f'wiltwatch review "{folder}" --imagery FILE'
    )


def _fits(raster: Raster, record: dict[str, Any], survey: Survey, ground: shapely.Geometry) -> bool:
    if (raster.width, raster.height) != (record["width"], record["height"]):
        return False
    edge = reproject(raster.outline(), raster.crs, survey.settings.crs)
    return ground.intersects(shapely.MultiPoint(edge).convex_hull)
