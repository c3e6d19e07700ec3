"""Random keys, clicks, double clicks and reloads never decide what was not on screen."""

import os
import random

import numpy as np
import pytest
from web.reviewer import COLOUR_IN_MIDDLE
from web.surveys import CORNER_PLOT, RED, events, make_survey

from wiltwatch.api.review import serve_review

WALKS, STEPS = int(os.environ.get("WILTWATCH_WALKS", 1)), 110
KEYS = [*"aaarrzyfd0+-2", "Shift+Digit2", "Enter", "Enter", "Enter", "ArrowLeft", "ArrowRight"]
BUTTONS = ["#accept", "#reject", "#finish", "#finish", "#skip", "#undo", ".cell", "#coming button"]
TABS = ["[data-mode=crowns]", "[data-mode=plots]", "[data-mode=plots]", "[data-mode=misses]"]
TABS += ["[data-mode=grid]", "[data-mode=sample]", "#sample-draw"]

# At each input, notes what the screen shows, and whether a frame has been painted since it came.
WITNESS = f"""
const words = () => JSON.stringify([
  document.getElementById("tree-id")?.textContent ?? "",
  [...document.querySelectorAll(".cell")].map((cell) => "T" + cell.dataset.tree),
]);
let painted = "";
const onFrame = () => {{ painted = words(); requestAnimationFrame(onFrame); }};
requestAnimationFrame(onFrame);
window.seen = [];
for (const kind of ["keydown", "click"]) addEventListener(kind, () => {{
  const ground = document.querySelector("#finish") && !document.querySelector(".cell");
  const colour = ground ? ({COLOUR_IN_MIDDLE})() : null;
  if (painted === words()) window.seen.push([JSON.parse(painted).flat(), colour]);
}}, true);
"""


def soil():
    """Each plot has a colour of its own, so that the map's pixels tell which is shown."""
    rows, columns = np.mgrid[:800, :800] // 200
    colours = np.dstack([30 + 50 * columns, 30 + 50 * rows, np.full_like(rows, 120)])
    return np.random.default_rng(0).normal(colours, 2)  # a flat colour would be a mosaic's border


@pytest.mark.parametrize("seed", range(WALKS))
def test_each_decision_concerns_what_was_on_screen(tmp_path, review, seed):
    places = [(8 + 50 * (n % 4) + 8 * (n // 8), 58 + 100 * (n // 4 % 2)) for n in range(40)]
    rows = [(*place, "red", 0.95 - n / 55, RED) for n, place in enumerate(places)]
    folder, chance = make_survey(tmp_path / "s", rows, soil()), random.Random(seed)
    batch, decided = 0, []
    with serve_review(folder) as address:
        person = review(address, size=(760 + 20, 480), script=WITNESS)
        page = person.page
        for _ in range(STEPS):
            kind = chance.choices(
                ["key", "keys", "click", "double", "tab", "pan", "reload"], [9, 4, 3, 4, 3, 1, 0.4]
            )[0]
            if page.locator("#finish:enabled").count() and chance.random() < 0.5:
                page.wait_for_timeout(450)
                kind = chance.choice([kind, "finish"])
            if kind == "finish":
                chance.choice([person.click, person.double_click])("#finish")
            elif kind == "pan":
                page.keyboard.press("Escape")
                if page.locator("#draw[aria-pressed=false]").count():
                    person.drag((25, 25), (chance.uniform(0, 50), chance.uniform(0, 50)))
            elif kind == "reload":
                page.reload()
            elif kind.startswith("key"):
                for key in chance.choices(KEYS, k=1 if kind == "key" else 3):
                    page.keyboard.press(key)
            else:
                offered = [
                    s for s in (TABS if kind == "tab" else BUTTONS) if person.has(f"{s}:enabled")
                ]
                if kind == "double":
                    person.double_click(chance.choice(offered), delay=40)
                else:
                    page.locator(chance.choice(offered)).first.click(force=True)
            person.rest()
            seen, fresh = page.evaluate("window.seen.splice(0)"), events(folder, batch)
            assert len({event[0] for event in fresh}) <= (3 if kind == "keys" else 1)
            for batch, what, tree, *_, details in fresh:  # noqa: B007
                if what == "review":
                    assert any(f"T{tree}" in trees for trees, _ in seen)
                elif what == "searched":
                    column, row = np.subtract(details["plot"], CORNER_PLOT)
                    own = pytest.approx((30 + 50 * column, 30 - 50 * row, 120), abs=12)
                    assert any(colour and tuple(colour) == own for _, colour in seen)
                decided.append(what)
    assert decided.count("review") >= 5
    assert seed or {"searched", "undo"} <= set(decided)
