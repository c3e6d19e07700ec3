"""Files as people save them give the same result, or a message that names the cause."""

import pytest
from inputs.readers import READERS, collection, feature, features

from wiltwatch import WiltwatchError
from wiltwatch.sheets.cells import read_date

RING = feature()["geometry"]["coordinates"]


@pytest.mark.parametrize(
    "broken",
    [
        {"type": "Featur"},
        {"geometry": {"type": "Poligon", "coordinates": RING}},
        {"geometry": {"type": "Polygon", "coordinates": RING[0]}},
        {"geometry": {"type": "Polygon", "coordinates": [[["114.1", "30.5"], *RING[0]]]}},
        {"geometry": {"type": "MultiPolygon", "coordinates": [RING, [[[114.1]]]]}},
        {"geometry": {"type": "Polygon", "coordinate": RING}},
        {"geometry": {"type": "Polygon", "coordinates": [[[float("nan"), 30.5], *RING[0]]]}},
    ],
)
def test_no_geojson_feature_is_lost_in_silence(broken, tmp_path):
    (path := tmp_path / "a.geojson").write_text(collection(feature(), feature(**broken)))
    with pytest.raises(WiltwatchError, match="feature 2"):
        features(path)


def test_geojson_may_lack_a_shape_and_have_any_properties(tmp_path):
    odd = {"name": "east", "type": "Point", "coordinates": "here", "height": float("nan")}
    text = collection(feature(properties=odd), feature(geometry=None))
    (path := tmp_path / "a.json").write_text(text, "utf-8-sig")
    assert features(path)[1] == ["east", "west"]


@pytest.mark.parametrize(
    "text",
    [
        "Class,Pixel Value\nbackground,0\ndead,1\nred tree,2\n",
        '"Pixel Value";"Class";"By"\n"0";"background";"Li"\n"1";"dead";"Li"\n"2";"red tree";""\n',
        "Plot 7\n\npixel value, class,\n0.0, background,\n1.0, dead,\n\n2.0, red tree,\n",
    ],
)
def test_a_sheet_of_a_masks_classes(text, tmp_path):
    reader = READERS["mask numbers"]
    clean = reader.read(path := reader.place(tmp_path))
    path.write_text(text)
    assert reader.read(path) == clean and clean[0] == ["dead", "red tree"]


def test_totals_and_units_are_no_points(tmp_path):
    (path := tmp_path / "a.csv").write_text("name,lon,lat\na,14.1,30.5\nTotal,14.1,30.5\n")
    assert features(path) == (["POINT (14.1 30.5)"], ["a"])
    path.write_text("name,lon,lat\n,(deg),(deg)\n,E,N\na,14.1,30.5\n")
    assert features(path) == (["POINT (14.1 30.5)"], ["a"])


def test_a_run_of_digits_is_no_date():
    assert read_date("10-22 10:00" + "9" * 40) is None


def test_a_total_is_no_sample(tmp_path):
    reader = READERS["pcr"]
    (path := reader.place(tmp_path)).write_text(reader.text + "Total,228.25,61.08,24.5\n")
    assert [test.tree for test in reader.read(path)] == ["1", "2"]
