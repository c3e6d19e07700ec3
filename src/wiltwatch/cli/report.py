"""`wiltwatch report`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from wiltwatch.cli.shared import JsonFlag, SurveyFolder, print_json


def report(
    folder: SurveyFolder,
    flown: Annotated[
        str | None, Option(metavar="DATE", help="The day of the flight, to print in the report.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Rewrite report.html and trees.csv, and print the sample's accuracy.

    \b
    Examples:
      wiltwatch report out
      wiltwatch report out --flown 2027-09-14
    """
    from wiltwatch.api.report import write_report

    summary = write_report(folder, flown=flown)
    if json:
        print_json(asdict(summary))
        return
    for note in summary.notes:
        print(f"Note: {note}")
    for name, form in (("precision", ".1%"), ("recall", ".1%"), ("count", ",.0f")):
        if figure := summary.accuracy and getattr(summary.accuracy, name):
            value, low, high = (format(part, form) for part in asdict(figure).values())
            print(f"{name.capitalize()}: {value} (95% interval {low} to {high})")
    print(f"Report: {summary.report}")
