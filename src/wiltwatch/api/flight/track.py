"""A flight's track, from the subtitles of its video."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wiltwatch.core.files import require_new_file, staged_file
from wiltwatch.core.tables import write_csv
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.video.srt import COLUMNS, read_srt


@dataclass(frozen=True)
class TrackSummary:
    """What `write_track` wrote."""

    output: Path
    positions: int
    left_out: int
    """Cues without a position."""
    seconds: float
    recorded: list[str]
    """The columns that are not empty."""
    notes: list[str]


def write_track(srt: str | Path, output: str | Path, *, overwrite: bool = False) -> TrackSummary:
    """Turn a DJI .SRT file into a CSV file with a row for each cue that has a position.

    Args:
        srt: The subtitles that the aircraft wrote beside a video.
        output: The CSV file to write.
        overwrite: Replace `output` if it exists.
    """
    srt, output = Path(srt), Path(output)
    route = read_srt(srt)
    require_new_file(output, overwrite, [srt])
    fixed = np.flatnonzero(np.isfinite(route.columns["lon"]))
    if not len(fixed):
        raise WiltwatchError(
            f"{srt} records no position: the aircraft had no satellite fix, or does not write one "
            "in its subtitles. Use its flight log instead."
        )
    table = np.column_stack([route.times, *(route.columns[name] for name in COLUMNS)]).round(8)
    rows = (
        [*(cell if cell == cell else "" for cell in table[row].tolist()), route.clock[row]]
        for row in fixed
    )
    with staged_file(output) as staged:
        write_csv(staged, ("seconds", *COLUMNS, "clock"), rows)
    recorded = [name for name in COLUMNS if route.has(name)]
    if any(route.clock):
        recorded.append("clock")
    seconds = round(float(np.ptp(route.times[fixed])), 3)
    left_out = len(route.times) - len(fixed)
    return TrackSummary(output, len(fixed), left_out, seconds, recorded, route.notes)
