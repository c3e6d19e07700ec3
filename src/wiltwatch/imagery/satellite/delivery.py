"""The files of a satellite product, in a folder or an archive.

Files are found by their names, never by what the metadata says, so a product cannot point
anywhere else.
"""

import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

from rasterio.io import DatasetReader

from wiltwatch.core.xml import XmlError, parse_xml
from wiltwatch.errors import WiltwatchError
from wiltwatch.imagery.io.opening import open_raster
from wiltwatch.imagery.satellite.detect import ARCHIVE, KEY_FILES, inner_folders, is_product

MAX_MEMBERS = 5_000
MAX_UNPACKED_BYTES = 20 * 2**30
MAX_TEXT_BYTES = 64 * 2**20
MAX_SIDE = 100_000
_PLAIN = re.compile(r"([^<>\\/.][^<>\\/]*/)*\w[\w.-]*")
_PAN = re.compile(r"(-PAN\d?\.tiff|_B8\.TIF)$", re.I)
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


@contextmanager
def open_image(source: str | Path, driver: str | None = None) -> Iterator[DatasetReader]:
    """Do as `open_raster` does, for an image no larger than any scene."""
    with open_raster(source, driver) as file:
        if max(file.shape) > MAX_SIDE:
            raise WiltwatchError(f"{source} is over {MAX_SIDE:,} pixels a side. Cut it up.")
        yield file


def is_delivered(path: Path) -> bool:
    """Tell whether a path should be read as a product: a folder, an archive or a metadata file."""
    return path.is_dir() or bool(ARCHIVE.fullmatch(path.name)) or is_product(path)


class Delivery:
    """One product's files. What it unpacks or derives lasts as long as it does."""

    def __init__(
        self, path: Path, with_pan: bool = False, key: tuple[str, str] | None = None
    ) -> None:
        """`key` is the maker and the name, where no file of the folder gives them."""
        if not path.exists():
            raise WiltwatchError(f"{path} does not exist. Check the path.")
        self.path, self._archive = path, False
        self._root = path.absolute() if path.is_dir() else path.absolute().parent
        if path.is_file() and ARCHIVE.fullmatch(path.name):
            with self._whole():
                self._members = self._list_archive(with_pan)
        else:
            self._members = self._list_folder()
        keys = [PurePosixPath(path.name)] if _key(path.name) else self._members
        found = {(file.parent, *named) for file in keys if (named := _key(file.name))}
        if not key and len(found) != 1:
            raise WiltwatchError(
                f"{path} holds {len(found)} Gaofen level 1A, Sentinel-2 or Landsat products. Name "
                "one, by its own folder, archive or metadata file."
            )
        self.maker, self.name = key or found.pop()[1:]

    @cached_property
    def scratch(self) -> Path:
        """A temporary folder."""
        self._scratch = TemporaryDirectory(prefix="wiltwatch-", ignore_cleanup_errors=True)
        return Path(self._scratch.name)

    def close(self) -> None:
        """Remove the temporary folder."""
        if "scratch" in vars(self):
            self._scratch.cleanup()

    def find(self, pattern: str) -> PurePosixPath | None:
        """Return the first file whose whole name fits a regular expression, in any letter case."""
        return next(iter(self.find_all(pattern)), None)

    def find_all(self, pattern: str) -> list[PurePosixPath]:
        """Return every file whose whole name fits a regular expression, in any letter case."""
        return [member for member in self._members if re.fullmatch(pattern, member.name, re.I)]

    def need(self, pattern: str, what: str) -> PurePosixPath:
        """Return a file without which the product is useless."""
        if member := self.find(pattern):
            return member
        raise self.fault(f"lacks {what}")

    def fault(self, what: str) -> WiltwatchError:
        """Return the error for a product that is not as delivered."""
        return WiltwatchError(f"{self.path} {what}. Download or unpack the whole product again.")

    def text(self, member: PurePosixPath) -> str:
        """Return a metadata file."""
        with self._whole():
            if not self._archive:
                with (self._root / member).open("rb") as file:
                    data = file.read(MAX_TEXT_BYTES + 1)
            elif self.path.suffix.lower() == ".zip":
                with zipfile.ZipFile(self.path) as zipped, zipped.open(self._raw[member]) as part:
                    data = part.read(MAX_TEXT_BYTES + 1)
            else:
                with tarfile.open(self.path, "r:") as tar:
                    entry = tar.extractfile(self._raw[member])
                    data = entry.read(MAX_TEXT_BYTES + 1) if entry else b""
        if len(data) > MAX_TEXT_BYTES:
            raise self.fault(f"has a {member.name} of over {MAX_TEXT_BYTES >> 20} MB")
        return data.decode("utf-8-sig", "replace")

    def xml(self, member: PurePosixPath) -> ElementTree.Element:
        """Return an XML file's root."""
        try:
            return parse_xml(self.text(member))
        except XmlError as error:
            raise self.fault(f"has a {member.name} that {error}") from error

    def image(self, member: PurePosixPath) -> str:
        """Return GDAL's name for an image, once sure that it leads to no other file.

        GDAL goes by content, so an image, or its overviews or mask, could be a list of addresses.
        """
        beside = re.compile(re.escape(member.name) + r"(\.ovr|\.msk)*", re.I)
        for other in self._members:
            if beside.fullmatch(other.name):
                driver = "JP2OpenJPEG" if other.suffix.lower() == ".jp2" else "GTiff"
                with open_image(self._gdal_name(other), driver) as file:
                    if file.tags(ns="OVERVIEWS"):
                        raise self.fault(f"has a {other.name} that points to another file")
        return self._gdal_name(member)

    def _gdal_name(self, member: PurePosixPath) -> str:
        if self._archive:
            return f"/vsi{self.path.suffix[1:].lower()}/{self.path.absolute().as_posix()}/{member}"
        return str(self._root / member)

    def _list_folder(self) -> list[PurePosixPath]:
        while self.path.is_dir() and not any(_key(p.name) for p in self._root.iterdir()):
            if len(inner := inner_folders(self._root)) != 1:
                break
            self._root = inner[0]
        files = [*self._root.iterdir(), *self._root.glob("GRANULE/*/*_DATA/**/*")]
        names = (file.relative_to(self._root).as_posix() for file in files)
        return sorted(PurePosixPath(name) for name in names if _PLAIN.fullmatch(name))

    def _list_archive(self, with_pan: bool) -> list[PurePosixPath]:
        """List an archive's files.

        GDAL reads zip and tar in place. Gzip, and a tar with long names, must be unpacked.
        """
        self._raw: dict[PurePosixPath, str] = {}
        self._archive = not self.path.name.lower().endswith("gz")
        if self.path.suffix.lower() == ".zip":
            with zipfile.ZipFile(self.path) as zipped:
                for count, item in enumerate(zipped.infolist()):
                    self._admit(item.filename, not item.is_dir(), count, item.file_size)
            return sorted(self._raw)
        with tarfile.open(self.path, "r:" if self._archive else "r:gz") as tar:
            if self._archive:
                heads = islice(tar, MAX_MEMBERS)
                self._archive = all(e.name.isascii() and len(e.name) < 100 for e in heads)
            for count, entry in enumerate(tar):
                admitted = self._admit(entry.name, entry.isfile(), count, entry.offset + entry.size)
                wanted = (
                    admitted and not self._archive and (with_pan or not _PAN.search(entry.name))
                )
                if wanted and (part := tar.extractfile(entry)):
                    with (self.scratch / PurePosixPath(entry.name).name).open("wb") as file:
                        shutil.copyfileobj(part, file, 2**20)
        if self._archive:
            return sorted(self._raw)
        if len({member.parent for member in self._raw if _key(member.name)}) > 1:
            raise WiltwatchError(f"{self.path} holds several products. Unpack it, and name one.")
        self._root = self.scratch
        return self._list_folder()

    def _admit(self, name: str, is_file: bool, count: int, size: int) -> bool:
        if count >= MAX_MEMBERS or size > MAX_UNPACKED_BYTES:
            raise WiltwatchError(
                f"{self.path} holds over {MAX_MEMBERS:,} files or {MAX_UNPACKED_BYTES >> 30} GB, "
                "which no product does. Unpack it, and name one product."
            )
        if plain := is_file and bool(_PLAIN.fullmatch(name.removeprefix("./"))):
            self._raw[PurePosixPath(name)] = name
        elif name.lower().endswith((".ovr", ".msk")):
            raise self.fault(f"holds the oddly named {name!r}")  # which GDAL may yet open
        return plain

    @contextmanager
    def _whole(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            raise self.fault(f"is damaged or cut short ({error})") from error


def _key(name: str) -> tuple[str, str] | None:
    """Return the maker and the product's name, if a file stands for a product."""
    matches = ((maker, pattern.fullmatch(name)) for maker, pattern in KEY_FILES.items())
    return next(((maker, match["name"].upper()) for maker, match in matches if match), None)
