"""What an import changes, worked out before it is recorded."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

import numpy as np

from wiltwatch.core.text import name_some
from wiltwatch.field.results.record import SheetEvents
from wiltwatch.store.records import Trees
from wiltwatch.store.survey import Survey

_IDS_SHOWN = 10


@dataclass(frozen=True)
class TreeChange:
    """One tree's states before and after an import, in words."""

    id: int
    before: str
    after: str


@dataclass(frozen=True)
class ImportOutcome:
    """The effect of a sheet on a survey."""

    recorded: dict[str, int]
    already_recorded: int
    changed: list[TreeChange]
    notes: list[str]


def foresee(survey: Survey, sheet: SheetEvents) -> ImportOutcome:
    """Compare the trees that a sheet names with what they would be after it."""
    ids = sorted({tree for tree, _ in sheet.said} | {event.tree or 0 for event in sheet.events})
    before, after = survey.candidates(ids), survey.preview(ids, sheet.events)
    was, now = (
        {
            (tree, kind): state
            for kind in ("field", "lab")
            for tree, state in zip(trees.ids.tolist(), getattr(trees, kind), strict=True)
        }
        for trees in (before, after)
    )
    recorded = Counter[str]()
    if extras := int(after.extra.sum() - before.extra.sum()):
        recorded["extra"] = extras
    already, overtaken, stale = 0, set(), set()
    for tree, statement in sheet.said:
        holds = now.get((tree, statement.kind)) == statement.state
        held = was.get((tree, statement.kind)) == statement.state
        if (tree, statement) in sheet.repeated or (held and not (statement.date or statement.note)):
            already += 1
            if not holds and not statement.dated and (tree, statement.kind) in now:
                stale.add(tree)
        elif holds:
            recorded[statement.state] += 1
        elif held or was.get((tree, statement.kind)) == now.get((tree, statement.kind)):
            overtaken.add(tree)
    today = date.today().isoformat()
    named = {
        "These trees have a later result, which stays": overtaken,
        "These trees have changed since the same results were imported. If the results are new, "
        "add their dates": stale,
        "These trees are rejected, but stay on the list since they were seen on the ground": set(
            after.ids[(after.review == "rejected") & after.to_visit].tolist()
        ),
        "These trees tested positive, but leave the crew pack since they were not found": set(
            after.ids[(after.lab == "positive") & (after.status == "not found")].tolist()
        ),
        "These trees have a date that is still to come": {
            tree for tree, said in sheet.said if said.dated and said.date > today
        },
        "These trees have a date that could mean several days, so it was kept only as typed. "
        "2027-03-14 is always clear": {t for t, said in sheet.said if said.date and not said.dated},
    }
    notes = [f"{text}: {name_some(sorted(own), _IDS_SHOWN)}." for text, own in named.items() if own]
    return ImportOutcome(dict(recorded), already, changes_between(before, after, ids), notes)


def changes_between(before: Trees, after: Trees, ids: list[int]) -> list[TreeChange]:
    """Return those of some trees whose states differ."""
    was, now = (trees[np.isin(trees.ids, ids)].in_words() for trees in (before, after))
    return [
        TreeChange(tree, was.get(tree, "not listed"), now.get(tree, "not listed"))
        for tree in sorted(set(ids))
        if was.get(tree) != now.get(tree)
    ]
