"""How to read a laboratory's results for single trees, and what came of them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class LabResults:
    """A workbook or CSV file with a row for each sample."""

    file: Path
    ct: float | None = None
    """Read Ct values, and take those up to this as positive."""
    column: str | None = None
    """The heading of the results, if it is not a usual one."""
    grid: str | None = None
    """The CRS of `x` and `y` columns."""
    within: float = 2.0
    """Metres that a position may be from its crown."""
    encoding: str | None = None
    """The encoding of a CSV file. By default it is detected."""
    target: str | None = None
    """The pathogen's name in a sheet that has a row for each PCR target."""


@dataclass(frozen=True)
class Verdicts:
    """Crowns by their verdict, and the rows that were put on none."""

    diseased: int
    healthy: int
    unlabelled: int
    unplaced: list[str]

    def warnings(self, guarded: bool) -> list[str]:
        """Return what to tell the user. `guarded` says that untraced trees are unlabelled."""
        found = []
        if self.unplaced:
            found.append(
                f"{len(self.unplaced)} result(s) are on no crown or between two, and were left "
                f"out: {'; '.join(self.unplaced[:5])}. Correct the positions, or see --within."
            )
        if not (self.diseased and self.healthy):
            found.append(f"No crown is {'healthy' if self.diseased else 'diseased'}.")
        if not guarded:
            found.append(
                "Trees do not stand out from the ground, so any without an outline became "
                "background. Outline them all, or give --area."
            )
        return found
