"""Saves by the real GDAL and LibreOffice. A test is skipped where its program is missing."""

import csv
import shutil
import subprocess

import numpy as np
import openpyxl
import pyogrio.raw
import pytest
import shapely
from field.surveys import column, events, ground, load, make_survey, to_visit

from wiltwatch import (
    UnplacedRows,
    WiltwatchError,
    export_survey,
    import_results,
    open_survey,
    write_report,
)
from wiltwatch.store.records import Areas
from wiltwatch.survey.common.folder import check_output

needs_gdal = pytest.mark.skipif(not shutil.which("ogr2ogr"), reason="needs GDAL's programs")
needs_office = pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
ALL = list(range(1, 11))
FELLED = "id,result\n7,felled\n"
GBK = 85
"""LibreOffice's number for that encoding."""


@pytest.fixture
def folder(tmp_path):
    write_report(folder := make_survey(tmp_path / "survey"))
    return folder


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)


def edit(folder, sql):
    return run("ogrinfo", folder / "survey.gpkg", "-sql", sql).stderr


def save_layer(folder, layer, *options):
    """Export a layer, and save it back over itself."""
    survey, copy = folder / "survey.gpkg", folder.parent / f"{layer}.gpkg"
    run("ogr2ogr", copy, survey, layer, *options)
    run(
        "ogr2ogr", "-update", "-overwrite", "-unsetFid", "-lco", "GEOMETRY_NAME=shape", survey, copy
    )


def layer_values(folder, name, layer="trees"):
    meta, _, _, columns = pyogrio.raw.read(folder / "survey.gpkg", layer=layer)
    table = dict(zip(meta["fields"], columns, strict=True))
    return sorted(zip(table["id"].tolist(), table[name], strict=True))


@needs_gdal
def test_a_layer_saved_without_one_tree(folder):
    save_layer(folder, "trees", "-where", "id != 5", "-nlt", "PROMOTE_TO_MULTI")
    with pytest.raises(WiltwatchError, match="tree 5 was removed"):
        load(folder, FELLED)
    import_results(folder, folder / "survey.gpkg")
    load(folder, FELLED)
    assert layer_values(folder, "field") == [(n, "felled" * (n == 7)) for n in ALL if n != 5]
    assert to_visit(folder) == [1, 2, 3, 4, 6, 8, 9, 10]


@needs_gdal
def test_results_and_columns_typed_in_a_gis(folder, tmp_path):
    for layer in ("trees", "detections"):
        edit(folder, f"ALTER TABLE {layer} ADD COLUMN owner TEXT")
        assert not edit(folder, f"UPDATE {layer} SET owner = '张三' WHERE id = 7")
    edit(folder, "UPDATE trees SET lab = '阳性' WHERE id = 2")
    with pytest.raises(WiltwatchError, match="`lab` of tree 2"):
        export_survey(folder, tmp_path / "pack")
    import_results(folder, folder / "survey.gpkg")
    load(folder, FELLED)
    assert column(folder, "lab") == {2: "positive"}
    for layer in ("trees", "detections"):
        assert dict(layer_values(folder, "owner", layer))[7] == "张三"


@needs_gdal
def test_a_layer_saved_in_another_crs_moves_no_tree(folder):
    save_layer(folder, "trees", "-t_srs", "EPSG:4326")
    with pytest.raises(UnplacedRows, match="survey's CRS"):
        import_results(folder, folder / "survey.gpkg")
    edit(folder, "ALTER TABLE trees RENAME TO mine")
    load(folder, FELLED)
    assert len(layer_values(folder, "id", "mine")) == 10
    assert dict(layer_values(folder, "field"))[7] == "felled"
    assert [event.tree for event in events(folder)] == [7]


@needs_gdal
def test_no_edit_to_the_detections_drops_a_tree(folder, tmp_path):
    for sql in ("DELETE FROM detections WHERE id = 5", "UPDATE detections SET score = 0.1"):
        assert "edit the layer trees" in edit(folder, sql)
    assert to_visit(folder) == ALL
    save_layer(folder, "detections", "-where", "id != 5")
    with pytest.raises(WiltwatchError, match="has been edited"):
        export_survey(folder, tmp_path / "pack")
    import_results(folder, folder / "survey.gpkg")
    assert export_survey(folder, tmp_path / "pack").trees == 10


@needs_gdal
def test_a_layer_added_by_a_gis_stops_an_overwrite(folder):
    survey = folder / "survey.gpkg"
    run("ogr2ogr", "-update", "-nln", "mine", survey, folder / "trees.csv")
    with pytest.raises(WiltwatchError, match=r"added in a GIS \(mine\)"):
        check_output(folder, overwrite=True)


@needs_gdal
def test_edited_areas_are_not_replaced(folder):
    areas = Areas(np.array(["a"], object), np.array([shapely.MultiPolygon([ground(0, 0, 99, 99)])]))
    with open_survey(folder) as survey:
        survey.set_areas(areas)
    check_output(folder, overwrite=True)
    edit(folder, "UPDATE areas SET name = 'mine'")
    with pytest.raises(WiltwatchError, match="areas that were edited"):
        check_output(folder, overwrite=True)
    with open_survey(folder) as survey, pytest.raises(WiltwatchError, match="your edits"):
        survey.set_areas(areas)


@needs_gdal
def test_a_copy_of_the_whole_file_keeps_the_record(folder, tmp_path):
    load(folder, FELLED)
    (copy := tmp_path / "copy").mkdir()
    run("ogr2ogr", copy / "survey.gpkg", folder / "survey.gpkg")
    load(copy, "id,result\n1,felled\n")
    assert column(copy, "field") == {1: "felled", 7: "felled"}
    assert export_survey(copy, tmp_path / "pack").trees == 8


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """Return a function that opens a file in LibreOffice, and saves it in a format."""
    home = tmp_path_factory.mktemp("office")

    def save_as(path, form, *options):
        profile = f"-env:UserInstallation={(home / 'profile').as_uri()}"
        run(
            "soffice", profile, "--headless", *options, "--convert-to", form, "--outdir", home, path
        )
        return home / path.with_suffix(f".{form.partition(':')[0]}").name

    return save_as


@needs_office
@pytest.mark.parametrize("form", ["xlsx", "ods", f"csv:Text - txt - csv (StarCalc):59,34,{GBK}"])
def test_a_filled_pack_saved_by_libreoffice(folder, tmp_path, office, form):
    path = export_survey(folder, tmp_path / "pack").folder / "trees.xlsx"
    book = openpyxl.load_workbook(path)
    (lists, _), rows = book.worksheets[0].data_validations.dataValidation, book.worksheets[0].rows
    row = next(row for row in rows if row[0].value == 3)
    row[5].value, row[7].value = lists.formula1.strip('"').split(",")[-1], 46317
    book.save(path)
    saved = office(path, form)
    with pytest.raises(UnplacedRows, match="another survey"):
        import_results(make_survey(tmp_path / "other", [(60, 100)] * 3), saved)
    import_results(folder, saved)
    assert [(e.tree, e.state, e.details["date"]) for e in events(folder)] == [
        (3, "felled", "2026-10-22")
    ]
    assert import_results(folder, path).already_recorded == 1


@needs_office
def test_trees_csv_saved_by_libreoffice(folder, office):
    path = folder / "trees.csv"
    rows = [[*row, ""] for row in csv.reader(path.read_text().splitlines())]
    rows[0][-1], rows[4][-1], rows[2][rows[0].index("field")] = "林权人", "张三", "已伐除"
    path.write_text("".join(",".join(row) + "\n" for row in rows), "utf-8")
    form = f"csv:Text - txt - csv (StarCalc):59,34,{GBK}"
    saved = shutil.move(office(path, form, "--infilter=CSV:44,34,76"), path).read_bytes()
    assert "张三".encode("gbk") in saved
    with pytest.raises(WiltwatchError, match=r"`field` of tree 2 is now '已伐除'\. To record"):
        write_report(folder)
    import_results(folder, path)
    after = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert (after[1]["field"], after[3]["林权人"]) == ("felled", "张三")
