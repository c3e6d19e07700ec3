"""The bytes of a cloud-optimised GeoTIFF: directories first, then tiles from coarse to fine.

GDAL writes such a file only as a copy of a finished one, compressing at a fifth of the speed. So
it describes a one-pixel raster, and its tags are put around tiles that are already compressed.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from wiltwatch.core.spool import Span
from wiltwatch.core.threads import in_threads

BLOCK = 512
"""Windows that start and end on multiples of this are the quickest to write."""
CLASSIC_BYTES = 4 * 10**9
"""A larger file is a BigTIFF."""
Tags = dict[int, tuple[int, int, bytes]]
"""Type, count and value, by TIFF's number for the tag."""

_SHORT, _LONG, _LONG8 = 3, 4, 16
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8}
_KIND, _WIDTH, _HEIGHT, _OFFSETS, _SIZES = 254, 256, 257, 324, 325
_OVERVIEW, _MASK = 1, 4
_OF_EVERY_LEVEL = {258, 259, 262, 277, 284, 317, 320, 322, 323, 338, 339, 42113}
"""How values are stored, the colour table and nodata."""
_OF_A_MASK = {258: 1, 259: 8, 262: 4, 277: 1, 284: 1, 322: BLOCK, 323: BLOCK, 339: 1}
"""One deflated bit a pixel."""
_PROMISES = (
    "LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    "BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)


@dataclass(frozen=True)
class Level:
    """The full image or an overview."""

    width: int
    height: int
    tiles: Sequence[Sequence[Span]]
    """Row by row, each tile's pixels and then its mask if there is one."""


def read_tags(tiff: bytes) -> Tags:
    """Return the tags of a classic little-endian TIFF's first image."""
    (start,) = struct.unpack_from("<I", tiff, 4)
    (entries,) = struct.unpack_from("<H", tiff, start)
    tags = {}
    for entry in range(start + 2, start + 2 + 12 * entries, 12):
        tag, kind, count, offset = struct.unpack_from("<HHII", tiff, entry)
        size = count * _TYPE_BYTES[kind]
        at = offset if size > 4 else entry + 8
        tags[tag] = (kind, count, tiff[at : at + size])
    return tags


def write_layout(
    file: BinaryIO, tags: Tags, levels: Sequence[Level], fetch: Callable[[Span], bytes]
) -> None:
    """Write a whole file from its levels, finest first. `fetch` gives a tile's bytes."""
    sizes = [np.array(level.tiles, np.int64)[..., 1] for level in levels]
    big = sum((size + 24).sum() for size in sizes) > CLASSIC_BYTES
    at = len(_header(tags, levels, sizes, sizes, big))
    offsets: list[np.ndarray] = []
    for size in reversed(sizes):  # four bytes go before each tile, and four after
        ends = at + (size + 8).cumsum().reshape(size.shape)
        offsets.insert(0, ends - size - 4)
        at = int(ends.max())
    file.write(_header(tags, levels, offsets, sizes, big))
    spans = (span for level in reversed(levels) for tile in level.tiles for span in tile)
    for data in in_threads(fetch, spans):
        file.writelines([struct.pack("<I", len(data)), data, data[-4:]])


def _header(
    tags: Tags,
    levels: Sequence[Level],
    offsets: list[np.ndarray],
    sizes: list[np.ndarray],
    big: bool,
) -> bytes:
    masked = sizes[0].shape[1] > 1
    order = [(level, part) for part in range(1 + masked) for level in range(len(levels))]
    images = []
    for level, part in sorted(order, key=lambda image: image[0] > 0):
        kept = {tag: tags[tag] for tag in tags if not level or tag in _OF_EVERY_LEVEL}
        image = {tag: _numbers(_SHORT, n) for tag, n in _OF_A_MASK.items()} if part else kept
        if level or part:
            image[_KIND] = _numbers(_LONG, (_OVERVIEW if level else 0) | (_MASK if part else 0))
        image[_WIDTH] = _numbers(_LONG, levels[level].width)
        image[_HEIGHT] = _numbers(_LONG, levels[level].height)
        image[_OFFSETS] = _numbers(_LONG8 if big else _LONG, offsets[level][:, part])
        image[_SIZES] = _numbers(_LONG, sizes[level][:, part])
        images.append(image)
    promises = _PROMISES + ("MASK_INTERLEAVED_WITH_IMAGERY=YES\n" if masked else "")
    note = _even(f"GDAL_STRUCTURAL_METADATA_SIZE={len(promises):06d} bytes\n{promises}".encode())
    magic, word, count = (b"II+\0\x08\0\0\0", "Q", "Q") if big else (b"II*\0", "I", "H")
    wide = struct.calcsize(f"<{word}")
    start = len(magic) + wide + len(note)
    lengths = [struct.calcsize(f"<{count}{word}") + len(one) * (4 + 2 * wide) for one in images]
    head, values = bytearray(magic + struct.pack(f"<{word}", start) + note), bytearray()
    for image, length in zip(images, lengths, strict=True):
        following = 0 if image is images[-1] else len(head) + length
        head += struct.pack(f"<{count}", len(image))
        for tag, (kind, number, value) in sorted(image.items()):
            head += struct.pack(f"<HH{word}", tag, kind, number)
            if len(value) <= wide:
                head += value.ljust(wide, b"\0")
            else:
                head += struct.pack(f"<{word}", start + sum(lengths) + len(values))
                values += _even(value)
        head += struct.pack(f"<{word}", following)
    return bytes(head + values)


def _numbers(kind: int, numbers: int | np.ndarray) -> tuple[int, int, bytes]:
    array = np.array(numbers, {_SHORT: "<u2", _LONG: "<u4", _LONG8: "<u8"}[kind])
    return kind, array.size, array.tobytes()


def _even(data: bytes) -> bytes:
    return data + b"\0" * (len(data) % 2)
