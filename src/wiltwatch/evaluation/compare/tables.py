"""A comparison as Markdown, CSV and JSON."""

import re
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

import msgspec

from wiltwatch.core.tables import write_csv
from wiltwatch.evaluation.compare.rows import COSTS, ComparisonRow, Gap, ModelComparison
from wiltwatch.tasks import BOXES, HEADINGS

REPORT = "report.md"
TABLES = (REPORT, "comparison.json", "table.csv", "runs.csv", "strata.csv", "curves.csv")
_UNKNOWN = "n/a"
_COLUMNS = {
    **{key: (heading, 100, 1) for key, heading in HEADINGS.items()},
    "parameters": ("Parameters (M)", 1e-6, 2),
    "megabytes": ("Size (MB)", 1, 1),
    "training_seconds": ("Training (min)", 1 / 60, 1),
    "epochs_to_converge": ("Epochs to converge", 1, 1),
}
"""The heading, the factor to its unit, and the decimals."""

Table = tuple[list[str], list[list[str]]]


def score_table(comparison: ModelComparison) -> Table:
    """Return the header and cells for accuracy, in per cent."""
    shares, metric = comparison.kind.figures, HEADINGS[comparison.kind.metric]
    header = [
        "Model",
        "Start",
        *map(HEADINGS.__getitem__, shares),
        f"{metric} gap (95%)",
        "Verdict",
    ]
    return header, [
        [row.name, row.start, *(_cell(row, key) for key in shares), *_gap_cells(row.gap)]
        for row in comparison.rows
    ]


def cost_table(comparison: ModelComparison) -> Table:
    """Return the header and cells for size, speed and training."""
    header = ["Model", "Runs", *(_COLUMNS[key][0] for key in COSTS), "FPS"]
    return header, [
        [row.name, str(len(row.runs)), *(_cell(row, key) for key in COSTS), _number(row.fps)]
        for row in comparison.rows
    ]


def write_tables(comparison: ModelComparison, pictures: Sequence[str], folder: Path) -> None:
    """Write the report, which shows the named pictures, and the figures unrounded."""
    rows, keys = comparison.rows, (*comparison.kind.figures, *COSTS)
    (folder / REPORT).write_text(_report(comparison, pictures), "utf-8", "replace")
    (folder / "comparison.json").write_bytes(msgspec.json.format(msgspec.json.encode(comparison)))
    gap_header = [f"{comparison.kind.metric}_gap", "gap_low", "gap_high", "verdict"]
    write_csv(
        folder / "table.csv",
        ["name", "start", "runs", *keys, "fps", *(f"{key}_sd" for key in keys), *gap_header],
        (
            [
                *(row.name, row.start, len(row.runs), *row.mean.values(), row.fps),
                *row.spread.values(),
                *((gap.ahead, gap.low, gap.high, gap.verdict) if (gap := row.gap) else [None] * 4),
            ]
            for row in rows
        ),
    )
    write_csv(
        folder / "runs.csv",
        ["name", "model", "seed", "fold", "threshold", *keys],
        ([row.name, *astuple(run)[:-1], *run.figures.values()] for row in rows for run in row.runs),
    )
    if not comparison.strata:
        return
    write_csv(
        folder / "strata.csv",
        ["name", "stratum", "meaning", *BOXES.figures[:-1]],
        (
            [row.name, name, comparison.strata[name], *figures.values()]
            for row in rows
            for name, figures in row.strata.items()
        ),
    )


def _report(comparison: ModelComparison, pictures: Sequence[str]) -> str:
    rows = comparison.rows
    engines = ", ".join(sorted({row.engine for row in rows if row.engine}))
    strata = ["Model", *(f"{name}: {meaning}" for name, meaning in comparison.strata.items())]
    by_stratum = [
        [row.name, *(_number(row.strata[name]["ap50"], 100) for name in comparison.strata)]
        for row in rows
    ]
    blocks = [
        f"# Comparison on {comparison.split}",
        f"{comparison.pictures} pictures in {comparison.groups} groups. Scores are in per cent; ± "
        "is the standard deviation over a row's seeds and folds. A gap is against the first row, "
        "with a paired bootstrap interval over groups and seeds.",
        _markdown(*score_table(comparison)),
        "\n".join(f"- {_text(note)}" for note in comparison.notes),
        "## Size and speed",
        _markdown(*cost_table(comparison)),
        engines and f"FPS was measured when this report was written, on {_text(engines)}.",
        *(["## AP50 by crown size and stand", _markdown(strata, by_stratum)] if strata[1:] else []),
        "## Pictures",
        *(f"![{Path(name).stem}]({name})" for name in pictures),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(map(_text, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _text(words: str) -> str:
    """Keep a name from being read as Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(words.split()))


def _number(value: float | None, factor: float = 1, decimals: int = 1) -> str:
    return _UNKNOWN if value is None else f"{value * factor:.{decimals}f}"


def _cell(row: ComparisonRow, key: str) -> str:
    mean, spread = (_number(part[key], *_COLUMNS[key][1:]) for part in (row.mean, row.spread))
    return mean if spread == _UNKNOWN or key in COSTS[:2] else f"{mean} ± {spread}"


def _gap_cells(gap: Gap | None) -> list[str]:
    if gap is None:
        return ["", "baseline"]
    if gap.low is None or gap.high is None:
        return [f"{100 * gap.ahead:+.1f}", gap.verdict]
    span = f"{100 * gap.low:+.1f} to {100 * gap.high:+.1f}"
    return [f"{100 * gap.ahead:+.1f} ({span})", gap.verdict]
