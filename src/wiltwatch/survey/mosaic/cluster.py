"""A survey's windows, sent to a Dask cluster in runs of neighbours, and the workers' part."""

import math
import pickle
import queue
import threading
import time
import warnings
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from distributed import Client, Future, KilledWorker
from rasterio.env import Env, set_gdal_config

from wiltwatch import __version__
from wiltwatch.core.files import stamp
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.boxes import Window
from wiltwatch.imagery.mosaic.chunks.decode import GDAL_CACHE_BYTES
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.inference.card import Model, load_model
from wiltwatch.inference.engine import Engine, open_engine
from wiltwatch.survey.common.resume import model_files
from wiltwatch.survey.mosaic.windows import Done, WindowPlan, do_window

RUN_SIDE = 4
"""A task has up to this many windows across and down."""
TASKS_A_THREAD = 3
"""How many are out at once, which bounds the results that wait in any memory."""
WAIT_FOR_WORKERS = 3600
"""Seconds, which allow for a batch system's queue."""
_GO_ON = "Run the same command again to go on from here."

_LOCK = threading.Lock()


class Job:
    """What a worker needs besides the imagery. Its files stay open until Dask drops it."""

    def __init__(self, mosaic: Mosaic, model: Model, plan: WindowPlan, windows: int) -> None:
        self._version, self._windows = __version__, windows
        self._work = pickle.dumps((mosaic, plan))  # so that the scheduler need not unpack them
        self._model = {path.name: path.read_bytes() for path in model_files(model)}
        self._opened: tuple[Mosaic, Engine, WindowPlan] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None}

    def open(self, folder: str) -> tuple[Mosaic, Engine, WindowPlan]:
        """Unpack it in a worker's folder, once for all the worker's threads."""
        if self._version != __version__:
            raise WiltwatchError(
                f"A worker has wiltwatch {__version__}, and this machine {self._version}. Install "
                "the same on all."
            )
        with _LOCK:
            if not self._opened:
                set_gdal_config("GDAL_CACHEMAX", GDAL_CACHE_BYTES)
                mosaic, plan = pickle.loads(self._work)
                room = TemporaryDirectory(dir=folder, ignore_cleanup_errors=True)
                weakref.finalize(self, room.cleanup)
                weakref.finalize(self, mosaic.files.close)
                for name, data in self._model.items():
                    Path(room.name, name).write_bytes(data)
                self._opened = mosaic, open_engine(load_model(room.name), self._windows), plan
            return self._opened


def hold(job: Job) -> Job:
    """Return the job as a task's result, which Dask makes again if its worker dies."""
    return job


def do_run(job: Job, windows: list[Window]) -> list[Done] | str:
    """Survey neighbouring windows on this thread. Return a user's mistake as its message."""
    from distributed import get_worker

    try:
        with Env():
            mosaic, engine, plan = job.open(get_worker().local_directory)
            _check_files(mosaic, windows)
            order = mosaic.schedule(windows)
            order += sorted(set(windows) - set(order))
            return [do_window(mosaic, engine, plan, window) for window in order]
    except WiltwatchError as error:
        return error.args[0]  # as written, since the client knows who will read it


def _check_files(mosaic: Mosaic, windows: list[Window]) -> None:
    """Refuse a worker's copy of the imagery if its size differs from the client's."""
    for number in {number for window in windows for number in mosaic.under(window)}:
        for part in mosaic.rasters[number].parts or [mosaic.rasters[number]]:
            if part.product or hasattr(part.path, "url"):
                continue
            if stamp(Path(part.source))[:1] != part.version[0][:1]:
                raise WiltwatchError(
                    f"{part.source} is missing or different there. Every worker needs the imagery "
                    "at the same path, as on a shared disk."
                )


@contextmanager
def connect(address: str) -> Iterator[Client]:
    """Connect to a running scheduler. No cluster is ever started here."""
    try:
        if not address.strip():
            raise ValueError("it is empty")
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise WiltwatchError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that "
            "`dask scheduler` printed, such as tcp://10.0.0.5:8786."
        ) from error
    with client:
        yield client


def neighbours(
    mosaic: Mosaic, plan: WindowPlan, windows: Sequence[Window], threads: int
) -> list[list[Window]]:
    """Group windows in squares, or in rows over striped files, so that few blocks are read twice.

    The groups shrink where there would be too few for the threads.
    """
    side = min(max(math.isqrt(len(windows) // (TASKS_A_THREAD * max(threads, 1))), 1), RUN_SIDE)
    striped = mosaic.rasters[0].block[0] >= mosaic.rasters[0].width
    across, down = (side * side, 1) if striped else (side, side)
    runs = defaultdict(list)
    for window in windows:
        x, y = (at + plan.tiling.margin for at in window[:2])
        runs[y // plan.tiling.core_height // down, x // plan.tiling.core_width // across].append(
            window
        )
    return [runs[cell] for cell in sorted(runs)]


def count_threads(client: Client) -> int:
    """Return how many tasks the cluster can run at once just now."""
    return sum(client.nthreads().values())


def on_cluster(
    client: Client, job: Job, runs: list[list[Window]], waiting: Callable[[], None]
) -> Generator[Done, None, None]:
    """Yield every window as it comes. Workers may join and die; `waiting` is told of none."""
    left, out = deque(runs), set[Future]()
    finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the model, once
        held = client.submit(hold, job, pure=False)
    threads, asked, staffed = 0, -math.inf, time.monotonic()
    try:
        while left or out:
            if (now := time.monotonic()) > asked + 1:
                threads, asked = count_threads(client), now
                staffed = now if threads else staffed
                if not threads:
                    waiting()
                if now > staffed + WAIT_FOR_WORKERS:
                    raise WiltwatchError(f"The cluster has no workers. Start some. {_GO_ON}")
            while left and len(out) < TASKS_A_THREAD * threads:
                out.add(task := client.submit(do_run, held, left.popleft(), pure=False))
                task.add_done_callback(finished.put)
            try:
                task = finished.get(timeout=1)
                results = task.result()
            except queue.Empty:
                continue
            out.remove(task)
            task.release()
            if isinstance(results, str):
                raise WiltwatchError(f"On a worker: {results}")
            yield from results
    except KilledWorker as error:
        raise WiltwatchError(
            f"Several workers died on the same windows. Give each more memory. {_GO_ON}"
        ) from error
    except (OSError, CancelledError, ImportError, RuntimeError) as error:
        raise WiltwatchError(
            f"The cluster failed ({error}). Check that its scheduler runs, and that it and every "
            f"worker have this wiltwatch. {_GO_ON}"
        ) from error
