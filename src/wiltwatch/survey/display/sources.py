"""Open whichever imagery a survey has, and get a picture of any of its trees."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.mosaic.chunks.decode import Files
from wiltwatch.store.records import Picture
from wiltwatch.store.survey import Survey
from wiltwatch.survey.common import imagery_links as links
from wiltwatch.survey.display.board import Board
from wiltwatch.survey.display.ground import Ground, MosaicGround

HEIGHT = "above_takeoff_m"
"""A crown's height in a survey of photos: a column of its detections, or a detail of an event."""


@contextmanager
def open_ground(survey: Survey) -> Iterator[Ground]:
    """Open a survey's mosaic, or else its photos or plain pictures, or say how to relink them."""
    if links.imagery_names(survey) or not _photo_records(survey):
        with links.open_imagery(survey) as mosaic, closing(Files()) as files:
            yield MosaicGround(mosaic, files)
    else:
        yield open_photos(survey)


def open_photos(survey: Survey) -> Ground:
    """Return the photos or plain pictures of a survey that has them."""
    folder, records = links.photo_folder(survey), _photo_records(survey)
    for record in records:
        path = folder / record["file"]
        if not path.is_file() or path.stat().st_size != record["bytes"]:
            raise WiltwatchError(
                f"{path} has been moved or changed. Say where it is now with: "
                f'wiltwatch review "{survey.path.parent}" --imagery FOLDER'
            )
    if cameras := survey.settings.cameras:
        from wiltwatch.survey.display.photos import PhotoGround  # it loads SciPy
        from wiltwatch.survey.photos.cameras import stored_photos

        return PhotoGround(stored_photos(cameras, folder), survey.settings.resolution)
    return Board(records, folder)


@contextmanager
def open_earlier_ground(survey: Survey) -> Iterator[Ground | None]:
    """Open the mosaic of the older of two compared surveys, if it can still be found."""
    with links.open_earlier_imagery(survey) as mosaic, closing(Files()) as files:
        yield MosaicGround(mosaic, files) if mosaic else None


def relink_ground(survey: Survey, places: list[Path]) -> None:
    """Record where a survey's imagery is now, or give a mosaic to a survey that has none."""
    records = _photo_records(survey)
    if records and links.relink_photos(survey, places, records[0]["file"], records[0]["bytes"]):
        return
    if survey.settings.pictures:
        raise WiltwatchError(
            f"{places[0]} does not hold {records[0]['file']}, which {survey.path} labels. Give "
            "the folder of those pictures."
        )
    if links.imagery_names(survey):
        links.relink(survey, places)
    else:
        links.attach(survey, places)


def crown_heights(survey: Survey, ids: np.ndarray) -> np.ndarray:
    """Return each crown's metres above take-off, or NaN where that is not known."""
    heights = survey.measures(ids).get(HEIGHT, np.full(len(ids), np.nan))
    if survey.settings.cameras:
        drawn = {e.tree: e.details.get(HEIGHT) for e in survey.in_force("review") if e.outline}
        for row, tree in enumerate(ids.tolist()):
            if drawn.get(tree) is not None:
                heights[row] = drawn[tree]
    return heights


def shows(picture: Picture | None, box: Sequence[float]) -> bool:
    """Tell whether a stored picture holds the middle of a crown, whose box may have been moved."""
    if picture is None:
        return False
    west, south, east, north = picture.bounds
    return west <= (box[0] + box[2]) / 2 <= east and south <= (box[1] + box[3]) / 2 <= north


def _photo_records(survey: Survey) -> list[dict[str, Any]]:
    cameras = survey.settings.cameras
    return cameras["photos"] if cameras else survey.settings.pictures
