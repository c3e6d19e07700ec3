"""What a camera wrote about a JPEG or TIFF, in EXIF and XMP, read without its pixels."""

import io
import math
import re
import struct
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from xml.parsers import expat

from PIL import ExifTags, JpegImagePlugin, TiffImagePlugin

from wiltwatch.core.threads import WARNING_FILTERS
from wiltwatch.core.xml import XmlError, guarded_parser, parse_xml
from wiltwatch.errors import WiltwatchError

MAX_TAG_BYTES = 16 * 2**20
MAX_NUMBER = 1e12
_LISTS = frozenset({"li", "Seq", "Bag", "Alt"})
_KEPT_PREFIXES = {"camera": "Camera", "dls": "DLS"}
"""Both have a Yaw, Pitch and Roll: the camera's in degrees, and a light sensor's in radians."""
_GDAL_METADATA = 42112
_GDAL_NAMES = {"PixelXDimension": "ExifImageWidth", "PixelYDimension": "ExifImageHeight"}
_DAMAGE = (SyntaxError, ValueError, TypeError, KeyError, IndexError, OverflowError, struct.error)


@dataclass(frozen=True)
class Tags:
    """A picture's size as stored, and its tags by name, without their namespaces."""

    path: Path
    width: int
    height: int
    exif: dict[str, object]
    xmp: dict[str, str]
    """The items of a list are joined by commas."""

    def text(self, *names: str) -> str:
        """Return the first of these tags that the picture has, XMP before EXIF, or nothing."""
        values = (source.get(name) for name in names for source in (self.xmp, self.exif))
        texts = (value.split("\0")[0].strip() for value in values if isinstance(value, str))
        return next(filter(None, texts), "")

    def numbers(self, *names: str) -> tuple[float, ...]:
        """Return the first of these tags that holds only sane numbers, or nothing."""
        values = (source.get(name) for name in names for source in (self.xmp, self.exif))
        return next(filter(None, map(to_numbers, values)), ())

    def number(self, *names: str) -> float | None:
        """Return the first number in these tags."""
        return next(iter(self.numbers(*names)), None)

    @property
    def place(self) -> tuple[float, float] | None:
        """Longitude and latitude. Cameras without a fix write zeros, which count as none."""
        lon = self.number("GpsLongitude", "GpsLongtitude", "Longitude")
        lat = self.number("GpsLatitude", "Latitude")
        if not (lon and lat):
            lon, lat = self._degrees("GPSLongitude"), self._degrees("GPSLatitude")
        if lon is None or lat is None or not (lon or lat) or abs(lon) > 180 or abs(lat) > 85:
            return None
        return lon, lat

    @property
    def time(self) -> datetime | None:
        """When the picture was taken, by the camera's clock."""
        with suppress(ValueError, OverflowError):
            time = datetime.strptime(self.text("DateTimeOriginal")[:19], "%Y:%m:%d %H:%M:%S")
            part = self.text("SubsecTimeOriginal", "SubsecTime")
            return time + timedelta(seconds=float(f"0.{part}") if part.isdecimal() else 0)
        return None

    def _degrees(self, name: str) -> float | None:
        parts, side = self.numbers(name), self.text(f"{name}Ref").upper()[:1]
        if not parts or not side:
            return None
        return sum(part / 60**i for i, part in enumerate(parts[:3])) * (-1 if side in "SW" else 1)


def to_numbers(value: object) -> tuple[float, ...]:
    """Read `+1.5`, `1, 2`, `3/4` or EXIF's numbers. A date before a semicolon is dropped."""
    if isinstance(value, str):
        value = tuple(re.split(r"[,\s]+", value.rpartition(";")[2].strip("\0, \t\r\n")))
    try:
        numbers = tuple(map(_to_number, value if isinstance(value, tuple) else (value,)))
    except (ValueError, TypeError, ZeroDivisionError):
        return ()
    return numbers if all(math.isfinite(n) and abs(n) < MAX_NUMBER for n in numbers) else ()


def _to_number(value: object) -> float:
    above, _, below = value.partition("/") if isinstance(value, str) else (value, "", "")
    return float(above) / float(below or 1)  # type: ignore[arg-type]


def read_tags(path: Path) -> Tags:
    """Read a JPEG's or TIFF's tags."""
    try:
        with _Header(io.FileIO(path)) as file, WARNING_FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of each damaged tag, and skips it
            is_jpeg = file.peek(2)[:2] == b"\xff\xd8"
            kind = JpegImagePlugin.JpegImageFile if is_jpeg else TiffImagePlugin.TiffImageFile
            picture = kind(file)
            # Taken first, since `getexif` fails on XMP that a TIFF stores as text.
            packet = picture.info.pop("xmp", b"")
            exif = picture.getexif()
            named = {ExifTags.TAGS.get(key, ""): value for key, value in exif.items()}
            for folder, names in (
                (ExifTags.IFD.Exif, ExifTags.TAGS),
                (ExifTags.IFD.GPSInfo, ExifTags.GPSTAGS),
            ):
                named |= {names.get(key, ""): value for key, value in exif.get_ifd(folder).items()}
            named = _gdal_exif(exif.get(_GDAL_METADATA)) | named
            sides = ExifTags.Base.ImageWidth, ExifTags.Base.ImageLength
            width, height = picture.size if is_jpeg else (int(exif[side]) for side in sides)
            packet = packet.encode() if isinstance(packet, str) else packet
            xmp = parse_xmp(packet) if isinstance(packet, bytes) else {}
    except (OSError, *_DAMAGE) as error:
        cause = f"its XMP {error}" if isinstance(error, XmlError) else error
        raise WiltwatchError(
            f"{path} cannot be read as a JPEG or TIFF photo ({cause}). Copy it again, or remove it."
        ) from error
    return Tags(path, width, height, named, xmp)


def _gdal_exif(metadata: object) -> dict[str, object]:
    """Return the EXIF tags that GDAL keeps as text, as in `(24) (40) (47.07)`, when it saves."""
    if not isinstance(metadata, str) or "EXIF_" not in metadata:
        return {}
    found: dict[str, object] = {}
    with suppress(XmlError):
        for item in parse_xml(metadata):
            prefix, _, name = item.get("name", "").partition("_")
            if prefix == "EXIF" and name != "Orientation":  # GDAL's readers never turn a picture
                found[_GDAL_NAMES.get(name, name)] = re.sub(r"[()]", "", item.text or "")
    return found


def parse_xmp(packet: bytes) -> dict[str, str]:
    """Return properties written as attributes or elements; of broken XML, those before the break.

    The first of two with one name wins. Namespaces are not resolved, as cameras omit some. The
    field of a structure is named as in `CameraOrientationNED/Yaw`, and a few tags are also kept
    with their prefix, as in `Camera:Yaw`.
    """
    found: dict[str, str] = {}
    open_elements: list[tuple[str, list[str]]] = []

    def keep(tag: str, value: str) -> None:
        prefix, _, name = tag.rpartition(":")
        found.setdefault(name, value)
        if name in ("Yaw", "Pitch", "Roll"):
            if kept := _KEPT_PREFIXES.get(prefix.lower()):
                found.setdefault(f"{kept}:{name}", value)
            for outer, _ in open_elements[-2:]:
                if outer.endswith("NED"):
                    found.setdefault(f"{outer.rpartition(':')[2]}/{name}", value)

    def start(tag: str, attributes: dict[str, str]) -> None:
        open_elements.append((tag, []))
        for name, value in attributes.items():
            if not name.startswith("xmlns"):
                keep(name, value)

    def end(_: str) -> None:
        tag, parts = open_elements.pop()
        text = "".join(parts).strip(", \t\r\n")
        if tag.rpartition(":")[2] in _LISTS and open_elements:
            open_elements[-1][1].append(text + ",")
        elif text:
            keep(tag, text)

    def refuse(*_: object) -> None:
        raise XmlError("declares a document type", parser.CurrentLineNumber)

    parser = guarded_parser(start, end)
    parser.CharacterDataHandler = lambda text: open_elements[-1][1].append(text)
    parser.StartDoctypeDeclHandler = refuse
    text = packet.decode(errors="replace").replace("\0", "")
    with suppress(expat.ExpatError):
        parser.Parse(text[text.find("<") :], True)  # GDAL writes `xml:XMP=` in front
    return found


class _Header(io.BufferedReader):
    """A file that gives out no more bytes than any photo's tags take."""

    left = MAX_TAG_BYTES

    def read(self, size: int | None = -1) -> bytes:
        self.left -= max(size or 0, 16)  # tiny reads count for more, to bound the time too
        if self.left < 0:
            raise ValueError(f"its tags take more than {MAX_TAG_BYTES >> 20} MB")
        return super().read(size)
