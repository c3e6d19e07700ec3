"""`wiltwatch changes`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wiltwatch.cli.shared import JsonFlag, NewFolder, names, print_json, print_notes, progress_bar
from wiltwatch.core.text import name_some

_IDS_SHOWN = 20


def changes(
    old: Annotated[Path, Argument(help="The earlier survey, or the last comparison.")],
    new: Annotated[Path, Argument(help="The later survey.")],
    output: NewFolder,
    max_shift: Annotated[
        float, Option(metavar="METRES", help="How far apart the flights may be.")
    ] = 20,
    shift: Annotated[
        tuple[float, float] | None,
        Option(metavar="EAST NORTH", help="Metres from the old flight to the new, if known."),
    ] = None,
    stages: Annotated[
        str | None, Option(metavar="CLASSES", help="From first to last, as in early,late,dead.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Compare two surveys: what is new, has progressed or has gone.

    The result is a survey like any other, with the new flight's imagery and the old one's ids
    and results. Carry on with it: review it, export it, and compare it with the next flight.

    \b
    Example:
      wiltwatch changes spring autumn -o autumn-changes
    """
    from wiltwatch.api.changes import compare_surveys
    from wiltwatch.store.survey import open_survey

    with progress_bar() as progress:
        result = compare_surveys(
            old,
            new,
            output,
            max_shift=max_shift,
            shift=shift,
            stages=names(stages) or None,
            progress=progress,
        )
    found = result.changes
    if json:
        print_json({"folder": result.folder, **asdict(found), "notes": result.notes})
        return
    with open_survey(result.folder) as survey:
        unit = "patches" if survey.of_patches else "trees"
    print_notes(result.notes)
    if found.aligned:
        print(
            "The new flight lies {:.1f} m east and {:.1f} m north of the old.".format(
                *found.shift_m
            )
        )
    for state, count in found.counts.items():
        print(f"  {state}: {count:,}")
    if found.first_flown:
        print(f"{found.first_flown:,} of the new {unit} are on ground that was not flown before.")
    for ids, label in (
        (found.still_standing, "Recorded as felled, but still standing"),
        (found.seen_again, "Recorded as not found, but seen again"),
        (found.missed, "Confirmed by a person and missed by the model, so still listed"),
    ):
        if ids:
            print(f"{label} ({len(ids):,}): {name_some(ids, _IDS_SHOWN)}")
    if spread := found.spread:
        print(
            f"Half of the new {unit} are within {spread.median_m:,.0f} m of an earlier one; the "
            f"farthest is {spread.farthest_m:,.0f} m away."
        )
    print(f"Report, with a map of the spread: {result.folder / 'report.html'}")
