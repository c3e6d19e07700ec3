"""Random reviews, imports, repeats, undos and seasons, against a small model of the rules."""

import copy
import csv
import datetime
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import gpxpy
import openpyxl
import pyogrio.raw
from field.surveys import ORIGIN, ROW, events, load, make_survey, record
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from wiltwatch import compare_surveys, export_survey, open_survey, undo_import, write_report
from wiltwatch.web.review.state import opening

SPOTS = ROW[:3]
FIELD, LAB = ("found", "not found", "sampled", "felled", "still standing"), ("positive", "negative")
SHOWN = ("waiting", "accepted", "reported", "earlier")
"""The review page's words for a tree to visit."""
UNDATED = 10_000
"""The day of the first undated result, which is later than every dated one."""
ROWS = st.dictionaries(st.integers(0, 9), st.sampled_from(FIELD + LAB), min_size=1, max_size=3)


@dataclass
class Tree:
    """One tree as docs/states.md describes it. `said` holds (day, word, sheet)."""

    spot: int
    flight: str = "detected"
    review: str = ""
    said: list = field(default_factory=list)
    sighting_judged: str = ""

    def results(self):
        crew = shown = lab = ""
        there = False
        for _, word, _ in sorted(self.said, key=lambda entry: entry[0]):
            if word in LAB:
                lab, there = word, word == "positive" or crew not in ("", "not found")
            elif word == "sighted":
                shown = {"felled": "still standing", "not found": "seen again"}.get(shown, shown)
            else:
                keeps = {"felled": ("found", "not found", "sampled"), "sampled": ("found",)}
                crew = shown = shown if word in keeps.get(shown, ()) else word
                there = crew != "not found"
        if shown != crew and (self.sighting_judged or self.flight) in ("rejected", "absent"):
            shown = crew
        return shown, lab, there

    def to_visit(self):
        state, _, there = self.results()
        if state == "felled" or there:
            return state != "felled"
        if state == "not found" or self.review == "rejected":
            return False
        return self.review == "accepted" or self.flight != "absent"

    def listed(self):
        return bool(self.said) or self.review != "rejected"


class AnyHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home, self.steps = Path(tempfile.mkdtemp()), 0
        self.folder = make_survey(self.home / "first", SPOTS)
        self.trees = {spot + 1: Tree(spot) for spot in range(len(SPOTS))}
        self.last_id, self.sheets, self.undoable, self.days = len(SPOTS), {}, [], set()

    def fresh(self, stem):
        self.steps += 1
        return f"{stem}{self.steps}"

    def sheet(self, rows, day):
        """Return a new sheet's name and text, and enter it in the model."""
        name, ids = self.fresh("crew") + "/trees.csv", sorted(self.trees)
        while day in self.days:
            day += 1
        self.days.add(day)
        date = datetime.date(2020, 1, 1) + datetime.timedelta(day) if day < UNDATED else ""
        words = {ids[row % len(ids)]: word for row, word in rows.items()}
        for tree, word in words.items():
            self.trees[tree].said.append((day, word, name))
        lines = "".join(f"{tree},{word},{date},{name}\n" for tree, word in words.items())
        self.sheets[name] = f"id,result,date,note\n{lines}"
        self.undoable.append(name)
        return self.sheets[name], name

    @precondition(lambda self: self.trees)
    @rule(row=st.integers(0, 9), verdict=st.sampled_from(["accepted", "rejected"]))
    def review(self, row, verdict):
        key = sorted(self.trees)[row % len(self.trees)]
        record(self.folder, "review", {key: verdict})
        self.trees[key].review = self.trees[key].sighting_judged = verdict

    @precondition(lambda self: self.trees)
    @rule(rows=ROWS, day=st.integers(0, 300) | st.just(UNDATED))
    def import_a_sheet(self, rows, day):
        load(self.folder, *self.sheet(rows, day))

    @precondition(lambda self: self.trees)
    @rule(first=ROWS, second=ROWS, days=st.tuples(st.integers(0, 300), st.integers(0, 300)))
    def import_dated_sheets_in_both_orders(self, first, second, days):
        twin = shutil.copytree(self.folder, self.home / self.fresh("twin"))
        sheets = [self.sheet(first, days[0]), self.sheet(second, days[1])]
        for one, other in zip(sheets, sheets[::-1], strict=True):
            load(self.folder, *one)
            load(twin, *other)
        assert (twin / "trees.csv").read_bytes() == (self.folder / "trees.csv").read_bytes()

    @precondition(lambda self: self.sheets)
    @rule(number=st.integers(0, 9))
    def repeat_an_import(self, number):
        before, text = (
            len(events(self.folder)),
            list(self.sheets.values())[number % len(self.sheets)],
        )
        assert load(self.folder, text, self.fresh("copy") + ".csv").changed == []
        assert len(events(self.folder)) == before

    @precondition(lambda self: self.undoable)
    @rule(number=st.integers(0, 9))
    def undo(self, number):
        del self.sheets[name := self.undoable.pop(number % len(self.undoable))]
        undo_import(self.folder, self.home / name)
        for tree in self.trees.values():
            tree.said = [entry for entry in tree.said if entry[2] != name]

    @rule(
        flights=st.lists(st.sampled_from(["detected", "absent"]), min_size=3, max_size=3),
        cut=st.booleans(),
    )
    def fly_again(self, flights, cut):
        flights[-1] = "not flown" if cut else flights[-1]
        spots = [spot for spot, flight in enumerate(flights) if flight == "detected"]
        points, east = [SPOTS[spot] for spot in spots[::-1]], 110 if cut else 500
        new = make_survey(self.home / self.fresh("flight"), points, flown=(0, 0, east, 500))
        self.folder = compare_surveys(self.folder, new, self.home / self.fresh("changes")).folder
        self.undoable, earlier, self.trees = [], copy.deepcopy(self.trees), {}
        for key, tree in earlier.items():
            state, detected = tree.results()[0], tree.spot in spots
            gone = tree.flight == "absent" and not tree.to_visit()
            if not tree.listed() or (gone and (state == "felled" or not detected)):
                continue
            if detected and tree.review == "rejected":
                tree.review = tree.sighting_judged = ""
            if detected and state in ("felled", "not found"):
                tree.said.append((max(entry[0] for entry in tree.said) + 0.001, "sighted", ""))
                tree.sighting_judged = ""
            tree.flight, self.trees[key] = flights[tree.spot], tree
        for spot in spots[::-1]:
            if spot not in {tree.spot for tree in self.trees.values()}:
                self.last_id += 1
                self.trees[self.last_id] = Tree(spot)

    @invariant()
    def the_record_follows_the_rules(self):
        with open_survey(self.folder) as survey:
            trees = survey.trees()
        columns = (trees.field, trees.lab, trees.to_visit, trees.centres()[:, 0] - ORIGIN[0])
        assert {key: tuple(row) for key, *row in zip(trees.ids, *columns, strict=True)} == {
            key: (*tree.results()[:2], tree.to_visit(), SPOTS[tree.spot][0])
            for key, tree in self.trees.items()
            if tree.listed()
        }

    @rule()
    def every_view_agrees(self):
        wanted = sorted(key for key, tree in self.trees.items() if tree.to_visit())
        for key, tree in self.trees.items():
            words = {entry[1] for entry in tree.said}
            if words & {"found", "sampled", "positive"} and not words & {
                "felled",
                "not found",
                "negative",
            }:
                assert key in wanted
        write_report(self.folder)
        pack = export_survey(self.folder, self.home / self.fresh("pack")).folder
        with open_survey(self.folder) as survey:
            page = opening(survey)["trees"]
        rows = csv.DictReader((self.folder / "trees.csv").read_text().splitlines())
        layer = pyogrio.raw.read(self.folder / "survey.gpkg", "trees", columns=["id", "to_visit"])[
            3
        ]
        sheet = openpyxl.load_workbook(pack / "trees.xlsx").worksheets[0]
        views = {
            "page": [key for key, s in zip(page["id"], page["state"], strict=True) if s in SHOWN],
            "csv": [int(row["id"]) for row in rows if row["to_visit"] == "yes"],
            "layer": layer[0][layer[1] == "yes"].tolist(),
            "workbook": [row[0] for row in sheet.iter_rows(min_row=2, values_only=True)],
            "gpx": [
                int(w.name[1:]) for w in gpxpy.parse((pack / "trees.gpx").read_text()).waypoints
            ],
        }
        assert {name: sorted(ids) for name, ids in views.items()} == dict.fromkeys(views, wanted)
        report = re.sub(r"<[^>]*>", " ", (self.folder / "report.html").read_text("utf-8"))
        assert int(re.search(r"(\d+)\s+trees to visit", report)[1]) == len(wanted)

    def teardown(self):
        try:
            self.every_view_agrees()
        finally:
            shutil.rmtree(self.home)


TestAnyHistory = AnyHistory.TestCase
TestAnyHistory.settings = settings(max_examples=15, stateful_step_count=14, phases=[Phase.generate])
