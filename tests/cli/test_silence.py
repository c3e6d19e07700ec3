"""No command opens a connection unless the user named its address."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys

import cv2
import numpy as np
import pytest
import typer
from cameras import lawnmower, texture, view, write_photo
from experiments.forests import write_forests
from rasters import placed, write
from scene_products import landsat
from training.orchards import BANDS, draw_orchard, write_bands, write_chips, write_masks
from video import films

from wiltwatch.cli.main import app

COMMANDS = """
demo -o demo
survey demo/forest.tif -o out
areas out areas.geojson --areas-crs {crs}
report out
export out -o pack --shapefile --geojson --grid EPSG:3857
import out pack/trees.gpx --result found
changes demo out -o changes
review out --no-browser
app --folder surveys --no-browser
models
predict forests/images/test -o boxes.csv
evaluate discoloured forests -o scores
compare forests -o trial --model discoloured
convert discoloured -o builds --format onnx --data forests
dataset check forests --sheet sheet.jpg
dataset split masks -o split
dataset cut demo/forest.tif --labels demo/survey.gpkg --layer trees -o cut --tile 128
dataset separability chips
dataset synthesize masks -o more --method paste
bands stack orchard.tif -o stack.tif
bands index orchard.tif --name ndvi -o ndvi.tif
bands composite orchard.tif --name nir,red,green -o composite.tif
bands scenes products
bands pansharpen pan.tif coarse.tif -o sharp.tif
flight check photos -o flight.png
flight mosaic photos -o site.tif
flight track film.srt -o track.csv
watch film.avi -o watched --no-map --video
train forests -o detector --steps 1 --batch 2 --device cpu
train masks -o segmenter --steps 1 --batch 2 --device cpu
train chips -o classifier --steps 1 --batch 2 --device cpu
""".strip().splitlines()

RUN_ALL = """
import contextlib, json, os, sys, types
from wiltwatch.api.app import serve
from wiltwatch.cli import main, review
from wiltwatch.evaluation import trials

def stop(_):
    raise KeyboardInterrupt

@contextlib.contextmanager
def serve_and_quit(*arguments, serve_app=serve.serve_app, **options):
    with serve_app(*arguments, **options) as address:
        options["stop"].set()
        yield address

serve.serve_app = serve_and_quit
review.time, trials.TIMED_SECONDS, errors = types.SimpleNamespace(sleep=stop), 0, {}
for number, command in enumerate(sys.argv[1:]):
    os.access(f"command-{number}", os.F_OK)
    if "{crs}" in command:
        import rasterio
        with rasterio.open("demo/forest.tif") as file:
            west, south, east, north = file.bounds
            command = command.format(crs=file.crs)
        ring = [[west, south], [east, south], [east, north], [west, south]]
        with open("areas.geojson", "w") as file:
            json.dump({"type": "Polygon", "coordinates": [ring]}, file)
    try:
        main.app(command.split(), standalone_mode=False)
    except main.WiltwatchError as error:
        errors[command] = str(error)
with open("errors.json", "w") as file:
    json.dump(errors, file)
"""


def names(command, *above):
    children = getattr(command, "commands", {}).items()
    return [n for name, child in children for n in names(child, *above, name)] or [" ".join(above)]


def test_every_command_is_traced():
    every = names(typer.main.get_command(app))
    assert [n for n in every if not any(f"{c} ".startswith(f"{n} ") for c in COMMANDS)] == []


def write_inputs(folder):
    for name, draw in (("forests", write_forests), ("masks", write_masks), ("chips", write_chips)):
        (folder / name).mkdir()
        draw(folder / name)
    pixels = draw_orchard(0, 192)[0]
    write_bands(folder / "orchard.tif", pixels)
    write(folder / "pan.tif", pixels.mean(2, keepdims=True).astype("uint16"), placed(1))
    coarse = cv2.resize(pixels, (48, 48), interpolation=cv2.INTER_AREA)
    write(folder / "coarse.tif", coarse, placed(4), names=BANDS, photometric="minisblack")
    landsat(folder / "products")
    (folder / "photos").mkdir()
    ground = 250 * texture(680, 720)
    for number, pose in enumerate(lawnmower(2, 3, 25, 50)):
        seen = view(ground, (-60, 130), 0.25, (400, 300), **pose).clip(0, 255)
        write_photo(folder / "photos" / f"{number}.jpg", seen.astype(np.uint8), **pose)
    films.write_video(folder / "film.avi", [films.ground(*films.SIZE)] * 3)
    cue = "{0}\n00:00:0{0},000 --> 00:00:0{0},900\n[latitude: 30.{0}] [longitude: 114.1]\n\n"
    (folder / "film.srt").write_text(cue.format(1) + cue.format(2))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_no_command_opens_a_connection(tmp_path):
    pytest.importorskip("torch")
    write_inputs(tmp_path)
    # Nothing may keep quiet only because it is in CI, told to stay offline, or has a cached copy.
    hushing = re.compile("^CI$|OFFLINE|TELEMETRY|PROXY|DO_NOT_TRACK", re.IGNORECASE)
    env = {name: value for name, value in os.environ.items() if not hushing.search(name)}
    env |= dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME"), str(tmp_path / "cache"))
    trace = ["strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", "trace=%network,/access"]
    trace += ["-e", "inject=connect:error=ENETUNREACH"]  # each try is recorded, and none is made
    with socket.create_server(("127.0.0.1", 0)) as own:
        port = own.getsockname()[1]
        named = f"watch rtsp://127.0.0.1:{port}/camera -o live --duration 1"
        unlearnt = "dataset synthesize masks -o generated --steps 1 --device cpu"
        commands = [*COMMANDS, unlearnt, named]
        done = subprocess.run(
            [*trace, sys.executable, "-c", RUN_ALL, *commands],
            cwd=tmp_path, env=env, capture_output=True, text=True, timeout=900,
        )  # fmt: skip
    assert done.returncode == 0, done.stderr
    errors = json.loads((tmp_path / "errors.json").read_text())
    assert errors.keys() == {unlearnt, named} and "has not learnt" in errors[unlearnt], errors
    start, *parts = re.split(r'"command-\d+"', (tmp_path / "calls").read_text())
    assert "AF_INET" not in start
    for command, calls in zip(commands, parts, strict=True):
        addressed = [line for line in calls.splitlines() if "sa_family=AF_INET" in line]
        sent = [line for line in addressed if re.search("connect|send", line)]
        if command == named:
            assert sent and all(f"htons({port})" in line for line in sent)
        else:
            assert not sent, command
        if command.startswith(("review", "app")):
            assert addressed and all('"127.0.0.1"' in line for line in addressed)
