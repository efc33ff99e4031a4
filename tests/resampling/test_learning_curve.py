import json

import numpy as np
import pytest

import foldwise as fw
from foldwise._inference.power_law import PowerLaw

POPULATION = fw.Population.gaussian(10, 2, 0.15, rng=0)
X, Y = POPULATION.sample(400, rng=0)


@pytest.mark.parametrize(("model", "metric"), [(None, "error"), (None, "roc_auc"), ("lda", "accuracy")])
def test_each_size_is_a_subsampling_that_trains_on_so_many(model, metric):
    curve = fw.learning_curve(X, Y, model, [100, 20], metric, repeats=8, rng=0)
    for row, n in zip(curve.rows, (20, 100), strict=True):
        (same,) = fw.evaluate(X, Y, model=model, cv=fw.Subsampling(8, 1 - n / 400), metrics=metric, rng=0).metrics
        assert (row["n"], row["estimate"]) == (n, pytest.approx(same["estimate"]))
        assert row["low"] < row["estimate"] < row["high"]


def test_the_bands_hold_the_mean_true_error_of_such_models():
    def true_error(n, trial):
        return POPULATION.true_error(fw.NaiveBayes().fit(*POPULATION.sample(n, rng=1000 + trial)))

    truths = [np.mean([true_error(n, trial) for trial in range(150)]) for n in (20, 150)]
    curves = [fw.learning_curve(*POPULATION.sample(200, rng=t), sizes=[20, 150], rng=t).rows for t in range(200)]
    for rows, truth in zip(zip(*curves, strict=True), truths, strict=True):
        assert np.mean([row["low"] <= truth <= row["high"] for row in rows]) > 0.92
        assert np.mean([row["high"] - row["low"] for row in rows]) < 0.2


def test_a_power_law_is_recovered():
    rows = np.array([10, 30, 100, 300, 1000])
    law = PowerLaw.fitted(rows, 0.1 + 2 / rows**0.7, np.ones(5))
    assert law.rows_for(0.1 + 2 / 4000**0.7) == pytest.approx(4000, rel=0.25)
    assert law.rows_for(0.09) == np.inf


def test_rows_needed_reads_the_curve_whichever_way_is_better():
    error, accuracy = (fw.learning_curve(X, Y, metric=metric, rng=0) for metric in ("error", "accuracy"))
    middle, last = error.rows[2], error.rows[-1]
    needed = error.rows_needed(middle["estimate"])
    assert needed == accuracy.rows_needed(1 - middle["estimate"]) == pytest.approx(middle["n"], rel=0.4)
    assert error.rows_needed(0.01) is None
    assert error.rows_needed(width=(last["high"] - last["low"]) / 2) == 1600


def test_in_time_the_latest_rows_are_trained_on():
    """The target is its time, so the mean of the n rows before a block of 10 lies (n + 10) / 2 under the block's."""
    time = np.random.default_rng(0).permutation(200)
    curve = fw.learning_curve(X[:200], time * 1.0, "mean", [10, 100], "mae", time=time)
    assert [(row["n"], row["estimate"]) for row in curve.rows] == [(10, pytest.approx(10)), (100, pytest.approx(55))]


def test_groups_stay_whole():
    copies = np.arange(400) // 10
    noise = np.random.default_rng(0).integers(2, size=40)[copies]
    (row,) = fw.learning_curve(X[copies] + X / 100, noise, "knn", 200, groups=copies, repeats=10, rng=0).rows
    assert row["n"] == 200
    assert row["low"] < 0.5 < row["high"]


def test_it_can_be_shown():
    curve = fw.learning_curve(X, Y, rng=0)
    assert json.loads(json.dumps(curve.to_dict()))["rows"] == curve.rows
    assert curve.plot().lines[0].get_xdata()[[0, -1]].tolist() == [10, 360]
    assert "800 rows would give" in repr(curve)


@pytest.mark.parametrize("sizes", [[], [0], [400], [0.5]])
def test_bad_sizes(sizes):
    with pytest.raises(fw.InputError, match="sizes"):
        fw.learning_curve(X, Y, sizes=sizes)
