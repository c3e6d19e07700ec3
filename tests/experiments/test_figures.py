"""Strata against pycocotools, and intervals against SciPy."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from experiments.forests import random_trial, xywh
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import stats

from wiltwatch.core.progress import silent
from wiltwatch.evaluation.compare.intervals import interval, resampled
from wiltwatch.evaluation.compare.rows import compare_trials
from wiltwatch.evaluation.strata import find_strata
from wiltwatch.geo.boxes import areas
from wiltwatch.inference.card import Card, Model


def coco_ap50(trial, pictures, area=(0, 1e10)):
    """`pictures` may repeat."""
    truths, results = [], []
    for image, place in enumerate(pictures):
        sample, found = trial.samples[place], trial.found[place]
        for box, label in zip(sample.boxes, sample.labels.tolist(), strict=True):
            row = {"image_id": image, "category_id": label, "bbox": xywh(box), "iscrowd": 0}
            truths.append(row | {"id": len(truths) + 1, "area": areas(box.astype(float))})
        for box, score, label in zip(found.boxes, found.scores, found.labels.tolist(), strict=True):
            row = {"image_id": image, "category_id": label, "bbox": xywh(box)}
            results.append(row | {"score": float(score)})
    coco = COCO()
    coco.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(pictures))],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": truths,
    }
    coco.createIndex()
    scorer = COCOeval(coco, coco.loadRes(results), "bbox")
    scorer.params.areaRng, scorer.params.maxDets = [list(area)], [300]
    scorer.params.iouThrs = np.array([0.5])
    scorer.evaluate()
    scorer.accumulate()
    return scorer.eval["precision"][scorer.eval["precision"] >= 0].mean()


def groups_of(trial, size=1):
    return {sample.image: place // size for place, sample in enumerate(trial.samples)}


def with_record(trial, folder=Path(), **training):
    card = Card(
        architecture="mobile", classes=["a", "b"], scale=1, box_pixels=(1, 2, 3), strides=(8,),
        multiple=16, training=training,
    )  # fmt: skip
    return replace(trial, model=Model(folder, card))


@given(st.integers(0, 10_000))
def test_strata_score_as_pycocotools_does(seed):
    trial = random_trial(seed)
    counts = np.array([len(sample.boxes) for sample in trial.samples])
    usual = np.median(counts[counts > 0])
    stands = {"scattered": (counts > 0) & (counts <= usual), "dense": counts > usual}
    strata = find_strata(trial.samples)
    for stratum in strata:
        pictures = np.flatnonzero(stands.get(stratum.name, counts >= 0))
        low, high = np.clip(stratum.sides, 0, 1e5) ** 2
        expected = coco_ap50(trial, pictures, (low + 1e-6, high + 1e-6))
        assert stratum.narrow(trial).matches.weighted_ap50() == pytest.approx(expected)
    assert sum(s.count(sample) for s in strata for sample in trial.samples) == 2 * counts.sum()


@given(st.integers(0, 10_000), st.lists(st.integers(0, 3), min_size=11, max_size=11))
def test_weights_are_repeated_pictures(seed, repeats):
    trial, weights = random_trial(seed), np.array([1, *repeats])
    expected = coco_ap50(trial, np.repeat(np.arange(12), weights))
    assert trial.weighted(weights) == pytest.approx(expected)


def test_the_interval_is_scipys_paired_bootstrap_over_groups():
    first, second = random_trial(1, 40, 6), random_trial(1, 40, 5, guess_seed=1)
    groups = groups_of(first, 2)

    def gap(drawn):
        weights = np.bincount(drawn, minlength=20).repeat(2)
        return second.weighted(weights) - first.weighted(weights)

    level = 2 * stats.norm.cdf(2.093 * (20 / 19) ** 0.5) - 1  # Student's t, 19 degrees of freedom
    low, high = stats.bootstrap(
        [np.arange(20)], gap, n_resamples=3000, confidence_level=level, method="percentile",
        random_state=0,
    ).confidence_interval  # fmt: skip
    gaps = resampled([second], groups, 1) - resampled([first], groups, 0)
    assert interval(gaps, 20) == pytest.approx((low, high), abs=0.08 * (high - low))


def test_few_groups_widen_the_interval_to_students_t():
    values = np.random.default_rng(0).normal(size=8)
    means = np.random.default_rng(1).normal(values.mean(), values.std() / 8**0.5, 400_000)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert interval(means, 8) == pytest.approx(tuple(expected), abs=0.01)


def test_verdicts():
    rows = {
        name: [random_trial(2, 40, noise, guess_seed=place)]
        for place, (name, noise) in enumerate({"base": 8, "good": 1, "bad": 20}.items())
    }
    rows["same"] = rows["base"]
    table = compare_trials(rows, groups_of(rows["base"][0], 2), [], None, silent)
    assert [row.gap.verdict for row in table[1:]] == ["better", "worse", "within noise"]
    table = compare_trials(rows, groups_of(rows["base"][0], 10), [], None, silent)
    assert {row.gap.verdict for row in table[1:]} == {"too few groups"}


def test_one_lucky_seed_does_not_make_a_gap():
    base = random_trial(2, 40, 8)
    groups = groups_of(base, 2)
    lucky = [with_record(random_trial(2, 40, n), seed=n) for n in (1, 9)]
    gaps = resampled(lucky, groups, 1) - resampled([base], groups, 0)
    assert interval(gaps, 20)[0] < 0 < gaps.mean()


def test_epochs_to_converge_come_from_the_history(tmp_path):
    (tmp_path / "history.csv").write_text("step,loss,ap50\n25,3,0.5\n50,2,0.77\n75,1,0.8\n")
    trial = with_record(random_trial(0), tmp_path, batch=16, pictures=100)
    assert trial.epochs_to_converge() == pytest.approx(50 * 16 / 100)
