"""`wiltwatch import`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from wiltwatch.cli.shared import JsonFlag, SurveyFolder, print_json, print_notes, progress_bar
from wiltwatch.errors import WiltwatchError

if TYPE_CHECKING:
    from wiltwatch.api.results import ImportSummary

_CHANGES_SHOWN = 30


def import_(
    folder: SurveyFolder,
    file: Annotated[Path, Argument(help="The crews' or the laboratory's xlsx, CSV or GPX file.")],
    result: Annotated[
        str | None, Option(metavar="WORD", help="The result of rows that state none, as in felled.")
    ] = None,
    within: Annotated[
        float, Option(metavar="METRES", help="How far a position may be from its tree.")
    ] = 15,
    gcj02: Annotated[
        bool, Option("--gcj02", help="Positions are GCJ-02, from a Chinese phone map.")
    ] = False,
    grid: Annotated[
        str | None, Option(metavar="CRS", help="Of east and north columns, as in cgcs2000.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of a CSV file, if it is detected wrongly.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check, but record nothing.")] = False,
    undo: Annotated[bool, Option("--undo", help="Take back the last import of this file.")] = False,
    json: JsonFlag = False,
) -> None:
    """Take back what the crews and the laboratory found.

    Each row needs an id or a position, and a result: found, not found, sampled, felled,
    positive, negative or extra. If any row cannot be placed, nothing is recorded.

    FILE may be the survey's own trees.csv or survey.gpkg, to record the edits made to it.

    \b
    Example:
      wiltwatch import out pack/trees.xlsx
    """
    from wiltwatch.api.results import import_results, undo_import

    if undo:
        if dry_run:
            raise WiltwatchError("--undo has no dry run. Leave out one of the two.")
        summary = undo_import(folder, file)
        if json:
            changed = [asdict(change) for change in summary.changed]
            print_json({"undone": file.name, "changed": changed, "notes": summary.notes})
        else:
            print_notes(summary.notes)
            print(f"Took back {file.name}.")
            _print_changes(summary)
        return
    with progress_bar() as progress:
        summary = import_results(
            folder,
            file,
            result=result,
            within=within,
            gcj02=gcj02,
            grid=grid,
            encoding=encoding,
            dry_run=dry_run,
            progress=progress,
        )
    if json:
        print_json(asdict(summary))
        return
    print_notes(summary.notes)
    print(
        f"{summary.rows:,} rows with a result ({summary.by_position:,} placed by position), "
        f"{summary.without_result:,} without"
    )
    for state, count in summary.recorded.items():
        print(f"  {state}: {count:,}")
    if summary.already_recorded:
        print(f"  already recorded: {summary.already_recorded:,}")
    _print_changes(summary)
    if dry_run:
        print("This was a dry run: nothing was recorded.")


def _print_changes(summary: "ImportSummary") -> None:
    print(
        f"Trees that changed: {len(summary.changed):,}" if summary.changed else "No tree changed."
    )
    for change in summary.changed[:_CHANGES_SHOWN]:
        print(f"  T{change.id}: {change.before} -> {change.after}")
    if more := len(summary.changed[_CHANGES_SHOWN:]):
        print(f"  and {more:,} more, which --json lists")
