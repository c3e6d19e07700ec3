"""The pages' text, in English and Chinese."""

import json
import re
from functools import cache
from pathlib import Path

from wiltwatch.sheets.vocabulary import CHINESE
from wiltwatch.store.survey import Survey

STATIC = Path(__file__).parent / "review" / "static"
_OF_PATCHES = {
    "trees": "patches", "tree": "patch", "Crowns": "Patches", "crowns": "patches", "crown": "patch",
    "树冠": "斑块", "树木": "斑块", "本株": "本斑块", "株数": "斑块数", "株": "个", "冠幅": "宽",
}  # fmt: skip


@cache
def all_words(page: str) -> dict[str, str]:
    """Return the Chinese for each English phrase of `review` or `report`."""
    return CHINESE | json.loads((Path(__file__).parent / page / "zh.json").read_bytes())


def review_words(survey: Survey) -> dict[str, dict[str, str]]:
    """Return, for each language, what the review page says in place of a phrase."""
    own = [phrase for phrase in all_words("review") if phrase not in CHINESE]
    chinese = {phrase: worded(survey, all_words("review")[phrase]) for phrase in own}
    return {
        "en": {phrase: worded(survey, phrase) for phrase in own},
        "zh": all_words("review") | chinese,
    }


def worded(survey: Survey, phrase: str) -> str:
    """Return a phrase about trees, or what it says of patches in a survey of those."""
    if not survey.of_patches:
        return phrase
    return re.sub("|".join(_OF_PATCHES), lambda word: _OF_PATCHES[word[0]], phrase)
