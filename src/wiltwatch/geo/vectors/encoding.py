"""Find the encoding of a Shapefile's text."""

import re
import zipfile
from pathlib import Path

from wiltwatch.core.encodings import encoding_of

_SAMPLE_BYTES = 4 * 2**20
_CODE_PAGE_AT = 29
_NO_CODE_PAGE = (0x00, 0x57)
"""The second means "that of this computer", and GDAL writes it whatever the text is."""
_FIRST_RECORD_AT = slice(8, 10)


def shapefile_encoding(path: Path) -> tuple[str | None, bool]:
    """Return the encoding to read a Shapefile or a zipped one in, and whether it is a guess.

    It is None where GDAL can tell, from a .cpg file or from the code page in the table's header.
    """
    table = _table_without_cpg(path)
    # The header's numbers are not text, and runs of padding would outweigh the words.
    records = table[int.from_bytes(table[_FIRST_RECORD_AT], "little") :]
    words = [word for word in re.split(rb"[\x00-\x20]+", records) if not word.isascii()]
    names = (
        table[at : at + 11].partition(b"\0")[0]
        for at in range(32, len(table) - len(records) - 1, 32)
    )
    sample = b" ".join(
        [*(name for name in names if not name.isascii()), *words[:-1][:2000], *words[-1:]]
    )
    if not sample:
        return None, False
    encoding = encoding_of(sample).upper()
    if encoding == "UTF-8":  # no other text is valid UTF-8 by chance
        return encoding, False
    return (encoding, True) if table[_CODE_PAGE_AT] in _NO_CODE_PAGE else (None, False)


def _table_without_cpg(path: Path) -> bytes:
    """Return the start of a Shapefile's .dbf file, or nothing if it has a .cpg file too."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = {Path(name).suffix.lower(): name for name in archive.namelist()[::-1]}
            if ".cpg" in members or ".dbf" not in members:
                return b""
            with archive.open(members[".dbf"]) as member:
                return member.read(_SAMPLE_BYTES)
    beside = [end for end in (".cpg", ".CPG", ".dbf", ".DBF") if path.with_suffix(end).is_file()]
    if path.suffix.lower() != ".shp" or not beside or beside[0].lower() == ".cpg":
        return b""
    with path.with_suffix(beside[0]).open("rb") as file:
        return file.read(_SAMPLE_BYTES)
