import struct
from contextlib import suppress
from datetime import datetime

import numpy as np
import pytest
from cameras import mavic_tags, pose_tags, write_band, write_photo
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.photos.flight import read_flight
from wiltwatch.imagery.photos.tags import parse_xmp, read_tags, to_numbers


def test_attributes_elements_and_lists_read_alike():
    packet = b"""<?xpacket begin="\xef\xbb\xbf"?><r a:Yaw="+1.5"><b:Band>Red edge</b:Band>
        <b:Terms> <rdf:Seq> <rdf:li>1e-3</rdf:li>
        <rdf:li>-2</rdf:li> </rdf:Seq> </b:Terms></r>\0\0"""
    found = parse_xmp(packet)
    assert (found["Yaw"], found["Band"]) == ("+1.5", "Red edge")
    assert to_numbers(found["Terms"]) == (0.001, -2)


def test_broken_xml_keeps_what_came_before():
    assert parse_xmp(b'<r a:Yaw="3"><b>&nonsense') == {"Yaw": "3"}


@pytest.mark.parametrize(
    ("text", "numbers"),
    [("2019-03-07;1.5,-2", (1.5, -2)), ("3/4", (0.75,)), ("nan", ()), ("1/0", ()), ("", ())],
)
def test_numbers(text, numbers):
    assert to_numbers(text) == numbers


@pytest.mark.parametrize(
    ("packet", "cause"),
    [(b'<!DOCTYPE r [<!ENTITY a "b">]><r>&a;</r>', "document type"), (b"<a>" * 100, "nests")],
    ids=["entity", "nesting"],
)
def test_entities_and_deep_nesting_are_refused(tmp_path, packet, cause):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", xmp=packet)
    with pytest.raises(WiltwatchError, match=cause):
        read_tags(tmp_path / "a.jpg")


def test_oversized_tags_are_refused(tmp_path):
    plain = write_photo(tmp_path / "a.jpg").read_bytes()
    comment = b"\xff\xfe" + struct.pack(">H", 65002) + bytes(65000)
    (tmp_path / "a.jpg").write_bytes(plain[:2] + comment * 300 + plain[2:])
    with pytest.raises(WiltwatchError, match="more than 16 MB"):
        read_tags(tmp_path / "a.jpg")


def test_real_files(shared_data):
    photo = read_tags(shared_data / "dji-flight/photos/DJI_0025.JPG")
    assert photo.place == pytest.approx((-91.9938259, 46.8427739), abs=1e-7)
    assert photo.time == datetime(2016, 6, 23, 16, 32, 50)
    assert (photo.width, photo.text("Model")) == (1600, "FC300S")
    assert read_tags(shared_data / "band-frames/DJI_ms.tif").place == (13.0992766, 55.47164091)
    band = read_tags(shared_data / "band-frames/IMG_0001_4.tif")
    assert (len(band.numbers("VignettingPolynomial")), band.number("ExposureTime")) == (6, 0.0018)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tags")
    tags = mavic_tags("NIR", 4, 4) | pose_tags()
    band = write_band(folder / "a.tif", np.zeros((4, 4)), tags)
    photo = write_photo(folder / "a.jpg", np.zeros((4, 4), np.uint8))
    return [(path, path.read_bytes()) for path in (photo, band)]


@settings(max_examples=300)
@given(
    st.integers(0, 1),
    st.lists(st.tuples(st.integers(0, 130) | st.integers(0, 800), st.integers(0, 255)), max_size=6),
    st.just(10**4) | st.integers(0, 800),
)
def test_damage_gives_a_sound_photo_or_a_plain_refusal(samples, kind, changes, length):
    path, whole = samples[kind]
    data = bytearray(whole)
    for place, value in changes:
        data[place % len(data)] = value
    path.write_bytes(data[:length])
    with suppress(WiltwatchError):
        assert read_flight([path]).photos[0].footprint.area > 0


NAMES = [*mavic_tags("NIR", 4, 4), *pose_tags(), "GimbalRollDegree", "CalibratedFocalLength"]
VALUES = st.lists(st.floats() | st.integers(-2, 9), max_size=10).map(lambda v: str(v)[1:-1])


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3))
def test_odd_values_give_a_sound_photo_or_a_plain_refusal(samples, odd):
    path = samples[1][0]
    write_band(path, np.zeros((4, 4)), mavic_tags("NIR", 4, 4) | pose_tags() | odd)
    with suppress(WiltwatchError):
        assert read_flight([path]).photos[0].footprint.area > 0
