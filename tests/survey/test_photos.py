"""A survey of raw photos, from a simulated flight over a drawn forest."""

import csv
import shutil
from dataclasses import replace

import cv2
import msgspec
import numpy as np
import pytest
import shapely
import simulated_flight as sim
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from rasterio.crs import CRS
from rasters import write
from surveys import contents, stop_after

from wiltwatch import compare_surveys, export_survey, open_survey, run_survey
from wiltwatch.api._steps.photos import survey_photos
from wiltwatch.api.review import relink_imagery
from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.align.refine import RefinedFlight
from wiltwatch.geo.boxes import Detections, centres, match
from wiltwatch.imagery.photos.camera import Camera, Pose
from wiltwatch.imagery.photos.detect import is_photo_flight
from wiltwatch.imagery.photos.flight import Photo
from wiltwatch.imagery.photos.placement import Placement
from wiltwatch.imagery.spectral.scaling import BandScaling
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.inference.card import load_model
from wiltwatch.survey.photos import cache
from wiltwatch.survey.photos.merge_views import merge_views

UTM, WEST, NORTH = "EPSG:32650", 608_000, 3_328_000
PLACE = Affine(0.1, 0, WEST, 0, -0.1, NORTH)
LENS = sim.Lens(512, 384)
SHOTS = sim.strips(np.array([WEST + 40, NORTH - 40.0]), 4, 3, (14, 22), 60, heading=40)


@pytest.fixture(scope="module")
def forest():
    pixels, boxes = draw_forest(800, 8)
    green = draw_forest(1500, 0, seed=1)[0]
    green[350:1150, 350:1150] = pixels
    world = sim.World(green, WEST - 35, NORTH + 35, 0.1, UTM, sim.rolling)
    return world, boxes[:, [0, 3, 2, 1]] * ((0.1, -0.1) * 2) + (WEST, NORTH) * 2


@pytest.fixture(scope="module")
def photos(forest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("card") / "DCIM"
    sim.fly(folder / "100MEDIA", forest[0], LENS, SHOTS, sim.recorded(SHOTS))
    jpeg, far = sim.render(forest[0], LENS, SHOTS[0]), SHOTS[0].place + np.array([300, 0, 0])
    sim.save(folder / "lost.JPG", jpeg, SHOTS[0], UTM, GpsLatitude=None, GpsLongitude=None)
    sim.save(folder / "sunset.JPG", jpeg, sim.Shot(far), UTM, GimbalPitchDegree=-10)
    sim.save(folder / "torn.JPG", jpeg[: len(jpeg) // 2], sim.Shot(far), UTM)
    return folder


@pytest.fixture(scope="module")
def surveyed(photos, tmp_path_factory):
    return run_survey(photos, tmp_path_factory.mktemp("photos") / "survey")


@pytest.fixture
def folder(surveyed, tmp_path):
    return shutil.copytree(surveyed.folder, tmp_path / "copy")


@pytest.mark.parametrize("step", ["Looking", "Detecting"])
def test_a_stopped_flight_goes_on_without_reading_photos_twice(
    photos, surveyed, tmp_path, monkeypatch, step
):
    stop_after(8, step, photos, tmp_path / "out")
    read, real = [], cache.read_picture
    monkeypatch.setattr(cache, "read_picture", lambda p, s: read.append(p) or real(p, s))
    said = run_survey(photos, tmp_path / "out").notes[-1]
    looked, detected = (8, 0) if step == "Looking" else (len(SHOTS), 7)
    assert int(said.split()[1]) >= looked + detected
    assert len({path for path in read if path.name != "torn.JPG"}) <= len(SHOTS) - looked
    assert contents(tmp_path / "out") == contents(surveyed.folder)


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_each_tree_is_listed_once_where_it_stands(forest, surveyed):
    with open_survey(surveyed.folder) as survey:
        boxes = shapely.bounds(survey.trees().outlines)
    partners = match(boxes, forest[1], 0.2)
    assert sorted(partners) == list(range(8))
    gaps = np.hypot(*(centres(boxes) - centres(forest[1][partners])).T)
    for row, gap in zip(rows_of(surveyed.folder / "trees.csv"), gaps, strict=True):
        assert gap < float(row["error_m"]) < 5
        assert 2 <= int(row["views"]) <= int(row["photos"]) <= len(SHOTS)
        assert row["best_photo"].startswith("DJI_")


def test_pictures_are_north_up(forest, surveyed):
    """Each is compared with the ground that it claims to show, give or take the survey's shift."""
    with open_survey(surveyed.folder) as survey:
        pictures = [survey.picture(key) for key in (0, *survey.trees().ids.tolist())]
    for picture in pictures:
        west, south, east, north = picture.bounds
        seen = cv2.imdecode(np.frombuffer(picture.jpeg, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
        seen = cv2.resize(seen, (round((east - west) * 10), round((north - south) * 10)))
        y, x = (side // 2 for side in seen.shape[:2])
        left, top = round((west - forest[0].west) * 10), round((forest[0].north - north) * 10)
        ground = forest[0].pixels[top + y - 70 :, left + x - 70 :][:140, :140]
        middle = seen[y - 40 : y + 40, x - 40 : x + 40]
        assert cv2.matchTemplate(ground, middle, cv2.TM_CCOEFF_NORMED).max() > 0.7


def test_unusable_photos_are_listed_and_cover_nothing(surveyed):
    states = {r["photo"][-8:]: r["state"] for r in rows_of(surveyed.folder / "photos.csv")}
    assert states["lost.JPG"] == "left out: no position"
    assert states["nset.JPG"] == "left out: looking at the horizon"
    assert states["torn.JPG"] == "left out: unreadable"
    assert [note for note in surveyed.notes if "torn" in note] == [
        "Left out, unreadable: torn.JPG."
    ]
    with open_survey(surveyed.folder) as survey:
        assert survey.coverage().bounds[2] < WEST + 150
    assert not [path for path in surveyed.folder.iterdir() if path.is_dir()]


def test_export_and_changes_work(photos, surveyed, tmp_path):
    export_survey(surveyed.folder, tmp_path / "pack")
    assert (tmp_path / "pack/trees.gpx").read_text().count("<wpt") == 8
    strip = sorted(photos.glob("100MEDIA/*"))[:4]
    later = survey_photos(strip, tmp_path / "later", model=load_model())
    compare_surveys(surveyed.folder, later.folder, tmp_path / "changes")
    changes = [row["change"] for row in rows_of(tmp_path / "changes/trees.csv")]
    assert len(changes) == 8
    assert set(changes) == {"unchanged", "not flown"}


def test_a_mosaic_can_be_added_for_review(forest, folder, tmp_path):
    elsewhere = write(tmp_path / "far.tif", forest[0].pixels[:64, :64])
    with pytest.raises(WiltwatchError, match="must show the ground"):
        relink_imagery(folder, elsewhere)
    relink_imagery(folder, write(tmp_path / "near.tif", forest[0].pixels[:500, :500], PLACE, UTM))
    with open_survey(folder) as survey:
        assert survey.in_force("imagery")[0].details["imagery"][0]["path"].endswith("near.tif")


def test_photos_are_told_from_mosaics(photos, tmp_path):
    photo = photos / "100MEDIA/DJI_0000.JPG"
    assert is_photo_flight([photos]) and is_photo_flight([photo])
    Image.new("RGB", (8, 8)).save(tmp_path / "plain.jpg")
    assert not is_photo_flight([tmp_path]) and not is_photo_flight([tmp_path / "absent.jpg"])
    shutil.copy(photo, tmp_path / "placed.jpg")
    (tmp_path / "placed.jgw").write_text("0.1\n0\n0\n-0.1\n608000\n3328000\n")
    assert not is_photo_flight([tmp_path / "placed.jpg"])
    write(tmp_path / "mosaic.tif", np.ones((8, 8, 3), np.uint8))
    assert not is_photo_flight([tmp_path])


def test_refusals_leave_nothing_behind(photos, tmp_path):
    model, masks = load_model(), load_model("ground")
    with pytest.raises(WiltwatchError, match="flight mosaic"):
        survey_photos([photos], tmp_path / "out", model=masks)
    with pytest.raises(WiltwatchError, match=r"torn\.JPG is unreadable"):
        survey_photos([photos / "torn.JPG"], tmp_path / "out", model=model)
    assert not (tmp_path / "out").exists()


def test_photos_of_nothing_give_an_empty_survey(forest, tmp_path):
    lake = replace(forest[0], pixels=np.full((8, 8, 3), (30, 70, 60), np.uint8))
    sim.fly(tmp_path / "lake", lake, LENS, SHOTS[:2])
    summary = survey_photos([tmp_path / "lake"], tmp_path / "out", model=load_model())
    assert summary.trees == 0
    assert summary.hectares == pytest.approx(0.82 * 0.74, abs=0.04)  # 90 by 68 + 14 m, less a rim


def test_a_detector_of_other_bands_reads_raw_captures(shared_data, photos, tmp_path):
    """The bundled network, told that its bands are colour infrared."""
    files, model = sorted((shared_data / "band-frames").rglob("IMG_*.tif")), load_model()

    def infrared(white):
        bands = ("nir", "red", "green")
        spectra = BandScaling(
            sources=dict.fromkeys(bands, (white / 50, white / 5, white)),
            white=white,
            ranges=dict.fromkeys(bands, (0, white)),
        )
        card = msgspec.structs.replace(
            model.card, bands=bands, spectra=spectra, crowns=False, checks_ground=False
        )
        return replace(model, card=card)

    summary = survey_photos(
        files, tmp_path / "a", model=infrared(0.6), placement=Placement(height=100)
    )
    assert summary.hectares == pytest.approx(0.8 * 0.58, abs=0.06)  # 8 cm at 120 m, less a rim
    with pytest.raises(WiltwatchError, match="units"):
        survey_photos(
            files, tmp_path / "b", model=infrared(60_000), placement=Placement(height=100)
        )
    with pytest.raises(WiltwatchError, match="no raw band files"):
        survey_photos([photos], tmp_path / "c", model=infrared(0.6))


def merged(crowns, scores):
    """Merge exact 4 m boxes on (n, 3) crowns, scored by `scores(photo)`, over level ground."""
    lens, flown, found = sim.Lens(512, 384, 1, 0), [], []
    for number, shot in enumerate(SHOTS):
        camera = Camera(512, 384, lens.focal, lens.focal, 256, 192)
        flown.append(Photo(f"{number}", camera, Pose.from_gimbal(shot.place, *shot.angles)))
        at, half = shot.pixels(lens, crowns), 2 * lens.focal / (shot.place[2] - crowns[:, 2:])
        score = np.broadcast_to(scores(number), len(at))
        boxes = Detections(np.hstack([at - half, at + half]), score, np.zeros(len(at), int))
        found.append(boxes[((at > 0) & (at < (512, 384))).all(axis=1) & (score > 0)])
    tied, errors = np.ones(len(flown), bool), np.full(len(flown), 0.2)
    return merge_views(
        RefinedFlight(flown, CRS.from_string(UTM), matched=tied, errors=errors), found
    )


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_crowns_are_found_at_their_own_heights(seed):
    """The surface says 0 m, and a crown at 20 m shows up to 15 m from where it stands."""
    random = np.random.default_rng(seed)
    grid = np.mgrid[25:60:15, -55:-20:15].reshape(2, -1).T + random.uniform(-4, 4, (9, 2))
    crowns = np.column_stack([grid + np.array([WEST, NORTH]), random.uniform(0, 20, 9)])
    trees = merged(crowns, lambda _: random.uniform(0.4, 0.8, 9))
    places = np.column_stack([centres(trees.found.boxes), trees.heights])
    assert len(places) == 9
    assert np.linalg.norm(places[:, None] - crowns, axis=2).min(axis=0).max() < 0.5
    assert trees.found.boxes[:, 2:] - trees.found.boxes[:, :2] == pytest.approx(4, abs=0.3)


def test_what_only_one_of_many_photos_shows_scores_low():
    crowns = np.array([[WEST + 40, NORTH - 40, 5.0], [WEST + 48, NORTH - 45, 5]])
    trees = merged(crowns, lambda number: np.array([0.4, 0.9 * (number == 5)]))
    glint, tree = np.argsort(trees.views)
    assert trees.views[glint] == 1 and trees.photos[glint] > 6
    assert trees.found.scores[glint] < 0.2
    assert trees.found.scores[tree] == pytest.approx(0.4)
    assert trees.errors[glint] > trees.errors[tree]
