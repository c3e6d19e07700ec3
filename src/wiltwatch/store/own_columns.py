"""The values that users type into columns of their own, kept by tree.

A view has rows only for the listed trees. Keeping the values here lets a tree that leaves the list
come back with them.
"""

import sqlite3
from collections.abc import Iterable
from typing import Any

TABLE = "own_values"


def keep_values(
    file: sqlite3.Connection, view: str, values: Iterable[tuple[str, int, Any]]
) -> None:
    """Store the (column, tree, value) of cells in a view, in place of earlier ones."""
    file.execute(
        f"CREATE TABLE IF NOT EXISTS {TABLE} (view TEXT NOT NULL, name TEXT NOT NULL,"
        " tree INTEGER NOT NULL, value BLOB, UNIQUE (view, name, tree))"
    )
    file.executemany(
        f"INSERT OR REPLACE INTO {TABLE} VALUES (?, ?, ?, ?)", ((view, *cell) for cell in values)
    )


def kept_values(file: sqlite3.Connection, view: str) -> dict[str, dict[int, Any]]:
    """Return the stored values of a view, by column and tree."""
    columns: dict[str, dict[int, Any]] = {}
    if file.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (TABLE,)).fetchone():
        sql = f"SELECT name, tree, value FROM {TABLE} WHERE view = ? ORDER BY rowid"
        for name, tree, value in file.execute(sql, (view,)):
            columns.setdefault(name, {})[tree] = value
    return columns


def forget_columns(file: sqlite3.Connection, view: str, names: Iterable[str]) -> None:
    """Remove the values of columns that the user has deleted from a view."""
    for name in names:
        file.execute(f"DELETE FROM {TABLE} WHERE view = ? AND name = ?", (view, name))
