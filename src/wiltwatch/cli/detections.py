"""The options of `wiltwatch survey` for another tool's detections."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from wiltwatch.field.detections.settings import DetectionFile


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


Detections = Annotated[
    Path | None,
    _option("FILE", "What another tool found: a GIS file, DeepForest's CSV or COCO."),
]
DetectionsLayer = Annotated[
    str | None, _option("NAME", "The layer of --detections, if it has several.")
]
DetectionsCrs = Annotated[str | None, _option("CRS", "For detections with none, as in EPSG:4547.")]
ClassField = Annotated[str | None, _option("FIELD", "The field with each detection's class.")]
ScoreField = Annotated[str | None, _option("FIELD", "The field with each detection's score.")]
PointWidth = Annotated[
    str | None, _option("METRES", "The width of a point's crown, or its field; else 4.")
]
CocoAnnotations = Annotated[
    Path | None, _option("FILE", "For COCO results: the COCO file that names their ids.")
]


def detection_file(path: Path | None, *reading: Any) -> "DetectionFile | None":
    """Gather the options, which come in the order of `DetectionFile`'s fields."""
    if path is None:
        if any(value is not None for value in reading):
            raise WiltwatchError("The options for detections need their file. Add --detections.")
        return None
    from wiltwatch.field.detections.settings import DetectionFile

    return DetectionFile(path, *reading)
