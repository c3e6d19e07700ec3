"""`wiltwatch watch`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from wiltwatch.cli.shared import (
    AllGround,
    JsonFlag,
    ModelOption,
    ModelResolution,
    PictureResolution,
    Threshold,
    print_json,
    print_notes,
    progress_bar,
)
from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from wiltwatch.survey.video.summary import WatchSummary


def _option(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=help)


def watch(
    # A list, or a second address would be quoted, password and all, as an unexpected argument.
    source: Annotated[
        list[str],
        Argument(
            metavar="SOURCE",
            envvar="WILTWATCH_SOURCE",
            help="A video file, a camera's number, or a stream's address.",
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    model: ModelOption = None,
    threshold: Threshold = None,
    all_ground: AllGround = False,
    resolution: PictureResolution = None,
    model_resolution: ModelResolution = None,
    video: Annotated[bool, Option("--video", help="Also write an annotated video.")] = False,
    every_frame: Annotated[
        bool, Option("--every-frame", help="Detect in every frame, even if the view is the same.")
    ] = False,
    duration: Annotated[float | None, _option("SECONDS", "Stop after so much video.")] = None,
    log: Annotated[
        Path | None, _option("FILE", "Times and positions; else the .SRT beside the video.")
    ] = None,
    start: Annotated[
        str | None, _option("TIME", "When the video starts, on the log's clock.")
    ] = None,
    crs: Annotated[
        str | None, Option("--crs", metavar="CRS", help="Of the log's x and y, as in EPSG:4547.")
    ] = None,
    encoding: Annotated[
        str | None, _option("NAME", "The log's, if it is detected wrongly.")
    ] = None,
    height: Annotated[float | None, _option("METRES", "The aircraft's, above the plants.")] = None,
    pitch: Annotated[float | None, _option("DEGREES", "The camera's: -90 looks down.")] = None,
    heading: Annotated[
        float | None, _option("DEGREES", "Where the picture's top faces at first, for a hover.")
    ] = None,
    focal_length: Annotated[
        float | None, _option("MM", "As on 35 mm film; else the recorded one, or 24.")
    ] = None,
    no_map: Annotated[bool, Option("--no-map", help="Ignore an .SRT beside the video.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a watch that nobody has reviewed.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Count each plant or fruit once in a video, and map it if the route is known.

    Ctrl-C ends a watch with everything written.

    \b
    Examples:
      wiltwatch watch DJI_0001.MP4 -o out
      wiltwatch watch rtsp://camera/stream -o out --model tomato --log patrol.csv
    """
    if len(source) > 1:
        raise WiltwatchError("There is more than one source. Give one, in quotes if it has spaces.")
    from wiltwatch.api.watch.video import Aircraft, watch_video

    with progress_bar() as progress:
        summary = watch_video(
            source[0],
            output,
            model=model,
            threshold=threshold,
            resolution=resolution,
            model_resolution=model_resolution,
            all_ground=all_ground,
            video=video,
            every_frame=every_frame,
            duration=duration,
            log=log,
            start=start,
            crs=crs,
            encoding=encoding,
            aircraft=Aircraft(height, pitch, heading, focal_length),
            use_srt=not no_map,
            overwrite=overwrite,
            progress=lambda label, done, total: progress(label, done, total or None),  # type: ignore[arg-type]
        )
    if json:
        print_json(asdict(summary))
    else:
        _print_summary(summary, output, video)


def _print_summary(summary: "WatchSummary", folder: Path, video: bool) -> None:
    print_notes(summary.notes)
    print(
        f"{summary.plants:,} plants in {summary.seconds:,.1f} s of video "
        f"(threshold {summary.threshold:g})"
    )
    for name, count in (*summary.by_class.items(), *summary.by_place.items()):
        print(f"  {name}: {count:,}")
    if summary.dropped or summary.interruptions:
        print(f"Frames dropped: {summary.dropped:,}; interruptions: {summary.interruptions:,}")
    print(f"List of plants:  {folder / 'plants.csv'}")
    print(f"Best pictures:   {folder / 'pictures'}")
    if video and summary.frames:
        print(f"Annotated video: {folder / 'annotated.mp4'}")
    if summary.hectares is not None:
        print(f"Survey report:   {folder / 'report.html'} ({summary.hectares:,.1f} ha)")
