"""Tell the user what a command took from a folder, and what it left."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from wiltwatch.core.text import name_some

_IMAGERY = frozenset(
    {".tif", ".tiff", ".jp2", ".img", ".vrt", ".ecw", ".sid", ".ntf", ".dng", ".heic"}
    | {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".mp4", ".mov"}
)
_MOST_LISTED = 100_000


def describe_choice(
    inputs: Sequence[Path], taken: Iterable[Path], explained: Iterable[Path] = ()
) -> list[str]:
    """Return a note for each folder among the inputs, unless it was taken whole as one product.

    `explained` are files that were left out for a reason that the user is told elsewhere.
    """
    used, known, notes = set(taken), set(explained), []
    for folder in inputs:
        if folder in used or not folder.is_dir():
            continue
        own = sorted(path for path in used if path.is_relative_to(folder))
        files = islice(_imagery_in(folder, used), _MOST_LISTED)
        left = [path.relative_to(folder) for path in files if path not in known]
        names = [path.relative_to(folder).as_posix() for path in own]
        note = f"From {folder.resolve().name}, took {name_some(names) or 'nothing'}."
        if left:
            note += f" Left {_summarise(left)}. To use any of those, name it instead."
        notes.append(note)
    return notes


def _imagery_in(folder: Path, used: set[Path]) -> Iterator[Path]:
    """Yield the imagery in and below a folder that was not used, but for hidden files."""
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        folders[:] = sorted(f for f in folders if not f.startswith(".") and here / f not in used)
        for path in (here / name for name in sorted(files) if not name.startswith(".")):
            if path.suffix.lower() in _IMAGERY and path not in used:
                yield path


def _summarise(paths: list[Path]) -> str:
    """Name the files at the top of a folder, and count those in each subfolder."""
    below = Counter(path.parts[0] for path in paths if len(path.parts) > 1)
    counted = [f"{count:,} file(s) in {name}/" for name, count in below.most_common()]
    return name_some(counted + [path.name for path in paths if len(path.parts) == 1])
