"""Paths as callers give them, and outputs that appear whole or not at all."""

import errno
import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from wiltwatch.core.locks import Lock, try_lock
from wiltwatch.core.sources import Imagery, as_sources, path_of
from wiltwatch.errors import WiltwatchError

_STAGING = ".partial-"
_LONGEST_FOLDER = 180
"""Windows stops at 259 characters by default, and staged files' own names need the rest."""


def as_paths(given: Imagery) -> list[Path]:
    """Return one or several paths, addresses or open rasterio data sets as a list of paths."""
    return [path_of(one) for one in as_sources(given)]


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    if path.is_dir():
        raise WiltwatchError(f"{path} is a folder. Give the name of a file to write.")
    with staged_files(path.parent) as scratch:
        yield scratch / path.name


@contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `path` only if the block succeeds."""
    require_new_folder(path)
    if path.exists():  # it may be a shell's working folder, so it must stay the same folder
        with staged_files(path) as scratch:
            yield scratch
    else:
        with staged_files(path.parent) as scratch:
            (scratch / path.name).mkdir()
            yield scratch / path.name


def require_new_file(path: Path, overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse a file that exists unless it may be replaced, which none of `inputs` may."""
    if not path.exists():
        return
    if any(given and Path(given).exists() and path.samefile(given) for given in inputs):
        raise WiltwatchError(f"{path} is one of the inputs. Choose another name.")
    if not overwrite:
        raise WiltwatchError(f"{path} already exists. Choose another name, or add --overwrite.")


def require_new_folder(path: Path) -> None:
    """Refuse a path that holds anything."""
    if path.is_dir():
        clear_staging(path)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise WiltwatchError(f"{path} already exists. Choose a new folder, or remove this one.")


@contextmanager
def staged_files(folder: Path, last: str = "") -> Iterator[Path]:
    """Yield a hidden folder whose contents move into `folder` only if the block succeeds.

    The file named `last` moves after the others, so that its presence vouches for them.
    """
    with staging(folder) as scratch:
        yield scratch
        move_files(scratch, folder, last)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder in `folder`, which goes afterwards, or at the next run if killed."""
    scratch = folder / f"{_STAGING}{os.urandom(6).hex()}"
    with locked(scratch.with_name(f"{scratch.name}.lock")):
        _clear_once(folder.absolute())
        try:
            scratch.mkdir()
            yield scratch
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise WiltwatchError(
                f"The disk of {folder} has no room ({error.strerror}). Free some, and run the "
                "same command again."
            ) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def locked(path: Path) -> Iterator[Lock]:
    """Try the lock `path`, in a folder that is made for it and goes again if it stays empty."""
    _require_short(path.parent.absolute())
    made = [parent for parent in path.parents if not parent.exists()]
    try:
        with ExitStack() as stack:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                state = stack.enter_context(try_lock(path))
            except OSError as error:
                raise WiltwatchError(
                    f"Nothing can be written in {path.parent} ({error.strerror}). Choose another "
                    "folder."
                ) from error
            yield state
    finally:
        with suppress(OSError):
            for parent in made:
                parent.rmdir()


def _require_short(folder: Path) -> None:
    """Refuse before any work a folder whose files would pass Windows' limit on paths."""
    length = len(str(folder))
    if length > _LONGEST_FOLDER and _STAGING not in str(folder) and not _has_long_paths():
        raise WiltwatchError(
            f"The path of {folder} has {length} characters, which is too long for Windows. Choose "
            f"a folder whose path has at most {_LONGEST_FOLDER}."
        )


def _has_long_paths() -> bool:
    if sys.platform == "win32":
        import winreg

        name = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, name) as key:
            return winreg.QueryValueEx(key, "LongPathsEnabled")[0] == 1
    return sys.platform != "win32"


def move_files(source: Path, folder: Path, last: str = "") -> None:
    """Move everything in `source` to `folder`, and the file named `last` after the others."""
    children = sorted(source.iterdir(), key=lambda child: (child.name == last, child.name))
    # Windows refuses to move an open file even onto itself, which tells before anything changes.
    held = [folder / child.name for child in children if (folder / child.name).is_file()]
    for path in held + children:
        try:
            path.replace(folder / path.name)
        except OSError as error:
            raise WiltwatchError(
                f"{folder / path.name} cannot be replaced ({error.strerror}). Close it in other "
                "programs, or choose another folder."
            ) from error


def clear_staging(folder: Path) -> None:
    """Remove the staging folders whose processes are dead."""
    for name in {path.stem for path in folder.glob(f"{_STAGING}{'[0-9a-f]' * 12}*")}:
        with suppress(OSError), try_lock(folder / f"{name}.lock") as state:
            if state is Lock.HELD:
                shutil.rmtree(folder / name, ignore_errors=True)


_clear_once = lru_cache(256)(clear_staging)  # or writing many files would list them many times


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> tuple[int, ...]:
    """Return a file's size and times, which change when it does; nothing if it is missing."""
    try:
        facts = path.stat()
    except OSError:
        return ()
    return facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
