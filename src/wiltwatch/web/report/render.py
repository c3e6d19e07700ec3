"""report.html: one file that needs no network, and no script to be read."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import shapely
from markupsafe import Markup

from wiltwatch.field.areas import HECTARE, area_counts, area_names, field_tally
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.store.records import Trees
from wiltwatch.store.survey import Survey
from wiltwatch.store.trees import present
from wiltwatch.survey.common.imagery_links import imagery_names
from wiltwatch.web.report import sections
from wiltwatch.web.report.map import HotSpot, Map, hot_spots
from wiltwatch.web.report.markup import (
    figures,
    jpeg_address,
    note,
    number,
    say,
    section,
    table,
    tag,
)
from wiltwatch.web.words import worded

GALLERY = 36
_COLOURS = ("#ffd83d", "#ff5fa2", "#45d9ff", "#ff8a3d", "#b79bff", "#ffffff", "#7dff9b")
_HEALTHY = "#2fbf71"
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
_CHOOSE_LANGUAGE = Markup(
    "if ((location.hash.slice(1) || navigator.language).startsWith('zh'))"
    " document.getElementById('zh').checked = true"
)


def render_report(survey: Survey, name: str) -> str:
    """Return the report of a survey whose folder is called `name`."""
    trees, ground = survey.trees(), survey.coverage()
    standing = trees[present(trees)]
    centres, counts = standing.centres(), area_counts(survey, trees)
    patches = survey.of_patches
    chart = Map(survey, ground, trees.centres())
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{name} · wiltwatch"),
        tag("style", Markup(Path(__file__).with_name("report.css").read_text("utf-8"))),
    )
    main = tag(
        "main",
        _header(survey, name),
        (sections.patch_headline if patches else _headline)(standing, ground),
        _overview(survey, standing, centres, ground, chart),
        sections.sample(survey),
        (sections.patch_areas if patches else sections.areas)(counts),
        sections.field(survey, field_tally(survey, trees), counts),
        sections.changes(survey, trees, chart),
        _gallery(survey, standing),
        _method(survey),
    )
    switch = tag("input", type="checkbox", id="zh", aria_label="中文")
    body = f"<body>{switch}{main}{chart.base()}{tag('script', _CHOOSE_LANGUAGE)}</body>"
    return f'<!doctype html><html lang="en">{head}{body}</html>\n'


def _header(survey: Survey, name: str) -> Markup:
    today = datetime.now(UTC).astimezone().date()
    made = datetime.fromisoformat(survey.settings.get("created", str(today))).astimezone().date()
    return tag(
        "header",
        tag("label", tag("span", "中文", lang="en"), tag("span", "English", lang="zh"), for_="zh"),
        tag("p", say("Survey report"), class_="kind"),
        tag("h1", name),
        note("Imagery analysed on {made}. Report of {today}.", made=made, today=today),
    )


def _headline(trees: Trees, ground: shapely.Geometry) -> Markup:
    hectares = ground.area / HECTARE
    checked = int(((trees.review != "") | (trees.field != "") | (trees.lab != "")).sum())
    unflown = int((trees.change == "not flown").sum())
    cards = figures(
        (number(len(trees)), say("trees on the list")),
        (number(hectares, ",.1f"), say("hectares imaged")),
        (number((len(trees) - unflown) / hectares, ",.2f"), say("trees per imaged hectare")),
        (number(checked), say("checked by a person")),
    )
    caution = "Unchecked trees are a model's suggestions. Imagery shows symptoms, not their cause."
    return tag("div", cards, note(caution) if checked < len(trees) else "", id="headline")


def _overview(
    survey: Survey, trees: Trees, centres: np.ndarray, ground: shapely.Geometry, chart: Map
) -> Markup:
    counts = Counter(trees.classes)
    known = [
        name for name in survey.settings["classes"] if name not in survey.settings["look_alikes"]
    ]
    names = dict.fromkeys([*known, *sorted(counts)])
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(names)}
    painted = np.array([colours[name] for name in trees.classes], object)
    if survey.of_patches:
        return sections.patch_overview(survey, trees, colours, chart)
    accepted = Counter(trees.classes[trees.review == "accepted"])
    spots = hot_spots(centres, ground)
    dots = chart.dots({colour: centres[painted == colour] for colour in colours.values()})
    rows = (
        (sections.swatch(colours[name], name), number(counts[name]), number(accepted[name]))
        for name in names
    )
    unlisted, judged = _verdicts(survey, chart)
    side = tag(
        "div",
        section("classes", "Trees by class", table(("class", "trees", "accepted"), rows)),
        judged,
        _hot_spots(survey, spots),
    )
    picture = tag(
        "div",
        chart.draw(chart.areas(), unlisted, dots, chart.circles(spots)),
        note("North is up. Hatched ground was not flown, and nothing is known about it."),
    )
    return tag("div", picture, side, class_="beside")


def _verdicts(survey: Survey, chart: Map) -> tuple[Markup, Markup]:
    """Return the healthy trees as a layer of the map, and the count of each verdict."""
    if not survey.of_whole_crowns:
        return Markup(), Markup()
    counts = survey.query("SELECT verdict, count(*) FROM detections GROUP BY 1 ORDER BY 1")
    healthy = survey.query(
        "SELECT (minx + maxx) / 2, (miny + maxy) / 2 FROM rtree_detections_geom JOIN detections"
        " ON fid = rtree_detections_geom.id WHERE verdict = 'healthy'"
        " AND fid NOT IN (SELECT fid FROM trees)"
    )
    total = sum(n for _, n in counts)
    rows = (
        (
            sections.swatch(_HEALTHY, name) if name == "healthy" else say(name),
            number(n),
            f"{n / total:.1%}",
        )
        for name, n in counts
    )
    rule = note(
        "The model's verdicts, before any review. A tree is diseased once {share} of its crown is.",
        share=f"{100 * survey.settings['diseased_share']:g}%",
    )
    listing = section("verdicts", "All trees", table(("verdict", "trees", "%"), rows), rule)
    return chart.dots({_HEALTHY: np.reshape(healthy, (-1, 2))}, most=10), listing


def _hot_spots(survey: Survey, spots: list[HotSpot]) -> Markup:
    if not spots:
        return Markup()
    middles = np.array([spot.centre for spot in spots])
    places = reproject(middles, survey.settings["crs"], WGS84)
    names = area_names(survey.areas(), middles)
    rows = (
        (f"{rank} · {name}" if name else rank, number(spot.trees), f"{lon:.5f}", f"{lat:.5f}")
        for rank, (spot, (lon, lat), name) in enumerate(zip(spots, places, names, strict=True), 1)
    )
    return section(
        "spots",
        "Hot spots",
        table(("#", "trees", "longitude", "latitude"), rows),
        note("Trees within {radius} m of each point (WGS 84).", radius=f"{spots[0].radius:,g}"),
    )


def _gallery(survey: Survey, trees: Trees) -> Markup:
    """Show crowns from the surest to the least sure, since the best alone would flatter."""
    stored = [key for (key,) in survey.query("SELECT fid FROM pictures")]
    rows = np.flatnonzero(np.isin(trees.ids, stored))
    rows = rows[np.argsort(-trees.scores[rows], kind="stable")]
    cards = []
    for row in rows[np.linspace(0, len(rows) - 1, min(len(rows), GALLERY)).round().astype(int)]:
        picture = survey.picture(int(trees.ids[row]))
        assert picture
        score = "" if np.isnan(trees.scores[row]) else f"{trees.scores[row]:.2f}"
        tick = " ✓" if trees.review[row] == "accepted" else ""
        label = tag("b", f"#{trees.ids[row]}{tick}") + tag("i", score)
        caption = tag("figcaption", label, tag("p", say(trees.classes[row])))
        cards.append(tag("figure", tag("img", src=jpeg_address(picture.jpeg), alt=""), caption))
    if not cards:
        return Markup()
    return section(
        "gallery",
        worded(survey, "Crowns"),
        note(
            worded(
                survey, "{shown} of {trees}, evenly spaced from the highest score to the lowest."
            ),
            shown=len(cards),
            **{worded(survey, "trees"): number(len(trees))},
        ),
        tag("div", *cards, class_="gallery"),
    )


def _method(survey: Survey) -> Markup:
    settings = survey.settings
    model = settings.get("model") or {}
    card, names = model.get("card", {}), imagery_names(survey)
    rows = {
        "Model": model.get("name", say("none")),
        "Architecture": card.get("architecture"),
        "Model's SHA-256": model.get("sha256"),
        "Training data": card.get("credit"),
        "Threshold": model and f"{survey.threshold():g}",
        "Classes left out of the counts": ", ".join(settings["look_alikes"]),
        "Imagery": ", ".join(names[:10]) + (f", … ({len(names):,})" if names[10:] else ""),
        "Working resolution": f"{settings['resolution']:.3g} m",
        "Side of a chip": "chip_m" in settings and f"{settings['chip_m']:,.4g} m",
        "Coordinate system": settings["crs"].partition('"')[2].partition('"')[0] or settings["crs"],
        "Notes": " ".join([card.get("notes", ""), *settings.get("notes", [])]).strip(),
        "wiltwatch": settings.get("wiltwatch"),
    }
    listing = table((), ((say(name), value) for name, value in rows.items() if value))
    return section("method", "Model and settings", listing)
