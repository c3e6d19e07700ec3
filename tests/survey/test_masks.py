import csv
import json
import pickle
import shutil
import zipfile
from contextlib import closing

import cv2
import msgspec
import numpy as np
import openpyxl
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely
from rasters import CRS, NORTH, WEST, placed, write
from toy_models import LEAF, SICK, SOIL, toy_model
from typer.testing import CliRunner

from wiltwatch import WiltwatchError, open_survey, run_survey
from wiltwatch.api.changes import compare_surveys
from wiltwatch.api.export import export_survey
from wiltwatch.api.report import write_report
from wiltwatch.api.results import import_results
from wiltwatch.cli.main import app
from wiltwatch.core.spool import Spool
from wiltwatch.field.crown_file import CrownSettings
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.imagery.spectral.scaling import BandScaling
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.inference.card import load_model
from wiltwatch.inference.engine import open_engine
from wiltwatch.inference.tiling import Tiling
from wiltwatch.store.records import Event
from wiltwatch.survey.mosaic import run
from wiltwatch.survey.mosaic.masks.plan import MaskPlan
from wiltwatch.survey.mosaic.masks.verdicts import CrownOptions
from wiltwatch.survey.mosaic.windows import survey_window

# Rows of touching crowns, 3.2 m wide. Column 33 is centred on the edge of a tile, at 1,024.
MIDDLES = np.array([(34 + 30 * column, 40 + 60 * row) for row in range(3) for column in range(38)])
SHARES = {3: 1.0, 33: 0.5, 50: 0.25, 71: 1.0, 90: 0.04}


def orchard(shares=SHARES, ground=SOIL):
    pixels = np.full((200, 1200, 3), ground, np.uint8)
    for tree, (x, y) in enumerate(MIDDLES.tolist()):
        cv2.circle(pixels, (x, y), 16, LEAF, -1)
        if tree in shares:
            cv2.circle(pixels, (x, y), round(14 * shares[tree] ** 0.5), SICK, -1)
    return pixels


def on_map(pixels):
    return (np.asarray(pixels) + 0.5) * (0.1, -0.1) + (WEST, NORTH)


def lonlat(pixels):
    move = pyproj.Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform
    return np.column_stack(move(*on_map(pixels).T))


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def listed(folder):
    """Return which of the orchard's trees a survey lists, and each one's share."""
    rows = table(folder / "trees.csv")
    places = np.reshape([(float(row["east"]), float(row["north"])) for row in rows], (-1, 1, 2))
    apart = np.linalg.norm(places - on_map(MIDDLES), axis=2)
    assert (apart.min(axis=1) < 0.3).all()
    assert len(set(apart.argmin(axis=1))) == len(rows)
    return dict(zip(apart.argmin(axis=1).tolist(), (float(r["share"]) for r in rows), strict=True))


def layer(path, shapes, **fields):
    columns = [np.array(column, object) for column in fields.values()]
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), columns, list(fields), crs=CRS, geometry_type="Unknown"
    )
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    both = {"diseased": SICK, "healthy": LEAF}
    toy_model(
        folder / "both", "segment", both, [SOIL], look_alikes=["healthy"], healthy=["healthy"]
    )
    toy_model(folder / "one", "segment", {"diseased": SICK}, [SOIL, LEAF])
    write(folder / "orchard.tif", orchard())
    return folder


@pytest.mark.parametrize(("model", "source"), [("both", "classes"), ("one", "vegetation")])
def test_every_touching_crown_gets_its_share_and_verdict(home, tmp_path, model, source):
    summary = run_survey(home / "orchard.tif", tmp_path / "out", model=home / model)
    assert summary.verdicts == {"diseased": 4, "healthy": 110}
    expected = {tree: share * 14**2 / 16**2 for tree, share in SHARES.items() if share > 0.1}
    assert listed(summary.folder) == pytest.approx(expected, abs=0.04)
    every = table(summary.folder / "verdicts.csv")
    assert {(r["verdict"], r["listed"], r["class"]) for r in every} == {
        ("diseased", "yes", "diseased"),
        ("healthy", "no", ""),
    }
    with open_survey(summary.folder) as survey:
        assert survey.settings["crowns"] == source
        assert shapely.area(survey.detections().outlines) == pytest.approx(np.pi * 1.6**2, rel=0.1)
        picture = survey.picture(1)
        assert shapely.box(*picture.bounds).contains(survey.trees().outlines[0])
    bgr = cv2.imdecode(np.frombuffer(picture.jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert bgr[len(bgr) // 2, len(bgr) // 2, ::-1].tolist() == pytest.approx(SICK, abs=12)
    assert "All trees" in (summary.folder / "report.html").read_text()


def test_the_command_takes_crowns_and_refuses_options_that_do_not_apply(home, tmp_path):
    x, y = on_map(MIDDLES[50])
    (path := tmp_path / "a.csv").write_text(f"tag,size,x,y\nK7,2,{x},{y}\n")
    command = ["survey", str(home / "orchard.tif"), "-o", str(tmp_path / "out")]
    options = ["--crowns", str(path), "--crowns-crs", CRS, "--crown", "size", "--crown-id", "tag"]
    for wrong, message in ((options, "no mask model"), (["--control", "a"], "for photos")):
        assert message in str(CliRunner().invoke(app, command + wrong).exception)
    result = CliRunner().invoke(app, [*command, *options, "--model", str(home / "both")])
    assert "All trees: 1 diseased" in result.stdout
    (row,) = table(tmp_path / "out/trees.csv")
    assert (row["tree_id"], float(row["share"])) == ("K7", pytest.approx(0.49, abs=0.04))


def test_the_share_is_an_option(home, tmp_path):
    for share, trees in ((0.01, set(SHARES)), (0.6, {3, 71})):
        out, crowns = tmp_path / str(share), CrownSettings(share=share)
        run_survey(home / "orchard.tif", out, model=home / "both", crowns=crowns)
        assert set(listed(out)) == trees


@pytest.mark.parametrize("model", ["one", "both"])
def test_in_closed_canopy_each_diseased_region_is_a_tree(home, tmp_path, model):
    path = write(tmp_path / "forest.tif", orchard({3: 1, 33: 1, 50: 0.3}, ground=LEAF))
    run_survey(path, tmp_path / "out", model=home / model)
    assert listed(tmp_path / "out") == {3: 1, 33: 1, 50: 1}


def test_bare_ground_has_no_trees(home, tmp_path):
    soil = np.random.default_rng(0).normal(SOIL, 2, (50, 50, 3)).astype(np.uint8)
    summary = run_survey(write(tmp_path / "a.tif", soil), tmp_path / "out", model=home / "both")
    assert (summary.trees, table(summary.folder / "verdicts.csv")) == (0, [])


@pytest.mark.parametrize("radius", [10, 150, 400])
def test_a_region_on_the_seams_is_counted_once_and_whole(home, tmp_path, radius):
    pixels = np.full((1500, 1500, 3), LEAF, np.uint8)
    cv2.circle(pixels, (1024, 1020), radius, SICK, -1)
    summary = run_survey(write(tmp_path / "a.tif", pixels), tmp_path / "out", model=home / "one")
    with open_survey(summary.folder) as survey:
        area = shapely.area(survey.trees().outlines).sum()
    assert area == pytest.approx(np.pi * (radius / 10) ** 2, rel=0.06)
    assert summary.trees == (1 if radius < 256 else 4)  # 80 m across is no tree


def test_rasters_are_seamless_whatever_the_windows_and_their_order(tmp_path):
    model = load_model(toy_model(tmp_path / "m", "segment", {"sick": SICK}, [SOIL, LEAF], blur=9))
    pixels = orchard()[:, :400]
    path = write(tmp_path / "a.tif", pixels, placed(column=5, row=7), mask=pixels[..., 0] > 0)
    with rasterio.open(path, "r+") as file:
        file.write_mask(np.broadcast_to(np.arange(400) < 380, (200, 400)))
    answers = []
    for core in (48, 512):
        (folder := tmp_path / str(core)).mkdir()
        plan = MaskPlan(model.card, 0.5, Tiling(core, core, 16), CrownOptions(), None)
        with open_mosaic([path], 0.1) as mosaic, closing(Spool(folder)) as scratch:
            engine, windows = open_engine(model, 1), list(plan.windows(mosaic))
            np.random.default_rng(0).shuffle(windows)
            sent = pickle.loads(pickle.dumps(plan))
            results = [survey_window(mosaic, engine, sent, w, overview_shrink=1) for w in windows]
            results = pickle.loads(pickle.dumps(results))
            found = run.join_windows(mosaic, plan, results, scratch)
        with (
            rasterio.open(folder / "classes.tif") as a,
            rasterio.open(folder / "probability.tif") as b,
        ):
            assert a.transform.almost_equals(placed(column=5, row=7))
            assert (a.shape, a.crs, a.nodata, b.scales) == ((200, 400), CRS, 255, (0.01,))
            assert a.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            answers.append((a.read(1), b.read(1), shapely.to_wkt(found.detections.outlines)))
    for small, whole in zip(*answers, strict=True):
        assert (small == whole).all()
    labels, percent, outlines = answers[0]
    logits = -0.002 * ((cv2.blur(pixels * 1.0, (9, 9))[:, :, None] - [SICK, SOIL, LEAF]) ** 2).sum(
        3
    )
    exact = 100 * np.exp(logits[..., 0]) / np.exp(logits).sum(axis=2)
    assert np.abs(percent - exact)[5:-5, 5:375].mean() < 0.2
    assert (labels == (exact > 50))[5:-5, 5:375].mean() > 0.999
    assert (labels[:, 380:] == 255).all()
    assert len(outlines) >= 1


def test_the_users_outlines_keep_their_ids_into_the_crew_pack(home, tmp_path):
    squares = shapely.buffer(shapely.points(on_map(MIDDLES[[3, 4]])), 1.5, cap_style="square")
    others = shapely.buffer(shapely.points(on_map([(100, 70), (3000, 0)])), 1)
    names = ["=A-003", "树4", "gap", "elsewhere"]
    path = layer(tmp_path / "crowns.gpkg", [*squares, *others], 树号=names)
    out = run_survey(
        home / "orchard.tif", tmp_path / "out", model=home / "both", crowns=path
    ).folder
    verdicts = {row["tree_id"]: row["verdict"] for row in table(out / "verdicts.csv")}
    assert verdicts == {
        "'=A-003": "diseased", "树4": "healthy", "gap": "no crown", "elsewhere": "not imaged"
    }  # fmt: skip
    assert listed(out) == {3: pytest.approx(np.pi * 14**2 / 900, abs=0.02)}
    pack = export_survey(out, tmp_path / "pack", geojson=True).folder
    book = openpyxl.load_workbook(pack / "trees.xlsx")
    assert [cell.value for cell in book.worksheets[0][2]][-3:-1] == [listed(out)[3], "=A-003"]
    share = f"{listed(out)[3]:.0%}"
    assert share in (pack / "sheets.html").read_text()
    assert share in zipfile.ZipFile(pack / "trees.kmz").read("doc.kml").decode()
    assert json.loads((pack / "trees.geojson").read_text())["features"][0]["properties"]["share"]
    book.worksheets[0]["F2"] = "sampled"
    book.save(pack / "trees.xlsx")
    import_results(out, pack / "trees.xlsx")
    assert table(out / "verdicts.csv")[0]["field"] == "sampled"


def positions(path, separator=","):
    rows = [["Orchard 7"], ["Tree No", "Latitude", "Longitude"]]
    rows += [[f"R{i}", lat, lon] for i, (lon, lat) in enumerate(lonlat(MIDDLES).tolist())]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        path.write_text("\n".join(separator.join(map(str, row)) for row in rows))
    return path


@pytest.mark.parametrize("name", ["trees.xlsx", "trees.csv"])
def test_positions_from_a_sheet_are_judged_on_their_canopy(home, tmp_path, name):
    sheet = positions(tmp_path / name, ";")
    out = run_survey(home / "orchard.tif", tmp_path / "o", model=home / "both", crowns=sheet).folder
    assert {row["tree_id"] for row in table(out / "trees.csv")} == {"R3", "R33", "R50", "R71"}
    assert len(table(out / "verdicts.csv")) == len(MIDDLES)


@pytest.mark.parametrize("given", [True, False])
def test_changes_follow_each_crown_and_keep_the_columns(home, tmp_path, given):
    sheet = positions(tmp_path / "trees.csv") if given else None
    later = write(tmp_path / "later.tif", orchard({4: 1, 20: 1, 33: 1, 50: 1, 71: 1}))
    for path, name in ((home / "orchard.tif", "old"), (later, "new")):
        run_survey(path, tmp_path / name, model=home / "both", crowns=sheet)
    with open_survey(tmp_path / "old") as survey:
        every = survey.candidates()
        ids = every.ids[
            np.linalg.norm(every.centres() - on_map(MIDDLES)[:, None], axis=2).argmin(1)
        ]
        survey.record([Event("lab", int(ids[tree]), "positive") for tree in (20, 25)])
    out = compare_surveys(tmp_path / "old", tmp_path / "new", tmp_path / "both").folder
    rows = {int(row["id"]): row for row in table(out / "verdicts.csv")}
    assert len(rows) == len(MIDDLES)
    assert [
        (rows[ids[tree]]["change"], rows[ids[tree]]["verdict"]) for tree in (3, 20, 25, 33)
    ] == [
        ("gone", "healthy"),
        ("progressed", "diseased"),
        ("missed", "healthy"),  # it tested positive, so it stays in the pack
        ("unchanged", "diseased"),
    ]
    (new,) = (row for row in rows.values() if row["change"] == "new")
    assert (new.get("tree_id"), float(new["share"]) > 0.7) == ("R4" if given else None, True)
    assert "<h1>both</h1>" in (out / "report.html").read_text()


def test_the_threshold_moves_without_a_second_run(tmp_path):
    model = toy_model(tmp_path / "m", "segment", {"sick": SICK}, [LEAF], sharpness=5e-5)
    pixels = np.full((100, 200, 3), LEAF, np.uint8)
    pixels[20:50, 20:50], pixels[20:50, 120:150] = SICK, np.add(SICK, LEAF) * 0.5 - (15, 5, 0)
    out = run_survey(write(tmp_path / "a.tif", pixels), tmp_path / "out", model=model).folder
    assert len(table(out / "trees.csv")) == 1
    with open_survey(out) as survey:
        survey.record([Event("threshold", details={"value": 0.3})])
    write_report(out)
    assert [row["crown_m"] for row in table(out / "trees.csv")] == ["3.0", "3.0"]


@pytest.mark.parametrize("scale", [0.5, 2])
def test_a_scaled_model_finds_the_same_trees(tmp_path, scale):
    model = toy_model(tmp_path / "m", "segment", {"sick": SICK}, [LEAF], scale=scale)
    path = write(tmp_path / "a.tif", orchard({3: 1, 8: 1}, LEAF)[:, :320])
    assert set(listed(run_survey(path, tmp_path / "out", model=model).folder)) == {3, 8}


def test_bands_and_indices_are_derived_and_other_units_refused(tmp_path):
    sick = (orchard({3: 1, 8: 1})[:, :320] == SICK).all(axis=2)
    deep = np.dstack(
        [np.where(sick, 1500, 4500), np.full(sick.shape, 900), np.full(sick.shape, 500)]
    )
    sources = {"red": (300, 500, 900), "nir": (1000, 4000, 6000)}
    spectra = BandScaling(sources, 10_000, {"ndvi": (0, 1), "red": (0, 1000)})
    colours = {"sick": (0.5 * 255, 127)}
    model = toy_model(
        tmp_path / "m",
        "segment",
        colours,
        [(0.8 * 255, 127)],
        bands=("ndvi", "red"),
        spectra=spectra,
    )
    names = ("NIR", "Green", "Red")
    path = write(tmp_path / "a.tif", deep.astype(np.uint16), names=names)
    assert set(listed(run_survey(path, tmp_path / "out", model=model).folder)) == {3, 8}
    path = write(tmp_path / "b.tif", deep.astype(np.float32) / 10_000, names=names)
    with pytest.raises(WiltwatchError, match="units differ"):
        run_survey(path, tmp_path / "b", model=model, progress=lambda *_: pytest.fail("started"))
    assert not (tmp_path / "b").exists()


def test_a_detector_takes_its_bands_at_full_depth(tmp_path):
    card, folder = load_model().card, tmp_path / "m"
    shutil.copytree(load_model().folder, folder)
    spectra = BandScaling(
        dict.fromkeys(card.bands, (200, 1400, 3600)), 4095, dict.fromkeys(card.bands, (0, 4080))
    )
    msgspec.structs.replace(card, spectra=spectra, crowns=False, checks_ground=False).write(folder)
    deep = draw_forest(448, 4)[0][..., [0, 2, 1, 0]].astype(np.uint16) * 16
    path = write(tmp_path / "a.tif", deep, names=("nir", "blue", "green", "red"))
    assert run_survey(path, tmp_path / "out", model=folder).trees == 4


def test_no_file_of_the_users_is_replaced_and_no_stale_raster_stays(home, tmp_path):
    (own := tmp_path / "classes.tif").write_text("mine")
    with pytest.raises(WiltwatchError, match="would replace"):
        run_survey(home / "orchard.tif", tmp_path, model=home / "both", overwrite=True)
    own.unlink()
    run_survey(home / "orchard.tif", tmp_path, model=home / "both")
    assert own.exists()
    run_survey(home / "orchard.tif", tmp_path, overwrite=True)
    assert {path.stem for path in tmp_path.iterdir()} == {"survey", "trees", "report"}


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("id,lon,lat\n1,10,50", {}, "km away"),
        ("id,lon,lat\n1,114.1,30.5\n2,,", {}, "row 3"),
        ("id,lon,lat\n1,30.5,114.1", {}, "swapped"),
        ("id,x,y\n1,512001,3379999", {}, "--crowns-crs"),
        ("id,x,y\n1,512001,3379999", {"crs": CRS, "width": "size"}, "no field 'size'"),
        ("id,x,y\n1,512001,3379999", {"crs": CRS, "share": 10}, "from 0 to 1"),
        ('id,WKT\n1,"POLYGON ((0 0,0 500,500 0,0 0))"', {"crs": CRS}, "--areas"),
    ],
)
def test_faults_in_the_crowns_are_named(home, tmp_path, text, settings, message):
    (path := tmp_path / "a.csv").write_text(text)
    crowns = CrownSettings(path, **settings)
    with pytest.raises(WiltwatchError, match=message):
        run_survey(home / "orchard.tif", tmp_path / "out", model=home / "both", crowns=crowns)
