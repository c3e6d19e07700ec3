"""The pages' text, in English and Chinese."""

import json
from functools import cache
from pathlib import Path

from wiltwatch.field.words import CHINESE

STATIC = Path(__file__).with_name("static")


@cache
def all_words(page: str) -> dict[str, str]:
    """Return the Chinese for each English phrase of `review` or `report`."""
    return CHINESE | json.loads(Path(__file__).with_name(f"{page}.zh.json").read_bytes())
