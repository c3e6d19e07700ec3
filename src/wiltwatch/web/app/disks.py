"""List the person's own disks and folders, so that the page can choose files where they lie."""

import os
import re
import string
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from wiltwatch.errors import WiltwatchError

MAX_ENTRIES = 2000
_WINDOWS_LIMIT = 240
"""Windows takes a path near 260 characters or longer only in its extended form."""
_HIDDEN_ON_WINDOWS = 2


def local_path(text: str) -> Path:
    """Return the file or folder that a person chose or pasted. It must exist on this computer."""
    path = Path(os.path.expanduser(text.strip().strip('"')))  # noqa: PTH111 (Path's may raise)
    if path.is_absolute() and os.path.exists(path := _extended(path)):  # noqa: PTH110 (the same)
        return path
    raise WiltwatchError(f"{text} was not found. Connect its disk or card, or choose it again.")


def places() -> list[dict[str, str]]:
    """Return the usual folders, and every drive or mounted disk."""
    home = Path.home()
    usual = [home / name for name in ("Desktop", "Documents", "Downloads")]
    found = [home, *filter(Path.is_dir, usual), *_drives()]
    return [{"name": path.name or str(path), "path": str(path)} for path in found]


def list_folder(text: str, suffixes: list[str]) -> dict[str, Any]:
    """Return a folder's folders, and its files of some kinds. A file stands for its folder."""
    given = local_path(text)
    folder = given if given.is_dir() else given.parent
    entries = []
    try:
        with os.scandir(folder) as found:
            for entry in found:
                with suppress(OSError):  # such as a link that leads nowhere
                    entries += _described(entry, tuple(suffixes))
    except OSError as error:
        raise WiltwatchError(
            f"{folder} cannot be opened ({error.strerror}). Choose another folder."
        ) from error
    entries.sort(key=lambda entry: (not entry["folder"], _natural(entry["name"])))
    return {
        "path": str(folder),
        "parent": str(folder.parent) if folder.parent != folder else None,
        "file": None if given == folder else str(given),
        "entries": entries[:MAX_ENTRIES],
        "more": max(len(entries) - MAX_ENTRIES, 0),
    }


def show_folder(folder: Path) -> None:
    """Open a folder in the system's file manager."""
    import subprocess

    try:
        if sys.platform == "win32":
            os.startfile(folder, "explore")
        else:
            program = "open" if sys.platform == "darwin" else "xdg-open"
            subprocess.run([program, folder], check=True, timeout=5)
    except subprocess.TimeoutExpired:
        pass
    except (OSError, subprocess.CalledProcessError) as error:
        raise WiltwatchError(f"Open {folder} in your file manager.") from error


def _described(entry: os.DirEntry[str], suffixes: tuple[str, ...]) -> list[dict[str, Any]]:
    is_folder = entry.is_dir()
    if entry.name.startswith((".", "~$")) or not (
        is_folder or entry.name.lower().endswith(suffixes)
    ):
        return []
    facts = entry.stat()
    if getattr(facts, "st_file_attributes", 0) & _HIDDEN_ON_WINDOWS:
        return []
    path = str(_extended(Path(entry.path)))
    return [{"name": entry.name, "path": path, "folder": is_folder, "bytes": facts.st_size}]


def _natural(name: str) -> list[int | str]:
    """Sort `flight 2` before `flight 10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)]


def _drives() -> list[Path]:
    if sys.platform == "win32":
        import ctypes

        present = ctypes.windll.kernel32.GetLogicalDrives()  # it wakes no disk and asks no server
        return [Path(f"{c}:\\") for n, c in enumerate(string.ascii_uppercase) if present >> n & 1]
    patterns = ("Volumes/*", "media/*", "media/*/*", "run/media/*/*", "mnt/*")
    mounted = (path for pattern in patterns for path in sorted(Path("/").glob(pattern)))
    return [*filter(os.path.ismount, mounted), Path("/")]


def _extended(path: Path) -> Path:
    text = os.path.normpath(path)
    if os.name != "nt" or len(text) < _WINDOWS_LIMIT or text.startswith("\\\\?\\"):
        return path
    return Path(f"\\\\?\\UNC{text[1:]}" if text.startswith("\\\\") else f"\\\\?\\{text}")
