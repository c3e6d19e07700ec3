"""What the page can ask for. Each field is a control on a form, and an argument of the API."""

from pathlib import Path
from typing import ClassVar

import msgspec


class Order(msgspec.Struct, tag_field="kind", forbid_unknown_fields=True, kw_only=True):
    """One job's form, as it was filled in."""

    slow: ClassVar[bool] = False
    """Slow jobs take turns, since each uses every core."""

    def paths(self) -> list[str]:
        """Return the files and folders that it names."""
        values = (getattr(self, name, None) for name in _PATHS)
        return [path for v in values if v for path in (v if isinstance(v, list) else [v])]


class WithAreas(Order, kw_only=True):
    """An order that may name a file of compartments."""

    areas: str | None = None
    area_name: str | None = None
    areas_layer: str | None = None
    areas_crs: str | None = None
    areas_encoding: str | None = None


class SurveyOrder(WithAreas, tag="survey", kw_only=True):
    """Survey a mosaic, photos or a video."""

    slow = True
    imagery: list[str] = []
    name: str = ""
    save_in: str | None = None
    model: str | None = None
    all_ground: bool = False
    bands: str | None = None
    crs: str | None = None
    terrain: str | None = None
    takeoff: str | None = None
    height: float | None = None
    aircraft_yaw: bool = False
    log: str | None = None
    pitch: float | None = None
    heading: float | None = None
    focal_length: float | None = None
    no_map: bool = False


class PracticeOrder(Order, tag="practice", kw_only=True):
    """Draw the practice forest, and survey its first flight."""

    slow = True
    name: str = "Practice"


class AreasOrder(WithAreas, tag="areas", kw_only=True):
    """Count a finished survey by compartment."""

    survey: str


class RelinkOrder(Order, tag="relink", kw_only=True):
    """Say where a survey's imagery is now."""

    survey: str
    imagery: list[str] = []


class PackOrder(Order, tag="pack", kw_only=True):
    """Write a crew pack."""

    survey: str
    crews: int = 1
    language: str = "both"
    felling_radius: float | None = None
    buffer_radius: float | None = None
    grid: str | None = None
    gcj02: bool = False
    shapefile: bool = False


class ResultsOrder(Order, tag="results", kw_only=True):
    """Preview, record or take back a file of results."""

    survey: str
    file: str | None = None
    step: str = "preview"
    result: str | None = None
    within: float = 15
    gcj02: bool = False
    grid: str | None = None
    encoding: str | None = None


class ChangesOrder(Order, tag="changes", kw_only=True):
    """Compare a survey with that of an earlier flight."""

    survey: str
    earlier: str | None = None
    max_shift: float = 20


class TeachOrder(Order, tag="teach", kw_only=True):
    """Train on what was reviewed, and survey again."""

    slow = True
    survey: str
    height: float | None = None


AnyOrder = (
    SurveyOrder
    | PracticeOrder
    | AreasOrder
    | RelinkOrder
    | PackOrder
    | ResultsOrder
    | ChangesOrder
    | TeachOrder
)
_PATHS = ("imagery", "areas", "save_in", "terrain", "log", "file", "survey", "earlier")

LABELS = {
    "imagery": "Imagery",
    "name": "Name",
    "save_in": "Save in",
    "model": "Model",
    "areas": "Compartments",
    "area_name": "Field with the compartments' names",
    "areas_layer": "Layer of the compartments",
    "areas_crs": "Coordinate system of the compartments",
    "areas_encoding": "Text encoding of the compartments",
    "all_ground": "Also search autumn and leafless forest",
    "bands": "Band names",
    "crs": "Coordinate system",
    "terrain": "Terrain model",
    "takeoff": "Take-off point",
    "height": "Flying height",
    "aircraft_yaw": "Trust the aircraft's heading",
    "log": "Flight log",
    "pitch": "Camera pitch",
    "heading": "Camera heading",
    "focal_length": "Focal length",
    "no_map": "Count without a map",
    "crews": "Crews",
    "language": "Language of the sheets",
    "felling_radius": "Felling radius",
    "buffer_radius": "Buffer radius",
    "grid": "Map grid",
    "gcj02": "Chinese phone maps (GCJ-02)",
    "shapefile": "Add Shapefiles",
    "file": "File of results",
    "result": "Result for rows that have none",
    "within": "Greatest distance to a tree",
    "encoding": "Text encoding",
    "earlier": "Earlier survey",
    "max_shift": "Greatest shift between the flights",
}
"""What each control is called, on its form and in a refusal."""
VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".m4v", ".avi", ".mkv", ".mts", ".ts"})


def is_video(path: str) -> bool:
    """Tell a video file by its name."""
    return Path(path).suffix.lower() in VIDEO_SUFFIXES
