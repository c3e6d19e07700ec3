"""Photos from cameras other than a DJI with a recording gimbal, and files that are no new view."""

import shutil

import numpy as np
import pytest
from cameras import MAVIC_BANDS, degrees, mavic_tags, pose_tags, texture, write_band, write_photo
from PIL import ExifTags, Image

from wiltwatch import WiltwatchError
from wiltwatch.imagery.photos.camera import read_camera
from wiltwatch.imagery.photos.captures.read import read_capture
from wiltwatch.imagery.photos.flight import read_flight
from wiltwatch.imagery.photos.placement import Placement
from wiltwatch.imagery.photos.tags import read_tags

PIXELS = (255 * texture(160, 120)).astype(np.uint8)
HEIGHT = "<Camera:AboveGroundAltitude>1000/10</Camera:AboveGroundAltitude>"


def photo(path, elements, pixels=PIXELS, make="", **exif_tags):
    """Write a JPEG whose position is in EXIF alone, as other makers' are."""
    exif, (lon, lat) = Image.Exif(), degrees(0, 0)
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (lat, 0, 0), 3: "E", 4: (lon, 0, 0)})
    exif[ExifTags.Base.Make] = make
    named = (exif_tags or {"FocalLengthIn35mmFilm": 36}).items()
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[key]: value for key, value in named})
    packet = f"<x:xmpmeta><rdf:Description>{elements}</rdf:Description></x:xmpmeta>"
    Image.fromarray(pixels).convert("RGB").save(path, exif=exif, xmp=packet.encode())
    return path


def angles(form, yaw, pitch, roll=0):
    named = {"Yaw": yaw, "Pitch": pitch, "Roll": roll}.items()
    return "".join(f"<{form.format(k)}>{value}</{form.format(k)}>" for k, value in named)


def skydio(yaw, pitch):
    names = ("VehicleOrientationNED", 7, 3), ("CameraOrientationNED", yaw, pitch)
    return "".join(f"<s:{n}>{angles('s:{}', *own)}</s:{n}>" for n, *own in names)


FORMS = {
    "Parrot": lambda yaw, tilt: angles("drone-parrot:Camera{}Degree", yaw, tilt - 90),
    "Pix4D": lambda yaw, tilt: angles("DLS:{}", 1, 1) + angles("Camera:{}", yaw, tilt),
    "Autel": lambda yaw, tilt: angles("drone:Gimbal{}Degree", yaw, tilt - 90),
    "Skydio": lambda yaw, tilt: skydio(yaw, tilt - 90),
}


@pytest.mark.parametrize("maker", FORMS)
def test_each_makers_angles_and_height_are_read(tmp_path, maker):
    photo(tmp_path / "east.jpg", HEIGHT + FORMS[maker](90, 20))
    photo(tmp_path / "horizon.jpg", HEIGHT + FORMS[maker](90, 88))
    flight = read_flight([tmp_path])
    (placed,) = flight.photos
    seen = placed.to_ground(np.array([[80, 60]]))[0] - placed.pose.position
    assert seen == pytest.approx([100 * np.tan(np.radians(20)), 0, -100], abs=0.05)
    assert [item.reason for item in flight.left_out] == ["looking at the horizon"]


@pytest.mark.parametrize(("make", "roll"), [("Sentera", 10), ("senseFly", -10)])
def test_an_aircraft_that_rolls_right_looks_left(tmp_path, make, roll):
    path = photo(tmp_path / "a.jpg", HEIGHT + angles("Camera:{}", 0, 0, roll), make=make)
    (placed,) = read_flight([path]).photos
    seen = placed.to_ground(np.array([[80, 60]]))[0] - placed.pose.position
    assert seen == pytest.approx([-100 * np.tan(np.radians(10)), 0, -100], abs=0.05)


def test_a_gimbal_that_only_writes_zeros_looks_down(tmp_path):
    blank = {"yaw": "+0.00", "pitch": "+0.00", "GimbalRollDegree": "+0.00", "FlightYawDegree": 70}
    write_photo(tmp_path / "a.jpg", **blank)
    (placed,) = read_flight([tmp_path]).photos
    assert (placed.pose.tilt, placed.pose.heading) == pytest.approx((0, 70), abs=0.01)
    assert not placed.has_angles
    write_photo(tmp_path / "b.jpg", east=30)
    assert [item.path.name for item in read_flight([tmp_path]).left_out] == ["a.jpg"]


@pytest.mark.parametrize("focal", ["4.0", "200"], ids=["millimetres", "pixels"])
def test_a_focal_length_without_units(tmp_path, focal):
    lens = f"<Camera:PerspectiveFocalLength>{focal}</Camera:PerspectiveFocalLength>"
    path = photo(tmp_path / "a.jpg", lens, FocalPlaneXResolution=50.0, FocalPlaneResolutionUnit=4)
    camera = read_camera(read_tags(path))
    assert (camera.fx, camera.cx, camera.cy) == (200, 80, 60)


def test_twins_and_copies_are_left_out(tmp_path):
    original = write_photo(tmp_path / "DJI_0001_W.JPG")
    write_photo(tmp_path / "warm.JPG", 255 - PIXELS, ImageSource="InfraredCamera")
    write_photo(tmp_path / "DJI_0001_T.JPG", 255 - PIXELS)
    write_photo(tmp_path / "DJI_0001_F.JPG", PIXELS[::-1])
    write_photo(tmp_path / "other view.JPG", PIXELS[:, ::-1])
    shutil.copy(original, tmp_path / "DJI_0001_W (1).JPG")
    photo(tmp_path / "a.jpg", "", PIXELS[::2, ::2])
    flight = read_flight([tmp_path], Placement(height=60))
    assert [one.path.name for one in flight.photos] == ["DJI_0001_W.JPG", "other view.JPG"]
    assert {item.path.name: item.reason for item in flight.left_out} == {
        "warm.JPG": "thermal",
        "DJI_0001_T.JPG": "thermal",
        "DJI_0001_F.JPG": "false colour or one band",
        "DJI_0001_W (1).JPG": "a copy of another photo",
        "a.jpg": "a copy of another photo",
    }
    with pytest.raises(WiltwatchError, match="thermal"):
        read_flight([tmp_path / "warm.JPG"])


@pytest.mark.parametrize(
    ("name", "elements", "shape"),
    [
        ("DJI_20200724102724_0379_THRM.JPG", "", (120, 160)),
        ("DJI_0001_T (1).JPG", "", (120, 160)),
        ("S1000002.JPG", "<s:CameraSource>INFRARED</s:CameraSource>", (120, 160)),
        ("renamed.jpg", "", (512, 640)),
    ],
)
def test_other_signs_of_a_thermal_twin(tmp_path, name, elements, shape):
    photo(tmp_path / "colour.jpg", HEIGHT)
    photo(tmp_path / name, HEIGHT + elements, np.resize(PIXELS, shape))
    (tmp_path / "colour.DNG").touch()
    flight = read_flight([tmp_path])
    assert [(item.path.name, item.reason) for item in flight.left_out] == [(name, "thermal")]
    assert "took colour.jpg. Left colour.DNG." in flight.folder_notes([tmp_path])[0]


def test_a_copied_capture_counts_once(tmp_path):
    for band in MAVIC_BANDS:
        write_band(tmp_path / f"a_{band}.tif", PIXELS, mavic_tags(band, 160, 120) | pose_tags())
    shutil.copy(tmp_path / "a_Red.tif", tmp_path / "b_Red.tif")
    flight = read_flight([tmp_path])
    assert len(flight.photos[0].band_files) == 4 and flight.left_out[0].path.name == "b_Red.tif"


def test_a_p4_multispectrals_bands_start_from_their_recorded_shifts(tmp_path):
    for band, (x, y) in {"Green": (-9, 6), "NIR": (0, 0), "Blue": (13, -13)}.items():
        counts = np.full((120, 160), 4000)
        counts[59 + y : 62 + y, 79 + x : 82 + x] = 30_000  # too little to match
        shift = {"RelativeOpticalCenterX": x, "RelativeOpticalCenterY": y}
        tags = mavic_tags(band, 160, 120, DewarpHMatrix=f"1,0,{1.5 * x},0,1,{1.5 * y},0,0,1")
        write_band(tmp_path / f"a_{band}.tif", counts, tags | shift)
    pixels = np.nan_to_num(read_capture(sorted(tmp_path.iterdir())).pixels)
    for plane in pixels.transpose(2, 0, 1):
        assert np.argwhere(plane > 0.4).mean(axis=0) == pytest.approx((66, 71), abs=0.6)


def test_real_photos_saved_by_gdal_are_placed(shared_data):
    paths = sorted(shared_data.glob("real-files/100_0005_*.tif"))
    assert read_tags(paths[0]).place == pytest.approx((120.95147418, 24.67974247))
    first, _ = read_flight(paths).photos
    assert (first.height, first.pose.tilt) == pytest.approx((99.88, 30), abs=0.01)
    assert first.camera.fx == pytest.approx(3657.02 / 4) and first.time.year == 2019
