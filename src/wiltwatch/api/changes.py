"""Compare two surveys of one place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from wiltwatch.api._steps.views import write_views
from wiltwatch.core.files import require_new_folder, staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.changes.merge import Merged, into_crs_of, merge
from wiltwatch.field.spread import ChangeSummary, change_summary, write_spread
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import SURVEY_FILE, Areas, Picture
from wiltwatch.store.survey import Survey, open_survey
from wiltwatch.survey.common.imagery_links import records_from

MAX_SHIFT = 200
_PICTURES_AT_ONCE = 2000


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
        _check(before, after)
        progress("Matching the trees", 0, 3)
        merged = merge(before, after, max_shift, shift, stages)
        notes = merged.notes + _warnings(before, after, merged)
        with staged_folder(folder) as staged:
            progress("Writing the survey", 1, 3)
            create_survey(
                staged / SURVEY_FILE,
                merged.detections,
                after.coverage(),
                {},
                _settings(before, after, merged, folder),
                merged.events,
                merged.measures,
            )
            progress("Writing the report", 2, 3)
            with open_survey(staged) as result:
                _carry_over(before, after, result, merged)
                write_views(result, staged, folder.resolve().name)
                write_spread(staged / "spread.csv", result, trees := result.trees())
                summary = change_summary(result, trees)
    assert summary
    return SurveyChanges(folder, summary, notes)


def _check(old: Survey, new: Survey) -> None:
    if old.path.samefile(new.path):
        raise WiltwatchError(f"{old.path} was given twice. Give the old survey, then the new one.")
    if old.of_patches != new.of_patches:
        raise WiltwatchError(
            f"Of {old.path} and {new.path}, one lists trees and the other patches. Give two "
            "surveys of one kind."
        )
    if "changes" in new.settings:
        raise WiltwatchError(
            f"{new.path} is already a comparison. Give it first, as the old survey, and then the "
            "survey of the next flight."
        )


def _warnings(old: Survey, new: Survey, merged: Merged) -> list[str]:
    notes = []
    if not (merged.alignment.aligned or new.of_patches):
        notes.append(
            "The surveys share too few trees to measure how far the flights are apart, so no "
            "shift was made. If they are over 5 m apart, give --shift or a larger --max-shift."
        )
    if len({(s.settings.get("model") or {}).get("sha256") for s in (old, new)}) > 1:
        notes.append("Different models made the two surveys, which may explain some changes.")
    if old.threshold() != new.threshold():
        notes.append(
            f"The thresholds differ ({old.threshold():g} and {new.threshold():g}), which may "
            "explain some changes."
        )
    return notes


def _settings(old: Survey, new: Survey, merged: Merged, folder: Path) -> dict[str, Any]:
    return new.settings.stored | {
        "threshold": new.threshold(),
        "imagery": records_from(new, folder),
        "rasters": [],
        "last_id": merged.last_id,
        "changes": {
            "old": old.name,
            "new": new.name,
            "shift_m": np.round(merged.alignment.overall, 2).tolist(),
            "aligned": merged.alignment.aligned,
        },
    }


def _carry_over(old: Survey, new: Survey, result: Survey, merged: Merged) -> None:
    """Keep the areas and pictures. A tree that the new flight lacks keeps its old picture."""
    if areas := new.areas():
        result.set_areas(areas)
    elif areas := old.areas():
        result.set_areas(Areas(areas.names, into_crs_of(new, old, areas.outlines)))
    keys = sorted(merged.ids, key=merged.ids.__getitem__)
    result.add_pictures(
        (merged.ids[key], picture)
        for start in range(0, len(keys), _PICTURES_AT_ONCE)
        for key, picture in new.pictures(keys[start : start + _PICTURES_AT_ONCE]).items()
    )
    lost = [e.tree for e in merged.events if e.kind == "change" and e.tree and e.outline]
    pictures = old.pictures(lost)
    frames = shapely.box(*np.reshape([p.bounds for p in pictures.values()], (-1, 4)).T)
    bounds = shapely.bounds(into_crs_of(new, old, frames)) + merged.alignment.overall * 2
    result.add_pictures(
        (key, Picture(picture.jpeg, tuple(frame)))
        for (key, picture), frame in zip(pictures.items(), bounds.tolist(), strict=True)
    )
