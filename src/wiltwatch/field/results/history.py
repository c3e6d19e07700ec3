"""The earlier imports of a survey, which are known by what they said and not by their names."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wiltwatch.core.files import file_digest
from wiltwatch.errors import WiltwatchError
from wiltwatch.field.results.parse import CrewReport, Statement
from wiltwatch.store.records import INHERITED, Event
from wiltwatch.store.survey import Survey

Said = tuple[int, Statement]
"""A tree's id, and one result for it."""


@dataclass(frozen=True)
class Origin:
    """The file that results come from, as their events record it."""

    file: str
    path: str
    digest: str

    @classmethod
    def of(cls, path: Path) -> "Origin":
        """Describe a file, which need not exist."""
        digest = file_digest(path)[:16] if path.is_file() else ""
        return cls(path.name, str(path.resolve()), digest)

    def details(self) -> dict[str, Any]:
        """Return the details of an event from this file."""
        return {"file": self.file, "path": self.path, "digest": self.digest}


class ImportHistory:
    """The results that a survey holds, including those that `changes` carried into it."""

    def __init__(self, survey: Survey) -> None:
        self._events = [event for event in survey.results() if event.state]
        self._placed = {
            tuple(event.details["position"]): event.tree or 0
            for event in self._events
            if "position" in event.details
        }
        self._sources: dict[Said, set[str]] = {}
        self._imports: dict[tuple[object, ...], set[Said]] = {}
        for event in self._events:
            if "file" in (details := event.details):
                self._sources.setdefault(said_by(event), set()).add(details.get("path", ""))
                key = (details.get("pack"), event.time, details["file"], details.get("digest"))
                self._imports.setdefault(key, set()).add(said_by(event))

    def tree_at(self, report: CrewReport) -> int:
        """Return the tree to which an earlier import gave the very same position, or 0."""
        return self._placed.get(report.position or (), 0)

    def holds(self, tree: int, report: CrewReport) -> bool:
        """Tell whether earlier imports gave a tree all the results of a row."""
        return all((tree, statement) in self._sources for statement in report.statements)

    def repeated(self, sheet: set[Said], packs: set[str]) -> set[Said]:
        """Return those results of a sheet that are not news.

        A result with a date is the same result wherever it is written. One with no date may be a
        second test or a second felling. It is a repeat only if the sheet holds most of an earlier
        import, as a copy does, or a list that has since grown. A sheet from another pack is new.
        """
        earlier = {_without_note(said) for said in self._sources if said[1].dated}
        for (pack, *_), said in self._imports.items():
            if (not packs or pack in packs) and 2 * len(said & sheet) > len(said):
                earlier.update(map(_without_note, said))
        return {said for said in sheet if _without_note(said) in earlier}

    def needs_no_record(self, repeated: set[Said], sheet: set[Said], origin: Origin) -> set[Said]:
        """Return the repeats that add nothing to the history.

        The others are stored as repeats, so that they hold if the earlier import is undone.
        """
        known = repeated & self._sources.keys()
        if known == sheet and any(said <= sheet for said in self._imports.values()):
            return known
        return {said for said in known if self._sources[said] & {origin.path, ""}}

    def excerpts(self, sheet: Iterable[Said]) -> set[Said]:
        """Return the undated tests that an earlier sheet gave too, and that another contradicts."""
        undated = (s for s in sheet if s[1].kind == "lab" and not s[1].date and s in self._sources)
        latest = {event.tree: event.state for event in self._events if event.kind == "lab"}
        return {(tree, said) for tree, said in undated if latest[tree] != said.state}

    def conflicts(self, sheet: Iterable[Said]) -> set[Said]:
        """Return the results for which the survey holds a different one of the same kind."""
        states: dict[tuple[int | None, str], set[str]] = {}
        for event in self._events:
            states.setdefault((event.tree, event.kind), set()).add(event.state)
        return {(t, s) for t, s in sheet if states.get((t, s.kind), set()) - {s.state}}


def said_by(event: Event) -> Said:
    """Return what a field or laboratory event says."""
    date, note = (str(event.details.get(key, "")) for key in ("date", "note"))
    return event.tree or 0, Statement(event.kind, event.state, date, note)


def batch_to_undo(survey: Survey, path: Path) -> int:
    """Return the latest import of a file: by its contents, or else its place, or else its name."""
    origin = Origin.of(path)
    events = [e for kind in ("review", "field", "lab") for e in survey.in_force(kind)]
    imports = {(e.batch, e.details.get("path")): e.details for e in events if "file" in e.details}
    same_bytes = [key for key, d in imports.items() if d.get("digest") == origin.digest]
    same_place = [key for key in imports if key[1] == origin.path]
    # A name alone does not tell two crews' files apart, so it is used only if nothing else can be.
    by_name = not origin.digest and (len(path.parts) == 1 or not path.parent.is_dir())
    same_name = [k for k, d in imports.items() if d["file"] == path.name and (by_name or not k[1])]
    found = [key for key in same_bytes if key in same_place] or same_place or same_bytes
    if not found and len(places := {str(place) for _, place in same_name}) > 1:
        raise WiltwatchError(
            f"Several files named {path.name} were imported: {', '.join(sorted(places))}. Give "
            "the path of the one to take back."
        )
    if not (found := found or same_name):
        raise WiltwatchError(f"{survey.path} holds no results from {path}.")
    if (batch := max(batch for batch, _ in found)) == INHERITED:
        raise WiltwatchError(
            f"{path.name} was imported before the comparison that wrote {survey.name}. Take it "
            "back in the earlier survey, and run `wiltwatch changes` again."
        )
    return batch


def _without_note(said: Said) -> tuple[int, str, str]:
    return said[0], said[1].state, said[1].date
