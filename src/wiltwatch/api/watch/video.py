"""Watch a video file, a camera or a stream."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from wiltwatch.api.watch.mapping import Located, Locator
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.video.frames import Frame, LiveVideo, Notice, VideoFile, open_video
from wiltwatch.imagery.video.srt import srt_beside
from wiltwatch.inference.card import Model, load_model
from wiltwatch.inference.crowns.ground import refusal
from wiltwatch.store.records import SURVEY_FILE
from wiltwatch.survey.common.folder import check_output, remove_survey
from wiltwatch.survey.video.annotated import LIVE_RATE, annotated_video
from wiltwatch.survey.video.event_log import (
    EVENTS,
    VIDEO,
    Event,
    EventLog,
    check_folder,
    remember_outputs,
)
from wiltwatch.survey.video.mapping import VideoMap
from wiltwatch.survey.video.poses import FLATTEST, Aircraft
from wiltwatch.survey.video.run import Watch
from wiltwatch.survey.video.summary import WatchSummary, close_journal, opening, summarise, tally


def watch_video(
    source: str | Path | int,
    output: str | Path,
    *,
    model: Model | str | Path | None = None,
    threshold: float | None = None,
    resolution: float | None = None,
    model_resolution: float | None = None,
    all_ground: bool = False,
    video: bool = False,
    every_frame: bool = False,
    duration: float | None = None,
    log: str | Path | None = None,
    start: str | None = None,
    crs: str | None = None,
    encoding: str | None = None,
    aircraft: Aircraft | None = None,
    use_srt: bool = True,
    overwrite: bool = False,
    stop: threading.Event | None = None,
    progress: Progress = silent,
) -> WatchSummary:
    """Count each plant in a video once, and with a route also say where it is.

    On the main thread, Ctrl-C and SIGTERM end the watch with all its outputs written.

    Args:
        source: A file, a camera's number, or a stream's address.
        output: The folder to write in.
        model: A model, its folder, or a bundled model's name.
        threshold: The least score of a counted plant; by default the model's own.
        resolution: The frames' metres a pixel; by default from the height, or else the model's.
        model_resolution: Metres a pixel of the model's input, as `load_model` takes it.
        all_ground: Also search ground that the model cannot judge, such as autumn forest.
        video: Also write the video with the plants drawn on it.
        every_frame: Run the network on every frame, and not only when the view has changed.
        duration: Stop after so many seconds of video.
        log: A DJI .SRT, or a sheet of times and positions; by default the .SRT beside the video.
        start: The time on the log's clock at which the video starts.
        crs: The coordinate system of the log's x and y, if they are on a map.
        encoding: The log's encoding, such as `gbk`, if it is detected wrongly.
        aircraft: The height, pitch, heading or focal length, if the log's is missing or wrong.
        use_srt: False ignores an .SRT beside the video.
        overwrite: Replace a watch in `output`, unless its survey has been reviewed.
        stop: Set it from any thread to end the watch.
        progress: Told of each frame; the total is 0 for a live source.
    """
    folder, aircraft = Path(output), aircraft or Aircraft()
    chosen = load_model(model, model_resolution=model_resolution)
    chosen = chosen.on_all_ground() if all_ground else chosen
    threshold, stop = chosen.card.threshold_or_own(threshold), stop or threading.Event()
    chosen.check_scale(resolution)
    _check_numbers(aircraft, duration)
    check_folder(folder, overwrite)
    if (folder / SURVEY_FILE).exists() and not (folder / EVENTS).exists():
        raise WiltwatchError(f"{folder} holds a survey of other imagery. Choose another folder.")
    check_output(folder, overwrite)
    watch = Watch(chosen, threshold, every_frame)
    with ExitStack() as stack:
        opened = stack.enter_context(closing(open_video(source)))
        if isinstance(opened, VideoFile):
            if opened.path.resolve() == (folder / VIDEO).resolve():
                raise WiltwatchError(f"{opened.path} would be erased. Choose another folder.")
            log = log or (srt_beside(opened.path) if use_srt else None)
        scaled, options = None if resolution else chosen.card.resolution, (start, crs)
        if not log and (aircraft != Aircraft() or any(options)):
            raise WiltwatchError(
                f"{opened.name} has no .SRT beside it, so there is no route for the options on the "
                "aircraft or the log to apply to. Give --log, or --resolution for the scale alone."
            )
        reading = (*options, encoding)
        locator = Locator(Path(log), opened, aircraft, scaled, reading) if log else None

        def surroundings(frame: Frame) -> tuple[float | None, Event]:
            metres, position = locator.surroundings(frame) if locator else (None, {})
            return resolution or metres, position

        stack.enter_context(_signals_set(stop))
        if (folder / SURVEY_FILE).exists():
            remove_survey(folder)
        journal = watch.journal = stack.enter_context(closing(EventLog(folder)))
        stack.callback(remember_outputs, folder)
        if locator and locator.on_map:
            watch.map = stack.enter_context(closing(VideoMap(folder, threshold, locator.aerial)))
        began = opened.started if isinstance(opened, LiveVideo) else time.time()
        watch.record([opening(opened.name, chosen, threshold, began)])
        show, rate = None, opened.rate if isinstance(opened, VideoFile) else LIVE_RATE
        if video:
            show = stack.enter_context(annotated_video(folder / VIDEO, rate, chosen.card.classes))
        frames = _until(opened, stop, duration or math.inf, watch, progress)
        try:
            watch.run(frames, surroundings, show, live=isinstance(opened, LiveVideo))
        finally:
            watch.finish()
        if isinstance(opened, VideoFile) and (reason := refusal(opened.path, watch.verdicts)):
            raise WiltwatchError(reason)
        done = Located(sorted(journal.plants(), key=lambda plant: plant["id"]))
        if locator:
            engine = watch.engine.name
            done = locator.locate(done.plants, watch.map, folder, chosen, threshold, engine)
        watch.record(done.events)
        summary = summarise(opened.name, watch, threshold, *tally(done.plants))
        notes = [*_remarks(opened, watch, stop.is_set(), duration), *done.notes]
        summary = replace(summary, hectares=done.hectares, notes=notes)
        close_journal(journal, done.plants, summary)
    return summary


def _until(
    video: VideoFile | LiveVideo,
    stop: threading.Event,
    duration: float,
    watch: Watch,
    progress: Progress,
) -> Iterator[Frame | Notice]:
    total = 0
    if isinstance(video, VideoFile):
        total = round(min(video.count, duration * video.rate))
    for item in video:
        late = item.time >= duration if isinstance(item, Frame) else False
        if stop.is_set() or late or (isinstance(video, LiveVideo) and video.elapsed() > duration):
            return
        yield item
        progress(f"Watching: {watch.tracker.counted:,} counted", watch.frames, total)


@contextmanager
def _signals_set(stop: threading.Event) -> Iterator[None]:
    """Turn a signal into a flag, so that it cannot land between a count and its record."""

    def ask(*_: Any) -> None:
        if not stop.is_set():
            stop.set()

    main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, ask) for n in (signal.SIGINT, signal.SIGTERM) if main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def _check_numbers(aircraft: Aircraft, duration: float | None) -> None:
    for option, value, least, most, cure in (
        ("--duration", duration, 1e-3, math.inf, "seconds"),
        ("--height", aircraft.height, 2, 10_000, "metres above the plants, from 2"),
        ("--pitch", aircraft.pitch, -90, -FLATTEST - 5, "-90 for straight down, up to -25"),
        ("--heading", aircraft.heading, -360, 360, "degrees clockwise from north"),
        ("--focal-length", aircraft.focal_length, 8, 2000, "millimetres as on 35 mm film"),
    ):
        if value is not None and not least <= value <= most:
            raise WiltwatchError(f"{option} is {value:g}. Give {cure}.")


def _remarks(
    video: VideoFile | LiveVideo, watch: Watch, stopped: bool, duration: float | None
) -> Iterator[str]:
    if isinstance(video, VideoFile):
        length = min(video.count / video.rate, duration or math.inf)
        if stopped:
            yield f"The watch was stopped {watch.time:,.1f} s into the video."
        elif watch.time < 0.98 * length - 0.5:
            yield f"Only {watch.time:,.1f} s of {length:,.1f} could be read. The file is damaged."
    if watch.unjudged_looks:
        yield (
            f"The model could not judge {watch.unjudged_looks / watch.tracker.looks:.0%} of the "
            "views, and counts nothing in them. It needs true colour, and forest that is not "
            "autumn or leafless. To search them even so, add --all-ground."
        )
    if not watch.tracker.looks:
        yield "No frame showed anything. Check the lens and the light."
