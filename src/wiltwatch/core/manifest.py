"""The checksums of the files that a command wrote in a folder, so that it replaces only those."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from wiltwatch.core.files import file_digest, staged_file
from wiltwatch.core.text import name_some
from wiltwatch.errors import WiltwatchError

MANIFEST = ".wiltwatch-files.json"


def remember_files(folder: Path, names: Iterable[str]) -> None:
    """Record the checksums of files that have just been written. Missing ones are passed over."""
    digests = _digests(folder)
    digests |= {name: file_digest(folder / name) for name in names if (folder / name).is_file()}
    with staged_file(folder / MANIFEST) as staged:
        staged.write_bytes(msgspec.json.encode(digests))


def require_unchanged(folder: Path, names: Iterable[str]) -> None:
    """Refuse to replace or remove any of these files that is not as it was written."""
    digests = _digests(folder)
    present = (name for name in names if (folder / name).is_file())
    if changed := [name for name in present if file_digest(folder / name) != digests.get(name)]:
        raise not_ours(*(folder / name for name in changed))


def not_ours(*paths: Path) -> WiltwatchError:
    """Return the error for files that would be replaced, and are not as wiltwatch wrote them."""
    return WiltwatchError(
        f"{name_some(paths)} would be replaced, but may hold your own work. Rename or move what "
        "you want to keep and delete the rest, then run the command again."
    )


def _digests(folder: Path) -> dict[str, str]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict[str, str])
    return {}
