"""Compare two surveys of one place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wiltwatch.api._steps.views import write_views
from wiltwatch.core.files import require_new_folder, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.changes.merge import merge
from wiltwatch.field.changes.write import write_comparison
from wiltwatch.field.spread import ChangeSummary, change_summary
from wiltwatch.store.survey import open_survey
from wiltwatch.store.views import refuse_edits

MAX_SHIFT = 200


@dataclass(frozen=True)
class SurveyChanges:
    """What `compare_surveys` found and where it is."""

    folder: Path
    changes: ChangeSummary
    notes: list[str]


def compare_surveys(
    old: str | Path,
    new: str | Path,
    output: str | Path,
    *,
    max_shift: float = 20,
    shift: tuple[float, float] | None = None,
    stages: Sequence[str] | None = None,
    progress: Progress = silent,
) -> SurveyChanges:
    """Write a survey with the new one's imagery and the old one's ids and results.

    Args:
        old: The earlier survey's folder, which may come from an earlier comparison.
        new: The later survey's folder. Neither is changed.
        output: A new or empty folder.
        max_shift: The most metres by which the flights may be apart, or differ from `shift`.
        shift: Metres east and north from the old flight to the new, if that is known.
        stages: The classes from the earliest stage to the last.
        progress: Told of each step.
    """
    folder = Path(output)
    if not 5 <= max_shift <= MAX_SHIFT:
        raise WiltwatchError(f"--max-shift is {max_shift:g}. Give metres from 5 to {MAX_SHIFT}.")
    if shift and not math.hypot(*shift) <= 10 * MAX_SHIFT:
        raise WiltwatchError(f"--shift is too long. Give metres, up to {10 * MAX_SHIFT:,}.")
    require_new_folder(folder)
    with open_survey(old) as before, open_survey(new) as after, before.snapshot(), after.snapshot():
        notes = refuse_edits(before, reading=True) + refuse_edits(after, reading=True)
        progress("Matching the trees", 0, 3)
        merged = merge(before, after, max_shift, shift, stages)
        with staged_folder(folder) as staged:
            progress("Writing the survey", 1, 3)
            write_comparison(before, after, merged, staged, folder)
            progress("Writing the report", 2, 3)
            with open_survey(staged) as result:
                write_views(result, staged, folder.resolve().name)
                summary = change_summary(result)
    assert summary
    return SurveyChanges(folder, summary, notes + merged.notes)
