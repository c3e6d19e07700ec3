import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
import typer
from typer.testing import CliRunner
from video.films import Discs, events, ground, scatter, view, write_video

from wiltwatch import WiltwatchError
from wiltwatch.api.watch.video import watch_video
from wiltwatch.cli.watch import watch
from wiltwatch.imagery.synthetic.forest import draw_forest

SPOTS = scatter(200, 230, 700, 400)
FIELD = ground(1000, 600, SPOTS)
app = typer.Typer()
app.command()(watch)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    frames = (view(FIELD, x, 280) for x in range(250, 730, 8))
    return write_video(tmp_path_factory.mktemp("clip") / "pan 100%d 松.avi", frames, 30)


@pytest.fixture
def camera():
    """Serve a picture as Motion JPEG on loopback. `hang_up` ends the connection once."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
            self.end_headers()
            jpeg = cv2.imencode(".jpg", server.picture)[1].tobytes()
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            with suppress(OSError):
                while not server.hang_up.wait(0.01):
                    self.wfile.write(head + jpeg + b"\r\n")
            server.hang_up.clear()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.picture, server.hang_up = view(FIELD, 420, 280), threading.Event()
        server.address = f"http://admin:hunter2@127.0.0.1:{server.server_port}/live?key=hunter2"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def written(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_file_gives_every_output(discs, clip, tmp_path):
    result = CliRunner().invoke(app, [str(clip), "-o", str(tmp_path), "--video", "--json"])
    summary = json.loads(result.output)
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    assert (summary["plants"], summary["frames"], summary["notes"]) == (len(SPOTS), 60, [])
    assert len(list((tmp_path / "pictures").iterdir())) == len(events(tmp_path, "finished")) == 12
    capture = cv2.VideoCapture(str(tmp_path / "annotated.mp4"))
    frames = [capture.read()[1] for _ in range(61)]
    assert frames[60] is None
    for index in (30, 31):  # a look, and a frame between two
        x, y = SPOTS[5] - (10 + 8 * index, 145)
        blue, green, _ = frames[index][y - 6 : y + 6, x - 14 : x - 8].mean(axis=0).T
        assert (green - blue).max() > 80


def test_nothing_is_replaced_unasked(discs, clip, tmp_path):
    watch_video(clip, tmp_path, video=True)
    with pytest.raises(WiltwatchError, match="--overwrite"):
        watch_video(clip, tmp_path)
    for source in (tmp_path / "annotated.mp4", tmp_path / "plants.csv"):
        with pytest.raises(WiltwatchError, match=r"erased|as a video"):
            watch_video(source, tmp_path, overwrite=True)
    assert len(events(tmp_path, "finished")) == 12
    fewer = watch_video(clip, tmp_path, overwrite=True, duration=0.3)
    assert 0 < fewer.plants == len(list((tmp_path / "pictures").iterdir())) < 12
    for name in ("pictures/900.jpg", "plants.csv"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(WiltwatchError, match="would be replaced"):
            watch_video(clip, tmp_path, overwrite=True)
        assert (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()
    (tmp_path / "events.jsonl").unlink()
    with pytest.raises(WiltwatchError, match="not from a watch"):
        watch_video(clip, tmp_path, overwrite=True)


def test_a_file_cut_short_says_so(discs, clip, tmp_path):
    (tmp_path / "cut.avi").write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    assert "damaged" in watch_video(tmp_path / "cut.avi", tmp_path / "out").notes[0]


def test_a_stream_reconnects_and_drops_frames_rather_than_lag(monkeypatch, camera, tmp_path):
    class Slow(Discs):
        def __call__(self, pixels):
            time.sleep(0.08)
            return super().__call__(pixels)

    def progress(label, frames, total):
        kinds = [event["event"] for event in events(tmp_path)]
        if "found" in kinds and not marks:
            marks.append(frames)
            camera.hang_up.set()
        elif "reconnected" in kinds:
            marks.append(frames)
        if len(marks) > 8:
            stop.set()

    stop, marks = threading.Event(), []
    monkeypatch.setattr("wiltwatch.survey.video.run.open_engine", lambda *_, **__: Slow())
    options = {"stop": stop, "progress": progress, "every_frame": True, "duration": 30}
    summary = watch_video(camera.address, tmp_path, **options)
    assert (summary.plants, summary.interruptions) == (12, 1) and summary.dropped > 0
    assert events(tmp_path, "reconnected")[0]["time"] > events(tmp_path, "disconnected")[0]["time"]
    assert b"hunter2" not in written(tmp_path)


def test_a_log_that_grows_during_a_stream_is_read_at_its_end(discs, camera, tmp_path):
    def progress(*_):
        log.write_text(f"time,lon,lat,row\n{began},8.5,47.5,A\n{time.time()},8.5,47.5,A\n17")

    log, began = tmp_path / "log.csv", time.time()
    log.write_text("time,lon,lat,row\n")
    options = {"log": log, "duration": 1, "progress": progress}
    summary = watch_video(camera.address, tmp_path / "out", **options)
    assert summary.by_place == {"A": 12} and summary.hectares > 0
    assert b"hunter2" not in written(tmp_path / "out")


@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGTERM to catch")
def test_being_told_to_stop_loses_nothing(camera, tmp_path):
    camera.picture = draw_forest(480, 4)[0][..., ::-1]
    code = "import typer, wiltwatch.cli.watch as cli; typer.run(cli.watch)"
    command = [sys.executable, "-c", code, camera.address, "-o", tmp_path, "--video"]
    with subprocess.Popen(
        [*command, "--duration", "40"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as run:
        while run.poll() is None and not list(tmp_path.glob("pictures/*.jpg")):
            time.sleep(0.02)
        run.send_signal(signal.SIGTERM)
        run.send_signal(signal.SIGINT)
        said = run.communicate()[0]
    assert run.returncode == 0 and b"hunter2" not in said + written(tmp_path)
    assert len(events(tmp_path, "finished")) == events(tmp_path)[-1]["plants"] >= 3
    assert json.loads((tmp_path / "summary.json").read_text())["seconds"] < 30
    assert cv2.VideoCapture(str(tmp_path / "annotated.mp4")).read()[0]


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:hunter2@127.0.0.1:{}/live",
        "RTSP://admin:a@hunter2@127.0.0.1:{}/password=hunter2",
        "rtsp://admin:hunter2/x@127.0.0.1:{}/live",
        "rtsp://admin:[hunter2@127.0.0.1:{}/live",
        "rtsp:/admin:hunter2@127.0.0.1:{}/live",
        "rtps://admin:hunter2@127.0.0.1:{}/live",
        "admin:hunter2@127.0.0.1:{}",
    ],
)
def test_a_failure_never_repeats_a_password(discs, tmp_path, capfd, address):
    with socket.socket() as deaf, pytest.raises(WiltwatchError) as refusal:
        deaf.bind(("127.0.0.1", 0))
        watch_video(address.format(deaf.getsockname()[1]), tmp_path / "out")
    assert "hunter2" not in "".join([str(refusal.value), *capfd.readouterr()])
    assert refusal.value.__context__ is None and not (tmp_path / "out").exists()


def test_a_camera_is_opened_by_its_number(discs, monkeypatch, tmp_path):
    class Camera:
        def __init__(self, number):
            self.isOpened, self.release = lambda: number == 1, lambda: None

        def read(self):
            time.sleep(0.005)
            return True, np.array(view(FIELD, 420, 280))

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    assert watch_video("1", tmp_path / "one", duration=0.4).plants == 12
    with pytest.raises(WiltwatchError, match="camera 2 cannot be opened"):
        watch_video(2, tmp_path / "two")
