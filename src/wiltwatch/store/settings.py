"""The settings of a survey, which do not change after it is written."""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

import msgspec


class ModelRecord(msgspec.Struct, frozen=True):
    """The model that made a survey."""

    name: str = ""
    sha256: str = ""
    licence: str = ""
    """As the file of another tool's model states it."""
    card: dict[str, Any] = {}


class ComparisonRecord(msgspec.Struct, frozen=True):
    """The two surveys that `changes` compared."""

    old: str
    new: str
    """The names of their folders."""
    shift_m: tuple[float, float]
    """East and north, from the old flight to the new."""
    aligned: bool
    follows: dict[str, int] = {}
    """For each earlier survey whose ids this one keeps: its identity, and its highest id then."""


class UnreadableRecord(msgspec.Struct, frozen=True):
    """The ground under damaged blocks of the imagery."""

    hectares: float = 0.0
    files: list[str] = []


class SurveySettings(msgspec.Struct, frozen=True, kw_only=True):
    """The `settings` table. docs/survey-file.md describes each key.

    Attributes are typed and have defaults. `settings[key]` gives the JSON exactly as it is stored.
    """

    crs: str
    classes: list[str]
    look_alikes: list[str]
    threshold: float
    resolution: float = 0.0
    created: str = ""
    wiltwatch: str = ""
    engine: str = ""
    model: ModelRecord | None = None
    notes: list[str] = []
    measures: list[str] | None = None
    whole_numbers: list[str] = []
    unit: str = "tree"

    imagery: list[dict[str, Any]] = []
    given_bands: list[str] | None = None
    given_crs: str | None = None
    given_terrain: str | None = None
    unreadable: UnreadableRecord | None = None
    photos: dict[str, Any] | None = None
    cameras: dict[str, Any] | None = None
    pictures: list[dict[str, Any]] = []
    flown: str | None = None
    estimated_coverage: bool = False

    rasters: list[str] = []
    crowns: str | None = None
    diseased_share: float | None = None
    crown_ids: str | None = None
    chip_m: float | None = None

    changes: ComparisonRecord | None = None
    earlier: dict[str, Any] | None = None
    follows: dict[str, int] = {}
    last_id: int = 0

    stored: dict[str, Any] = {}
    """Every key with its JSON value, including keys that this version does not know."""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        """Check the types of the stored values."""
        return msgspec.convert({**stored, "stored": dict(stored)}, cls)

    def followed(self) -> dict[str, int]:
        """Return the identity of each survey whose ids this one keeps, and its highest id then."""
        return (self.changes.follows if self.changes else {}) | self.follows

    def __getitem__(self, key: str) -> Any:
        return self.stored[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def get(self, key: str, default: Any = None) -> Any:
        """Return a stored value, or `default` if there is none."""
        return self.stored.get(key, default)

    def keys(self) -> KeysView[str]:
        """Return the stored keys."""
        return self.stored.keys()

    def values(self) -> ValuesView[Any]:
        """Return the stored values."""
        return self.stored.values()

    def items(self) -> ItemsView[str, Any]:
        """Return the stored keys with their values."""
        return self.stored.items()
