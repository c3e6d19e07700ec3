"""Poses refined by matching and by control, against a simulated flight's truth and a real one."""

from dataclasses import replace

import numpy as np
import pytest
import simulated_flight as sim
import xlsxwriter
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from rasters import write

from wiltwatch.errors import WiltwatchError
from wiltwatch.flight.align.control.points import read_control
from wiltwatch.flight.align.control.read import read_marks
from wiltwatch.flight.align.refine import refine_flight
from wiltwatch.flight.align.ties import triangulate
from wiltwatch.imagery.photos.flight import read_flight
from wiltwatch.imagery.photos.placement import Placement
from wiltwatch.imagery.synthetic.forest import draw_forest

CRS, WEST, NORTH = "EPSG:32650", 608_000, 3_328_000
LENS, OFFSET = sim.Lens(320, 240), (4.0, -3.0)
SHOTS = sim.strips(np.array([WEST + 75, NORTH - 75.0]), 4, 3, (16, 30), 70, heading=30)
BLANK = 5


@pytest.fixture(scope="module")
def world():
    return sim.World(draw_forest(750, 0)[0], WEST, NORTH, 0.25, CRS, sim.rolling)


@pytest.fixture(scope="module")
def flight(world, tmp_path_factory):
    """The middle strip's yaw is half a turn wrong, and one of its photos shows only water."""
    records = sim.recorded(SHOTS, offset=OFFSET)
    records[4:8] = [replace(r, angles=r.angles + np.array([180, 0, 0])) for r in records[4:8]]
    folder = sim.fly(tmp_path_factory.mktemp("flight"), world, LENS, SHOTS, records)
    water = sim.render(replace(world, pixels=np.full((8, 8, 3), 60, np.uint8)), LENS, SHOTS[BLANK])
    sim.save(folder / f"DJI_{BLANK:04}.JPG", water, records[BLANK], CRS)
    return read_flight([folder])


@pytest.fixture(scope="module")
def refined(flight):
    return refine_flight(flight)


def on_ground(world, offsets):
    east, north = (np.array(offsets, float) + np.array([WEST + 75, NORTH - 75])).T
    return np.column_stack([east, north, world.height(east, north)])


def sightings(points):
    for number, shot in enumerate(SHOTS):
        for point, pixel in enumerate(shot.pixels(LENS, points)):
            if number != BLANK and (pixel > 5).all() and (pixel < (315, 235)).all():
                yield number, point, pixel


def misses(world, flight):
    """East and north from true points to where the photos put them."""
    points = on_ground(world, np.random.default_rng(0).uniform(-30, 30, (25, 2)))
    landed = [flight.photos[n].to_ground(at[None])[0] - points[i] for n, i, at in sightings(points)]
    return np.array(landed)[:, :2]


def scatter(gaps):
    return np.median(np.hypot(*(gaps - np.median(gaps, axis=0)).T))


def control_rows(world):
    points = on_ground(world, [(-25, -20), (25, -20), (25, 20), (-25, 20), (0, 0)])
    return [
        [*(points[i] + (0, 0, 312)).round(2), *at.round(1), f"DJI_{n:04}.JPG", f"P{i}"]
        for n, i, at in sightings(points)
    ]


def gcp_list(path, rows, system="WGS84 UTM 50N"):
    path.write_text("\n".join([system, *(" ".join(map(str, row)) for row in rows)]))
    return path


def test_views_of_a_point_come_together(world, flight, refined):
    assert scatter(misses(world, flight)) > 3
    assert scatter(misses(world, refined)) < 0.6
    points = on_ground(world, np.random.default_rng(1).uniform(-30, 30, (50, 2)))
    assert np.median(np.abs(refined.terrain.height_at(points) - points[:, 2])) < 3  # not 12


def test_wrong_yaws_are_put_right_even_in_a_photo_that_matches_nothing(refined):
    turns = [p.pose.heading - s.angles[0] for p, s in zip(refined.photos, SHOTS, strict=True)]
    assert np.abs((np.array(turns) + 180) % 360 - 180).max() < 6
    assert np.flatnonzero(~refined.matched).tolist() == [BLANK]
    assert refined.errors[BLANK] > 1.5 * np.delete(refined.errors, BLANK).max()
    assert "DJI_0004.JPG, DJI_0005.JPG, DJI_0006.JPG, DJI_0007.JPG" in refined.notes[0]


@pytest.mark.parametrize("count", [1, 3])
def test_photos_that_match_nothing_keep_their_records(flight, count):
    few = replace(flight, photos=flight.photos[:count])
    result = refine_flight(few, read_grey=lambda photo: np.zeros((60, 80), np.float32))
    assert not result.matched.any()
    for before, after in zip(few.photos, result.photos, strict=True):
        assert after.footprint.equals_exact(before.footprint, 1e-6)


def test_a_pose_that_no_aircraft_could_have_had_is_not_kept(world, flight):
    photos = list(flight.photos)
    lifted = replace(photos[9].pose, position=photos[9].pose.position + np.array([0, 0, 60]))
    photos[9] = replace(photos[9], pose=lifted)  # its matches pull it down by 60 m
    result = refine_flight(replace(flight, photos=photos))
    assert np.flatnonzero(~result.matched).tolist() == [BLANK, 9]
    assert result.photos[9].pose.position == pytest.approx(lifted.position)


def test_without_angles_a_photo_must_match_to_count(world, flight):
    photos = [replace(photo, has_angles=False, blank_gimbal=True) for photo in flight.photos]
    result = refine_flight(replace(flight, photos=photos))
    assert [item.path for item in result.left_out] == [photos[BLANK].path]
    assert result.matched.all() and len(result.errors) == len(photos) - 1


def test_a_terrain_model_shapes_ground_that_has_no_ties(world, flight, tmp_path):
    rows, columns = np.mgrid[-100:250:2, -100:250:2] + 1.0
    heights = (sim.rolling(columns, rows, base=0) + 500).astype("f4")[..., None]
    terrain = write(
        tmp_path / "dem.tif", heights, Affine(2, 0, WEST - 100, 0, -2, NORTH + 100), CRS
    )
    some = [photo.path for photo in flight.photos[:4]]
    result = refine_flight(read_flight(some, Placement(terrain=terrain, takeoff=500.0)))
    unseen = on_ground(world, [(x, -70) for x in range(-70, 70, 5)])
    assert np.corrcoef(result.terrain.height_at(unseen), unseen[:, 2])[0, 1] > 0.8
    assert np.median(result.terrain.height_at(unseen) - unseen[:, 2]) == pytest.approx(0, abs=5)


def test_control_takes_out_the_shift_that_matching_cannot_see(world, flight, refined, tmp_path):
    held = refine_flight(flight, control=gcp_list(tmp_path / "gcp_list.txt", control_rows(world)))
    assert np.median(np.hypot(*misses(world, refined).T)) > 3
    assert np.median(np.hypot(*misses(world, held).T)) < 0.5
    assert held.shared_error < refined.shared_error


def test_a_mistyped_control_point_is_named(world, flight, tmp_path):
    rows = [[row[0] + 20 * (row[-1] == "P2"), *row[1:]] for row in control_rows(world)]
    with pytest.raises(WiltwatchError, match="point P2 disagrees"):
        refine_flight(flight, control=gcp_list(tmp_path / "gcp_list.txt", rows))


def test_every_form_of_control_file_gives_the_same_points(world, flight, tmp_path):
    rows = control_rows(world)
    usual = read_control(gcp_list(tmp_path / "a.txt", rows), flight)
    proj = "+proj=utm +zone=50 +ellps=WGS84 +datum=WGS84 +units=m +no_defs"
    degrees = Transformer.from_crs(CRS, 4326, always_xy=True).transform
    table = [["Longitude", "Latitude", "Elevation (m)", "Column", "Row", "Photo", "Name"]]
    table += [[*degrees(*row[:2]), *row[2:5], row[5].lower(), row[6]] for row in rows]
    lines = (";".join(map(str, row[:5])).replace(".", ",") + f";{row[5]}" for row in table)
    (tmp_path / "b.csv").write_text("Control, May\n\n" + "\n".join(lines) + "\n;;\n", "utf-8-sig")
    with xlsxwriter.Workbook(tmp_path / "c.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 0, ["east", "north", "z", "column", "row", "photo", "name", "crs"])
        for number, row in enumerate(rows):
            sheet.write_row(number + 2, 0, [*row, 32650])
    for path in (gcp_list(tmp_path / "d.txt", rows, proj), tmp_path / "b.csv", tmp_path / "c.xlsx"):
        other = read_control(path, flight)
        assert other.known == pytest.approx(usual.known, abs=1e-3)
        assert np.array_equal(other.seen.pixels, usual.seen.pixels)
        assert np.array_equal(other.seen.photos, usual.seen.photos)


def test_a_list_may_lack_elevations_and_have_spaces_in_names(tmp_path):
    rows = [[-91.99, 46.84, "NaN", 30, 40, "my photo.jpg", "gate", "extra"]]
    (mark,) = read_marks(gcp_list(tmp_path / "gcp_list.txt", rows, "EPSG:4326"))
    assert (mark.photo, mark.name, mark.place) == ("my photo.jpg", "gate", (-91.99, 46.84))
    assert np.isnan(mark.elevation)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must mark"),
        ("608075 3327925 5 10 10 DJI_0000.JPG", "no coordinate system"),
        ("EPSG:999999\n608075 3327925 5 10 10 DJI_0000.JPG", "no coordinate system"),
        ("EPSG:32650\nP1 608075 3327925 5", "line 2 is not"),
        ("EPSG:32650\n608075 x 5 10 10 DJI_0000.JPG", "the north is `x`"),
        ("EPSG:32650\n608075 3327925 5 1,044 10 DJI_0000.JPG", "two ways"),
        ("EPSG:32650\n3327925 608075 5 10 10 DJI_0000.JPG", "nowhere near"),
        ("EPSG:4326\n30.07 118.12 5 10 10 DJI_0000.JPG", "nowhere near"),
        ("EPSG:32650\n608075 3327925 5 3044 10 DJI_0000.JPG", "outside DJI_0000.JPG"),
        ("EPSG:32650\n608075 3327925 5 10 10 IMG_1.JPG", "marks no photo"),
        pytest.param("x" * 6_000_000, "under 5 MB", id="large"),
    ],
)
def test_faulty_control_is_refused_with_the_cause(flight, tmp_path, text, cause):
    (tmp_path / "gcp.txt").write_text(text)
    with pytest.raises(WiltwatchError, match=cause):
        read_control(tmp_path / "gcp.txt", flight)


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_rays_through_a_point_meet_there(seed, count):
    random = np.random.default_rng(seed)
    point = random.uniform(-20, 20, 3) + np.array([WEST, NORTH, 0])
    origins = point + random.uniform((-50, -50, 40), (50, 50, 90), (count, 3))
    met, _ = triangulate(
        origins, point - origins, np.zeros(count, int), random.uniform(1, 2, count)
    )
    assert met[0] == pytest.approx(point, abs=1e-4)


def test_the_real_flight_comes_right_unaided(shared_data):
    flight = refine_flight(read_flight([shared_data / "dji-flight/photos"]))
    assert flight.matched.all()
    # The road runs up the frame in all three strips, though the middle one records 228°.
    assert all(35 < photo.pose.heading < 55 for photo in flight.photos)
