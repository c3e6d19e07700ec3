"""The parts of the report that appear once there is something to put in them."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import shapely
from markupsafe import Markup

from wiltwatch.field.areas import HECTARE, AreaCount, FieldTally
from wiltwatch.field.sampling.sample import accuracy
from wiltwatch.field.spread import ChangeSummary, change_summary, spread_steps
from wiltwatch.geo.crs import WGS84, reproject
from wiltwatch.store.records import Trees
from wiltwatch.store.survey import Survey
from wiltwatch.web.report.map import Map
from wiltwatch.web.report.markup import figures, note, number, say, section, table, tag
from wiltwatch.web.words import worded

if TYPE_CHECKING:
    from wiltwatch.field.sampling.estimates import Estimate

MOST_AREAS = 2000
_MOST_IDS = 100
_CHANGE_COLOURS = {
    "not flown": "#9aa3ad",
    "gone": "#45d9ff",
    "unchanged": "#ffffff",
    "progressed": "#ffd83d",
    "new": "#ff4d4d",
}
_TALLY = ("confirmed", "not found", "accuracy", "extra", "felled", "positive", "negative")

_LARGEST = 8


def swatch(colour: str, name: str) -> Markup:
    """Return a name with the colour that it has on a map."""
    return tag("i", class_="swatch", style=f"background:{colour}") + say(name)


def sample(survey: Survey) -> Markup:
    """Return the accuracy that the random sample shows."""
    if (result := accuracy(survey)) is None:
        return Markup()
    w = partial(worded, survey)
    named = (
        ("precision: flagged trees that are real", result.precision, ".0%"),
        ("recall: real trees that were flagged", result.recall, ".0%"),
        ("corrected count", result.count, ",.0f"),
    )
    return section(
        "sample",
        "Accuracy from a random sample",
        figures(*(_interval(say(w(name)), value, form) for name, value, form in named if value)),
        note(
            w(
                "Judged: {judged} of {drawn} trees drawn from the {flagged} flagged at threshold "
                "{threshold}. Searched for missed trees: {searched} of {plots} plots drawn from "
                "{all}."
            ),
            judged=number(result.trees_judged),
            drawn=number(result.trees_drawn),
            flagged=number(result.flagged),
            threshold=f"{result.threshold:g}",
            searched=number(result.plots_searched),
            plots=number(result.plots_drawn),
            all=number(result.plots),
        ),
        note(
            "The figures count what a person can see in the imagery, felled since or not."
            if result.count
            else "The sample is not finished. Each figure appears when its part is."
        ),
    )


def areas(counts: list[AreaCount]) -> Markup:
    """Return the counts of each area."""
    if not counts:
        return Markup()
    shown = counts
    if len(counts) > MOST_AREAS:
        shown = sorted(counts, key=lambda area: -(area.trees or 0))[:MOST_AREAS]
    classes = sorted({name for area in counts for name in area.by_class})
    classes = classes if len(classes) > 1 else []
    header = ("area", "hectares", "imaged", *classes, "trees", "trees per imaged hectare")
    densest = max((area.per_hectare or 0 for area in counts), default=0)
    children = [
        table(header, (_area_row(area, classes, densest) for area in shown)),
        note("Only imaged ground is counted, so an area that was partly flown may hold more."),
    ]
    if shown is not counts:
        phrase = "These are the {shown} areas with the most trees; the crew pack lists all {all}."
        children.append(note(phrase, shown=number(len(shown)), all=number(len(counts))))
    return section("areas", "Trees by area", *children)


def field(survey: Survey, total: FieldTally, counts: list[AreaCount]) -> Markup:
    """Return what crews and laboratories reported, in all and by area."""
    if not _visited(total):
        return Markup()
    visited = [area for area in counts if _visited(area.field)][:MOST_AREAS]
    rows = [(area.name, *_tally_cells(area.field)) for area in visited]
    phrase = "Accuracy is the share of visited trees that crews found. Visits are not random."
    return section(
        "field",
        "Field and laboratory results",
        table(("area", *_TALLY), [*rows, (tag("b", say("total")), *_tally_cells(total))]),
        note(worded(survey, phrase)),
    )


def changes(survey: Survey, trees: Trees, chart: Map) -> Markup:
    """Return what has changed since the earlier survey, and a map of the spread."""
    if (summary := change_summary(survey, trees)) is None:
        return Markup()
    centres, w = trees.centres(), partial(worded, survey)
    places, draw = (trees.outlines, chart.patches) if survey.of_patches else (centres, chart.dots)
    marks = draw({colour: places[trees.change == name] for name, colour in _CHANGE_COLOURS.items()})
    picture = tag(
        "div",
        chart.draw(chart.areas(), chart.lines(spread_steps(survey, trees)[1]), marks),
        note(w("Lines join new trees to the nearest earlier one; they do not show the source.")),
    )
    rows = (
        (swatch(_CHANGE_COLOURS[state], state), number(n)) for state, n in summary.counts.items()
    )
    side = tag("div", table(("change", w("trees")), rows), *_change_notes(survey, summary))
    compared = note("From {old} to {new}.", old=summary.old, new=summary.new)
    return section("changes", "Changes", compared, tag("div", picture, side, class_="beside"))


def _change_notes(survey: Survey, summary: ChangeSummary) -> list[Markup]:
    notes, w = [], partial(worded, survey)
    if ids := summary.still_standing:
        listing = ", ".join(map(str, ids[:_MOST_IDS])) + (", …" if ids[_MOST_IDS:] else "")
        phrase = "Recorded as felled, but still standing ({count}): {ids}"
        notes.append(tag("p", say(phrase, count=number(len(ids)), ids=listing), class_="alert"))
    if summary.first_flown:
        phrase = w("New trees on ground that was not flown before: {count}.")
        notes.append(note(phrase, count=number(summary.first_flown)))
    if summary.aligned:
        east, north = (f"{metres:+.1f}" for metres in summary.shift_m)
        notes.append(
            note(
                "The flights were {east} m east and {north} m north apart.", east=east, north=north
            )
        )
    elif not survey.of_patches:
        notes.append(note("The flights share too few trees to be aligned."))
    if spread := summary.spread:
        distances = (
            ("half lie within", spread.median_m),
            ("nine in ten lie within", spread.ninetieth_percentile_m),
            ("the farthest lies at", spread.farthest_m),
        )
        most = max(spread.by_direction.values())
        notes += [
            tag("h3", say(w("From the nearest earlier tree to each new one"))),
            table((), ((say(name), f"{metres:,.0f} m") for name, metres in distances)),
            table(
                ("direction", w("trees")),
                ((say(way), bar(n, most, ",")) for way, n in spread.by_direction.items()),
            ),
        ]
    return notes


def _interval(caption: Markup, estimate: "Estimate", form: str) -> tuple[str, Markup]:
    low, high = number(estimate.low, form), number(estimate.high, form)
    span = tag("small", say("95% interval: {low} to {high}", low=low, high=high))
    return number(estimate.value, form), caption + span


def area_cells(area: AreaCount) -> list[object]:
    """Return an area's name, its hectares, and how much of it was imaged."""
    # A nearly whole area must not round up to 100%, nor a sliver down to nothing.
    share = area.imaged_share if area.imaged_share > 0.9995 else min(area.imaged_share, 0.99)
    imaged = tag("span", f"{share:.0%}", class_="partly" if share < 0.95 else "")
    return [area.name, number(area.hectares, ",.2f"), imaged]


def _area_row(area: AreaCount, classes: list[str], densest: float) -> list[object]:
    known = area.trees is not None
    return [
        *area_cells(area),
        *(number(area.by_class.get(name, 0) if known else None) for name in classes),
        number(area.trees) if known else tag("span", say("not flown"), class_="partly"),
        "–" if area.per_hectare is None else bar(area.per_hectare, densest, ",.2f"),
    ]


def bar(value: float, most: float, form: str) -> Markup:
    """Return a figure with a bar of its share of the most."""
    width = f"width:{value / most if most else 0:.0%}"
    return number(value, form) + tag("span", tag("i", style=width), class_="meter")


def _visited(tally: FieldTally) -> bool:
    return bool(tally.confirmed or tally.not_found or tally.extra)


def _tally_cells(tally: FieldTally) -> list[str]:
    return [
        *map(number, (tally.confirmed, tally.not_found)),
        number(tally.accuracy, ".0%"),
        *map(number, (tally.extra, tally.felled, tally.positive, tally.negative)),
    ]


def patch_headline(patches: Trees, ground: shapely.Geometry) -> Markup:
    """Return the main figures."""
    suspect = shapely.area(patches.outlines).sum()
    seen = shapely.area(patches.outlines[patches.change != "not flown"]).sum()
    cards = figures(
        (number(len(patches)), say("suspect patches")),
        (number(suspect / HECTARE, ",.1f"), say("suspect hectares")),
        (number(ground.area / HECTARE, ",.1f"), say("hectares imaged")),
        (number(seen / ground.area, ".1%"), say("of the imaged ground")),
    )
    caution = (
        "Patches are a model's suggestions of where to look closer. They do not show the cause."
    )
    return tag("div", cards, note(caution), id="headline")


def patch_overview(
    survey: Survey, patches: Trees, colours: Mapping[str, str], chart: Map
) -> Markup:
    """Return the map, beside the totals of each class and the largest patches."""
    hectares, totals = shapely.area(patches.outlines) / HECTARE, []
    shapes: dict[str, np.ndarray] = {}
    for name, colour in colours.items():
        own = patches.classes == name
        shapes[colour] = np.append(shapes.get(colour, patches.outlines[:0]), patches.outlines[own])
        totals.append(
            (swatch(colour, name), number(own.sum()), number(hectares[own].sum(), ",.1f"))
        )
    largest = np.argsort(-hectares, kind="stable")[:_LARGEST]
    middles = shapely.get_coordinates(shapely.point_on_surface(patches.outlines[largest]))
    rows = [
        (f"{rank} · #{patches.ids[row]}", number(hectares[row], ",.1f"), f"{lon:.4f}", f"{lat:.4f}")
        for rank, (row, (lon, lat)) in enumerate(
            zip(largest, reproject(middles, survey.settings["crs"], WGS84), strict=True), 1
        )
    ]
    listing = table(("patch", "hectares", "longitude", "latitude"), rows)
    side = tag(
        "div",
        section("classes", "Patches by class", table(("class", "patches", "hectares"), totals)),
        section("spots", "Largest patches", listing) if rows else "",
    )
    picture = tag(
        "div",
        chart.draw(chart.patches(shapes), chart.areas(), chart.numbers(middles)),
        note("North is up. Hatched ground has no clear imagery, and nothing is known about it."),
    )
    return tag("div", picture, side, class_="beside")


def patch_areas(counts: list[AreaCount]) -> Markup:
    """Return the suspect ground of each area."""
    if not counts:
        return Markup()
    ranked = sorted(counts, key=lambda area: -(area.suspect_hectares or 0))
    shown, most = counts if len(counts) <= MOST_AREAS else ranked[:MOST_AREAS], ranked[0]
    rows = (
        (*area_cells(area), "–", tag("span", say("not imaged"), class_="partly"))
        if area.suspect_hectares is None
        else (
            *area_cells(area),
            number(area.trees),
            bar(area.suspect_hectares, most.suspect_hectares or 0, ",.1f"),
        )
        for area in shown
    )
    children = [
        table(("area", "hectares", "imaged", "patches", "suspect hectares"), rows),
        note("A patch counts in every area that it reaches, with the hectares that lie there."),
    ]
    if shown is not counts:
        phrase = "These are the {shown} areas with the most suspect ground, of {all}."
        children.append(note(phrase, shown=number(len(shown)), all=number(len(counts))))
    return section("areas", "Suspect ground by area", *children)
