"""Paths as callers give them, and outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from wiltwatch.errors import WiltwatchError


def as_paths(given: str | Path | Sequence[str | Path]) -> list[Path]:
    """Return one path, or several, as a list."""
    return [Path(path) for path in ([given] if isinstance(given, str | Path) else given)]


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


def require_new_folder(path: Path) -> None:
    """Refuse a path that holds anything."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise WiltwatchError(f"{path} already exists. Choose a new folder, or remove this one.")


@contextmanager
def staged_files(folder: Path, last: str = "") -> Iterator[Path]:
    """Yield a hidden folder whose contents move into `folder` only if the block succeeds.

    The file named `last` moves after the others, so that its presence vouches for them.
    """
    made = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    scratch = folder / f".partial-{os.urandom(6).hex()}"
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise WiltwatchError(
            f"Nothing can be written in {folder} ({error.strerror}). Choose another folder."
        ) from error
    try:
        yield scratch
        for child in sorted(scratch.iterdir(), key=lambda child: child.name == last):
            try:
                child.replace(folder / child.name)
            except OSError as error:
                raise WiltwatchError(
                    f"{folder / child.name} cannot be replaced ({error.strerror}). Close it in "
                    "other programs, or choose another folder."
                ) from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):  # only folders that stayed empty go
            for parent in made:
                parent.rmdir()
