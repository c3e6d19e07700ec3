"""A survey's output folder: who may write there, and what may be replaced."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from wiltwatch.core.files import clear_staging, locked, move_files, staging, stamp
from wiltwatch.core.locks import Lock
from wiltwatch.errors import WiltwatchError
from wiltwatch.store.records import (
    CLASS_RASTER,
    PROBABILITY_RASTER,
    SURVEY_FILE,
    TREES_CSV,
    VERDICTS_CSV,
)
from wiltwatch.store.survey import open_survey
from wiltwatch.survey.common.resume import JOURNAL, ResumeLog, open_journal

LOCK, MOVING = ".survey.lock", ".moving-survey"
_RASTERS = (CLASS_RASTER, PROBABILITY_RASTER)
_VERDICTS = tuple(Path(VERDICTS_CSV).with_suffix(end).name for end in (".csv", ".csvt", ".prj"))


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
        try:
            with staging(folder) as staged:
                yield staged
                _move_in(staged, folder, overwrite, job)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise WiltwatchError(
                f"The disk of {folder} has no room ({error.strerror}). Free some, and run the "
                "same command again to go on from here."
            ) from error


@contextmanager
def resumable_survey(folder: Path, overwrite: bool, job: bytes) -> Iterator[tuple[Path, ResumeLog]]:
    """Also yield the journal, which stays in `folder` until the survey is in place."""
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
    return [changed] * journal.had_work


def check_output(folder: Path, overwrite: bool, job: bytes | None = None) -> None:
    """Refuse a folder in which a new survey would erase something. `job` is given once known."""
    path, moving = folder / SURVEY_FILE, _moving(folder)
    if path.exists():
        ours = moving.survey == stamp(path)[:2] and (job is None or job.hex() == moving.job != "")
    else:
        ours = TREES_CSV in moving.names or not (folder / TREES_CSV).exists()
    if not (overwrite or ours):
        raise WiltwatchError(
            f"{folder} already holds a survey. Choose another folder, or add --overwrite."
        )
    if path.exists():
        with open_survey(path) as survey:
            if survey.has_decisions():
                raise WiltwatchError(
                    f"{path} holds reviews or field results, which a new survey would erase. "
                    "Choose another folder."
                )
    # SQLite would apply such a log to the new file.
    if path.with_name(f"{SURVEY_FILE}-wal").exists():
        raise WiltwatchError(
            f"{path} is open in another program, as {SURVEY_FILE}-wal shows. Close it there first."
        )


def check_further_files(folder: Path) -> None:
    """Refuse a folder in which a mask or chip survey would replace a file that is no survey's."""
    ours = _further_files(folder)
    for name in (*_RASTERS, VERDICTS_CSV):
        if (folder / name).exists() and name not in ours:
            raise WiltwatchError(
                f"The survey would replace {folder / name}. Choose another folder, or move it."
            )


def _move_in(staged: Path, folder: Path, overwrite: bool, job: bytes) -> None:
    with ExitStack() as stack:
        # No decision may slip in between the check and the move. Windows sees to that itself.
        if os.name != "nt" and (folder / SURVEY_FILE).exists():
            stack.enter_context(stack.enter_context(open_survey(folder)).frozen())
        check_output(folder, overwrite, job)
        names = [child.name for child in staged.iterdir()]
        stale = [name for name in _further_files(folder) if name not in names]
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


def _further_files(folder: Path) -> list[str]:
    """Return what the survey in `folder` has that a detector's would not replace."""
    names = _moving(folder).names
    if (folder / SURVEY_FILE).exists():
        with open_survey(folder) as survey:
            names += [*survey.settings.get("rasters", []), *_VERDICTS * survey.of_whole_crowns]
    return [name for name in (*_RASTERS, *_VERDICTS) if name in names]
