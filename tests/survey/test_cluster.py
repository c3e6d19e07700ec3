"""Real scheduler and worker processes, all on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scene_products
from file_server import s3_variables, serve
from outside_models import disc_finder, discs
from rasters import placed, write
from surveys import STRIP, contents, job_of, spoil, stop_after, strip
from toy_models import toy_model

from wiltwatch import WiltwatchError, run_survey
from wiltwatch.api._steps import checks
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.survey.mosaic import run

distributed = pytest.importorskip("distributed")
# Even without a dashboard Dask serves HTTP, so that is given an address too.
SCHEDULER = (
    "scheduler --host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0"
    " --scheduler-file"
)
WORKER = (
    "worker --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --no-nanny"
    " --nthreads 1 --local-directory ."
)


class Cluster:
    def __init__(self, folder, server):
        self.folder, self.server, self.processes = folder, server, []

    def start(self, command, last):
        (home := self.folder / f"process{len(self.processes)}").mkdir()
        with (home / "log").open("w") as log:
            self.processes.append(
                subprocess.Popen(
                    [sys.executable, "-m", "dask", *command.split(), last],
                    cwd=home, env=os.environ | s3_variables(self.server), stdout=log, stderr=log,
                )
            )  # fmt: skip
        return self.processes[-1]

    def start_scheduler(self):
        process = self.start(SCHEDULER, path := self.folder / f"{len(self.processes)}.json")
        for _ in range(1200):
            if path.exists() and path.read_text().strip().endswith("}"):
                return process, json.loads(path.read_text())["address"]
            time.sleep(0.05)
        raise TimeoutError


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "bucket").mkdir()
    with serve(folder) as server:
        made = Cluster(folder, server)
        try:
            made.address = made.start_scheduler()[1]
            made.start(WORKER, made.address)
            yield made
        finally:
            for process in made.processes:
                process.kill()
                process.wait()


def here_and_there(cluster, tmp_path, imagery, **options):
    run_survey(imagery, tmp_path / "here", **options)
    run_survey(imagery, tmp_path / "there", scheduler=cluster.address, **options)
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_hundreds_of_files_give_the_trees_of_one(cluster, tmp_path):
    pixels = draw_forest(1280, 60, 3)[0]
    for y, x in np.ndindex(16, 16):
        part = pixels[80 * y : 80 * y + 80, 80 * x : 80 * x + 80]
        write(cluster.folder / f"bucket/part{y}_{x}.tif", part, placed(0.2, 80 * x, 80 * y))
    parts = [f"http://{cluster.server.host}/bucket/part{y}_{x}.tif" for y, x in np.ndindex(16, 16)]
    whole = run_survey(write(tmp_path / "whole.tif", pixels, placed(0.2)), tmp_path / "here")
    run_survey(parts, tmp_path / "there", scheduler=cluster.address)
    assert whole.trees > 10
    assert (tmp_path / "there/trees.csv").read_text() == (tmp_path / "here/trees.csv").read_text()


def test_another_tool_s_model_runs_on_the_workers(cluster, tmp_path):
    forest = write(tmp_path / "forest.tif", discs(400, 300, [(96, 96), (300, 200)]), placed(0.2))
    options = {"model": disc_finder(tmp_path / "best.onnx"), "model_resolution": 0.2}
    assert run_survey(forest, tmp_path / "here", **options).trees == 2
    run_survey(forest, tmp_path / "there", scheduler=cluster.address, **options)
    assert (tmp_path / "there/trees.csv").read_text() == (tmp_path / "here/trees.csv").read_text()


def test_many_remote_files_survive_a_killed_worker(cluster, tmp_path, monkeypatch):
    for name, value in s3_variables(cluster.server).items():
        monkeypatch.setenv(name, value)
    pixels, files, addresses = np.tile(STRIP, (1, 3, 1)), [], []
    for number, x in enumerate(range(0, pixels.shape[1], 768)):
        path = cluster.folder / f"bucket/{number}.tif"
        files.append(write(path, pixels[:, x : x + 768], placed(0.2, x), driver="COG"))
        web = f"http://{cluster.server.host}/bucket/{path.name}?sig=s3cret"
        addresses.append(web if number % 2 else f"s3://bucket/{path.name}")
    victim, held = cluster.start(WORKER, cluster.address), []
    run_survey(files, tmp_path / "here")
    with distributed.Client(cluster.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        (own,) = (name for name, pid in client.run(os.getpid).items() if pid == victim.pid)

        def kill(label, done, total):
            if label == "Surveying" and not held and (tasks := client.processing()[own]):
                victim.kill()
                held.extend(tasks)

        run_survey(addresses, tmp_path / "there", scheduler=cluster.address, progress=kill)
    assert held
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
    assert not any("s3cret" in log.read_text() for log in cluster.folder.glob("*/log"))


@pytest.mark.parametrize("kind", ["masks", "chips"])
def test_workers_need_no_model_and_no_working_folder(cluster, tmp_path, monkeypatch, kind):
    job_of(kind, tmp_path)
    monkeypatch.chdir(tmp_path)
    here_and_there(cluster, tmp_path, "a.tif", model="m")


def test_workers_describe_a_product_themselves(cluster, tmp_path):
    product = scene_products.landsat(tmp_path)
    colours = {"bright": (200, 200, 200), "dark": (60, 60, 60)}
    model = toy_model(tmp_path / "m", "classify", colours, chip=4, resolution=30.0)
    run_survey(product, tmp_path / "here", model=model)
    with open_mosaic([product]) as mosaic:
        ours = Path(mosaic.rasters[0].source)
    real = run._on_cluster

    def without_our_files(*arguments):
        away = ours.replace(f"{ours}.away")
        try:
            yield from real(*arguments)
        finally:
            away.replace(ours)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "_on_cluster", without_our_files)
        run_survey(product, tmp_path / "there", model=model, scheduler=cluster.address)
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_damage_is_reported_from_workers(cluster, tmp_path):
    spoil(path := strip(tmp_path / "a.tif"), (3, 0))
    here_and_there(cluster, tmp_path, path)
    assert contents(tmp_path / "there")["unreadable"]["hectares"] == pytest.approx(0.2621)


def test_a_survey_resumes_on_the_cluster_or_off_it(cluster, tmp_path):
    path, out = strip(tmp_path / "a.tif"), tmp_path / "out"
    run_survey(path, tmp_path / "whole")
    stop_after(2, "Surveying", path, out, scheduler=cluster.address)
    stop_after(4, "Surveying", path, out)
    assert "Resumed: 4" in run_survey(path, out, scheduler=cluster.address).notes[0]
    assert contents(out) == contents(tmp_path / "whole")


def test_a_worker_without_the_file_says_so(cluster, tmp_path, monkeypatch):
    path, real = strip(tmp_path / "a.tif"), run._on_cluster

    def unshared(*arguments):
        path.unlink()
        return real(*arguments)

    monkeypatch.setattr(run, "_on_cluster", unshared)
    with pytest.raises(WiltwatchError, match=r"a\.tif is missing or different there"):
        run_survey(path, tmp_path / "out", scheduler=cluster.address)


def test_a_dead_scheduler_is_a_plain_error(cluster, tmp_path):
    scheduler, address = cluster.start_scheduler()
    path = strip(tmp_path / "a.tif")

    def kill(label, done, total):
        assert label == "Waiting for workers"
        scheduler.kill()

    with pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "1s"}):
        with pytest.raises(WiltwatchError, match="The cluster failed"):
            run_survey(path, tmp_path / "out", scheduler=address, progress=kill)
        with pytest.raises(WiltwatchError, match="No Dask scheduler answers"):
            run_survey(path, tmp_path / "out", scheduler=address)


def test_a_missing_extra_gives_its_command(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "find_spec", lambda name: None)
    with pytest.raises(WiltwatchError, match=r"pip install .*\[cluster\]"):
        run_survey("a.tif", tmp_path / "out", scheduler=cluster.address)
