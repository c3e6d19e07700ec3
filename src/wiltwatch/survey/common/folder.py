"""A survey's output folder: who may write there, and what may be replaced."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from rasterio.crs import CRS

from wiltwatch.core.files import clear_staging, file_digest, locked, move_files, staging, stamp
from wiltwatch.core.locks import Lock
from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError
from wiltwatch.geo.crs import WGS84
from wiltwatch.store.records import (
    CLASS_RASTER,
    PROBABILITY_RASTER,
    REPORT,
    SURVEY_FILE,
    TREES_CSV,
    VERDICTS_CSV,
)
from wiltwatch.store.survey import Survey, open_survey
from wiltwatch.store.views import is_own_type_list, own_values, refuse_edits, table_paths
from wiltwatch.store.written import is_unchanged_report, recall, remember
from wiltwatch.survey.common.resume import JOURNAL, ResumeLog, open_journal

LOCK, MOVING = ".survey.lock", ".moving-survey"
PHOTOS_CSV = "photos.csv"
_RASTERS = (CLASS_RASTER, PROBABILITY_RASTER)
_FURTHER_FILES = "further files"
_SIDE_FILES = (".csvt", ".prj")


class _Moving(msgspec.Struct):
    """Written before a survey's files move, so that a run killed among them can be repeated."""

    job: str = ""
    names: list[str] = []
    survey: tuple[int, ...] = ()
    """The new survey file's size and time."""


@contextmanager
def staged_survey(folder: Path, overwrite: bool, job: bytes = b"") -> Iterator[Path]:
    """Yield a hidden folder to write in, unless that would lose anything in `folder`."""
    with locked(folder / LOCK) as state:
        if state is Lock.BUSY:
            raise WiltwatchError(
                f"Another survey is being written in {folder}. Wait for it, or choose another "
                "folder."
            )
        check_output(folder, overwrite, job)
        clear_staging(folder)
        with staging(folder) as staged:
            yield staged
            _move_in(staged, folder, overwrite, job)


@contextmanager
def resumable_survey(folder: Path, overwrite: bool, job: bytes) -> Iterator[tuple[Path, ResumeLog]]:
    """Yield a staging folder, and the resume log, which is kept until the survey is in place."""
    with (
        staged_survey(folder, overwrite, job) as staged,
        open_journal(folder / JOURNAL, job) as journal,
    ):
        yield staged, journal


def resume_remarks(journal: ResumeLog) -> list[str]:
    """Return what to tell of an earlier run. It is not stored, since it changes no result."""
    if journal.reused:
        return [f"Resumed: {journal.reused:,} pieces of work were already done."]
    changed = "An unfinished survey here had other imagery, model or options, so this began anew."
    return [changed] if journal.had_work else []


def check_output(folder: Path, overwrite: bool, job: bytes | None = None) -> None:
    """Refuse a folder in which a new survey would erase something. `job` is given once known."""
    path, moving = folder / SURVEY_FILE, _moving(folder)
    if path.exists():
        ours = moving.survey == stamp(path)[:2] and (job is None or job.hex() == moving.job != "")
        if not (overwrite or ours):
            raise WiltwatchError(
                f"{folder} already holds a survey. Choose another folder, or add --overwrite."
            )
        with open_survey(path) as survey:
            _refuse_work(survey, check_views=not moving.names)
    check_files(folder, [*_with_side_files(TREES_CSV), REPORT])
    # SQLite would apply such a log to the new file.
    if path.with_name(f"{SURVEY_FILE}-wal").exists():
        raise WiltwatchError(
            f"{path} is open in another program, as {SURVEY_FILE}-wal shows. Close it there first."
        )


def check_further_files(folder: Path) -> None:
    """Refuse a folder in which a mask or chip survey would replace a file of the user's."""
    check_files(folder, [*_RASTERS, *_with_side_files(VERDICTS_CSV)])


def check_files(folder: Path, names: list[str]) -> None:
    """Refuse a folder in which any of these files is not as a survey wrote it."""
    present = [name for name in names if (folder / name).exists()]
    for name in set(names) & {"trees.prj", "verdicts.prj"}:
        if (shapefile := (folder / name).with_suffix(".shp")).exists():
            raise WiltwatchError(
                f"The survey would write {folder / name}, from which {shapefile.name} takes its "
                "coordinate system. Choose another folder, or move the Shapefile."
            )
    ours = _own_files(folder) if present else []
    if others := [name for name in present if name not in ours]:
        raise WiltwatchError(
            f"The survey would replace {folder / others[0]}, which is not as a survey wrote it. "
            "Choose another folder, or move the file."
        )


def remove_survey(folder: Path) -> None:
    """Remove the survey in a folder that `check_output` has passed, and no file of the user's."""
    for name in (*_own_files(folder), SURVEY_FILE):
        (folder / name).unlink(missing_ok=True)


def _refuse_work(survey: Survey, check_views: bool) -> None:
    """Refuse to replace a survey that holds anything that a person has added."""
    lost = ""
    if survey.has_decisions():
        lost = "reviews or field results"
    elif own := survey.own_layers():
        lost = f"layers or columns that were added in a GIS ({name_some(own)})"
    elif survey.has_edited_areas():
        lost = "areas that were edited in a GIS"
    elif check_views:
        refuse_edits(survey)
        for path in table_paths(survey):
            if own_values(survey, path.name):
                lost = f"the columns that were added to {path.name}"
    if lost:
        raise WiltwatchError(
            f"{survey.path.parent} holds {lost}, which a new survey would erase. Choose another "
            "folder."
        )


def _move_in(staged: Path, folder: Path, overwrite: bool, job: bytes) -> None:
    names = [child.name for child in staged.iterdir()]
    _remember_further_files(staged)
    with ExitStack() as stack:
        # No decision may slip in between the check and the move. Windows sees to that itself.
        if os.name != "nt" and (folder / SURVEY_FILE).exists():
            stack.enter_context(stack.enter_context(open_survey(folder)).frozen())
        check_output(folder, overwrite, job)
        check_files(folder, [name for name in names if name != SURVEY_FILE])
        stale = [name for name in _own_files(folder) if name not in names]
        moving = _Moving(job.hex(), names + stale, stamp(staged / SURVEY_FILE)[:2])
        (staged / MOVING).write_bytes(msgspec.json.encode(moving))
        (staged / MOVING).replace(folder / MOVING)
        move_files(staged, folder, last=SURVEY_FILE)
    for name in (*stale, JOURNAL, MOVING):
        (folder / name).unlink(missing_ok=True)


def _moving(folder: Path) -> _Moving:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / MOVING).read_bytes(), type=_Moving)
    return _Moving()


def _with_side_files(table: str) -> list[str]:
    return [table, *(Path(table).with_suffix(suffix).name for suffix in _SIDE_FILES)]


def _remember_further_files(staged: Path) -> None:
    """Store the checksums of the files that are written only once, such as the rasters."""
    with open_survey(staged) as survey, survey.transaction() as file:
        views = {name for path in table_paths(survey) for name in _with_side_files(path.name)}
        names = {path.name for path in staged.iterdir() if path.is_file()}
        digests = {
            n: file_digest(staged / n) for n in sorted(names - views - {SURVEY_FILE, REPORT})
        }
        remember(file, _FURTHER_FILES, msgspec.json.encode(digests))


def _own_files(folder: Path) -> list[str]:
    """Return the files in a folder that a survey wrote, and that nobody has changed since."""
    names = [name for name in _moving(folder).names if Path(name).name == name != SURVEY_FILE]
    if (folder / REPORT).is_file() and is_unchanged_report(folder / REPORT):
        names.append(REPORT)
    if not (folder / SURVEY_FILE).exists():
        return names
    with open_survey(folder) as survey, survey.reading() as file:
        for path in table_paths(survey):  # `_refuse_work` has looked for edits in these
            names.append(path.name)
            if is_own_type_list(file, path.with_suffix(".csvt")):
                names.append(path.with_suffix(".csvt").name)
            prj, wgs84 = path.with_suffix(".prj"), CRS.from_string(WGS84).to_wkt().encode()
            if (
                prj.is_file()
                and prj.read_bytes() == wgs84
                and not path.with_suffix(".shp").exists()
            ):
                names.append(prj.name)
        if (stored := recall(file, _FURTHER_FILES)) is None:  # wiltwatch 0.2.0 stored no checksums
            names += [name for name in _RASTERS if name in survey.settings.rasters]
            return [*names, PHOTOS_CSV] if survey.settings.photos else names
    digests = msgspec.json.decode(stored, type=dict[str, str])
    present = {path.name for path in folder.iterdir() if path.is_file()} & digests.keys()
    return names + [name for name in present if file_digest(folder / name) == digests[name]]
