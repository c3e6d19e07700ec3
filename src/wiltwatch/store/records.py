"""The rows of a survey file. Geometry is in the survey's CRS, in metres."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import shapely

FORMAT_VERSION = 1
SURVEY_FILE, TREES_CSV, REPORT = "survey.gpkg", "trees.csv", "report.html"
SPREAD_CSV, SPREAD_COLUMNS = "spread.csv", ("id", "nearest_earlier_id", "metres", "direction")
CLASS_RASTER, PROBABILITY_RASTER, VERDICTS_CSV = "classes.tif", "probability.tif", "verdicts.csv"
STATES = {
    "review": ("accepted", "rejected"),
    "field": ("found", "not found", "sampled", "felled", "still standing", "seen again"),
    "lab": ("positive", "negative"),
    "change": ("new", "unchanged", "progressed", "missed", "gone", "not flown", "not judged"),
}
"""The kinds of event that give a tree a state. Each kind keeps its own."""
STATUSES = ("to visit", "felled", "not found", "gone", "rejected", "look-alike", "low score")
"""What a tree's states add up to. `store/trees.py` has the rules."""
NOT_SEARCHED = ("not flown", "not judged")
"""The change states of a tree on ground that the latest flight did not search."""
RESERVED_COLUMNS = (
    "fid", "geom", "geometry", "rowid", "oid", "_rowid_", "id", "class", "score", "lon", "lat",
    "east", "north", "crown_m", *STATES, "to_visit", "listed", "stage", "verdict", "share", "views",
    "photos", "error_m", "above_takeoff_m",
)  # fmt: skip
"""The names that have a meaning in a survey's layers, and that imported columns cannot have."""
INHERITED = 0
"""The batch of the events that a comparison of two surveys starts with. It cannot be undone."""


@dataclass(frozen=True, eq=False)
class Plants:
    """Columns with one row a plant."""

    ids: np.ndarray
    outlines: np.ndarray
    """Shapely polygons."""
    classes: np.ndarray
    """Class names."""
    scores: np.ndarray
    """From 0 to 1; NaN for a plant that a person added."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[index] for column in fields(self)))

    def centres(self) -> np.ndarray:
        """Return (n, 2) east and north."""
        return self._centres.copy()

    @cached_property
    def _centres(self) -> np.ndarray:
        return shapely.get_coordinates(shapely.centroid(self.outlines))

    def crown_widths(self) -> np.ndarray:
        """Return the square root of each outline's area, to a tenth of a metre."""
        return np.sqrt(shapely.area(self.outlines)).round(1)


@dataclass(frozen=True, eq=False)
class Trees(Plants):
    """Plants with their state of each kind, which is empty text if there is none."""

    review: np.ndarray
    field: np.ndarray
    lab: np.ndarray
    change: np.ndarray
    stage: np.ndarray
    """One of `STAGES`, or empty text."""
    confirmed: np.ndarray
    """True where the results from the ground show that the tree is there."""
    extra: np.ndarray
    """True for a tree that a crew added."""
    first_flown: np.ndarray
    """True for a new tree on ground that the earlier flight did not search."""
    status: np.ndarray
    """One of `STATUSES`."""

    @property
    def to_visit(self) -> np.ndarray:
        """Mark the trees that are counted and that go into a crew pack."""
        return self.status == "to visit"

    @property
    def has_result(self) -> np.ndarray:
        """Mark the trees on which a crew or a laboratory has reported."""
        return (self.field != "") | (self.lab != "")

    @property
    def is_listed(self) -> np.ndarray:
        """Mark the trees that have a row in trees.csv."""
        return self.to_visit | (self.status == "gone") | self.has_result

    @property
    def not_searched(self) -> np.ndarray:
        """Mark the earlier trees on ground that the latest flight did not search."""
        return np.isin(self.change, NOT_SEARCHED)

    @property
    def needs_review(self) -> np.ndarray:
        """Mark the trees to visit that the imagery shows and that no person has judged."""
        return self.to_visit & (self.review == "") & ~self.has_result & ~self.not_searched

    def in_words(self) -> dict[int, str]:
        """Describe each tree by its class, its states and its status, as messages do."""
        columns = (self.classes, self.review, self.field, self.lab, self.change, self.status)
        return {
            tree: ", ".join(dict.fromkeys(filter(None, words)))
            for tree, *words in zip(self.ids.tolist(), *columns, strict=True)
        }


@dataclass(frozen=True, eq=False)
class Areas:
    """The compartments or plots by which trees are counted."""

    names: np.ndarray
    outlines: np.ndarray
    """Valid shapely multipolygons."""

    def __len__(self) -> int:
        return len(self.names)


@dataclass  # not frozen, which would make each of them several times as slow to build
class Event:
    """One record of what a person or a comparison found."""

    kind: str
    """A key of `STATES`, `threshold`, `undo`, or another kind that leaves the trees alone."""
    tree: int | None = None
    """None or the next unused id, with an outline, a class and a kind of `STATES`, adds a tree."""
    state: str = ""
    class_name: str = ""
    """Changes the tree's class."""
    outline: shapely.Geometry | None = None
    """Changes the tree's outline."""
    details: dict[str, Any] = field(default_factory=dict)
    batch: int = 0
    """Set when recorded. Events of one batch are undone together."""
    time: str = ""
    """Set when recorded: ISO 8601, in UTC."""


@dataclass(frozen=True)
class Picture:
    """A north-up JPEG of the ground."""

    jpeg: bytes
    bounds: tuple[float, float, float, float]
    """West, south, east and north."""


OVERVIEW = 0
"""The id of the picture that shows the whole survey; the others have their plant's."""
EARLIER_OVERVIEW = -(2**62)
"""The id of the earlier flight's overview. Its picture of a tree has minus the tree's id."""
