"""The figures that the report's templates show."""

from datetime import UTC, date, datetime
from typing import NamedTuple

import numpy as np
import shapely

from wiltwatch.field.areas import AreaCount, area_counts, area_names, count_outside
from wiltwatch.field.sampling.sample import accuracy
from wiltwatch.field.sampling.trust import cautions
from wiltwatch.field.spread import change_summary, spread_steps
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.store.classes import class_names
from wiltwatch.store.counts import HECTARE
from wiltwatch.store.records import OVERVIEW, Trees
from wiltwatch.store.survey import Survey
from wiltwatch.survey.common.imagery_links import flight_date, imagery_names
from wiltwatch.web.report.hot_spots import hot_spots
from wiltwatch.web.report.map import Map, MapLabel

GALLERY = 36
_GALLERY_CHOICES = 1000
MOST_AREAS = 2000
_WORST = 8
_NAMED_AREAS = 24
"""With more areas than this, the map names only the worst."""
_COLOURS = ("#ffd83d", "#ff5fa2", "#45d9ff", "#ff8a3d", "#b79bff", "#ffffff", "#7dff9b")
_STAGE_COLOURS = {"fading": "#ffd83d", "red": "#ff4d4d", "grey": "#e4e8ee", "unknown": "#45d9ff"}
_CHANGE_COLOURS = {
    "not flown": "#9aa3ad",
    "not judged": "#b79bff",
    "gone": "#45d9ff",
    "missed": "#ff8a3d",
    "unchanged": "#ffffff",
    "progressed": "#ffd83d",
    "new": "#ff4d4d",
}


class TreeGroup(NamedTuple):
    """The trees of one class, stage or change, with their colour on the map."""

    name: str
    colour: str
    trees: Trees

    @property
    def accepted(self) -> int:
        """How many a reviewer has accepted."""
        return int((self.trees.review == "accepted").sum())

    @property
    def hectares(self) -> float:
        """The ground that they cover."""
        return float(shapely.area(self.trees.outlines).sum() / HECTARE)


class Spot(NamedTuple):
    """A hot spot or a large patch, which has a number on the map."""

    name: str
    amount: float
    """Its trees, or a patch's hectares."""
    centre: tuple[float, float]
    radius: float
    lon: float
    lat: float


class Report:
    """Reads a survey once, and works out each part of its report."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.settings, self.listed = survey, survey.settings, survey.trees()
        self.trees, self.counts = self.listed[self.listed.to_visit], survey.counts(self.listed)
        self.imaged, self.unjudged = survey.imaged(), survey.unjudged()
        self.map, self.overview = Map(self.imaged, self.listed.centres()), survey.picture(OVERVIEW)
        self.lon, self.lat = self._degrees(shapely.get_coordinates(self.imaged.centroid))[0]
        self.flown, self.today = flight_date(survey), datetime.now(UTC).astimezone().date()
        self.sample = accuracy(survey)
        self.cautions = cautions(survey, len(self.trees), self.sample)
        self.areas = sorted(area_counts(survey, self.listed), key=_severity, reverse=True)
        self.worst = [area for area in self.areas[:_WORST] if area.trees]
        self.changes = change_summary(survey, self.listed)
        self.classes, self.stages = self._classes(), self._stages()
        self.spots = self._largest_patches() if survey.of_patches else self._hot_spots()
        self.imagery = imagery_names(survey)
        self.most_areas = MOST_AREAS

    @property
    def analysed(self) -> date:
        """The day on which the survey was made."""
        created = self.settings.created
        return datetime.fromisoformat(created).astimezone().date() if created else self.today

    def suspect_hectares(self, searched_only: bool = False) -> float:
        """Return the area of the counted patches, or of those that this flight covers."""
        trees = self.trees[~self.trees.not_searched] if searched_only else self.trees
        return float(shapely.area(trees.outlines).sum() / HECTARE)

    @property
    def outside(self) -> int:
        """How many counted trees stand in no area."""
        return count_outside(self.survey, self.listed)

    @property
    def area_classes(self) -> list[str]:
        """The classes that get a column in the table of areas; none if there is only one."""
        names = sorted({name for area in self.areas for name in area.by_class})
        return names if len(names) > 1 else []

    def area_outlines(self) -> np.ndarray:
        """Return the parts of the areas that lie on the map."""
        outlines = np.array([area.outline for area in self.areas], object)
        return shapely.clip_by_rect(outlines, *self.map.frame.buffer(1).bounds)

    def labels(self, with_spots: bool) -> list[MapLabel]:
        """Return the numbers of the spots and the names of the areas, the worst first."""
        spots = enumerate(self.spots if with_spots else [], 1)
        wanted = [(str(n), (s.centre[0], s.centre[1] + s.radius), "spot") for n, s in spots]
        for area in self.areas if len(self.areas) <= _NAMED_AREAS else self.worst:
            shown = shapely.clip_by_rect(area.outline, *self.map.frame.bounds)
            if not shown.is_empty:
                wanted.append((area.name, shown.point_on_surface().coords[0], "area"))
        return self.map.labels(wanted)

    def change_groups(self) -> list[TreeGroup]:
        """Return the listed trees by what has become of them since the earlier survey."""
        assert self.changes
        colours = {s: colour for s, colour in _CHANGE_COLOURS.items() if s in self.changes.counts}
        return _groups(self.listed, self.listed.change, colours)

    def spread_lines(self) -> np.ndarray:
        """Return the lines from earlier trees to new ones."""
        return spread_steps(self.survey, self.listed)[1]

    def gallery(self) -> list[tuple[Trees, bytes]]:
        """Return crowns from the whole range of scores, since the best alone would flatter."""
        trees = self.trees[:: len(self.trees) // _GALLERY_CHOICES + 1]
        pictures = self.survey.pictures(trees.ids.tolist())
        trees = trees[np.isin(trees.ids, list(pictures))]
        trees = trees[np.argsort(-trees.scores, kind="stable")]
        rows = np.linspace(0, len(trees) - 1, min(len(trees), GALLERY)).round().astype(int).tolist()
        return [(trees[row : row + 1], pictures[int(trees.ids[row])].jpeg) for row in rows]

    def _classes(self) -> list[TreeGroup]:
        known = [n for n in class_names(self.survey) if n not in self.settings.look_alikes]
        names = dict.fromkeys([*known, *sorted(set(self.trees.classes))])
        colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(names)}
        return _groups(self.trees, self.trees.classes, colours)

    def _stages(self) -> list[TreeGroup]:
        if not self.counts.by_stage:
            return []
        stages = np.where(self.trees.stage == "", "unknown", self.trees.stage)
        groups = _groups(self.trees, stages, _STAGE_COLOURS)
        return [group for group in groups if group.name != "unknown" or len(group.trees)]

    def _hot_spots(self) -> list[Spot]:
        spots = hot_spots(self.trees.centres(), self.imaged)
        middles = np.reshape([spot.centre for spot in spots], (-1, 2))
        rows = zip(
            spots, area_names(self.survey.areas(), middles), self._degrees(middles), strict=True
        )
        return [Spot(name, s.trees, s.centre, s.radius, *place) for s, name, place in rows]

    def _largest_patches(self) -> list[Spot]:
        hectares = shapely.area(self.trees.outlines) / HECTARE
        rows = np.argsort(-hectares, kind="stable")[:_WORST]
        middles = shapely.get_coordinates(shapely.point_on_surface(self.trees.outlines[rows]))
        return [
            Spot(f"#{self.trees.ids[row]}", hectares[row], middle, 0, *place)
            for row, middle, place in zip(rows, middles, self._degrees(middles), strict=True)
        ]

    def _degrees(self, points: np.ndarray) -> list[list[float]]:
        return reproject(points, self.settings.crs, WGS84).tolist() if len(points) else []


def _groups(trees: Trees, names: np.ndarray, colours: dict[str, str]) -> list[TreeGroup]:
    return [TreeGroup(name, colour, trees[names == name]) for name, colour in colours.items()]


def _severity(area: AreaCount) -> tuple[float, ...]:
    """Order areas by their suspect ground or their trees, then by density."""
    searched = area.trees is not None
    return area.suspect_hectares or 0, area.trees or 0, area.per_hectare or 0, not searched
