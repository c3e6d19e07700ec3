import json
import shutil

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapefile
import shapely
from field.surveys import ROW, lonlat, make_survey, record, to_crs
from typer.testing import CliRunner

from wiltwatch import AreaFile, WiltwatchError, count_areas, run_survey
from wiltwatch.cli.main import app
from wiltwatch.imagery.synthetic.forest import draw_forest, write_forest

GAUSS = "EPSG:4548"
# Tree 4 stands on the border of the first two. Half of the second was flown, none of the third.
PLOTS = {"001": (0, 0, 170, 200), "002": (170, 0, 830, 200), "东坡03": (600, 300, 700, 400)}


def corners(west, south, east, north):
    return (west, south), (west, north), (east, north), (east, south), (west, south)


def write_layer(path, crs=GAUSS, rings=None, **fields):
    rings = rings or [corners(*plot) for plot in PLOTS.values()]
    fields = fields or {"name": list(PLOTS)}
    shapes = shapely.to_wkb([shapely.Polygon(to_crs(crs, *ring)) for ring in rings])
    columns = [np.array(values, object) for values in fields.values()]
    driver = {".gdb": "OpenFileGDB", ".kml": "KML"}.get(path.suffix)
    pyogrio.raw.write(
        path, shapes, columns, list(fields), geometry_type="Polygon", crs=crs, driver=driver
    )
    return path


def write_gbk_shapefile(path, encoding="gbk"):
    with shapefile.Writer(path, encoding=encoding) as file:
        file.field("树种")
        file.field("小班号")
        for name, plot in PLOTS.items():
            file.poly([to_crs(GAUSS, *corners(*plot)).tolist()])
            file.record("马尾松", name)
    path.with_suffix(".cpg").unlink(missing_ok=True)
    path.with_suffix(".prj").write_text(pyproj.CRS(GAUSS).to_wkt("WKT1_ESRI"))
    return path


@pytest.fixture
def folder(tmp_path):
    return make_survey(tmp_path / "survey", ROW, ["early"] * 2 + ["dead"] * 8)


def check(summary):
    first, second, third = summary.areas
    assert [area.name for area in summary.areas] == list(PLOTS)
    assert [area.hectares for area in summary.areas] == pytest.approx([3.4, 13.2, 1], rel=1e-3)
    assert [area.imaged_share for area in summary.areas] == pytest.approx([1, 0.5, 0], abs=1e-3)
    assert first.trees + second.trees == 10
    assert first.by_class["early"] == 2
    assert second.per_hectare == pytest.approx(second.trees / 6.6, rel=1e-3)
    assert (third.trees, third.per_hectare) == (None, None)


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.gpkg", "EPSG:32650"),
        ("a.shp", GAUSS),
        ("a.gdb", "EPSG:4490"),
        ("a.geojson", "EPSG:4326"),
        ("a.kml", "EPSG:4326"),
    ],
)
def test_formats(folder, tmp_path, name, crs):
    check(count_areas(folder, write_layer(tmp_path / name, crs)))
    check(count_areas(folder))
    assert "东坡03" in (folder / "report.html").read_text("utf-8")


def test_gbk_shapefile_with_no_cpg_plain_and_zipped(folder, tmp_path):
    (tmp_path / "in").mkdir()
    check(count_areas(folder, write_gbk_shapefile(tmp_path / "in" / "a.shp")))
    check(count_areas(folder, shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in")))


def test_another_encoding_can_be_named(folder, tmp_path):
    path = write_gbk_shapefile(tmp_path / "a.shp", "utf-8")
    check(count_areas(folder, AreaFile(path, ["小班号"], encoding="utf-8")))


def test_missing_prj_names_the_cure_which_works(folder, tmp_path):
    path = write_gbk_shapefile(tmp_path / "a.shp")
    path.with_suffix(".prj").unlink()
    with pytest.raises(WiltwatchError, match=r"\.prj.*--areas-crs"):
        count_areas(folder, path)
    with pytest.raises(WiltwatchError, match=r"km away.*--areas-crs"):
        count_areas(folder, AreaFile(path, crs="EPSG:4547"))
    check(count_areas(folder, AreaFile(path, crs=GAUSS)))


def test_kml_folders_closed_paths_and_pins(folder, tmp_path):
    def line(plot):
        text = " ".join(f"{x},{y},0" for x, y in lonlat(*corners(*plot)))
        return f"<LineString><coordinates>{text}</coordinates></LineString>"

    marks = {name: line(plot) for name, plot in PLOTS.items()}
    marks["gate"] = "<Point><coordinates>118,30</coordinates></Point>"
    folders = "".join(
        f"<Folder><name>f{name}</name><Placemark><name>{name}</name>{shape}</Placemark></Folder>"
        for name, shape in marks.items()
    )
    text = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    (tmp_path / "a.kml").write_text(text, "utf-8")
    check(count_areas(folder, tmp_path / "a.kml"))


def test_a_bow_tie_keeps_both_halves(folder, tmp_path):
    tie = [(0, 0), (200, 200), (200, 0), (0, 200), (0, 0)]
    summary = count_areas(folder, write_layer(tmp_path / "a.gpkg", rings=[tie], name=["x"]))
    assert (summary.areas[0].hectares, summary.areas[0].trees) == (pytest.approx(2), 4)
    assert summary.outside == 6


def test_repeated_codes_stay_apart_unless_the_field_is_chosen(folder, tmp_path):
    path = write_layer(tmp_path / "a.gpkg", block=["1", "2", "2"], plot=["01", "01", "02"])

    def names(*fields):
        return [area.name for area in count_areas(folder, AreaFile(path, fields)).areas]

    assert names() == ["01 (1)", "01 (2)", "02"]
    assert names("BLOCK", "plot") == ["1-01", "2-01", "2-02"]
    assert names("plot") == ["01", "02"]


def test_results_change_the_counts_and_give_accuracy(folder, tmp_path):
    record(folder, "field", {1: "felled", 2: "not found", 3: "sampled"})
    record(folder, "lab", {3: "positive"})
    record(folder, "review", {4: "rejected"})
    first, second, _ = count_areas(folder, write_layer(tmp_path / "a.gpkg")).areas
    assert (first.by_class, first.field.felled, first.field.positive) == ({"dead": 1}, 1, 1)
    assert (first.field.accuracy, second.field.accuracy) == (pytest.approx(2 / 3), None)


def test_command_prints_not_flown_and_json(folder, tmp_path):
    arguments = ["areas", str(folder), str(write_layer(tmp_path / "a.gpkg"))]
    assert "not flown" in CliRunner().invoke(app, arguments).stdout
    figures = json.loads(CliRunner().invoke(app, [*arguments[:2], "--json"]).stdout)
    assert figures["areas"][2]["trees"] is None


def test_survey_checks_its_areas_first_and_then_stores_them(tmp_path):
    write_forest(tmp_path / "forest.tif", draw_forest(256, 1)[0])
    far = write_layer(tmp_path / "far.gpkg", rings=[corners(5000, 0, 5100, 100)], name=["x"])
    near = write_layer(tmp_path / "near.gpkg", rings=[corners(0, -25.6, 51.2, 0)], name=["x"])
    steps = []
    with pytest.raises(WiltwatchError, match=r"5\.0 km away"):
        run_survey(
            tmp_path / "forest.tif",
            tmp_path / "out",
            areas=far,
            progress=lambda *s: steps.append(s),
        )
    assert not steps and not (tmp_path / "out").exists()
    found = run_survey(tmp_path / "forest.tif", tmp_path / "out", areas=near)
    (area,) = count_areas(tmp_path / "out").areas
    assert (area.trees, area.imaged_share) == (found.trees, pytest.approx(0.5, abs=0.02))
