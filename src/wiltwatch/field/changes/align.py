"""How far one flight's trees lie from the same trees in another.

Two mosaics of one forest differ by a shift that varies over the ground. Every nearby pair of an
old and a new tree votes for its own difference: true pairs agree, and the others scatter. Blocks
of trees vote separately, and then each tree follows the pairs around it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import pdtrc

from wiltwatch.geo.matching import near_pairs, pair_up
from wiltwatch.geo.routes import share

AGREEMENT = 1.5
"""Metres within which two votes count as the same."""
_CHANCE = 0.01
_BLOCK_TREES = 300
_MOST_PARTNERS = 40
_MOST_VOTES = 4000
_MOST_TRIED = 500
"""A peak that stands out among more votes than this is large enough to be in a sample of them."""
_NEIGHBOURS = 15


@dataclass(frozen=True, eq=False)
class Alignment:
    """What to add to each old position to bring it onto the new flight."""

    shifts: np.ndarray
    overall: tuple[float, float]
    aligned: bool


def align(
    old: np.ndarray, new: np.ndarray, reach: float, start: tuple[float, float] | None = None
) -> Alignment:
    """Search `reach` metres around `start`, which is trusted if the trees give no answer."""
    guess = np.array(start or (0.0, 0.0))
    voters, partners, _ = near_pairs(old + guess, new, reach, _MOST_PARTNERS)
    votes = new[partners] - old[voters] - guess
    shifts = np.full_like(old, np.nan)
    blocks = share(old, max(len(old) // _BLOCK_TREES, 1))
    block_of = np.empty(len(old), np.intp)
    for number, rows in enumerate(blocks):
        block_of[rows] = number
    order = np.argsort(block_of[voters], kind="stable")
    ends = np.searchsorted(block_of[voters][order], range(1, len(blocks)))
    for rows, own in zip(blocks, np.split(votes[order], ends), strict=True):
        shifts[rows] = guess + _winner(own, reach)
    if np.isnan(shifts).all():
        shifts[:] = guess + _winner(votes, reach)
    if not (known := ~np.isnan(shifts[:, 0])).any():
        return Alignment(np.zeros_like(old) + guess, (guess[0], guess[1]), start is not None)
    shifts[~known] = np.median(steps := shifts[known], axis=0)
    nearby = np.concatenate(blocks)  # neighbours in turn are much quicker to look up
    for _ in range(2):
        paired = np.full(len(old), -1)
        paired[known] = pair_up(old[known] + shifts[known], new, 1.5 * AGREEMENT)
        if not len(anchors := np.flatnonzero(paired >= 0)):
            break
        steps = new[paired[anchors]] - old[anchors]
        index, ranks = KDTree(old[anchors]), range(1, min(_NEIGHBOURS, len(anchors)) + 1)
        shifts[nearby] = np.median(steps[index.query(old[nearby], ranks)[1]], axis=1)
        known[:] = True
    east, north = np.median(steps, axis=0).tolist()
    return Alignment(shifts, (east, north), True)


def _winner(votes: np.ndarray, reach: float) -> np.ndarray:
    """Return the difference that most votes share, or NaN if chance would explain as many."""
    nothing = np.full(2, np.nan)
    if len(votes) < 2:
        return nothing
    votes = votes[:: len(votes) // _MOST_VOTES + 1]
    index = KDTree(votes, balanced_tree=False)
    tried = np.random.default_rng(0).permutation(votes)[:_MOST_TRIED]
    support = index.query_ball_point(tried, AGREEMENT, return_length=True)
    # Planted rows give several equal peaks, of which the smallest shift is the likeliest.
    best = np.argmax(support * (1 - 0.2 * np.hypot(*tried.T) / reach))
    # Clumps of trees crowd the votes together, so chance is judged from the peak's surroundings.
    ring = index.query_ball_point(tried[best], 3 * AGREEMENT, return_length=True) - support[best]
    expected = max((len(votes) - 1) * (AGREEMENT / reach) ** 2, ring / 8)
    if support[best] < 2 or len(votes) * pdtrc(support[best] - 2, expected) > _CHANCE:
        return nothing
    return np.median(votes[index.query_ball_point(tried[best], AGREEMENT)], axis=0)
