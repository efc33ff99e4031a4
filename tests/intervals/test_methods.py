"""Each resampling formula against the same thing worked out from the rows' own losses."""

from dataclasses import replace
from math import sqrt
from statistics import fmean, pstdev, stdev, variance
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyRegressor

import foldwise as fw
from foldwise._inference.estimates import bootstrap_estimates, compute_estimate, shift
from foldwise._inference.methods import (
    METHODS,
    compute_bounds,
    get_default_method,
    get_required_scheme,
    interval_of,
    is_method_supported,
)
from foldwise._metrics.catalogue import METRICS
from foldwise._metrics.design import Scheme
from foldwise._metrics.loss_statistics import LossStatistics, RowSums
from foldwise._metrics.pointwise import ERROR_RATE, SQUARED_ERROR
from foldwise._metrics.sums import LossSums

N, K, Z = 62, 5, stats.norm.isf(0.025)
SCHEMES = [scheme for scheme in get_args(Scheme) if scheme != "time"]  # those run one trial at a time
METRIC = {False: ERROR_RATE, True: SQUARED_ERROR}
both_losses = pytest.mark.parametrize("squared", [False, True])


class Run:
    """A made-up evaluation that keeps every loss: a split is a dict from row to loss."""

    def __init__(self, scheme, squared=False, repeats=4, seed=0, rate=0.25):
        rng = np.random.default_rng(seed)
        hardness = 2 * rate * rng.random(N)

        def split(rows, harder=1.0):
            draws = rng.random(len(rows))
            losses = 40 * harder * hardness[rows] * draws if squared else draws < harder * hardness[rows]
            return dict(zip(rows.tolist(), losses.astype(float).tolist(), strict=True))

        def some(size):
            return split(rng.permutation(N)[:size])

        self.inner = None
        if scheme in ("kfold", "nested", "loo"):
            k, repeats = (N, 1) if scheme == "loo" else (K, repeats)
            folds = [np.array_split(rng.permutation(N), k) for _ in range(repeats)]
            self.outer = [[split(fold) for fold in partition] for partition in folds]
            if scheme == "nested":
                self.inner = [
                    [[{} if a == b else split(p[b], 0.6 + 0.3 * a) for b in range(K)] for a in range(K)] for p in folds
                ]
        else:
            self.outer = [[some(20)] for _ in range(1 if scheme == "holdout" else repeats)]
            if scheme == "paired":
                self.inner = [[[some(20) for _ in range(repeats)] for _ in range(2)] for _ in range(3)]
        self.splits = [split for repetition in self.outer for split in repetition]
        self.losses = pool(self.splits)
        self.by_row = [seen for row in range(N) if (seen := [s[row] for s in self.splits if row in s])]
        self.again = [seen for seen in self.by_row if len(seen) > 1]
        means = [fmean(seen) for seen in self.by_row]
        rows = RowSums(len(means), len(self.again), sum(means), np.dot(means, means), sum(map(variance, self.again)))
        train_size = N - fmean(map(len, self.splits))
        inner = self.inner and sums(self.inner)
        self.tally = LossStatistics(
            METRIC[squared], scheme, sums(self.outer), inner, rows, train_size, 0.4 * rate, np.nan if squared else 0.5
        )


def pool(splits):
    return [loss for split in splits for loss in split.values()]


def sums(splits):
    def total(power):
        return np.vectorize(lambda split: sum(x**power for x in split.values()), [float])(np.array(splits))

    return LossSums(total(1), total(2), total(0).astype(int))


def stacked(tallies):
    def stack(name):
        values = [getattr(tally, name) for tally in tallies]
        if isinstance(values[0], tuple):
            return type(values[0])(*map(np.array, zip(*values, strict=True)))
        return None if values[0] is None else np.array(values)

    names = (
        "outer",
        "inner",
        "rows",
        "train_size",
        "training_error",
        "no_information",
        "groups",
        "design_effect",
    )
    return replace(tallies[0], **{name: stack(name) for name in names})


def wilson(e, n, z=Z):
    return sorted(np.roots([1 + z * z / n, -2 * e - z * z / n, e * e]))


def around(centre, half):
    return [max(centre - half, 0), centre + half]


def holding_the_default(tally, low, high):
    floor = interval_of(tally, method="inflated-wilson")
    return [min(low, floor.low), max(high, floor.high)]


def with_gap(tally, gap):
    return replace(tally, probes=LossSums(np.full(4, 50 * gap), np.zeros(4), np.full(4, 50)))


def gamma_quantile(mean, variance, below):
    return stats.gamma.ppf(below, mean**2 / variance, scale=variance / mean)


def check(tally, method, expected):
    found = interval_of(tally, 0.95, method)
    assert_allclose([found.low, found.high], expected, atol=1e-12)


@both_losses
def test_fold_t_uses_the_first_partition(squared):
    run = Run("kfold", squared)
    errors = [fmean(fold.values()) for fold in run.outer[0]]
    check(run.tally, "fold-t", around(fmean(errors), stats.t.isf(0.025, K - 1) * stdev(errors) / sqrt(K)))


@both_losses
def test_clt(squared):
    run = Run("kfold", squared)
    expected = around(fmean(run.losses), Z * pstdev(run.losses) / sqrt(N))
    for method in ["clt"] if squared else ["clt", "wald"]:
        check(run.tally, method, expected)


@both_losses
@pytest.mark.parametrize("scheme", ["kfold", "subsampling", "loo"])
def test_corrected_t(scheme, squared):
    run = Run(scheme, squared)
    errors, size = [fmean(split.values()) for split in run.splits], fmean(map(len, run.splits))
    half = stats.t.isf(0.025, len(errors) - 1) * stdev(errors) * sqrt(1 / len(errors) + size / (N - size))
    check(run.tally, "corrected-t", around(fmean(run.losses), half))


def test_t_on_a_test_set():
    run = Run("holdout", squared=True)
    check(run.tally, "t", stats.ttest_1samp(run.losses, 0).confidence_interval())
    assert "Mean squared error" in repr(interval_of(run.tally))
    assert interval_of(run.tally).high > 1


@both_losses
@pytest.mark.parametrize("seed", range(3))
def test_conservative_z(squared, seed):
    run = Run("paired", squared, seed=seed)
    gaps = [fmean(pool(first)) - fmean(pool(second)) for first, second in run.inner]
    low, high = around(fmean(run.losses), Z * sqrt(sum(gap**2 for gap in gaps) / (2 * len(gaps))))
    if not squared:
        low, high = holding_the_default(run.tally, low, high)
    check(run.tally, "conservative-z", [low, high])


@both_losses
@pytest.mark.parametrize("seed", range(4))
def test_nested(squared, seed):
    run = Run("nested", squared, seed=seed)
    insides = [pool(others) for partition in run.inner for others in partition]
    outsides = [list(fold.values()) for fold in run.splits]
    mse = fmean((fmean(i) - fmean(o)) ** 2 - variance(o) / len(o) for i, o in zip(insides, outsides, strict=True))
    inner = [loss for inside in insides for loss in inside]
    floor = stdev(inner) / sqrt(N)
    error = min(max(sqrt(max(mse, 0) * (K - 1) / K), floor), sqrt(K) * floor)
    centre = fmean(inner) - (1 + (K - 2) / K) * (fmean(inner) - fmean(run.losses))
    check(run.tally, "nested-cv", around(centre, Z * error))
    if not squared:
        check(run.tally, "nested-wilson", holding_the_default(run.tally, *wilson(centre, N / (error / floor) ** 2)))


@pytest.mark.parametrize("gap", [0, 0.005, 0.1, -0.1])
def test_inflated_wilson(gap):
    run = Run("kfold")
    e = fmean(run.losses)
    instability, optimism = fmean(map(variance, run.again)) / (e * (1 - e)), (e - 0.1) / e
    chance, noise = wilson(e, N)[1] / 0.5, 0.3 * np.ptp(wilson(e, N)) / (2 * Z)
    assert max(chance, instability) < 1
    low = wilson(e + min(gap + noise, 0), N / (1 + optimism**2 + 12 * instability**2))[0]
    above = 1 + optimism**2 / 4 + chance**3 * max(1.5 - 5 * instability, 0)
    check(with_gap(run.tally, gap), None, [low, wilson(e + max(gap - noise, 0), N / above)[1]])


@pytest.mark.parametrize(("scheme", "tipping"), [("kfold", 0), ("loo", 3)])
def test_inflated_wilson_after_a_single_pass(scheme, tipping):
    run = Run(scheme, repeats=1)
    e = fmean(run.losses)
    hidden, chance = ((e - 0.1) / e) ** 2, (wilson(e, N)[1] / 0.5) ** 3
    below, above = 2 + hidden + tipping * chance, 1 + hidden / 4 + (1.5 + tipping) * chance
    check(run.tally, "default", [wilson(e, N / below)[0], wilson(e, N / above)[1]])


def test_leaving_one_out_cannot_show_a_model_to_be_worse_than_chance():
    tally = Run("loo", rate=0.5).tally
    assert interval_of(replace(tally, no_information=0.1)).low < 0.1 < interval_of(tally).low


def test_a_shift_from_the_first_splits_allows_for_how_they_differ():
    size = np.full((100, 1), 1000)
    loss = np.where(np.arange(100)[:, None] < 40, 300, 200)
    tally = replace(Run("subsampling").tally, outer=LossSums(loss, loss, size))
    assert compute_estimate(tally) + shift(with_gap(tally, -0.02)) == pytest.approx(0.28)


def test_gamma_on_a_test_set():
    run = Run("holdout", squared=True)
    mean, spread = fmean(run.losses), variance(run.losses) / 20
    added = 3.5 * np.average(run.losses, weights=run.losses) / 20
    check(
        run.tally, None, [gamma_quantile(mean, spread, 0.025), gamma_quantile(mean + added, spread + added**2, 0.975)]
    )


@pytest.mark.parametrize(("gap", "gain"), [(-0.5, 0.3), (0.01, None), (5, 2.5)])
def test_inflated_gamma(gap, gain):
    run = Run("kfold", squared=True)
    e, means = fmean(run.losses), list(map(fmean, run.by_row))
    optimism = 1 - 0.1 / e
    lower = e * np.exp(-gain * optimism / K if gain else -2 * gap / 0.1) + min(gap, 0)
    spread, added = (1 + 2.5 * optimism) * variance(means) / N, 3.5 * np.average(means, weights=means) / N
    high = gamma_quantile(e + max(gap, 0) + added, spread + added**2, 0.975)
    check(with_gap(run.tally, gap), None, [gamma_quantile(lower, spread * (lower / e) ** 2, 0.025), high])


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_the_gamma_interval_scales_with_the_target(scale):
    errors = np.random.default_rng(0).normal(size=50)
    unit, scaled = (fw.score(np.zeros(50), factor * errors, loss="squared").interval() for factor in (1, scale))
    assert_allclose([scaled.low, scaled.high], [unit.low * scale**2, unit.high * scale**2])


def test_the_gamma_interval_at_its_edges():
    perfect, constant, alone = (fw.score(y, np.zeros(len(y)), loss="squared") for y in ([0.0] * 9, [2.0] * 99, [2.0]))
    assert (perfect.interval().high, "no width" in perfect.warnings[0]) == (0, True)
    assert constant.interval().low == 4 < constant.interval().high < 5
    assert (alone.interval().low, alone.interval().high) == (0, np.inf)


def test_a_report_says_when_a_few_rows_decide_the_squared_error():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2)), rng.normal(size=200)
    wild = np.where(np.arange(200) == 7, 30, y)
    for target, expected in (y, False), (wild, True):
        reports = (
            fw.evaluate(X, target, model=DummyRegressor(), cv=5, rng=0),
            fw.score(target, np.zeros(200), loss="squared"),
        )
        assert ["A few rows decide" in str(report) for report in reports] == [expected] * 2
    assert "second: A few rows decide" in str(fw.score(y, {"first": X[:, 0], "second": wild}, loss="squared"))


@pytest.mark.parametrize(("training", "guessing"), [(0.1, 0.5), (0, 0.15), (0.4, 0.5), (0.1, 0.1), (0.1, 0.05)])
def test_632_plus(training, guessing):
    run = Run("bootstrap")
    tally = replace(run.tally, training_error=training, no_information=guessing)
    out_of_bag = fmean(map(fmean, run.by_row))
    capped, plain = min(out_of_bag, guessing), 0.368 * training + 0.632 * out_of_bag
    r = (capped - training) / (guessing - training) if capped > training else 0
    plus = plain + (capped - training) * 0.368 * 0.632 * r / (1 - 0.368 * r)
    assert_allclose(bootstrap_estimates(tally), [out_of_bag, plain, plus])
    assert compute_estimate(tally) == pytest.approx(plus)


def test_a_bootstrap_split_may_test_no_row():
    run = Run("bootstrap", squared=True)
    found = interval_of(run.tally, method="corrected-t")
    check(replace(run.tally, outer=sums([*run.outer, [{}]])), "corrected-t", [found.low, found.high])


def test_groups_divide_the_rows_and_put_t_for_z():
    run = Run("holdout")
    tally = replace(run.tally, groups=6, design_effect=2.5)
    check(tally, None, wilson(fmean(run.losses), 20 / 2.5, stats.t.isf(0.025, 5)))
    alone = interval_of(replace(tally, groups=1))
    assert (alone.low, alone.high) == (0, 1)
    assert "Too few" in alone.warnings[0]


@both_losses
@pytest.mark.parametrize("scheme", SCHEMES)
def test_trials_at_once_equal_trials_one_by_one(scheme, squared):
    tallies = [Run(scheme, squared, seed=seed, rate=seed / 8).tally for seed in range(3)]
    tallies[2] = replace(tallies[2], groups=9, design_effect=1.7)
    for method in METHODS:
        if is_method_supported(method, scheme, METRIC[squared]):
            together = np.array(compute_bounds(stacked(tallies), method, 0.9))
            assert np.isfinite(together).all()
            assert_allclose(together.T, [compute_bounds(tally, method, 0.9) for tally in tallies], atol=1e-12)


@both_losses
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_trial_that_tests_nothing_fails_alone(scheme, squared):
    good = Run(scheme, squared).tally
    empty = replace(good, outer=LossSums(*(0 * part for part in good.outer)), rows=RowSums(0, 0, 0, 0, 0))
    for method in METHODS:
        if is_method_supported(method, scheme, METRIC[squared]):
            found = compute_bounds(stacked([good, empty]), method, 0.95)
            assert np.isnan([found.low, found.high]).tolist() == [[False, True]] * 2
            assert np.isnan(compute_bounds(empty, method, 0.95).low)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_no_default_has_zero_width(scheme):
    found = interval_of(Run(scheme, rate=0).tally)
    assert (found.estimate, found.low, found.warnings) == (0, 0, ())
    assert found.high > 0.05


@both_losses
@pytest.mark.parametrize("scheme", ["kfold", "subsampling", "bootstrap", "nested"])
def test_repeats_do_not_shrink_the_default(scheme, squared):
    few, many = (interval_of(Run(scheme, squared, repeats).tally) for repeats in (15, 150))
    assert many.high - many.low > 0.6 * (few.high - few.low)
    assert many.estimate == pytest.approx(compute_estimate(Run(scheme, squared, 150).tally))


def test_the_table():
    assert all(
        is_method_supported(get_default_method(s, metric), s, metric) for s in SCHEMES for metric in METRICS.values()
    )
    assert all(
        any(is_method_supported(method, get_required_scheme(method), metric) for metric in METRICS.values())
        for method in METHODS
    )
    defaults = [get_default_method(scheme, ERROR_RATE) for scheme in ("holdout", "external", "nested", "paired")]
    assert defaults == ["wilson", "inflated-wilson", "nested-wilson", "conservative-z"]
    assert "model that was tested" in interval_of(Run("holdout").tally).covers
    assert "all 62 rows" in interval_of(Run("kfold").tally).covers
    assert "n e (1-e)" in interval_of(Run("holdout").tally, method="wald").warnings[0]


@pytest.mark.parametrize(
    ("scheme", "squared", "method", "message"),
    [
        ("kfold", False, "nested-cv", "NestedCV"),
        ("kfold", False, "conservative-z", "PairedSubsampling"),
        ("holdout", False, "fold-t", "KFold"),
        ("kfold", True, "wilson", "not squared error; use inflated-gamma"),
        ("holdout", False, "t", "use wilson"),
        ("kfold", False, "best", "Unknown method"),
    ],
)
def test_a_wrong_pair_is_refused(scheme, squared, method, message):
    with pytest.raises(fw.InputError, match=message):
        interval_of(Run(scheme, squared).tally, 0.95, method)
