"""Write a new survey from a job's findings, and summarise it."""

import html
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import shapely

from wiltwatch.api._steps.views import write_views
from wiltwatch.field.sampling.trust import cautions
from wiltwatch.inference.card import Model
from wiltwatch.store.create import create_survey
from wiltwatch.store.records import SURVEY_FILE, Areas
from wiltwatch.store.survey import open_survey
from wiltwatch.survey.common.findings import Findings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from wiltwatch.field.area_file import AreaFile


@dataclass(frozen=True)
class SurveySummary:
    """What `run_survey` found. `open_survey(folder)` gives the trees themselves."""

    folder: Path
    trees: int
    by_class: dict[str, int]
    hectares: float
    """The ground that was searched."""
    threshold: float
    engine: str
    notes: list[str]
    verdicts: dict[str, int] = field(default_factory=dict)
    """Every tree, healthy ones too, where a mask model judged whole crowns."""
    suspect_hectares: float | None = None
    """Set by a chip model, whose `trees` are patches."""
    rasters: list[Path] = field(default_factory=list)
    unreadable_hectares: float = 0.0
    """The ground under damaged blocks of the imagery, which was not searched."""
    unjudged_hectares: float = 0.0
    """The ground that the model cannot judge, such as autumn forest. It was not searched."""
    by_stage: dict[str, int] = field(default_factory=dict)
    """The trees that are fading, red and grey, where the model tells stages."""
    cautions: list[str] = field(default_factory=list)
    """How far the count can be trusted."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the listed trees over the imagery, on these Matplotlib axes or on new ones."""
        with open_survey(self.folder) as survey:
            return survey.plot(ax)

    def _repr_html_(self) -> str:
        lines = [f"{self.folder}: {self.trees:,} listed on {self.hectares:,.2f} ha"]
        lines += [f"{name}: {count:,}" for name, count in (self.by_class | self.by_stage).items()]
        return "<br>".join(map(html.escape, [*lines, *self.cautions, *self.notes]))


def write_survey(
    staged: Path,
    folder: Path,
    found: Findings,
    settings: dict[str, Any],
    areas: Areas | None = None,
    remarks: Sequence[str] = (),
) -> SurveySummary:
    """Write the survey file and its views. `remarks` are told now, but not stored as notes."""
    notes = [*settings.get("notes", []), *found.settings.get("notes", [])]
    settings = {**settings, **found.settings, "notes": notes, "engine": found.engine}
    create_survey(
        staged / SURVEY_FILE,
        found.detections,
        found.coverage,
        found.pictures,
        settings,
        measures=found.measures,
        unjudged=found.unjudged,
    )
    with open_survey(staged) as survey:
        if areas:
            survey.set_areas(areas)
        write_views(survey, staged, folder.resolve().name)
        counts = survey.counts()
        warnings = [caution.en for caution in cautions(survey, counts.to_visit, None)]
        verdicts = Counter(found.measures["verdict"] if survey.of_whole_crowns else ())
        suspect = survey.suspect_hectares() if survey.of_patches else None
    return SurveySummary(
        folder,
        counts.to_visit,
        counts.by_class,
        found.coverage.area / 10_000,
        settings["threshold"],
        found.engine,
        [*notes, *remarks],
        dict(verdicts),
        suspect,
        [folder / name for name in settings.get("rasters", [])],
        settings.get("unreadable", {}).get("hectares", 0.0),
        counts.unjudged_hectares,
        counts.by_stage,
        warnings,
    )


def areas_over(
    areas: "AreaFile | str | Path | None", crs: str, ground: shapely.Geometry
) -> tuple[Areas | None, list[str]]:
    """Read the user's areas, if any, which must meet `ground`; also return remarks on them."""
    if areas is None:
        return None, []
    from wiltwatch.field.area_file import read_areas  # only now, since it loads pyproj

    return read_areas(areas, crs, ground)


def model_settings(model: Model, resolution: float, threshold: float) -> dict[str, Any]:
    """Return which model made a survey, and at what resolution."""
    return {
        "resolution": resolution,
        "threshold": threshold,
        "classes": model.card.classes,
        "look_alikes": model.card.look_alikes,
        "model": {
            "name": model.folder.resolve().name,
            "sha256": model.digest(),
            **({"licence": model.card.outside.licence} if model.card.outside else {}),
            "card": msgspec.to_builtins(model.card),
        },
    }
