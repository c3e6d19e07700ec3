"""Sheets to print and carry: a route map, then a row for each tree with its picture."""

import json
import math
from base64 import b64encode
from contextlib import ExitStack, suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import jinja2
import numpy as np
import shapely
from markupsafe import Markup

from wiltwatch.errors import WiltwatchError
from wiltwatch.field.pack.stops import PackCrs, Stop, in_parts
from wiltwatch.field.sampling.sample import accuracy
from wiltwatch.field.sampling.trust import cautions
from wiltwatch.geo.drawing import LabelPlacer, svg_path
from wiltwatch.sheets.vocabulary import CHINESE, CREW_RESULTS, crs_in_chinese
from wiltwatch.store.counts import count_stages
from wiltwatch.store.records import OVERVIEW, Picture, Trees
from wiltwatch.store.survey import Survey
from wiltwatch.survey.display.ground import Ground
from wiltwatch.survey.display.sources import crown_heights, open_ground, shows

TREES_A_FILE = 1000
LANGUAGES = ("en", "zh", "both")
MOST_CUT_PICTURES = 2000
"""Missing pictures are cut from the imagery up to this number, and after that from the overview."""
ASSUMED_ERROR, HANDHELD_ERROR = 5, 8
"""Metres, for imagery of unknown accuracy and for a crew's receiver under the canopy."""
_TEMPLATES = Path(__file__).with_name("templates")
_MAP_SIZE = (900, 700)
_FONT = 16
_JPEG = "<jpeg>"
"""Holds a picture's place until the page is bytes, which is much quicker. No text can spell it."""
_MOST_LABELS = 150


class _Crown(NamedTuple):
    """What a row shows besides its stop. `picture` and `mark` are SVG, 100 units square."""

    picture: Markup
    mark: Markup
    stage: str
    error: int
    assumed: bool
    jpeg: bytes | None


class _MapFrame(NamedTuple):
    """The route map's north-west corner, and the metres in one of its units."""

    west: float
    north: float
    unit: float

    def place(self, points: np.ndarray) -> np.ndarray:
        """Return points on the ground as x and y on the map."""
        return (points - (self.west, self.north)) / (self.unit, -self.unit)


class CrewSheets:
    """Writes the sheets of one survey, for one crew after another. The survey must stay open."""

    def __init__(self, survey: Survey, trees: Trees, grid: PackCrs, language: str = "both") -> None:
        if language not in LANGUAGES:
            raise WiltwatchError(f"--language is {language!r}. Give en, zh or both.")
        self._survey, self._trees, self._grid, self._language = survey, trees, grid, language
        self._overview, self._unjudged = survey.picture(OVERVIEW), survey.unjudged()
        self._cautions = cautions(survey, len(trees), accuracy(survey))
        self._rows = dict(zip(trees.ids.tolist(), range(len(trees)), strict=True))
        self._boxes = shapely.bounds(trees.outlines)
        self._heights, measures = crown_heights(survey, trees.ids), survey.measures(trees.ids)
        self._errors = measures.get("error_m", np.full(len(trees), np.nan))
        usual = max(ASSUMED_ERROR, 2 * survey.settings.resolution)
        self._assumed = np.where(
            trees.extra, HANDHELD_ERROR, np.nanmax(self._errors, initial=usual)
        )
        self._identity, self._stack, self._cut = survey.identity(), ExitStack(), 0
        self._ground: Ground | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def write(self, folder: Path, stops: list[Stop]) -> None:
        """Write sheets.html, and further files if one would be too large for a browser."""
        for name, part in in_parts(stops, TREES_A_FILE, "sheets"):
            points = np.array([(stop.x, stop.y) for stop in part])
            frame, stored = _frame_around(points), self._survey.pictures([s.id for s in part])
            crowns = [self._crown(stop.id, stored.get(stop.id), frame) for stop in part]
            page = _template(self._language).render(
                title=self._survey.name,
                identity=self._identity,
                language=self._language,
                grid=crs_in_chinese(self._grid.name) if self._language == "zh" else self._grid.name,
                cautions=self._cautions,
                stages=count_stages(np.array([crown.stage for crown in crowns])),
                stops=part,
                rows=zip(part, crowns, strict=True),
                results=CREW_RESULTS,
                map=self._route_map(part, frame.place(points), frame),
            )
            first, *others = page.encode(errors="replace").split(_JPEG.encode())
            jpegs = (b64encode(crown.jpeg) for crown in crowns if crown.jpeg is not None)
            pieces = chain([first], *zip(jpegs, others, strict=True))
            (folder / f"{name}.html").write_bytes(b"".join(pieces))

    def _crown(self, tree: int, picture: Picture | None, frame: _MapFrame) -> _Crown:
        row = self._rows[tree]
        west, south, east, north = box = self._boxes[row].tolist()
        if not shows(picture, box):
            picture = self._cut_picture(box, self._heights[row])
        if picture:
            left, bottom, right, top = picture.bounds
            side = max(right - left, top - bottom)
            image = (
                f'<image width="100" height="100" preserveAspectRatio="xMinYMin" '
                f'href="data:image/jpeg;base64,{_JPEG}"/>'
            )
        else:
            side = max(30, 4 * (east - west), 4 * (north - south))
            left, top = (west + east - side) / 2, (south + north + side) / 2
            x, y = (frame.west - left) * 100 / side, (top - frame.north) * 100 / side
            place = f"translate({x:.1f} {y:.1f}) scale({frame.unit * 100 / side:.7g})"
            image = f'<use href="#overview" transform="{place}"/>'
        edges = (west - left, top - north, east - left, top - south)
        mark = _corner_marks(*(round(edge * 100 / side) for edge in edges))
        assumed = math.isnan(self._errors[row])
        error = math.ceil(self._assumed[row] if assumed else self._errors[row])
        return _Crown(
            Markup(image),
            mark,
            self._trees.stage[row],
            error,
            assumed,
            picture.jpeg if picture else None,
        )

    def _cut_picture(self, box: list[float], height: float) -> Picture | None:
        """Return a crown's picture from the imagery, unless that is missing or has given enough."""
        self._cut += 1
        with suppress(WiltwatchError):
            if self._cut == 1:
                self._ground = self._stack.enter_context(open_ground(self._survey))
            if self._ground and self._cut <= MOST_CUT_PICTURES:
                return self._ground.crown(box, height)
        return None

    def _route_map(self, stops: list[Stop], places: np.ndarray, frame: _MapFrame) -> dict[str, Any]:
        (width, height), spots = _MAP_SIZE, places.round().astype(int).tolist()
        bar, dot = float(f"{frame.unit * width / 6:.1g}"), 9 if len(stops) <= 200 else 4
        placer = LabelPlacer(width, height, _FONT)
        placer.reserve(0, height - 45, 30 + bar / frame.unit, height)
        placer.reserve(width - 80, 0, width, 40)
        rows = np.unique(np.linspace(0, len(stops) - 1, _MOST_LABELS).round().astype(int)).tolist()
        for x, y in (spots[row] for row in rows):
            placer.reserve(x - dot / 2, y - dot / 2, x + dot / 2, y + dot / 2)
        numbered = [(stops[row].order, *spots[row]) for row in rows]
        labels = [(order, placer.place(str(order), x, y, dot)) for order, x, y in numbered]
        return {
            "width": width,
            "height": height,
            "font": _FONT,
            "overview": self._overview and _placed(self._overview, frame),
            "unjudged": svg_path(shapely.transform(self._unjudged, frame.place)),
            "route": " ".join(f"{x},{y}" for x, y in spots),
            "dots": "".join(f"M{x} {y}h0" for x, y in spots),
            "dot": dot,
            "labels": [(order, place) for order, place in labels if place],
            "bar": round(bar / frame.unit),
            "bar_metres": f"{bar:g}",
        }


def _frame_around(points: np.ndarray) -> _MapFrame:
    low, high = points.min(axis=0), points.max(axis=0)
    unit = max(float(((high - low) / _MAP_SIZE).max()) * 1.15, 0.1)
    west, north = ((low + high) / 2 + np.multiply(_MAP_SIZE, (-unit / 2, unit / 2))).tolist()
    return _MapFrame(west, north, unit)


def _placed(picture: Picture, frame: _MapFrame) -> dict[str, Any]:
    (x, bottom), (right, y) = frame.place(np.reshape(picture.bounds, (2, 2))).round(2).tolist()
    place = {"x": x, "y": y, "width": round(right - x, 2), "height": round(bottom - y, 2)}
    return {"jpeg": b64encode(picture.jpeg).decode(), "place": place}


@cache
def _corner_marks(left: int, top: int, right: int, bottom: int) -> Markup:
    """Return the four corners of a box, which leave the crown itself in sight."""
    arm = max(3, min(right - left, bottom - top) // 4)
    path = (
        f"M{left} {top + arm}v-{arm}h{arm}M{right - arm} {top}h{arm}v{arm}"
        f"M{right} {bottom - arm}v{arm}h-{arm}M{left + arm} {bottom}h-{arm}v-{arm}"
    )
    return Markup(f'<path class="edge" d="{path}"/><path d="{path}"/>')


@cache
def _template(language: str) -> jinja2.Template:
    chinese = CHINESE | json.loads((_TEMPLATES / "sheets.zh.json").read_bytes())

    @cache
    def word(english: str) -> str:
        if language == "en" or english not in chinese:
            return english
        return chinese[english] if language == "zh" else f"{english} {chinese[english]}"

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["word"] = word
    return templates.get_template("sheets.html")
