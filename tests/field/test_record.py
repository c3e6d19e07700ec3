"""What imports, reviews and later flights add up to, whatever their order."""

import csv
import itertools
import shutil
import zipfile

import numpy as np
import openpyxl
import pytest
import shapely
from field.surveys import ROW, column, events, ground, load, lonlat, make_survey, record, to_visit

from wiltwatch import (
    UnplacedRows,
    WiltwatchError,
    compare_surveys,
    count_areas,
    export_survey,
    import_results,
    open_survey,
    undo_import,
    write_report,
)
from wiltwatch.store.records import Areas, Event

SHIFT = np.array([2.4, -1.8])
ALL = list(range(1, 11))


@pytest.fixture
def folder(tmp_path):
    return make_survey(tmp_path / "survey")


def next_season(old, name, points=ROW, **options):
    """Fly again, a little off and with the trees in another order, and compare."""
    flight = make_survey(old.parent / f"{name} flight", np.array(points)[::-1] + SHIFT, **options)
    return compare_surveys(old, flight, old.parent / name)


def filled_pack(survey, output, results):
    book = openpyxl.load_workbook(path := export_survey(survey, output).folder / "trees.xlsx")
    for row in book.worksheets[0].iter_rows(min_row=2):
        row[5].value = results.get(row[0].value)
    book.save(path)
    return path


def test_an_old_sheet_is_known_under_any_name_order_or_length(folder):
    load(folder, "id,lab\n1,negative\n2,negative\n", "a.csv")
    load(folder, "id,lab\n1,positive\n", "b.csv")
    assert load(folder, "id;lab\nT2;阴性\nT1;Negative\n", "copy.csv").changed == []
    assert len(events(folder)) == 3
    grown = load(folder, "id,lab\n1,negative\n2,negative\n3,positive\n", "a.csv")
    assert column(folder, "lab") == {1: "positive", 2: "negative", 3: "positive"}
    assert (grown.recorded, grown.already_recorded) == ({"positive": 1}, 2)
    assert "add their dates: 1." in grown.notes[0]


def test_a_part_of_an_old_sheet_does_not_undo_a_later_test(folder):
    load(folder, "id,lab\n1,negative\n2,negative\n3,negative\n")
    load(folder, "id,lab\n1,positive\n")
    with pytest.raises(UnplacedRows, match="Add the date if this is a new test"):
        load(folder, "id,lab\n1,negative\n")
    assert column(folder, "lab")[1] == "positive"


def test_dated_results_give_one_state_in_every_order(tmp_path):
    sheets = [
        "1,,negative,2026-03-01\n2,not found,,2026-03-01\n3,felled,,2026-03-01",
        "1,,positive,2026-05-01\n2,found,,2026-05-01\n3,still standing,,2026-05-01",
        "1,,negative,2026-05-01\n2,not found,,2026-04-01\n3,not found,,2026-04-01",
    ]
    for number, order in enumerate(itertools.permutations(sheets)):
        folder = make_survey(tmp_path / str(number), ROW[:3])
        for rows in order:
            load(folder, f"id,result,lab,date\n{rows}")
        assert column(folder, "lab") == {1: "positive"}
        assert column(folder, "field") == {2: "found", 3: "still standing"}


def test_a_date_of_two_meanings_is_refused_where_it_would_decide(folder):
    load(folder, "id,lab,date\n1,positive,2026-03-20\n2,negative,03/04/2026\n")
    with pytest.raises(UnplacedRows, match=r"row 2: .*which came first"):
        load(folder, "id,lab,date\n1,negative,03/04/2026\n")


def test_undo_takes_the_file_that_is_named(folder, tmp_path):
    load(folder, "id,result\n1,felled\n3,felled\n", "crew1/trees.csv")
    load(folder, "id,result\n1,felled\n2,felled\n3,felled\n", "crew2/trees.csv")
    with pytest.raises(WiltwatchError, match="Several files"):
        undo_import(folder, "elsewhere/trees.csv")
    (tmp_path / "trees.csv").write_text("id,result\n9,felled\n")
    with pytest.raises(WiltwatchError, match="holds no results"):
        undo_import(folder, tmp_path / "trees.csv")
    load(folder, "id,result\n4,felled\n", "crew3/trees.csv")
    assert undo_import(folder, tmp_path / "crew1/trees.csv").changed == []  # crew 2 says so too
    moved = shutil.move(tmp_path / "crew2/trees.csv", tmp_path / "renamed.csv")
    assert [change.id for change in undo_import(folder, moved).changed] == [1, 2, 3]
    assert column(folder, "field") == {4: "felled"}


def test_a_sheet_changes_nothing_in_later_seasons(folder):
    rows = zip(lonlat(ROW[0], ROW[1], (300, 300)), ("felled", "felled", "extra"), strict=True)
    text = "lon,lat,result\n" + "".join(f"{lon},{lat},{word}\n" for (lon, lat), word in rows)
    load(folder, text)
    second = next_season(folder, "second", [ROW[0], *ROW[2:]]).folder
    third = next_season(second, "third", [ROW[0], (98, 100), *ROW[2:]]).folder  # beside the stump
    for survey in (second, third):
        before = len(events(survey))
        assert (load(survey, text).changed, len(events(survey))) == ([], before)
        assert column(survey, "field")[1] == "still standing"
    with pytest.raises(WiltwatchError, match="before the comparison"):
        undo_import(third, folder.parent / "results.csv")
    load(third, "id,result\n1,felled\n")
    assert column(third, "field")[1] == "felled"


def test_a_pack_knows_its_survey(folder, tmp_path):
    changes = next_season(folder, "changes").folder
    flight = tmp_path / "changes flight"  # whose tree 1 is tree 10 elsewhere
    import_results(changes, filled_pack(folder, tmp_path / "old", {2: "sampled"}))
    import_results(changes, theirs := filled_pack(flight, tmp_path / "new", {1: "felled"}))
    assert column(changes, "field") == {2: "sampled", 10: "felled"}
    with pytest.raises(UnplacedRows, match="another survey"):
        import_results(folder, theirs)
    gpx = tmp_path / "new/trees.gpx"
    gpx.write_text(gpx.read_text("utf-8").replace(">T4<", ">T4 felled<"), "utf-8")
    with pytest.raises(UnplacedRows, match="another survey"):
        import_results(folder, gpx)
    with pytest.raises(UnplacedRows, match="which is at tree 6"):  # a list with no code
        load(changes, "id,lon,lat,result\n5,{},{},felled".format(*lonlat(ROW[5] + SHIFT)[0]))


def test_a_tree_drawn_after_a_comparison_or_in_a_copy_is_not_taken_for_another(folder, tmp_path):
    changes = next_season(folder, "changes", [*ROW, (50, 130)]).folder  # with a new tree 11
    copy = shutil.copytree(folder, tmp_path / "copy")
    for survey, crown in ((folder, ground(50, 160, 54, 164)), (copy, ground(50, 190, 54, 194))):
        with open_survey(survey) as opened:
            opened.record([Event("review", None, "accepted", "dead", crown)])
    pack = filled_pack(folder, tmp_path / "pack", {11: "felled"})
    for survey, cause in ((changes, "another survey"), (copy, "tree 11 is 30 m")):
        with pytest.raises(UnplacedRows, match=cause):
            import_results(survey, pack)
    assert import_results(folder, pack).recorded == {"felled": 1}


def test_next_seasons_pack_may_say_the_same_again(folder, tmp_path):
    import_results(folder, filled_pack(folder, tmp_path / "first", {1: "felled"}))
    changes = next_season(folder, "changes").folder
    import_results(changes, filled_pack(changes, tmp_path / "second", {1: "felled"}))
    assert column(changes, "field") == {1: "felled"}


def test_a_tree_that_a_person_vouched_for_stays_until_a_person_removes_it(folder):
    with open_survey(folder) as survey:
        survey.record([Event("review", None, "accepted", "dead", ground(20, 20, 24, 24))])
    load(folder, "lon,lat,result,lab\n{},{},extra,positive".format(*lonlat((300, 300))[0]))
    second = next_season(folder, "second", ROW[1:])
    assert (second.changes.missed, to_visit(second.folder)) == ([11, 12], [*ALL[1:], 11, 12])
    record(second.folder, "review", {1: "accepted", 11: "rejected", 12: "rejected"})
    third = next_season(second.folder, "third", ROW[1:]).folder
    assert to_visit(third) == [*ALL, 12]
    assert "tested positive" in load(third, "id,result\n12,not found\n").notes[0]
    assert to_visit(third) == ALL


def test_a_tree_that_was_not_found_returns_when_it_is_detected(folder):
    record(folder, "field", {9: "not found", 10: "not found"})
    record(folder, "review", {10: "rejected"})
    result = next_season(folder, "changes", scores=[0.73, 0.3] + [0.9] * 8)
    assert (result.changes.seen_again, to_visit(result.folder)) == ([10], [*ALL[:8], 10])
    record(result.folder, "review", {10: "rejected"})
    assert (column(result.folder, "field")[10], to_visit(result.folder)) == ("not found", ALL[:8])


def test_a_felling_after_the_flight_is_not_doubted(folder, tmp_path):
    load(folder, "id,result,date\n1,felled,2026-05-01\n2,felled,2026-10-01\n")
    write_report(flight := make_survey(tmp_path / "flight"), flown="2026-09-14")
    assert compare_surveys(folder, flight, tmp_path / "changes").changes.still_standing == [1]


def test_no_review_changes_what_crews_reported(folder):
    record(folder, "field", {1: "felled", 2: "not found", 3: "found"})
    record(folder, "lab", {4: "positive", 5: "negative"})
    changes = next_season(folder, "changes", ROW[2:]).folder
    with open_survey(changes) as survey:
        before, trees = survey.counts(), survey.trees()
        assert trees.ids[trees.needs_review].tolist() == ALL[5:]
        survey.record([Event("review", tree, "rejected") for tree in ALL])
        after = survey.counts()
    assert after.field == before.field
    assert (after.field.felled, after.field.accuracy) == (1, 0.8)
    assert (after.listed, after.to_visit, to_visit(changes)) == (5, 2, [3, 4])
    assert after.left_out == {"felled": 1, "not found": 1, "rejected": 1}


def test_the_spread_follows_the_review(folder):
    changes = next_season(folder, "changes", [*ROW, (50, 130), (90, 150)]).folder
    with open_survey(changes) as survey:
        survey.record([Event("review", 11, "rejected")])
        survey.record([Event("review", None, "accepted", "dead", ground(130, 58, 134, 62))])
    write_report(changes)
    rows = list(csv.reader((changes / "spread.csv").read_text().splitlines()))
    assert [row[:2] for row in rows[1:]] == [["12", "1"], ["13", "3"]]
    assert column(changes, "change")[13] == "new"


def test_ground_that_was_not_searched_is_named_and_loses_no_tree(folder, tmp_path):
    thirds = [shapely.MultiPolygon([ground(x, 0, x + 160, 500)]) for x in (-10, 150, 310)]
    with open_survey(folder) as survey:
        survey.set_areas(Areas(np.array(["a", "b", "c"], object), np.array(thirds)))
    unjudged = ground(150, 0, 310, 500)
    changes = next_season(folder, "x", ROW[:3], flown=(-10, 0, 150, 500), unjudged=unjudged).folder
    states = ["unchanged"] * 3 + ["not judged"] * 4 + ["not flown"] * 3
    assert (list(column(changes, "change").values()), to_visit(changes)) == (states, ALL)
    areas = count_areas(changes).areas
    assert [(a.trees, a.earlier_trees, a.per_hectare) for a in areas] == [
        (3, 0, pytest.approx(3 / 8)),
        (None, 4, None),
        (None, 3, None),
    ]
    with open_survey(changes) as survey:
        counts = survey.counts()
    assert (counts.per_hectare, counts.not_searched, counts.unjudged_hectares) == (3 / 8, 7, 8)
    book = openpyxl.load_workbook(export_survey(changes, tmp_path / "pack").folder / "trees.xlsx")
    trees = [row[4] for row in book["areas 区域"].iter_rows(min_row=2, values_only=True)]
    assert trees == [3, "not judged 未判读", "not flown 未航拍"]


def test_a_flight_of_which_nothing_could_be_judged(folder, tmp_path):
    flight = make_survey(tmp_path / "flight", [], flown=None, unjudged=ground(0, 0, 500, 500))
    assert "could not judge 25.0 ha" in " ".join(export_survey(flight, tmp_path / "pack").notes)
    assert compare_surveys(folder, flight, tmp_path / "a").changes.counts["not judged"] == 10
    assert compare_surveys(flight, folder, tmp_path / "b").changes.first_flown == 10


def test_stages_progress_and_reach_the_pack(tmp_path):
    first = make_survey(tmp_path / "first", ROW[:5], stages=["fading", "red", "grey", "red", "red"])
    record(first, "review", {5: "accepted"})
    second = next_season(first, "second", ROW[:4], stages=["", "red", "red", "grey"]).folder
    assert list(column(second, "change").values()) == ["progressed", *["unchanged"] * 3, "missed"]
    stages = ["grey", "red", "red", "red", "red"]
    rows = csv.DictReader((second / "trees.csv").read_text().splitlines())
    assert [row["stage"] for row in rows] == stages
    pack = (summary := export_survey(second, tmp_path / "pack")).folder
    assert summary.by_stage == {"red": 4, "grey": 1}
    assert "were missed is not measured" in (pack / "sheets.html").read_text("utf-8")
    sheet = openpyxl.load_workbook(pack / "trees.xlsx").worksheets[0]
    assert [row[-2].split()[0] for row in sheet.iter_rows(min_row=2, values_only=True)] == stages
    assert (pack / "trees.gpx").read_text("utf-8").count("dead red]") == 4
    assert zipfile.ZipFile(pack / "trees.kmz").read("doc.kml").decode().count("red 红褐") == 4
    third = next_season(second, "third", ROW[:5], stages=["grey"] * 5)
    assert third.changes.counts["progressed"] == 4
