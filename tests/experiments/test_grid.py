from dataclasses import replace

import pytest
from experiments.forests import random_trial
from hypothesis import given
from hypothesis import strategies as st

from wiltwatch import Grid, TrainSettings, WiltwatchError
from wiltwatch.datasets.records import Dataset
from wiltwatch.training.folds import make_folds


def test_an_ablation_has_every_combination_with_the_shared_settings():
    grid = Grid(
        architectures=["mamba"],
        attentions=["none", "cbam"],
        options={"neck": ["none", "pafpn"], "states": [16]},
        seeds=[3, 4, 3],
    )
    variants = grid.variants(TrainSettings(steps=7))
    assert list(variants) == [
        "mamba attention=none neck=none",
        "mamba attention=none neck=pafpn",
        "mamba attention=cbam neck=none",
        "mamba attention=cbam neck=pafpn",
    ]
    last = TrainSettings("mamba", "cbam", options={"neck": "pafpn", "states": 16}, steps=7)
    assert variants["mamba attention=cbam neck=pafpn"] == [replace(last, seed=s) for s in (3, 4)]


def test_a_row_overrides_the_shared_length():
    grid = Grid(rows=[{"arch": "mamba", "epochs": 2, "separable": False}])
    assert grid.variants(TrainSettings(steps=7)) == {
        "mamba epochs=2 separable=false": [
            TrainSettings("mamba", options={"separable": False}, epochs=2)
        ]
    }


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (Grid(rows=[{"batch": "many"}]), "batch cannot be 'many'"),
        (Grid(rows=[{"rate": 0.1}], rates=[0.2]), "rate is set in a row and"),
        (Grid(optimizers=["sgd", "lion"]), "no optimizer 'lion'"),
        (Grid(seeds=range(600), folds=2), "1200 runs"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(WiltwatchError, match=message):
        grid.variants(TrainSettings())


@given(st.integers(0, 1000), st.integers(2, 5))
def test_folds_hold_out_each_group_whole_and_once_and_never_test(seed, count):
    samples = random_trial(seed, 34).samples
    pool, test = samples[:30], samples[30:]
    data = Dataset(None, ["a", "b"], {"train": pool[:20], "val": pool[20:], "test": test})
    group = {sample: place % 6 for place, sample in enumerate(pool)}
    folds = [fold.splits for fold in make_folds(data, list(group.values()), count)]
    assert sorted(pool.index(s) for fold in folds for s in fold["val"]) == list(range(30))
    for fold in folds:
        assert {*fold["train"], *fold["val"]} == set(pool)
        assert not {group[s] for s in fold["train"]} & {group[s] for s in fold["val"]}
    with pytest.raises(WiltwatchError, match="too few for 7 folds"):
        make_folds(data, list(group.values()), 7)
