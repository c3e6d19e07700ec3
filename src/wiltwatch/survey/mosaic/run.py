"""A model of any kind run over a mosaic, window by window, and the windows' results joined."""

import math
from collections import ChainMap
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from wiltwatch.core.progress import Progress, silent
from wiltwatch.core.spool import Spool
from wiltwatch.core.text import name_some
from wiltwatch.core.threads import cores, in_threads
from wiltwatch.geo.boxes import Window, paste
from wiltwatch.imagery.io.jpeg import to_jpeg
from wiltwatch.imagery.mosaic.damage import Damage, Unusable
from wiltwatch.imagery.mosaic.reader import Mosaic
from wiltwatch.inference.card import Model
from wiltwatch.inference.engine import Engine, NoEngine, open_engine
from wiltwatch.store.records import OVERVIEW, Picture
from wiltwatch.survey.common.findings import Findings
from wiltwatch.survey.common.resume import ResumeLog, decode, key_of
from wiltwatch.survey.common.unjudged import leave_unjudged
from wiltwatch.survey.mosaic.windows import (
    Done,
    Seen,
    WindowPlan,
    WindowResult,
    do_window,
    ground_bounds,
    on_ground,
    overview_shrink,
)

if TYPE_CHECKING:
    from distributed import Client

_NAMED = 5


def run_plan(
    mosaic: Mosaic,
    model: Model | None,
    plan: WindowPlan,
    scratch: Spool,
    progress: Progress = silent,
    journal: ResumeLog | None = None,
    client: "Client | None" = None,
) -> Findings:
    """Work on each window that `journal` lacks, here or on a cluster, and join them all.

    A plan that runs no network has no model.
    """
    if plan.card.spectra:
        plan.card.spectra.check(mosaic.sample(), mosaic.rasters[0].path)
    keys = {w: key_of(w, mosaic.version_under(w)) for w in sorted(plan.windows(mosaic))}
    todo = [window for window, key in keys.items() if journal is None or key not in journal]
    damage, engines = Damage(mosaic.rasters), set[str]()

    def records() -> Iterator[list[Any]]:
        earlier = len(keys) - len(todo)
        if journal is not None:
            journal.reused = earlier
            yield from (journal.get(key) for key in keys.values() if key in journal)
        for count, done in enumerate(work, earlier + 1):
            damage.add(done.lost)
            if journal is not None and not done.lost:  # the disk may have only hiccuped
                journal.put(keys[done.window], done.record)
            progress("Surveying", count, len(keys))
            yield decode(done.record)

    def results() -> Iterator[WindowResult]:
        for engine, *parts in records():
            engines.add(engine)
            if parts:
                found, covered, corner, thumbnail = parts
                yield WindowResult(found, covered, tuple(corner), thumbnail)

    if client and model:
        work = _on_cluster(mosaic, model, plan, todo, len(keys), client, progress)
    else:
        work = _here(mosaic, model, plan, todo, len(keys))
    with closing(work):
        try:
            found = join_windows(mosaic, plan, results(), scratch, progress)
        except Unusable:
            if journal is not None and len(mosaic.rasters) == 1:  # other files' windows still count
                journal.forget()
            raise
    settings = found.settings | _damage_settings(mosaic, damage, found.settings.get("notes", []))
    return replace(found, engine=" and ".join(sorted(engines)), settings=settings)


def _here(
    mosaic: Mosaic, model: Model | None, plan: WindowPlan, windows: list[Window], in_all: int
) -> Generator[Done, None, None]:
    """Survey the windows on every core. The whole job's size picks the engine."""
    if order := mosaic.schedule(windows):
        engine = _warm_engine(mosaic, model, plan, order, in_all) if model else NoEngine()
        yield from in_threads(partial(do_window, mosaic, engine, plan), order)


def _on_cluster(
    mosaic: Mosaic,
    model: Model,
    plan: WindowPlan,
    windows: list[Window],
    in_all: int,
    client: "Client",
    progress: Progress,
) -> Generator[Done, None, None]:
    from wiltwatch.survey.mosaic.cluster import Job, count_threads, neighbours, on_cluster

    if runs := neighbours(mosaic, plan, windows, count_threads(client)):
        waiting = partial(progress, "Waiting for workers", 0, in_all)
        yield from on_cluster(client, Job(mosaic, model, plan, in_all), runs, waiting)


def _damage_settings(mosaic: Mosaic, damage: Damage, notes: list[str]) -> dict[str, Any]:
    lost = {n: share * mosaic.hectares(n) for n, share in sorted(damage.shares.items())}
    if not lost:
        return {}
    names, total = [damage.name(number) for number in lost], round(sum(lost.values()), 4)
    note = (
        f"Damaged blocks, {total:,.4g} ha in all, could not be read and are left out of the "
        f"coverage: {name_some(names, _NAMED)}. Copy or export the imagery again."
    )
    return {"unreadable": {"hectares": total, "files": names}, "notes": [*notes, note]}


def join_windows(
    mosaic: Mosaic,
    plan: WindowPlan,
    results: Iterable[WindowResult | None],
    scratch: Spool,
    progress: Progress = silent,
) -> Findings:
    """Join the results of `survey_window`, which may come in any order. Reads no imagery.

    The engine is left for the caller to name.
    """
    ground: list[WindowResult] = []

    def noted() -> Iterator[WindowResult]:
        for result in filter(None, results):
            ground.append(replace(result, found=None))
            yield result
        if not any(result.covered for result in ground):
            side = plan.card.chip
            chip = f" Or it is under half of one chip, {side} px." if side else ""
            raise Unusable(
                f"{mosaic.rasters[0].path} shows no ground: every pixel is transparent, nodata or "
                f"blank.{chip} Check its alpha band and nodata value, or export it again."
            )

    joined = plan.join(mosaic, noted(), scratch, progress)
    ground.sort(key=lambda result: result.corner)
    covered = [polygon for result in ground for polygon in result.covered]
    coverage = on_ground(mosaic, shapely.simplify(shapely.union_all(covered), 0))
    overview = {OVERVIEW: _overview(mosaic, ground)}
    pictures = ChainMap(overview, joined.pictures)  # type: ignore[arg-type]
    found = Findings(joined.detections, coverage, pictures, "", joined.measures, joined.settings)
    return leave_unjudged(found, joined.doubtful)


def _warm_engine(
    mosaic: Mosaic, model: Model, plan: WindowPlan, windows: list[Window], in_all: int
) -> Engine:
    """Load and compile the network, while the other cores decode the first windows."""
    with ThreadPoolExecutor(max(1, cores() - 1)) as pool:
        for window in windows[: 3 * cores()]:
            pool.submit(mosaic.decode_ahead, window)  # a failure comes again when it is read
        engine = open_engine(model, in_all)
        for _, _, width, height in windows[:1]:
            outside = (-2 * width, -2 * height, width, height)
            pixels, imaged = mosaic.read(*outside)
            plan.look(engine, Seen(outside, pixels, mosaic.view(pixels), imaged))
        pool.shutdown(cancel_futures=True)
    return engine


def _overview(mosaic: Mosaic, results: list[WindowResult]) -> Picture:
    shrink = overview_shrink(mosaic)
    width, height = math.ceil(mosaic.width / shrink), math.ceil(mosaic.height / shrink)
    canvas = np.zeros((height, width, 3), np.uint8)
    for result in results:
        x, y = (at // shrink for at in result.corner)
        paste(canvas, result.thumbnail, x, y)
    return Picture(to_jpeg(canvas), ground_bounds(mosaic, (0, 0, width * shrink, height * shrink)))
