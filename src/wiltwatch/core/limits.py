"""Checks that keep a small file from taking all the time or memory. See docs/limits.md."""

import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO
from xml.parsers import expat

from wiltwatch.errors import WiltwatchError

MAX_DEPTH = 64
MAX_MEMBERS = 100_000
MAX_UNPACKED_MEGABYTES = 2000
MAX_PACKING = 500
"""Deflate reaches 1,000 times, but only on one byte repeated."""
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
"""What reading a broken or locked archive raises."""
_SMALL = 16 * 2**20


def check_size(path: Path, megabytes: int, cure: str) -> None:
    """Refuse a file that is too large."""
    if path.stat().st_size > megabytes * 2**20:
        raise WiltwatchError(f"{path} is over {megabytes:,} MB. {cure}")


def check_archive(path: Path, archive: zipfile.ZipFile) -> None:
    """Refuse a zip file by what its directory says that it holds."""
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    most = min(MAX_UNPACKED_MEGABYTES * 2**20, max(_SMALL, MAX_PACKING * path.stat().st_size))
    if len(members) > MAX_MEMBERS or unpacked > most:
        raise WiltwatchError(
            f"{path} is too large unpacked: {unpacked >> 20:,} MB in {len(members):,} file(s). "
            "Save only what is needed, or unpack it first."
        )


def check_xml(path: Path, file: IO[bytes]) -> None:
    """Refuse entities and deep nesting. Other faults are left for the real reader to name."""
    depth = 0

    def start(*_: object) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise WiltwatchError(f"{path} nests more than {MAX_DEPTH} deep. Export it again.")

    def end(_: str) -> None:
        nonlocal depth
        depth -= 1

    def refuse(*_: object) -> None:
        raise WiltwatchError(f"{path} declares an XML entity. Remove it, or export it again.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = refuse
    with suppress(expat.ExpatError, ValueError, LookupError):
        while block := file.read(_SMALL):  # large, as expat starts a cut tag again with each
            parser.Parse(block)
