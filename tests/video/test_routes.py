import csv
import time
from datetime import datetime

import numpy as np
import pytest
import typer
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from wiltwatch import WiltwatchError
from wiltwatch.api.flight.track import write_track
from wiltwatch.cli.flight.track import track
from wiltwatch.imagery.video.robot_log import read_log
from wiltwatch.imagery.video.srt import read_srt

HERE = {"lon": 18.25, "lat": -33.5}
DIALECTS = {
    "mavic pro": ("HOME(18.1,-33.1)\nGPS(18.25,-33.5,16) BAROMETER:7.5", {"height": 7.5}),
    "first firmware": ("HOME(18.1,-33.1)\nGPS(18.25,-33.5,16) Hb:7.5 Hs:9.0", {"height": 7.5}),
    "altitude in the tuple": ("HOME(18.1,-33.1)\nGPS(18.25,-33.5,80m) ISO:100", {"altitude": 80}),
    "phantom rtk": (
        "F/5.6, GPS (18.25, -33.5, 15), HOME (18.1, -33.1, -5.9m), D 6.7m, H 7.50m, H.S 2.0m/s, "
        "F.PRY (1.0°, 2.0°, 3.0°), G.PRY (-80.0°, 0.5°, 110.0°)",
        {"height": 7.5, "pitch": -80, "roll": 0.5, "yaw": 110},
    ),
    "mini": ("F/2.8, GPS (18.25, -33.5, 17), D n/a, H n/a, H.S 3.0m/s", {}),
    "matrice": ("2020.01.02 03:04:05\nGPS(-33.5,18.25,0.0M) BAROMETER:7.5M", {"height": 7.5}),
    "mavic 2": (
        '<font>[focal_len : 280] [latitude : -33.5] [longtitude : 18.25] [altitude: 80.0]',
        {"altitude": 80, "focal_length": 28},
    ),
    "mavic 3": (
        "[focal_len: 162.00] [latitude: -33.5] [longitude: 18.25] [rel_alt: 7.5 abs_alt: 80.0] "
        "[gb_yaw: 110.0 gb_pitch: -80.0 gb_roll: 0.5] [drone_yaw: 4.0] </font>",
        {"height": 7.5, "altitude": 80, "yaw": 110, "pitch": -80, "roll": 0.5, "focal_length": 162},
    ),
}  # fmt: skip
REAL = {  # rows, and the first one's longitude, latitude and height
    "Avata360_clip.SRT": (5, 6.460739, 53.36508, "5.4"),
    "MAVIC3.srt": (400, -3.3744, 3.41531, "-2.4"),
    "Mini5PRO_clip.SRT": (5, 6.460719, 53.365108, "6.0"),
    "air2s.srt": (17, 2.234156, 41.424724, ""),
    "m2zoom.SRT": (400, 74.398751, 31.452012, ""),
    "mavic_2_style.SRT": (468, 149.0251, -20.2533, ""),
    "mavic_2pro_new.SRT": (400, -60.286702, -35.080155, ""),
    "mavic_mini.SRT": (117, -121.7458, 48.0771, "200.7"),
    "mavic_pro.SRT": (468, 149.0251, -20.2533, "1.9"),
    "neo2_clip.SRT": (5, 13.75386, 45.607181, "0.0"),
    "neo2_clip_nogps.SRT": (3, -84.861966, 32.848932, "0.4"),
    "old_format.SRT": (468, 149.0251, -20.2533, "1.9"),
    "p4p_sample.SRT": (5, 8.209, 47.4692, "45.6"),
}


def subtitles(*cues):
    return "".join(
        f"{n}\n00:00:{n:02},500 --> 00:00:{n + 1:02},500\n{c}\n\n" for n, c in enumerate(cues)
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    def save(text, name="a.srt"):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder / name

    folder = tmp_path_factory.mktemp("routes")
    return save


@pytest.mark.parametrize("name", DIALECTS)
def test_every_dialect(saved, name):
    cue, expected = DIALECTS[name]
    route = read_srt(saved("\ufeff" + subtitles(cue, cue).replace("\n", "\r\n")))
    assert route.times.tolist() == [0.5, 1.5]
    assert {k: v[1] for k, v in route.columns.items() if route.has(k)} == HERE | expected


@pytest.mark.parametrize("name", REAL)
def test_real_files(shared_data, tmp_path, name):
    write_track(shared_data / "dji-srt" / name, tmp_path / "track.csv")
    rows = list(csv.DictReader((tmp_path / "track.csv").open()))
    assert (len(rows), float(rows[0]["lon"]), float(rows[0]["lat"]), rows[0]["height"]) == REAL[
        name
    ]


def test_radians_and_lost_fixes(saved):
    cues = [
        f"[latitude: {lat}] [longitude: {lon}]" for lat, lon in ((0, 0), ("n/a", "n/a"), (0.5, 2))
    ]
    route = read_srt(saved(subtitles(*cues) + "\0" * 99))
    assert route.position(2.5) == {"lon": 114.591559, "lat": 28.6478898} and route.notes
    assert route.position(9) == {}


def test_the_command_refuses_what_has_no_track(saved, tmp_path):
    app, out = typer.Typer(), tmp_path / "track.csv"
    app.command()(track)
    for text, cause in ((subtitles("[iso : 100]"), "no position"), (subtitles("Hello"), "no DJI")):
        assert cause in str(CliRunner().invoke(app, [str(saved(text)), "-o", str(out)]).exception)
    good = saved(subtitles(DIALECTS["mini"][0]))
    assert "1 positions" in CliRunner().invoke(app, [str(good), "-o", str(out)]).output
    for output, overwrite, cause in ((out, False, "already exists"), (good, True, "the inputs")):
        with pytest.raises(WiltwatchError, match=cause):
            write_track(good, output, overwrite=overwrite)


@given(st.sampled_from(list(DIALECTS)), st.integers(1, 200))
def test_a_file_cut_anywhere_gives_no_wrong_number(saved, name, cut):
    cue, expected = DIALECTS[name]
    route = read_srt(saved(subtitles(cue, cue).encode()[: -min(cut, len(cue))]))
    for key, column in route.columns.items():
        assert set(column[np.isfinite(column)]) <= {(HERE | expected).get(key)}


@given(
    st.sampled_from(list(DIALECTS)),
    st.lists(
        st.tuples(
            st.integers(0, 400),
            st.binary(max_size=9) | st.from_regex(rb"[-0-9.,():\[\] e]{1,9}", fullmatch=True),
        )
    ),
)
def test_damage_gives_a_route_or_a_message(saved, name, edits):
    text = bytearray(subtitles(*[DIALECTS[name][0]] * 3).encode())
    for at, junk in edits:
        text[at : at + 2] = junk
    try:
        route = read_srt(saved(bytes(text)))
    except WiltwatchError as error:
        assert "a.srt" in str(error)
    else:
        assert (np.diff(route.times) >= 0).all() and not (np.abs(route.columns["lat"]) > 90).any()


def test_long_runs_of_one_character_are_read_quickly(saved):
    began = time.process_time()
    for filler in (" ", "1", "\n", "gps(", "[h "):
        with pytest.raises(WiltwatchError):
            read_srt(saved(filler * 200_000))
    assert time.process_time() - began < 2


@pytest.mark.parametrize(
    "text",
    [
        "time,x,row\n0,1,A\n10,6.0,B\n",
        "Patrol of house 2\n\nTime (ms)\tX [mm]\tLane\n10000\t6000\tB\n\n0\t1000\tA\n",
        "时间;x;行号\n2026/5/31 23:59:55;1,0;A\n2026/6/1 00:00:05;6,0;B\n",
        "date,time,x,row\n31.05.2026,11:59:55 PM,1,A\n2026-06-01,12:00:05 AM,6,B\n",
        "time,x,row\n23:59:55,1,A\n00:00:05,6,B\n",
        "time;x (mm);row\n0;1.000,0;A\n10;6.000;B\n",
        'time (ms),x,row\n0,1.0,A\n"10,000",6,B\n',
        "time,x,row\n46000.5,1,A\n46000.50011574074,6,B\n",
        "time,x,row\n0:00,1,A\n0:10,6,B\n",
        "stamp,x,row\n1780000000000000000,1,A\n1780000010000000000,6,B\n",
        "timestamp,x,row\n2026-05-31T10:00:00Z,1,A\n2026-05-31T18:00:10+08:00,6,B\n",
    ],
)
def test_logs_as_they_are_saved(saved, text):
    route = read_log(saved(text, "log.csv"), None, None, "utf-8-sig")
    assert [route.position(t) for t in (4, 11, 20)] == [
        {"x": 3, "place": "A"},
        {"x": 6, "place": "B"},
        {"place": "B"},
    ]


def test_a_workbook_and_a_live_start(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx", {"default_date_format": "hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, ["Time", "Longitude", "Latitude"])
        sheet.write_row(2, 1, [datetime(2026, 5, 31, 10, 0, 0), 179.9999, 10])
        sheet.write_row(3, 1, [datetime(2026, 5, 31, 10, 0, 8), -179.9997, 10])
    for start in ("10:00:02", datetime(2026, 5, 31, 10, 0, 2).timestamp()):
        route = read_log(tmp_path / "log.xlsx", start, None, "utf-8")
        assert route.position(2) == {"lon": -179.9999, "lat": 10}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("when,x\n0,1\n", "no row of headings"),
        ("time,x\n0,1\nsoon,2\n", "row 3"),
        ("time,x\n01/02/2026 10:00:00,1\n", "only one way"),
        ("time,x\n10:15,1\n10:16,2\n", "hours or minutes"),
        ('time,x\n0,"1,200"\n', "decimals or thousands"),
        ("time,lon,lat\n0,30.1,118.2\n", "swapped"),
    ],
)
def test_a_doubtful_log_is_refused(saved, text, cause):
    with pytest.raises(WiltwatchError, match=cause):
        read_log(saved(text, "log.csv"), None, None, "utf-8-sig")
