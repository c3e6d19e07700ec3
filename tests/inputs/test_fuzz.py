"""Whatever is done to a file, only a result or a WiltwatchError comes out of its reader."""

import csv
import os
import random
import re
from contextlib import suppress

import pytest
import xlsxwriter
from cameras import write_photo
from inputs.readers import READERS

from wiltwatch import WiltwatchError
from wiltwatch.imagery.photos.tags import read_tags

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "100"))
ODD = [
    "", " ", "\n", "\0", "\t", ",", ";", ":", '"', "'", "-", ".", "..", "#", "[", "]", "{", "}",
    "<", "&", "*", "0",
    "-1", "255", "999", "1e308", "-1e308", "1e-320", "1e999", "9" * 30, "9" * 5000,
    "nan", "NaN", "inf", "null", "true", "[]", "{}", "[[1]]", '""', "1/0", "²", "٣", "枯", "ß",
    "\ufeff", "\u2028", "\\ud800", "\\u0000", '"\\ud800"', '"\\0"', '"\\UFFFFFFFF"', "x" * 300,
    "0000-00-00", "9999-12-31 23:59:59", "+99:99", "&#0;", "&a [*a]", "!!binary", "%",
]  # fmt: skip


def mutate(text, rng):
    parts = re.findall(r'"[\w .]*"|[\d.]+|\w+|\W' if rng.random() < 0.5 else r"\w+|\W", text)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(parts) + 1)
        words = [i for i, part in enumerate(parts) if len(part) > 1 or part.isalnum()] or [0]
        match rng.randrange(8):
            case 0:
                del parts[at : at + rng.choice((1, 3, 10, 1000))]
            case 1:
                parts[at:at] = parts[rng.randrange(len(parts) + 1) :][: rng.randrange(20)]
            case 2:
                parts.insert(at, rng.choice(ODD))
            case _:
                parts[(at := rng.choice(words)) : at + 1] = [rng.choice(ODD)]
    data = "".join(parts).encode()
    return scramble(data, rng) if data and rng.random() < 0.05 else data


def scramble(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 2, 8))):
        data[rng.randrange(len(data))] = rng.choice((0, 255, rng.randrange(256)))
    return bytes(data)


def survives(read, path, contents):
    read(path)
    for content in contents:
        path.write_bytes(content)
        try:
            with suppress(WiltwatchError):
                read(path)
        except BaseException as error:
            error.add_note(re.sub(r"(.)\1{40,}", r"\1...\1", repr(content))[:900])
            raise


@pytest.mark.parametrize("name", READERS)
def test_text(name, tmp_path):
    reader, rng = READERS[name], random.Random(name)
    changed = (mutate(reader.text, rng) for _ in range(ROUNDS))
    survives(reader.read, reader.place(tmp_path), changed)


def test_workbook(tmp_path):
    reader, rng, path = READERS["crew sheet"], random.Random(0), tmp_path / "a.xlsx"
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(csv.reader(reader.text.splitlines())):
            sheet.write_row(number, 0, row)
    good = path.read_bytes()
    survives(reader.read, path, (scramble(good, rng) for _ in range(ROUNDS)))


def test_a_photos_header(tmp_path):
    def read(path):
        tags = read_tags(path)
        return tags.place, tags.time, [tags.numbers(name) for name in tags.exif]

    good, rng = write_photo(tmp_path / "a.jpg").read_bytes(), random.Random(0)
    changed = (scramble(good[:150], rng) + good[150:] for _ in range(ROUNDS))
    survives(read, tmp_path / "a.jpg", changed)
