"""The files that show a survey to people and programs without a GIS."""

from pathlib import Path

from wiltwatch.store.survey import Survey
from wiltwatch.store.views import write_trees_csv


def write_views(survey: Survey, folder: Path) -> None:
    """Bring the views in `folder` up to date with the survey file."""
    write_trees_csv(survey, folder)
