"""What a cluster adds to each task, how the merge grows, and from those a province's survey.

python benchmarks/cluster.py [--trees 5000000] [--write 5000000] [--side 12]
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import shapely
from affine import Affine

from wiltwatch.api._steps.new_survey import model_settings, write_survey
from wiltwatch.core.spool import Spool
from wiltwatch.core.threads import cores
from wiltwatch.imagery.io.jpeg import to_jpeg
from wiltwatch.imagery.mosaic.reader import open_mosaic
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.inference.card import load_model
from wiltwatch.inference.tiling import Tiling
from wiltwatch.survey.common.imagery_links import origin_settings
from wiltwatch.survey.common.resume import open_journal
from wiltwatch.survey.mosaic.boxes import BoxPlan
from wiltwatch.survey.mosaic.run import join_windows, run_plan
from wiltwatch.survey.mosaic.windows import WindowResult, overview_shrink

PROVINCE_KM2, PROVINCE_TREES, METRES, CORE = 10_000, 5_000_000, 0.2, 928
PICTURE_BYTES = 2400
"""About the mean on the pasted test mosaic. The whole run then needs 12 GB of disk."""
PLACE = {"crs": "EPSG:4547", "transform": Affine(METRES, 0, 512_000, 0, -METRES, 3_380_000)}
MODEL = load_model()
PLAN = BoxPlan(MODEL.card, MODEL.card.threshold, Tiling(CORE, CORE, 48))


def raster(path, side, pixels=None):
    """Without pixels the file is sparse, and only lends its grid."""
    options = {"tiled": True, "sparse_ok": True, "compress": "deflate", "zlevel": 1}
    options |= {"blockxsize": 512, "blockysize": 512, "dtype": "uint8", **PLACE}
    with rasterio.open(path, "w", "GTiff", side, side, 3, **options) as file:
        if pixels is not None:
            file.write(pixels.transpose(2, 0, 1))
    return path


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def merge(trees, work, write):
    """Join made-up windows at the province's density. Trees on seams come twice."""
    across = max(1, round((PROVINCE_KM2 * trees / PROVINCE_TREES) ** 0.5 * 1000 / METRES / CORE))
    jpeg, random = to_jpeg(draw_forest(320, 1)[0][:128:2, :128:2]), np.random.default_rng(0)
    jpeg, making = jpeg[:PICTURE_BYTES], np.zeros(2)

    def results(thumbnail):
        nonlocal making
        cells, seam = np.indices((30, 30)).reshape(2, -1).T * 30 + 30.0, np.empty((0, 2))
        for number in range(across**2):
            start = clocks()
            x, y = corner = (number % across * CORE, number // across * CORE)
            count = trees * (number + 1) // across**2 - trees * number // across**2
            own = cells[random.choice(len(cells), count, replace=False)] + corner
            own[:1, 0] = x + CORE - 2
            middles, seam = np.vstack([own, seam]), own[:1]
            squares = np.column_stack([[len(jpeg)] * len(middles), middles - 32, middles * 0 + 64])
            found = (
                np.hstack([middles - 10, middles + 10]), random.uniform(0.5, 1, len(middles)),
                np.zeros(len(middles), int), squares.astype(np.int32), jpeg * len(middles),
            )  # fmt: skip
            result = WindowResult(found, [shapely.box(x, y, x + CORE, y + CORE)], corner, thumbnail)
            making += clocks() - start
            yield result

    path = raster(work / "grid.tif", across * CORE)
    with open_mosaic([path]) as mosaic, closing(Spool(work)) as scratch:
        side = -(-CORE // overview_shrink(mosaic))
        start = clocks()
        found = join_windows(mosaic, PLAN, results(np.zeros((side, side, 3), "B")), scratch)
        figures = {"trees": len(found.detections)}
        figures["merge_s"], figures["merge_cpu_s"] = clocks() - start - making
        figures["merge_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        if write:
            settings = origin_settings(mosaic, work, None, None)
            start = clocks()
            write_survey(work, work, found, settings | model_settings(MODEL, METRES, 0.25))
            figures["write_s"], figures["write_cpu_s"] = clocks() - start
            figures["write_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            figures["file_mb"] = (work / "survey.gpkg").stat().st_size / 1e6
    return figures


def tasks(side, work):
    """Return processor seconds: of a window here, and of what Dask and the client add."""
    import psutil
    from distributed import Client

    from wiltwatch.survey.mosaic.cluster import RUN_SIDE, Job, on_cluster

    forest = np.tile(draw_forest(2 * CORE, 17)[0][::2, ::2], (side, side, 1))
    path, file = raster(work / "forest.tif", side * CORE, forest), work / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    dask, local = [sys.executable, "-m", "dask"], [*local, "--scheduler-file", file]
    commands = [["scheduler", "--port", "0"], ["worker", "--no-nanny", "--local-directory", work]]
    started = [psutil.Popen([*dask, *c, *local], stderr=subprocess.DEVNULL) for c in commands]

    def spent(job):
        def now():
            used = (sum(process.cpu_times()[:2]) for process in started)
            return np.array([time.perf_counter(), time.process_time(), *used])

        before = now()
        job()
        return now() - before

    def survey(name, client):
        with open_journal(work / name, b"") as journal, closing(Spool(work)) as scratch:
            run_plan(mosaic, MODEL, PLAN, scratch, journal=journal, client=client)

    try:
        with Client(scheduler_file=file) as client, open_mosaic([path]) as mosaic:
            client.wait_for_workers(1, timeout=60)
            job, count = Job(mosaic, MODEL, PLAN, 1), 60 * side
            list(on_cluster(client, job, [[]], print))
            empty = spent(lambda: list(on_cluster(client, job, [[]] * count, print))) / count
            survey("warm", None)
            here = spent(lambda: survey("here", None)) / side**2
            there = spent(lambda: survey("there", client)) / side**2
    finally:
        for process in started:
            process.kill()
    print(f"An empty task: {1e3 * empty[0]:.1f} ms of wall time; processor ms on the client, the")
    print(f"  scheduler and the worker: {', '.join(f'{1e3 * s:.1f}' for s in empty[1:])}")
    print(f"A window, on {cores()} cores: {1e3 * here[0]:.1f} ms of wall time without a cluster")
    print(f"  and {1e3 * there[0]:.1f} ms with; processor ms on the client, the scheduler and the")
    print(f"  worker: {', '.join(f'{1e3 * s:.1f}' for s in there[1:])}")
    return there[3], there[1], empty[1:].sum() / RUN_SIDE**2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=PROVINCE_TREES)
    parser.add_argument("--write", type=int, help="the most trees to write; else a fifth of them")
    parser.add_argument("--side", type=int, default=12, help="windows across the real survey")
    parser.add_argument("--one", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    most = options.write or options.trees // 5
    Path("work").mkdir(exist_ok=True)
    with TemporaryDirectory(dir="work") as work:
        if options.one:
            print(json.dumps(merge(options.trees, Path(work), options.trees <= most)))
            return
    rows = []  # first, since a child inherits this process's peak memory
    for trees in (options.trees // 50, options.trees // 5, options.trees):
        command = [sys.executable, __file__, "--one", f"--trees={trees}", f"--write={most}"]
        rows.append(row := json.loads(subprocess.check_output(command)))
        print(", ".join(f"{name} {value:,.{'_s' in name:d}f}" for name, value in row.items()))
    with TemporaryDirectory(dir="work") as work:
        worker, client, overhead = tasks(options.side, Path(work).absolute())
    written = [row for row in rows if "write_s" in row][-1]
    times = PROVINCE_TREES / written["trees"]
    ending = rows[-1]["merge_s"] * PROVINCE_TREES / rows[-1]["trees"] + written["write_s"] * times
    windows = PROVINCE_KM2 * 1e6 / (CORE * METRES) ** 2
    print(f"{PROVINCE_KM2:,} km² at {METRES} m is {windows:,.0f} windows. Scaled from the above:")
    print(f"  {windows * worker / 3600:.1f} core-hours, of which Dask {overhead / worker:.1%}")
    print(f"  {ending / 60:.1f} min to merge and write {PROVINCE_TREES:,} trees")
    for count in (16, 64, 256):
        seconds = windows * max(worker / count, client) + ending
        print(f"  {seconds / 60:.0f} min in all on {count} cores, if the disks keep up")


if __name__ == "__main__":
    main()
