"""`wiltwatch flight track`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wiltwatch.cli.shared import JsonFlag, Overwrite, print_json, print_notes


def track(
    srt: Annotated[Path, Argument(metavar="FILE.SRT", help="The subtitles of a DJI video.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.csv", help="The file to write.")
    ],
    overwrite: Overwrite = False,
    json: JsonFlag = False,
) -> None:
    """Write a DJI video's track as a table of times, positions and heights.

    \b
    Example:
      wiltwatch flight track DJI_0001.SRT -o track.csv
    """
    from wiltwatch.api.flight.track import write_track

    summary = write_track(srt, output, overwrite=overwrite)
    if json:
        print_json(asdict(summary))
        return
    print_notes(summary.notes)
    print(f"{summary.positions:,} positions over {summary.seconds:,.1f} s in {summary.output}")
    print(f"  recorded: {', '.join(summary.recorded)}")
    if summary.left_out:
        print(f"  left out: {summary.left_out:,} cues without a position")
