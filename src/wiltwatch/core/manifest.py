"""The checksums of the files that a command wrote in a folder, so that it replaces only those."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from wiltwatch.core.files import file_digest, staged_file
from wiltwatch.errors import WiltwatchError

MANIFEST = ".wiltwatch-files.json"


def remember_files(folder: Path, names: Iterable[str]) -> None:
    """Record the checksums of files that have just been written. Missing ones are passed over."""
    digests = _digests(folder) or {}
    digests |= {name: file_digest(folder / name) for name in names if (folder / name).is_file()}
    with staged_file(folder / MANIFEST) as staged:
        staged.write_bytes(msgspec.json.encode(digests))


def require_unchanged(folder: Path, names: Iterable[str]) -> None:
    """Refuse to replace or remove any of these files that is not as it was written.

    A folder from wiltwatch 0.2.0 or earlier has no checksums, so it cannot be checked.
    """
    if (digests := _digests(folder)) is None:
        return
    for name in names:
        if (path := folder / name).is_file() and file_digest(path) != digests.get(name):
            raise not_ours(path)


def not_ours(path: Path) -> WiltwatchError:
    """Return the error for a file that would be replaced, and that is not as wiltwatch wrote it."""
    return WiltwatchError(
        f"{path} would be replaced, but it is not as wiltwatch wrote it. Rename or move it to keep "
        "it, then run the command again."
    )


def _digests(folder: Path) -> dict[str, str] | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict[str, str])
    return None
