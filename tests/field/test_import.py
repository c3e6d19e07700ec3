import csv
import datetime
import json

import gpxpy
import gpxpy.gpx
import numpy as np
import openpyxl
import pytest
from field.surveys import ROW, column, events, load, lonlat, make_survey, record, to_crs
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from wiltwatch import (
    UnplacedRows,
    WiltwatchError,
    export_survey,
    import_results,
    open_survey,
    undo_import,
)
from wiltwatch.cli.main import app
from wiltwatch.geo.gcj02 import to_gcj02
from wiltwatch.sheets.cells import Unreadable, read_coordinate, read_date
from wiltwatch.sheets.results import read_result


@pytest.fixture
def folder(tmp_path):
    return make_survey(tmp_path / "survey")


def positions(points, result="felled"):
    return "lon,lat,result\n" + "".join(f"{lon},{lat},{result}\n" for lon, lat in points)


def test_the_pack_workbook_filled_in(folder, tmp_path):
    path = export_survey(folder, tmp_path / "pack", gcj02=True).folder / "trees.xlsx"
    with pytest.raises(WiltwatchError, match=r"No row .* has a result"):
        import_results(folder, path)
    book = openpyxl.load_workbook(path)
    trees, extra = book.worksheets
    trees["F2"], trees["G2"], trees["H2"] = "sampled 已取样", "阳性", datetime.date(2027, 3, 4)
    trees["F3"], trees["F4"] = "Not Found", "felled"
    trees.merge_cells("F4:F5")
    extra["A2"], extra["B2"], extra["C2"] = *lonlat((300, 300))[0], "早期"
    book.save(path)
    summary = import_results(folder, path)
    states = {1: "sampled", 2: "not found", 3: "felled", 4: "felled", 11: "found"}
    assert (column(folder, "field"), column(folder, "lab")) == (states, {1: "positive"})
    assert (summary.rows, summary.without_result, column(folder, "classes")[11]) == (5, 6, "early")
    assert events(folder)[0].details.items() >= {"file": "trees.xlsx", "date": "2027-03-04"}.items()
    rows = list(csv.DictReader((folder / "trees.csv").read_text().splitlines()))
    assert [float(rows[-1][n]) for n in ("lon", "lat")] == pytest.approx(
        lonlat((300, 300))[0], 1e-9
    )
    with open_survey(folder) as survey:
        assert (survey.counts().field.accuracy, survey.counts().field.extra) == (0.75, 1)

    again = import_results(folder, path)
    assert (again.recorded, again.already_recorded, len(events(folder))) == ({}, 6, 6)
    undo_import(folder, "trees.xlsx")
    assert (column(folder, "field"), len(column(folder, "classes"))) == ({}, 10)


@pytest.mark.parametrize(
    "text",
    [
        "id,result\n1,felled\n2,not found\n",
        "\ufeffCrew 2, March\n\n Tree ID ;RESULT\n1.0; Felled \n;\nT2;not_found\nTotal;2\n",
        "序号\t编号\t核查结果\n7\t１\t已找到、已伐除\n8\t002号\t没找到\n9\t3\t-\n",
        "Name,Found?,Felled (y/n)\n#1,yes,√\nt-2,no,\nName,Found?,Felled (y/n)\n",
        "id,result,note\n1,found,\n2,missing,\n1,,felled\n",
        "id,status,date\n2,not found,2027/3/5\n2,found,4 Mar 2027\n1,cut,\n",
    ],
    ids=["clean", "title", "chinese", "ticks", "two rows", "dated"],
)
def test_sheets_as_people_fill_them_in(folder, text):
    load(folder, text)
    assert column(folder, "field") == {1: "felled", 2: "not found"}


def test_a_dry_run_says_what_would_change_and_records_nothing(folder):
    summary = load(folder, "id,result\n1,felled\n", dry_run=True)
    assert [(c.id, c.before, c.after) for c in summary.changed] == [
        (1, "dead, to visit", "dead, felled")
    ]
    assert events(folder) == []


def test_every_bad_row_is_listed_and_nothing_is_recorded(folder):
    lon, lat = lonlat((450, 450))[0]
    text = f"""id,result,lon,lat
1,felled,,
99,felled,,
2,not felled,,
3-5,found,,
,found,,
,found,{lon},{lat}
6,found,{lon},{lat}
,found,{lat},{lon}
7,found,,
7,not found,,
,extra,{lon + 1},{lat}
"""
    with pytest.raises(UnplacedRows) as caught:
        load(folder, text)
    causes = ["no tree 99", "not a result", "not a tree's id", "neither an id", "352 m away"]
    causes += ["m from this position", "swapped", "found and not found", "the imagery is"]
    assert [place for place, _ in caught.value.problems] == [
        f"row {n}" for n in (3, 4, 5, 6, 7, 8, 9, 11, 12)
    ]
    for (_, problem), cause in zip(caught.value.problems, causes, strict=True):
        assert cause in problem
    assert events(folder) == []


def test_an_unclosed_quote_does_not_lose_the_rows_below(folder):
    with pytest.raises(WiltwatchError, match="never closes"):
        load(folder, 'id,result,note\n1,felled,"big\n2,felled,\n')


def test_gpx_from_a_receiver(folder, tmp_path):
    path = export_survey(folder, tmp_path / "pack").folder / "trees.gpx"
    gpx = gpxpy.parse(path.read_text("utf-8"))
    gpx.waypoints[0].comment += " felled"
    gpx.waypoints[1].name += " 未找到"
    gpx.waypoints[3].description = "steep"
    # A receiver's own name 003 is not tree 3.
    new = {"003": ((372, 104), "sampled"), "extra 1": ((9, 9), None), "car": ((0, 0), "04-MAR-27")}
    for name, (point, comment) in new.items():
        lon, lat = lonlat(point)[0]
        gpx.waypoints.append(gpxpy.gpx.GPXWaypoint(lat, lon, name=name, comment=comment))
    path.write_text(gpx.to_xml("1.0"), "utf-8")
    import_results(folder, path)
    assert column(folder, "field") == {1: "felled", 2: "not found", 9: "sampled", 11: "found"}


def test_positions_in_a_clump(tmp_path):
    folder = make_survey(tmp_path / "survey", [(100, 100), (106, 100)])
    with pytest.raises(UnplacedRows, match="equally near"):
        load(folder, positions(lonlat((103.2, 100))))
    load(folder, positions(lonlat((103.5, 100), (107, 100))))
    assert column(folder, "field") == {1: "felled", 2: "felled"}


def test_grid_positions_and_one_result_for_all(folder):
    text = "East,North\n{},{}\n".format(*to_crs("EPSG:4548", ROW[4])[0])
    with pytest.raises(UnplacedRows, match="--grid"):
        load(folder, text, result="felled")
    load(folder, text, result="felled", grid="cgcs2000")
    assert column(folder, "field") == {5: "felled"}


def test_gcj02_is_named_even_where_every_point_lands_near_some_tree(tmp_path):
    points = np.random.default_rng(0).uniform(0, 900, (6000, 2))
    points[:8] = [(20 + 20 * n, 700) for n in range(8)]
    folder = make_survey(tmp_path / "survey", points, flown=(0, 0, 900, 900))
    shifted = positions(to_gcj02(lonlat(*points[:8])))
    with pytest.raises(UnplacedRows, match=r"GCJ-02.*add --gcj02"):
        load(folder, shifted)
    with pytest.raises(UnplacedRows, match="leave out --gcj02"):
        load(folder, positions(lonlat(*points[:8])), gcj02=True)
    load(folder, shifted, gcj02=True)
    assert list(column(folder, "field")) == list(range(1, 9))


def test_listed_rows_keep_their_true_positions_beside_extras_from_a_phone(folder):
    listed, extra = lonlat(ROW[0])[0], to_gcj02(lonlat((480, 20)))[0]
    text = "id,lon,lat,result\n1,{},{},felled\n,{},{},extra\n".format(*listed, *extra)
    with pytest.raises(UnplacedRows, match=r"row 3: .*GCJ-02"):
        load(folder, text)
    assert load(folder, text, gcj02=True).recorded == {"felled": 1, "extra": 1, "found": 1}


def test_a_receivers_numbers_in_a_name_column_are_not_ids(folder):
    load(folder, "Name,Lon,Lat\n001,{},{}\n".format(*lonlat(ROW[1])[0]), result="felled")
    assert column(folder, "field") == {2: "felled"}


def test_command_exits_with_the_rows_to_correct(folder):
    (path := folder.parent / "r.csv").write_text("id,result\n1,felled\n")
    arguments = ["import", str(folder), str(path)]
    assert json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)["rows"] == 1
    path.write_text("id,result\n77,felled\n")
    assert "row 2: the survey has no tree 77" in str(CliRunner().invoke(app, arguments).exception)


def test_an_older_sheet_does_not_bring_a_felled_tree_back(folder):
    record(folder, "field", {1: "felled", 2: "felled"})
    summary = load(folder, "id,result\n1,found\n2,still standing\n")
    assert column(folder, "field") == {1: "felled", 2: "still standing"}
    assert "later result" in summary.notes[0]


def test_a_view_that_cannot_be_written_leaves_the_survey_unchanged(folder):
    (folder / "trees.csv").mkdir()
    with pytest.raises(WiltwatchError, match=r"trees\.csv"):
        load(folder, "id,result\n1,felled\n")
    assert events(folder) == []
    assert not (folder / "report.html").exists()


@pytest.mark.parametrize(
    "text", ["not felled", "to be felled", "felled?", "未伐除", "待伐除", "no sample", "x", "uncut"]
)
def test_doubt_and_denial_are_never_results(text):
    with pytest.raises(Unreadable):
        read_result(text, "result")


@pytest.mark.parametrize(
    ("text", "day"),
    [
        *((t, "2027-03-14") for t in ("2027年3月14日", "14.03.2027", "3/14/2027", "20270314")),
        *((t, "2027-03-14") for t in ("2027年3月14日 星期日", "2027年3月14日 下午3时20分")),
        *((t, "2027-03-14") for t in ("46460", "2027-03-14T09:00:00Z", "March 14, 2027")),
        *((t, None) for t in ("03/04/2027", "14 March", "2027-02-30", "", "soon")),
    ],
)
def test_dates_are_never_guessed(text, day):
    assert read_date(text) == day


@given(st.integers(0, 179), st.integers(0, 59), st.integers(0, 5999))
def test_coordinates_in_any_spelling(degrees, minutes, hundredths):
    seconds = hundredths / 100
    value = degrees + minutes / 60 + seconds / 3600
    spellings = [
        f"{degrees}°{minutes}'{seconds}\"E",
        f"{degrees}度{minutes}分{seconds}秒",
        f"{degrees}°{minutes}′{seconds}″",
        f"E {degrees} {minutes + seconds / 60:.6f}",
        f"{value:.8f}".replace(".", ","),
        f"{value:.11E}",
    ]
    assert [read_coordinate(text) for text in spellings] == pytest.approx([value] * 6, abs=1e-7)
    assert read_coordinate(f"{value:.8f} W") == pytest.approx(-value, abs=1e-7)
