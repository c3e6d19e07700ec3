"""The app's folder: its surveys, taught models and unfinished jobs."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from wiltwatch.core.files import staged_file
from wiltwatch.errors import WiltwatchError

DEFAULT_FOLDER = "wiltwatch-surveys"
SURVEY_FILE, CARD = "survey.gpkg", "card.json"
"""Spelt out here, since their own modules would load NumPy before the page shows."""
MAX_NAME = 60
_NOT_IN_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)


class Home:
    """Where the app keeps things. `state` is for this user alone, since it holds the secret."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.state = self.folder / ".app"
        self.models = self.folder / "models"
        self.practice = self.folder / "practice files"
        self._elsewhere, self._lock = self.state / "elsewhere.json", threading.Lock()

    def create(self) -> None:
        """Make the folders, if they are new."""
        try:
            self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise WiltwatchError(
                f"Nothing can be written in {self.folder} ({error.strerror}). Choose another "
                "folder."
            ) from error

    def surveys(self) -> list[Path]:
        """Return the surveys here, and those elsewhere whose disks are connected."""
        found = [*self.folder.glob("[!.]*"), *map(Path, read_json(self._elsewhere, []))]
        return [folder for folder in dict.fromkeys(found) if _holds(folder, SURVEY_FILE)]

    def remember(self, survey: Path) -> None:
        """List a survey that lies in another folder."""
        with self._lock:
            known = read_json(self._elsewhere, [])
            if survey.parent != self.folder and str(survey) not in known:
                write_json(self._elsewhere, [*known, str(survey)])

    def taught_models(self) -> list[str]:
        """Return the names of the models that were taught here."""
        return sorted(path.name for path in self.models.glob("[!.]*") if _holds(path, CARD))


def key_of(survey: str | Path) -> str:
    """Return what stands for a survey's folder in an address."""
    return hashlib.sha256(os.fsencode(survey)).hexdigest()[:12]


def free_folder(parent: Path, name: str, taken: Collection[str] = ()) -> Path:
    """Return an unused folder, as near to `name` as Windows allows, and numbered if need be."""
    name = _NOT_IN_NAMES.sub("_", name)[:MAX_NAME].strip(" .") or "survey"
    name = f"_{name}" if _DEVICES.match(name) else name
    used = {path.casefold() for path in taken}
    folders = (parent / (f"{name} {n}" if n > 1 else name) for n in count(1))
    return next(f for f in folders if not f.exists() and str(f).casefold() not in used)


def read_json(path: Path, default: Any) -> Any:
    """Return what `write_json` stored, or `default` if the file is missing or damaged."""
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return default


def write_json(path: Path, value: object) -> None:
    """Store a value, whole or not at all."""
    with staged_file(path) as staged:
        staged.write_text(json.dumps(value), "ascii")


def _holds(folder: Path, name: str) -> bool:
    with suppress(OSError):
        return (folder / name).is_file()
    return False
