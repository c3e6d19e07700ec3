"""With -s, the simulation prints the table in docs/review.md."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from web.surveys import CORNER_PLOT, RED, UNSEEN, box, make_survey

from wiltwatch.field.sampling.estimates import corrected_count, recall, share_real, total_missed
from wiltwatch.field.sampling.sample import accuracy, draw_sample
from wiltwatch.store.survey import open_survey
from wiltwatch.web.review.decisions import Add, DrawSample, Judge, Search, Threshold, Undo, decide

ROUNDS = 2000
FORESTS = {
    # flagged, precision, recall, plots, clumping (negative binomial k), trees and plots drawn
    "scattered": (3000, 0.8, 0.8, 2000, 1000, 100, 60),
    "clumped": (3000, 0.8, 0.8, 2000, 0.3, 100, 60),
    "tightly clumped": (3000, 0.8, 0.8, 2000, 0.05, 100, 60),
    "tightly clumped, more plots": (3000, 0.8, 0.8, 2000, 0.05, 100, 240),
    "rare": (200, 0.7, 0.8, 4000, 0.3, 100, 60),
    "dense, poor model": (20_000, 0.5, 0.5, 1000, 1, 100, 60),
    "nearly perfect model": (3000, 0.99, 0.99, 2000, 0.3, 100, 60),
    "small survey": (150, 0.8, 0.75, 100, 0.5, 100, 60),
    "small sample": (3000, 0.8, 0.8, 1000, 0.3, 20, 15),
}


@pytest.mark.parametrize("name", FORESTS)
def test_intervals_cover_the_truth(name):
    flagged, precision, share_found, plots, clumping, judged, searched = FORESTS[name]
    random, real = np.random.default_rng(0), round(flagged * precision)
    mean, hits, counts = real * (1 / share_found - 1) / plots, [], []
    for _ in range(ROUNDS):
        ground = random.negative_binomial(clumping, clumping / (clumping + mean), plots)
        share = share_real(random.hypergeometric(real, flagged - real, judged), judged, flagged)
        missed = total_missed(random.choice(ground, searched, replace=False).tolist(), plots)
        found, total = share.times(flagged), real + ground.sum()
        count = corrected_count(found, missed)
        pairs = (share, real / flagged), (recall(found, missed), real / total), (count, total)
        hits.append([e.low - 1e-9 <= truth <= e.high + 1e-9 for e, truth in pairs])
        counts.append(
            np.array([count.value, count.value - count.low, count.high - count.value]) / total
        )
    covered, (ratio, *_), (_, below, above) = (
        np.mean(hits, 0),
        np.mean(counts, 0),
        np.median(counts, 0),
    )
    cells = [name, f"{flagged:,}", f"{plots:,}", f"{judged}, {searched}"]
    print(
        "\n|", " | ".join([*cells, *(f"{c:.1%}" for c in covered), f"−{below:.0%} +{above:.0%} |"])
    )
    assert covered.min() >= 0.94  # 95%, less two standard errors of this simulation
    assert ratio == pytest.approx(1, abs=0.02)


def test_large_populations_give_the_textbook_intervals():
    share, exact = share_real(83, 100, 10**12), stats.binomtest(83, 100).proportion_ci()
    assert (share.low, share.high) == pytest.approx(tuple(exact))
    missed = total_missed([1] * 70 + [0] * 930, 10**12).times(1000 / 10**12)
    garwood = stats.chi2.ppf([0.025, 0.975], [140, 142]) / 2
    assert (missed.low, missed.high) == pytest.approx(tuple(garwood), rel=0.001)


@given(
    st.integers(0, 30),
    st.integers(1, 30),
    st.lists(st.integers(0, 50), min_size=1),
    st.integers(0, 99),
)
def test_estimates_are_ordered_and_possible(real, false, counts, unseen):
    flagged = real + false + unseen
    found = share_real(real, real + false, flagged).times(flagged)
    missed = total_missed(counts, len(counts) + unseen)
    count, share = corrected_count(found, missed), recall(found, missed)
    assert real + sum(counts) - 1e-6 <= count.low <= count.value <= count.high
    assert share is None or 0 <= share.low <= share.value <= share.high <= 1
    assert unseen or count.high == pytest.approx(real + sum(counts))


def test_a_full_sample_counts_what_is_painted(folder):
    with open_survey(folder) as survey:
        decide(survey, DrawSample(10, 10))
        plots = [[CORNER_PLOT[0] + x, CORNER_PLOT[1] - y] for x in range(4) for y in range(4)]
        for tree, real in enumerate([True, False, True, True], 1):
            decide(survey, Judge(tree, "accepted" if real else "rejected"))
        assert accuracy(survey).precision is None
        decide(survey, Judge(5, "accepted", "green"))  # a look-alike is not a real find
        decide(survey, Add(box(*UNSEEN), "red"))
        decide(survey, Add(box(30, 12), "red"))
        decide(survey, Threshold(0.1))  # the sample keeps the threshold that it was drawn at
        assert (accuracy(survey).precision.value, accuracy(survey).count) == (0.6, None)
        for plot in plots:
            decide(survey, Search(tuple(plot)))
        result = accuracy(survey)
    assert (result.plots, result.plots_searched, result.flagged) == (16, 16, 5)
    assert (result.count.low, result.count.high, result.recall.value) == (5, 5, 0.6)


def test_missed_trees_are_scaled_up_from_the_drawn_plots(tmp_path):
    with open_survey(make_survey(tmp_path / "s", [(20, 20, "red", 0.9, RED)])) as survey:
        drawn = decide(survey, DrawSample(10, 10))[0].details["plots"]
        decide(survey, Judge(1, "accepted"))
        for x, y in np.ndindex(4, 4):  # two missed trees in every plot, drawn or not
            for offset in (5, 40):
                decide(survey, Add(box(50 * x + offset, 50 * y + offset), "red"))
        for plot in drawn:
            decide(survey, Search(tuple(plot)))
        count = accuracy(survey).count
    assert count.low == count.value == pytest.approx(33) and count.high > 33  # 33 were accepted


def test_a_larger_sample_holds_the_smaller_and_cannot_be_redrawn(tmp_path):
    rows = [(10 + 9 * (n % 20), 10 + 9 * (n // 20), "red", 1 - n / 400, RED) for n in range(400)]
    with open_survey(make_survey(tmp_path / "s", rows)) as survey:
        drawn = [
            t for seed in range(40) for t in draw_sample(survey, 30, 10, seed).details["trees"]
        ]
        assert max(drawn) <= 241  # the last to pass the threshold
        assert stats.kstest(drawn, stats.uniform(0.5, 241).cdf).pvalue > 0.01
        small = decide(survey, DrawSample(20, 10))[0]
        decide(survey, Undo(small.batch))
        large = decide(survey, DrawSample(50, 14))[0].details
    assert (large["trees"][:20], large["plots"][:10]) == (
        small.details["trees"],
        small.details["plots"],
    )
