"""A first survey, of a forest that is drawn on the spot."""

from itertools import count
from pathlib import Path

from wiltwatch.api._steps.new_survey import SurveySummary
from wiltwatch.api.survey import run_survey
from wiltwatch.core.files import staged_folder
from wiltwatch.core.progress import Progress, silent
from wiltwatch.imagery.synthetic.forest import draw_forest, write_forest

FOLDER = "wiltwatch-demo"
SICK_TREES = 25


def run_demo(output: str | Path | None = None, *, progress: Progress = silent) -> SurveySummary:
    """Draw forest.tif, with `SICK_TREES` discoloured crowns, and survey it beside the drawing.

    Args:
        output: A new folder; by default `wiltwatch-demo`, numbered if that is taken.
        progress: Told of each window.
    """
    names = (Path(f"{FOLDER}-{n}" if n > 1 else FOLDER) for n in count(1))
    folder = Path(output) if output else next(name for name in names if not name.exists())
    with staged_folder(folder) as staged:
        write_forest(staged / "forest.tif", draw_forest(1536, SICK_TREES)[0])
    return run_survey(folder / "forest.tif", folder, progress=progress)
