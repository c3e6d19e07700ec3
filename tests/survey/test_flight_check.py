import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
import typer
from cameras import degrees, lawnmower, texture, write_photo
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from rasterio.crs import CRS
from typer.testing import CliRunner

from wiltwatch.api.flight.check import check_flight
from wiltwatch.cli.flight.check import check
from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.check.rules import FlightRules, inspect_flight
from wiltwatch.flight.quality import Quality
from wiltwatch.imagery.photos.camera import Camera, Pose
from wiltwatch.imagery.photos.flight import Flight, Photo

SHARP = (255 * texture(160, 120)).astype(np.uint8)


def inspect(poses, **options):
    """Judge photos 100 by 75 m, and return the strips and the verdicts by rule."""

    def photo(number, east, north, yaw, height=100, pitch=-90):
        pose = Pose.from_gimbal(np.array([east, north, height]), yaw, pitch, 0)
        return Photo(Path(str(number)), Camera(160, 120, 160, 160, 80, 60), pose)

    flight = Flight([photo(i, **pose) for i, pose in enumerate(poses)], CRS.from_epsg(32650))
    found = inspect_flight(flight, [Quality(30, 0, 80)] * len(poses), FlightRules(), **options)
    return found, {verdict.rule: verdict for verdict in found.verdicts}


def failures(verdicts):
    return {rule for rule, verdict in verdicts.items() if verdict.passed is False}


def fly(folder, poses):
    folder.mkdir(exist_ok=True)
    for number, pose in enumerate(poses):
        write_photo(folder / f"{number:02}.jpg", **{"pixels": SHARP} | pose)
    return folder


@settings(max_examples=15)
@given(st.floats(0, 360), st.floats(8, 34), st.floats(15, 84), st.sampled_from([0, 180]))
def test_overlaps_are_as_planned_in_any_direction(bearing, step, spacing, wrong):
    turn, poses = np.exp(-1j * np.radians(bearing)), []
    for i, pose in enumerate(lawnmower(3, 6, step, spacing)):
        at = complex(pose["east"], pose["north"]) * turn
        poses.append({"east": at.real, "north": at.imag, "yaw": bearing + wrong * (i % 3 == 0)})
    found, verdicts = inspect(poses)
    assert [len(strip.rows) for strip in found.strips] == [6, 6, 6]
    assert verdicts["forward_overlap"].worst == pytest.approx(100 - step / 0.75, abs=0.06)
    assert verdicts["side_overlap"].worst == pytest.approx(100 - spacing, abs=0.06)
    assert not failures(verdicts)


@pytest.mark.parametrize(
    ("change", "rule", "worst"),
    [
        ({"pitch": -77}, "tilt", 13),
        ({"yaw": 200}, "rotation", 20),
        ({"east": 65}, "curvature", 4),
        ({"east": 78}, "curvature", 14.4),
        ({"height": 135}, "height_step", 35),
        ({"height": 155}, "height_range", 55),
        ({"height": 106}, "height_error", 6),
    ],
)
def test_one_bad_photo_is_found(change, rule, worst):
    poses = lawnmower()
    poses[9] |= change
    found, verdicts = inspect(poses, design_height=100)
    assert (verdicts[rule].passed, verdicts[rule].worst) == (False, pytest.approx(worst))
    assert Path("9") in verdicts[rule].photos
    assert len(found.strips) == 3


def test_a_few_photos_may_pass_the_usual_tilt():
    for count, broken in ((1, set()), (3, {"usual_tilt"})):
        poses = [pose | {"pitch": -84 if i < count else -90} for i, pose in enumerate(lawnmower())]
        assert failures(inspect(poses)[1]) == broken


def test_turns_and_hovering_are_not_strips():
    poses = lawnmower()
    turn = [{"east": east, "north": 125, "yaw": 90, "pitch": -75} for east in (20, 40)]
    found, verdicts = inspect([poses[0], *poses[:6], *turn, *poses[6:]])
    assert [len(strip.rows) for strip in found.strips] == [7, 6, 6]
    assert not failures(verdicts)


def test_a_missing_strip_leaves_a_gap_but_a_bent_site_does_not():
    poses = lawnmower(4)
    found, verdicts = inspect(poses[:12] + poses[18:])
    assert failures(verdicts) == {"side_overlap", "gaps"}
    assert shapely.bounds(found.gaps) == pytest.approx(np.array([[110, 0, 130, 125]]))
    bent = [p for p in lawnmower(6, 14) if p["east"] < 100 or p["north"] < 100]
    assert not failures(inspect(bent)[1])


@pytest.mark.parametrize(("west", "cover"), [(10, 60), (0, 50), (-30, 20), (-60, 0)])
def test_cover_past_the_boundary(west, cover):
    verdicts = inspect(lawnmower(), boundary=shapely.box(west, 0, 100, 125))[1]
    assert verdicts["boundary_cover"].worst == cover
    assert verdicts["boundary_cover"].passed == (cover >= 50)
    assert verdicts["gaps"].worst == (1250 if west == -60 else 0)


def test_bad_pictures_name_their_strips(tmp_path):
    poses = lawnmower(4)
    poses[1]["pixels"] = cv2.blur(SHARP, (9, 1))
    poses[7]["pixels"] = cv2.add(SHARP, 125)
    poses[8]["pixels"] = SHARP // 4
    cut = fly(tmp_path, poses) / "20.jpg"
    cut.write_bytes(cut.read_bytes()[:3000])
    found = check_flight(tmp_path)
    faults = [[rule for rule in strip.faults if rule != "sharpness"] for strip in found.strips]
    assert faults == [["relative_sharpness"], ["washed_out", "brightness"], [], ["unreadable"]]
    assert found.strips[1].start == pytest.approx(degrees(60, 125), abs=1e-7)


def test_too_few_photos_cannot_pass(tmp_path):
    found = check_flight(fly(tmp_path, lawnmower(1, 2)))
    assert (found.passed, found.rules[0].passed) == (False, None)


def test_the_command(tmp_path):
    app, poses = typer.Typer(), lawnmower()
    app.command()(check)
    del poses[8]
    folder, site, picture = (
        fly(tmp_path / "a", poses),
        tmp_path / "site.geojson",
        tmp_path / "a.png",
    )
    corners = [degrees(*corner) for corner in ((5, 0), (115, 0), (115, 190), (5, 125))]
    site.write_text(shapely.to_geojson(shapely.Polygon(corners)))

    def run(*options):
        return CliRunner().invoke(app, [str(folder), *map(str, options)])

    failed = run("-o", picture, "--boundary", site)
    assert failed.exit_code == 1
    assert "Fly strip 2 again (06.jpg to 10.jpg): forward_overlap" in failed.output
    assert "Gap of 640 m²" in failed.output  # 27.5 m high, and 46.5 m wide
    assert (np.array(Image.open(picture))[..., :3] == (255, 217, 47)).all(axis=2).sum() > 3000
    eased = run("--rule", "forward-overlap=30", "--json")
    assert (eased.exit_code, json.loads(eased.output)["rules"][0]["worst"]) == (0, 33.3)
    for options, cause in (
        (["-o", picture], "already exists"),
        (["-o", folder / "00.jpg", "--overwrite"], "one of the inputs"),
        (["--rule", "lean=3"], "no rule lean"),
        (["--rule", "tilt=much"], "Give a number"),
        (["--rule", "side_overlap=0.6"], "Give 60"),
        (["--takeoff", "31,117"], "in that order"),
    ):
        error = run(*options).exception
        assert isinstance(error, WiltwatchError) and cause in str(error)


def test_the_real_flight_passes_despite_its_wrong_yaws(shared_data):
    found = check_flight(shared_data / "dji-flight/photos", design_height=40)
    assert found.passed
    assert [strip.photos[0].stem[-2:] for strip in found.strips] == ["18", "24", "30"]
