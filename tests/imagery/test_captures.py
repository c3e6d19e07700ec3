from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import pytest
from cameras import MAVIC_BANDS, mavic_tags, texture, write_band, write_photo

from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.sun import sun_direction
from wiltwatch.imagery.photos.captures.read import (
    group_captures,
    is_raw_band,
    read_capture,
    read_counts,
    read_main_band,
)
from wiltwatch.imagery.photos.radiometry import reflectance, transmission
from wiltwatch.imagery.photos.tags import Tags, read_tags

SIZE = (480, 360)


def mavic_capture(folder, greens, **tags):
    """Write four bands, of which NIR is dark where the others are bright."""
    return [
        write_band(
            folder / f"{band}.tif",
            3200 + 32768 * (1 - green if band == "NIR" else green),
            mavic_tags(band, *SIZE) | tags.get(band, {}),
        )
        for band, green in zip(MAVIC_BANDS, greens, strict=True)
    ]


def test_dji_worked_example(tmp_path):
    tags = mavic_tags(
        "NIR", 200, 100, VignettingData="1e-3, 2e-5, 0, 0, 0, 1e-12", ExposureTime=500
    )
    capture = read_capture([write_band(tmp_path / "a.tif", np.full((100, 200), 19584), tags)])
    # A quarter of full scale, over 2 x 0.0005 s, times 0.8 / 200; then 50 pixels from the centre.
    assert capture.pixels[50, 100, 0] == pytest.approx(1)
    assert capture.pixels[90, 130, 0] == pytest.approx(1 + 0.05 + 0.05 + 0.015625)


def test_real_phantom_band(shared_data):
    path = shared_data / "band-frames/DJI_ms.tif"
    counts = read_counts(path)
    cure = 1 + 0.1091175 + 0.301805 - 0.35845 + 0.3233875 - 0.1302666 + 0.0214003  # at 500 pixels
    worked = (int(counts[950, 1200]) - 4096) / 65536 / (2 * 0.00304) * cure * 1.822834 / 2281.689
    assert reflectance(read_tags(path), counts)[950, 1200] == pytest.approx(worked, 1e-4)


def test_real_micasense_band(shared_data):
    path = shared_data / "band-frames/IMG_0001_4.tif"
    counts = read_counts(path)
    fall_off = 1 + 0.111818 - 0.897478 + 0.798494 - 0.172659 - 0.087170 + 0.032486  # at 400 pixels
    seconds = 0.0018 + 8.4484e-8 * 876 + 5.5613e-6 * 0.0018 * 876
    radiance = (int(counts[876, 660]) - 4800) / 65536 * 2.403401e-4 / seconds / fall_off
    # The sensor is within 2° of level, so little more than its diffuser's loss is made up.
    worked = np.pi * radiance / (0.41153 / 0.935)
    assert reflectance(read_tags(path), counts)[876, 660] == pytest.approx(worked, 0.005)


def test_sun_and_diffuser_match_published_values():
    north, east, down = sun_direction(datetime(2003, 10, 17, 19, 30, 30), -105.1786, 39.742476)
    angles = np.degrees([np.arccos(-down), np.arctan2(east, north)]) % 360
    assert angles == pytest.approx((50.112, 194.340), abs=0.03)  # NREL's worked example
    passed = [transmission(angle) for angle in (0, 0.5, 0.99)]
    assert passed == pytest.approx((0.9416, 0.940, 0.903), abs=0.001)  # MicaSense's own tests


def micasense(**others):
    """Return a band at 60° north at noon on an equinox, so with the sun 30° up in the south."""
    xmp = {"RadiometricCalibration": "1,0,0", "ExposureTime": "1", "ISOSpeed": "100"}
    xmp |= {"BlackLevel": "0", "Latitude": "60", "Longitude": "0.01"}
    xmp |= {"VignettingPolynomial2D": "1,-0.5", "VignettingPolynomial2DName": "0,0,1,0"}
    xmp |= {"DateTimeOriginal": "2019:03:21 12:08:00"} | {k: str(v) for k, v in others.items()}
    return np.pi / reflectance(Tags(Path("a.tif"), 2, 1, {}, xmp), np.full((1, 2), 65536))[0]


def test_micasense_light_is_brought_to_level_ground():
    second = micasense(DirectIrradiance=100, ScatteredIrradiance=20, HorizontalIrradiance=999)
    assert second == pytest.approx((0.7, 0.7 * 0.75), 0.01)
    for angles in ({"Pitch": np.pi / 3}, {"Yaw": np.pi / 2, "Roll": np.pi / 3}):  # facing the sun
        first = micasense(SpectralIrradiance=0.9416 * 7 / 6, **angles)
        assert first[0] == pytest.approx(0.5 + 1 / 6, 0.01)
    with pytest.raises(WiltwatchError, match="sunlight sensor"):
        micasense()


def test_bands_are_aligned_on_the_pictures(tmp_path):
    scene = texture(*SIZE)
    moves = [(0, 1, 0, 0), (0.5, 1.004, 14, -9), (-0.3, 1, -25, 3.5), (0.4, 0.995, 8.3, 20)]
    warps = [
        np.add(cv2.getRotationMatrix2D((240, 180), a, s), [[0, 0, x], [0, 0, y]])
        for a, s, x, y in moves
    ]
    seen = [
        cv2.warpAffine(scene, w, SIZE, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT) for w in warps
    ]
    files = mavic_capture(tmp_path, [band.clip(0, 1) for band in seen])
    capture = read_capture(files[::-1])
    assert (capture.bands, capture.unaligned) == (("green", "red", "rededge", "nir"), ())
    errors = np.abs(capture.pixels - np.dstack([scene] * 3 + [1 - scene]))
    one_pixel_off = np.abs(np.diff(scene)).mean()
    assert np.nanmean(errors, axis=(0, 1)).max() < one_pixel_off / 3
    assert np.isnan(capture.pixels[:, :15]).all()
    assert np.isfinite(capture.pixels[30:-30, 30:-30]).all()
    assert read_main_band(files) == pytest.approx(scene, abs=1e-4)


def test_bare_ground_falls_back_on_calibration(tmp_path):
    noise = np.random.default_rng(0).normal(0.5, 0.002, (4, *SIZE[::-1]))
    tags = {band: {"CalibratedHMatrix": "1,0,0,0,1,0,0,0,1"} for band in MAVIC_BANDS}
    tags["Red"] = {"CalibratedHMatrix": "1,0,10,0,1,0,0,0,1"}
    capture = read_capture(mavic_capture(tmp_path, noise, **tags))
    assert capture.unaligned == ("red", "rededge", "nir")
    assert capture.pixels[:, 10:, 1] == pytest.approx(noise[1, :, :-10], abs=1e-4)


def test_real_capture_lines_up(shared_data):
    capture = read_capture(sorted(shared_data.glob("band-frames/IMG*")))
    assert (capture.bands, capture.unaligned) == (("blue", "green", "red", "rededge", "nir"), ())
    for x, y in ((40, 40), (980, 40), (40, 660), (980, 660)):
        patch = capture.pixels[y : y + 256, x : x + 256].transpose(2, 0, 1).copy()
        slopes = [np.hypot(*np.gradient(np.log(band + 0.01))) for band in patch]
        assert max(np.hypot(*cv2.phaseCorrelate(slopes[1], s)[0]) for s in slopes) < 0.5
    vines = np.median(capture.pixels[200:800, 50:500], axis=(0, 1))
    assert (vines[4] - vines[2]) / (vines[4] + vines[2]) > 0.7


def test_files_are_told_apart_and_grouped(tmp_path):
    files = [
        write_band(
            tmp_path / f"{i}.TIF", np.ones((6, 8)), mavic_tags(band, 8, 6, CaptureUUID=i % 2)
        )
        for i, band in enumerate(["NIR", "Red", "Red", "NIR"])
    ]
    assert group_captures(files) == [[files[2], files[0]], [files[1], files[3]]]
    others = write_photo(tmp_path / "a.jpg"), write_band(tmp_path / "a.tif", np.ones((6, 8)), {})
    assert [is_raw_band(path) for path in (files[0], *others)] == [True, False, False]
    for wrong in (files, [files[0], files[0]]):
        with pytest.raises(WiltwatchError, match="one capture"):
            read_capture(wrong)


@pytest.mark.parametrize("tag", ["BlackLevel", "ExposureTime", "VignettingData", "SensorGain"])
def test_a_missing_tag_is_named(tmp_path, tag):
    path = write_band(tmp_path / "a.tif", np.ones((6, 8)), mavic_tags("NIR", 8, 6, **{tag: None}))
    with pytest.raises(WiltwatchError, match=tag):
        read_capture([path])
