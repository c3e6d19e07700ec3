"""Write docs/reference.md from the commands' help and the public docstrings.

python scripts/reference.py
"""

import inspect
import re
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import typer

import wiltwatch
from wiltwatch.cli.main import app

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
HEAD = """# Reference

Every command and public Python name. `python scripts/reference.py` writes this page from their help
and docstrings.

A command exits with status 0 when it is done, 1 when a check that it makes fails, and 2 after a
mistake, with one plain message. `--help` shows examples.
"""
PYTHON = """## Python

Import these from `wiltwatch`. A mistake raises `WiltwatchError`. Paths are text or `Path`, and
`progress` is called with a label, the work done and the total. `help()` gives the types.
"""


def reference() -> str:
    """Return the page."""
    commands = dict(_leaves(typer.main.get_command(app)))
    index = ", ".join(f"[`{name}`](#{name.replace(' ', '-')})" for name in commands)
    described: dict[tuple[str, str], str] = {}
    parts = [HEAD, "## Commands\n", f"{index}\n"]
    parts += [_command(name, command, described) for name, command in commands.items()]
    names = sorted(wiltwatch._HOMES, key=lambda name: (name[0].isupper(), name))
    return "\n".join([*parts, PYTHON, *(_public(name) for name in names)])


def _leaves(group: Any, *path: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _leaves(command, *path, name)
        else:
            yield " ".join([*path, name]), command


def _command(name: str, command: Any, described: dict[tuple[str, str], str]) -> str:
    """Describe one command. Where it shares many options with `train`, they are only named."""
    context = command.context_class(command)
    records = [record for p in command.params if (record := p.get_help_record(context))]
    shared = [r for r in records if described.get(r) == "train" and r[0].startswith("-")]
    rows = [
        f"| `{_cell(usage)}` | {_cell(meaning)} |"
        for usage, meaning in records
        if (usage, meaning) not in shared or len(shared) < 10
    ]
    described.update(dict.fromkeys(records, name) if name == "train" else {})
    lines = [f"### `{name}`\n", _prose(command.help.split("\b")[0]) + "\n"]
    lines += ["| Argument | Meaning |", "|---|---|", *rows, ""]
    if len(shared) >= 10:
        options = ", ".join(f"`{re.findall(r'--[a-z-]+', usage)[0]}`" for usage, _ in shared)
        lines.append(f"As for [`train`](#train): {options}.\n")
    return "\n".join(lines)


def _public(name: str) -> str:
    thing = getattr(wiltwatch, name)
    summary, *sections = re.split(r"\n+(\w+):\n", inspect.getdoc(thing) or "")
    lines = [f"### `{name}`\n"]
    if inspect.isfunction(thing) or is_dataclass(thing) or "__init__" in vars(thing):
        lines.append(f"`{name}{_signature(thing)}`\n")
    lines.append(_prose(summary) + "\n")
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = [_prose(entry) for entry in re.split(r"\n(?=    \S)", body)]
        entries = [entry for entry in entries if not entry.startswith("progress:")]
        if title in ("Args", "Attributes"):
            lines += [re.sub(r"^([\w, *]+):", r"- `\1`:", entry) for entry in entries] + [""]
        else:
            lines.append(f"{title}: {' '.join(entries)}\n")
    if inspect.isclass(thing):
        for method, function in vars(thing).items():
            if inspect.isfunction(function) and function.__doc__ and not method.startswith("_"):
                first = inspect.getdoc(function).split("\n\n")[0]
                lines.append(f"`{method}{_signature(function)}`: {_prose(first)}\n")
    return "\n".join(lines)


def _signature(thing: Any) -> str:
    """Return the parameters without their types, and with only the plain defaults."""
    words = []
    for parameter in inspect.signature(thing).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        default = parameter.default
        plain = default in (None, ()) or isinstance(default, str | int | float)
        value = "" if default is parameter.empty else f"={default!r}" if plain else "=..."
        words += [parameter.name + value] if parameter.name != "self" else []
    return f"({', '.join(words)})"


def _prose(text: str) -> str:
    return " ".join(text.split())


def _cell(text: str) -> str:
    return _prose(text).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8", newline="\n")
