"""The command that adds an extra to this copy of wiltwatch.

No index holds the project, so its bare name could fetch a stranger's package. The command names
the place that this copy came from, which installers record in direct_url.json, or else the extra's
own libraries.
"""

import json
import re
import shlex
import sys
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname


def install_command(extra: str, installed: Distribution | None = None) -> str:
    """Return a line for the user's shell that installs `extra` into the running Python."""
    installed = installed or next(iter(distributions(name="wiltwatch")), None)
    tool = [sys.executable, "-m", "pip", "install"]
    if installed is None:  # run from a checkout that was never installed
        wanted = [f"{Path(__file__).parents[3]}[{extra}]"]
    else:
        wanted = _source(installed, extra) or _libraries(installed, extra)
        if (installed.read_text("INSTALLER") or "").strip() == "uv":  # it leaves pip out
            tool = ["uv", "pip", "install", "--python", sys.executable]
    return " ".join(map(_quoted, tool + wanted))


def _source(installed: Distribution, extra: str) -> list[str]:
    """Name where this copy came from, unless that is unknown, gone or holds a secret."""
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    path = Path(url2pathname(url.path))
    if not url.scheme or url.query or url.password or url.username not in (None, "git"):
        return []
    if url.scheme == "file" and not (url.netloc in ("", "localhost") and path.exists()):
        return []
    if "subdirectory" in origin:
        return []
    if vcs := origin.get("vcs_info"):
        address = re.sub("^file:///", "file://localhost/", origin["url"])  # pip 23 needs a host
        return [f"wiltwatch[{extra}] @ {vcs['vcs']}+{address}@{vcs['commit_id']}"]
    if url.scheme != "file":
        return [f"wiltwatch[{extra}] @ {origin['url']}"]
    editable = ["--editable"] if origin.get("dir_info", {}).get("editable") else []
    return [*editable, f"{path}[{extra}]"]


def _libraries(installed: Distribution, extra: str) -> list[str]:
    lines = (line.partition(";") for line in installed.requires or [])
    return [name.strip() for name, _, mark in lines if re.search(f"extra == .{extra}.", mark)]


def _quoted(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"'
