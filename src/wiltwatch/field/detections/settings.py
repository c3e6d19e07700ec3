"""How to read a file of another tool's detections."""

from dataclasses import dataclass
from pathlib import Path

MAX_DETECTIONS = 1_000_000


@dataclass(frozen=True)
class DetectionFile:
    """A file of another tool's detections, and what it does not say itself.

    Attributes:
        path: A GIS file, a sheet of positions, DeepForest's CSV or COCO results.
        layer: The layer to read, if the file has several.
        crs: Its coordinate system, where it records none or a wrong one.
        class_field: The field that holds the class; by default one named like `class` or `label`.
        score_field: The field that holds the score; by default one named like `score`.
        point_width: For points: a crown's metres across, or the field that holds it; by default 4.
        annotations: For COCO results: the COCO file that names their image and category ids.
    """

    path: str | Path
    layer: str | None = None
    crs: str | None = None
    class_field: str | None = None
    score_field: str | None = None
    point_width: float | str | None = None
    annotations: str | Path | None = None
