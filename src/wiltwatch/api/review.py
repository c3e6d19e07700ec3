"""Check, correct and add trees in a local web page."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from wiltwatch.api._steps.views import check_views, write_views
from wiltwatch.core.files import as_paths
from wiltwatch.core.progress import Progress, silent
from wiltwatch.datasets.classes import ClassList
from wiltwatch.errors import WiltwatchError
from wiltwatch.store.records import SURVEY_FILE
from wiltwatch.store.survey import open_survey
from wiltwatch.survey.common.folder import check_files, check_output
from wiltwatch.survey.display.board import LABELS_FILE, create_board, plain_pictures, record_in
from wiltwatch.survey.display.board_labels import LABELS_CSV, write_labels_csv
from wiltwatch.survey.display.sources import relink_ground
from wiltwatch.survey.mosaic.blank import create_blank_survey
from wiltwatch.web.review.imagery import PageImagery
from wiltwatch.web.review.server import create_app
from wiltwatch.web.serving import serving

Paths = str | Path | Sequence[str | Path]


@contextmanager
def serve_review(folder: str | Path, *, port: int = 0) -> Iterator[str]:
    """Serve a survey's review page to this computer only, and yield its URL.

    Each decision is stored in survey.gpkg at once. trees.csv and report.html are rewritten when
    the block ends, or labels.csv for plain pictures.

    Args:
        folder: A survey's folder. Without its imagery, the page shows the stored pictures.
        port: By default any free one.
    """
    if (record := record_in(folder)).is_dir() and not (record / SURVEY_FILE).exists():
        raise WiltwatchError(
            f"{record / SURVEY_FILE} does not exist. Give a folder that `wiltwatch survey` wrote. "
            f'To label pictures, run: wiltwatch review labels --imagery "{folder}" --classes NAMES'
        )
    with open_survey(record) as survey:
        for note in [] if survey.settings.pictures else check_views(survey):
            logging.getLogger("wiltwatch").warning("Note: %s", note)
        try:
            with ExitStack() as stack:
                app = create_app(survey, PageImagery(survey, stack))
                yield stack.enter_context(serving(app, port))
        finally:
            if survey.settings.pictures:
                write_labels_csv(survey)
            else:
                write_views(survey, survey.path.parent)


def relink_imagery(folder: str | Path, imagery: Paths) -> None:
    """Record in a survey where its imagery has moved to.

    Args:
        folder: A survey's folder.
        imagery: The rasters that it was made from, or folders that hold them. A survey of
            photos takes their folder. It, or a survey of video, also takes any mosaic of its
            ground, such as that of `flight mosaic`.
    """
    with open_survey(record_in(folder)) as survey:
        relink_ground(survey, as_paths(imagery))


def start_labelling(
    imagery: Paths,
    output: str | Path,
    classes: Sequence[str],
    *,
    bands: Sequence[str] | None = None,
    crs: str | None = None,
    progress: Progress = silent,
) -> None:
    """Make a survey with no trees, so that a mosaic or plain pictures can be labelled by hand.

    Args:
        imagery: Georeferenced rasters, or plain pictures, or folders of either.
        output: A folder that holds no survey.
        classes: The names to label with; the page can add more.
        bands: A name for each band of the rasters, where they name none or name them wrongly.
        crs: The coordinate system of rasters that have none.
        progress: Told of each window.
    """
    folder, names = Path(output), ClassList()
    names.extend(filter(str.strip, [classes] if isinstance(classes, str) else classes))
    if not names.names:
        raise WiltwatchError("Name at least one class, as in --classes red,grey.")
    if (folder / SURVEY_FILE).exists() or (folder / LABELS_FILE).exists():
        raise WiltwatchError(
            f"{folder} already holds a survey. Leave out --classes to go on with it, or choose "
            "another folder."
        )
    paths = as_paths(imagery)
    if not (crs or bands) and (pictures := plain_pictures(paths)):
        check_files(folder, [LABELS_CSV])
        create_board(pictures, folder, names.names, progress)
    else:
        check_output(folder, overwrite=False)
        create_blank_survey(paths, folder, names.names, bands, crs, progress)
