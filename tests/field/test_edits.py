"""What users do to a survey's files in a spreadsheet or a GIS is never lost."""

import csv
import errno
import sqlite3
from contextlib import closing

import numpy as np
import pyogrio.raw
import pytest
import shapely
from field.surveys import ROW, column, events, ground, load, lonlat, make_survey, record, to_visit

from wiltwatch import (
    UnplacedRows,
    WiltwatchError,
    compare_surveys,
    export_survey,
    import_results,
    undo_import,
    write_report,
)
from wiltwatch.core.files import staged_file
from wiltwatch.core.manifest import remember_files, require_unchanged
from wiltwatch.survey.common.folder import check_output, remove_survey, staged_survey

FELLED = "id,result\n7,felled\n"


@pytest.fixture
def folder(tmp_path):
    write_report(folder := make_survey(tmp_path / "survey"))
    return folder


def rows_of(folder):
    with (folder / "trees.csv").open(encoding="utf-8-sig") as file:
        return {int(row["id"]): row for row in csv.DictReader(file)}


def save_csv(folder, cells, keep=range(1, 99)):
    """Save trees.csv as Excel in Chinese would: in GBK, sorted, and with fewer decimals."""
    rows = [row | cells.get(tree, {}) for tree, row in rows_of(folder).items() if tree in keep]
    with (folder / "trees.csv").open("w", encoding="gbk", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(name for row in rows for name in row))
        writer.writeheader()
        writer.writerows(row | {"lon": f"{float(row['lon']):.7f}"} for row in rows[::-1])
    return (folder / "trees.csv").read_bytes()


def read_layer(folder, layer="trees"):
    meta, _, shapes, columns = pyogrio.raw.read(folder / "survey.gpkg", layer=layer)
    return dict(zip(meta["fields"], columns, strict=True)) | {"shapes": shapely.from_wkb(shapes)}


def save_layer(folder, table, layer="trees", rows=slice(None)):
    """Replace a layer through GDAL, which numbers its rows again."""
    table = {name: cells[rows] for name, cells in table.items()}
    shapes = shapely.to_wkb(table.pop("shapes"))
    options = {"layer": layer, "crs": "EPSG:32650", "geometry_type": "Polygon"}
    pyogrio.raw.write(folder / "survey.gpkg", shapes, list(table.values()), list(table), **options)


def test_results_typed_in_trees_csv_stop_commands_until_they_are_imported(folder, tmp_path):
    typed = {
        1: {"field": "已伐除", "landowner": "张三"},
        2: {"review": "rejected", "landowner": "-7"},
    }
    saved = save_csv(folder, typed | {3: {"class": "early", "lab": "positive"}})
    for command in (
        lambda: write_report(folder),
        lambda: export_survey(folder, tmp_path / "pack"),
        lambda: load(folder, FELLED),
    ):
        with pytest.raises(WiltwatchError, match=r"has been edited.*wiltwatch import"):
            command()
    assert ((folder / "trees.csv").read_bytes(), events(folder)) == (saved, [])

    import_results(folder, folder / "trees.csv")
    rows = rows_of(folder)
    assert (rows[1]["field"], rows[1]["landowner"], 2 in rows) == ("felled", "张三", False)
    assert (rows[3]["class"], rows[3]["lab"]) == ("early", "positive")
    changes = compare_surveys(folder, make_survey(tmp_path / "new"), tmp_path / "changes").folder
    assert rows_of(changes)[1]["landowner"] == "张三"
    undo_import(folder, folder / "trees.csv")
    assert (rows_of(folder)[2]["landowner"], column(folder, "field")) == ("-7", {})


def test_a_column_of_the_users_is_kept_until_they_remove_it(folder):
    original = (folder / "trees.csv").read_bytes()
    save_csv(folder, {4: {"landowner": "Li"}})
    with pytest.raises(WiltwatchError, match="columns that were added"):
        check_output(folder, overwrite=True)
    write_report(folder)
    assert [row["landowner"] for row in rows_of(folder).values()] == ["", "", "", "Li", *[""] * 6]
    (folder / "trees.csv").write_bytes(original)
    write_report(folder)
    assert (folder / "trees.csv").read_bytes() == original


def test_results_in_a_column_of_the_users_are_not_overlooked(folder, tmp_path):
    save_csv(folder, {4: {"核查结果": "已伐除"}})
    with pytest.raises(WiltwatchError, match=r"`核查结果` of tree 4.*wiltwatch import"):
        export_survey(folder, tmp_path / "pack")
    import_results(folder, folder / "trees.csv")
    assert (export_survey(folder, tmp_path / "pack").trees, rows_of(folder)[4]["核查结果"]) == (
        9,
        "已伐除",
    )


def test_a_row_added_to_trees_csv_is_not_left_out_of_the_pack(folder, tmp_path):
    with (folder / "trees.csv").open("a") as file:
        file.write(",,,{},{},,,,,extra,positive,,\n".format(*lonlat((300, 300))[0]))
    with pytest.raises(WiltwatchError, match="row 12 was added"):
        export_survey(folder, tmp_path / "pack")
    import_results(folder, folder / "trees.csv")
    assert export_survey(folder, tmp_path / "pack").trees == 11


def test_a_copy_of_trees_csv_gives_its_reviews_to_its_own_survey_only(folder, tmp_path):
    save_csv(folder, {2: {"review": "rejected"}, 3: {"review": "accepted"}})
    copy = (folder / "trees.csv").rename(tmp_path / "copy.csv")
    with pytest.raises(UnplacedRows, match="which is at tree 9"):
        import_results(make_survey(tmp_path / "other", ROW[::-1]), copy)
    assert [change.id for change in import_results(folder, copy).changed] == [2, 3]
    record(folder, "review", {2: "accepted"})
    assert (import_results(folder, copy).changed, 2 in to_visit(folder)) == ([], True)


def test_an_out_of_date_trees_csv_does_not_undo_later_results(folder):
    load(folder, "id,lab\n1,negative\n")
    record(folder, "lab", {1: "positive"})  # trees.csv still says negative
    save_csv(folder, {2: {"field": "felled"}}, keep=(1, 2))
    assert "8 rows that were removed" in import_results(folder, folder / "trees.csv").notes[0]
    assert (column(folder, "lab"), len(rows_of(folder))) == ({1: "positive"}, 10)


@pytest.mark.parametrize("cells", [{"to_visit": "no"}, {"score": "0.1"}, {"class": "oak"}])
def test_an_edit_that_is_no_decision_is_refused(folder, cells):
    saved = save_csv(folder, {10: cells})
    with pytest.raises(UnplacedRows, match="row 2"):
        import_results(folder, folder / "trees.csv")
    (folder / "trees.csv").rename(folder / "mine.csv")
    write_report(folder)
    assert ((folder / "mine.csv").read_bytes(), len(rows_of(folder))) == (saved, 10)


def test_edits_to_the_layer_stop_commands_until_they_are_imported(folder, tmp_path):
    table = read_layer(folder)
    table["owner"] = np.array([f"owner {tree}" for tree in table["id"]], object)
    table["field"][0], table["shapes"][1] = "felled", ground(80, 90, 86, 96)
    table["id"][9], table["shapes"][9] = 3, ground(300, 300, 304, 304)  # a pasted copy, moved
    save_layer(folder, table, rows=table["id"] != 5)
    for command in (lambda: load(folder, FELLED), lambda: export_survey(folder, tmp_path / "a")):
        with pytest.raises(WiltwatchError, match=r"layer `trees`.*has been edited"):
            command()
    import_results(folder, folder / "survey.gpkg")
    load(folder, FELLED)
    layer = read_layer(folder)
    assert layer["id"].tolist() == list(rows_of(folder)) == [1, 2, 3, 4, 6, 7, 8, 9, 11]
    assert layer["owner"].tolist() == [f"owner {n}" for n in (1, 2, 3, 4, 6, 7, 8, 9, 10)]
    assert (to_visit(folder), rows_of(folder)[2]["crown_m"]) == ([2, 3, 4, 6, 8, 9, 11], "6.0")


def test_rows_deleted_in_place_are_noticed_and_can_be_set_aside(folder):
    with closing(sqlite3.connect(folder / "survey.gpkg")) as file, file:
        file.execute("DELETE FROM trees WHERE id > 8")
    with pytest.raises(WiltwatchError, match="tree 9 was removed, and 1 more"):
        load(folder, FELLED)
    import_results(folder, folder / "survey.gpkg")
    undo_import(folder, folder / "survey.gpkg")
    assert read_layer(folder)["id"].tolist() == list(range(1, 11))


def test_layers_saved_in_another_order_with_more_columns_still_work(folder):
    for layer in ("trees", "detections"):
        table = read_layer(folder, layer) | {"my note": np.array(list("abcdefghij"), object)}
        save_layer(folder, table, layer, slice(None, None, -1))
    record(folder, "review", {2: "rejected"})
    load(folder, FELLED)
    record(folder, "review", {2: "accepted"})
    layer = read_layer(folder)
    assert dict(zip(layer["id"], layer["my note"], strict=True)) == dict(enumerate("abcdefghij", 1))
    assert layer["id"][layer["field"] == "felled"].tolist() == [7]
    assert "my note" not in rows_of(folder)[1]


def test_overwrite_keeps_a_users_layer(folder):
    check_output(folder, overwrite=True)
    save_layer(folder, read_layer(folder), "roads")
    with pytest.raises(WiltwatchError, match=r"added in a GIS \(roads\)"):
        check_output(folder, overwrite=True)


@pytest.mark.parametrize(
    "name", ["trees.shp", "trees.prj", "trees.csv", "trees.csvt", "report.html", "photos.csv"]
)
def test_a_new_survey_replaces_no_file_of_the_users(tmp_path, name):
    (project := tmp_path / "project").mkdir()
    (project / name).write_text("mine")
    with pytest.raises(WiltwatchError, match=name), staged_survey(project, True) as staged:
        (make_survey(tmp_path / "made", ROW) / "survey.gpkg").rename(staged / "survey.gpkg")
        (staged / "photos.csv").write_text("ours")
    assert [(path.name, path.read_text()) for path in project.iterdir()] == [(name, "mine")]


def test_a_shapefile_saved_beside_the_survey_keeps_its_coordinate_system(folder):
    for name in ("trees.shp", "trees.prj"):
        (folder / name).write_text("mine")
    load(folder, FELLED)
    remove_survey(folder)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "trees.shp": "mine",
        "trees.prj": "mine",
    }


def test_an_edited_report_is_not_replaced(folder):
    page = (folder / "report.html").read_bytes().replace(b"</h1>", b" (draft)</h1>")
    (folder / "report.html").write_bytes(page)
    with pytest.raises(WiltwatchError, match=r"report\.html would be replaced"):
        load(folder, FELLED)
    assert ((folder / "report.html").read_bytes(), events(folder)) == (page, [])


def test_other_commands_replace_only_what_they_wrote(tmp_path):
    (tmp_path / "a.csv").write_text("ours")
    remember_files(tmp_path, ["a.csv", "b.csv"])
    require_unchanged(tmp_path, ["a.csv", "b.csv"])
    for name in ("b.csv", "a.csv"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(WiltwatchError, match=name):
            require_unchanged(tmp_path, ["a.csv", "b.csv"])


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(WiltwatchError, match="has no room"), staged_file(tmp_path / "a.csv"):
        raise OSError(errno.ENOSPC, "No space left on device")
