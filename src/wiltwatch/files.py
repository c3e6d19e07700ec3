"""Outputs that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wiltwatch.errors import WiltwatchError


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    if path.is_dir():
        raise WiltwatchError(f"{path} is a folder. Give the name of a file to write.")
    with _scratch_beside(path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `path` only if the block succeeds."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise WiltwatchError(f"{path} already exists. Choose a new folder, or remove this one.")
    with _scratch_beside(path.resolve()) as scratch:
        yield scratch
        if path.exists():  # it may be a shell's working folder, so it must stay the same folder
            for child in scratch.iterdir():
                child.replace(path / child.name)
        else:
            scratch.replace(path)


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    scratch = path.parent / f".partial-{os.urandom(6).hex()}"
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
