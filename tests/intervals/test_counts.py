import json
import math
import pickle
import subprocess
import sys
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import foldwise as fw
from foldwise._inference.binomial import COUNT_METHODS, count_bounds
from foldwise._inference.bounds import critical_value

every_method = pytest.mark.parametrize("method", COUNT_METHODS)

# Newcombe 1998, for 81/263, 15/148, 0/20 and 1/29.
NEWCOMBE = {
    "wald": ".2522 .3638 .0527 .1500 0 0 0 .1009",
    "wald-cc": ".2503 .3657 .0494 .1534 0 .0250 0 .1181",
    "wilson": ".2553 .3662 .0624 .1605 0 .1611 .0061 .1718",
    "wilson-cc": ".2535 .3682 .0598 .1644 0 .2005 .0018 .1963",
    "clopper-pearson": ".2527 .3676 .0578 .1617 0 .1684 .0009 .1776",
    "mid-p": ".2544 .3658 .0601 .1581 0 .1391 .0017 .1585",
    "likelihood": ".2542 .3655 .0596 .1567 0 .0916 .0020 .1432",
    "agresti-coull": ".2552 .3663 .0614 .1615 0 .1898 0 .1863",
    "jeffreys": ".2545 .3656 .0604 .1576 0 .1166 .0037 .1501",
}


def inner_counts(most, size=300):
    """0 < k < n, both spread evenly over their orders of magnitude."""
    rng = np.random.default_rng(0)
    n = np.exp(rng.uniform(math.log(2), math.log(most), size)).astype(np.int64)
    return np.clip((n ** rng.random(size)).astype(np.int64), 1, n - 1), n


@every_method
def test_newcombes_table(method):
    found = fw.interval([81, 15, 0, 1], [263, 148, 20, 29], method=method)
    assert_allclose(np.c_[found.low, found.high].ravel(), np.array(NEWCOMBE[method].split(), float), atol=5e-5)


def test_textbook_example():
    found = fw.interval(12, 40, method="wald")
    assert (found.estimate, round(found.high - 0.3, 2), found.warnings) == (0.3, 0.14, ())
    assert found.standard_error == pytest.approx(math.sqrt(0.3 * 0.7 / 40))
    narrow = fw.interval(12, 40, 0.68, "wald")
    assert (round(narrow.low, 2), round(narrow.high, 2)) == (0.23, 0.37)
    z = [round(critical_value(level), 2) for level in (0.5, 0.68, 0.8, 0.9, 0.95, 0.98, 0.99)]
    assert z == [0.67, 0.99, 1.28, 1.64, 1.96, 2.33, 2.58]


def test_extreme_level():
    high = fw.interval(0, 2000, 1 - 1e-8, "clopper-pearson").high
    assert high == pytest.approx(0.009511391792587533, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("method", "theirs"),
    [
        ("wald", "normal"),
        ("wilson",) * 2,
        ("clopper-pearson", "beta"),
        ("agresti-coull", "agresti_coull"),
        ("jeffreys",) * 2,
    ],
)
@pytest.mark.parametrize("level", [0.8, 0.99])
def test_agrees_with_statsmodels(method, theirs, level):
    k, n = inner_counts(1e6)
    found = fw.interval(k, n, level, method)
    assert_allclose([found.low, found.high], proportion_confint(k, n, 1 - level, theirs), rtol=1e-9)


@pytest.mark.parametrize(
    ("method", "theirs"), [("wilson",) * 2, ("wilson-cc", "wilsoncc"), ("clopper-pearson", "exact")]
)
@pytest.mark.parametrize(("side", "alternative"), [("both", "two-sided"), ("upper", "less"), ("lower", "greater")])
def test_agrees_with_scipy_on_each_side(method, theirs, side, alternative):
    for k in 0, 1, 12, 39, 40:
        found = fw.interval(k, 40, 0.9, method, side)
        expected = stats.binomtest(k, 40, alternative=alternative).proportion_ci(0.9, theirs)
        assert_allclose([found.low, found.high], expected, atol=1e-10)


@pytest.mark.parametrize("tail", [0.25, 0.025, 5e-9])
def test_limits_solve_their_equations_up_to_billions_of_rows(tail):
    k, n = inner_counts(1e10)
    k, n = np.r_[k, 999, 1000, 1001, 1000, 2 * 10**9], np.r_[n, [4 * 10**9] * 3, 10**8, 4 * 10**9]
    k = np.minimum(k, n - k)
    for method, share in ("clopper-pearson", 1), ("mid-p", 0.5):
        found = fw.interval(k, n, 1 - 2 * tail, method)
        low, high = stats.binom(n, found.low), stats.binom(n, found.high)
        assert_allclose(low.sf(k) + share * low.pmf(k), tail, rtol=1e-5)
        assert_allclose(high.cdf(k - 1) + share * high.pmf(k), tail, rtol=1e-5)
    found = fw.interval(k, n, 1 - 2 * tail, "jeffreys")
    posterior = stats.beta(k + 0.5, n - k + 0.5)
    assert_allclose([posterior.cdf(found.low), posterior.sf(found.high)], tail, rtol=1e-5)
    found = fw.interval(k, n, 1 - 2 * tail, "likelihood")
    for p in found.low, found.high:
        deviance = 2 * (k * np.log(k / n / p) + (n - k) * (np.log1p(-k / n) - np.log1p(-p)))
        assert_allclose(deviance, stats.norm.isf(tail) ** 2, rtol=1e-5)


@every_method
@pytest.mark.parametrize("level", [0.01, 0.68, 0.95, 1 - 1e-8])
def test_limits_are_ordered_mirrored_and_exact_at_the_ends(method, level):
    for n in 1, 2, 7, 255, 256:
        found = fw.interval(np.arange(n + 1), n, level, method)
        assert (np.diff([0 * found.low, found.low, found.estimate, found.high, 0 * found.low + 1], axis=0) >= 0).all()
        assert (found.low[0], found.high[-1]) == (0, 1)
        assert_allclose(found.low, 1 - found.high[::-1], atol=1e-11)
    n = inner_counts(1e12)[1]
    assert (fw.interval(0, n, level, method).low == 0).all()
    assert (fw.interval(n, n, level, method).high == 1).all()


@pytest.mark.parametrize("k", [999, 1000])
def test_a_thousand_errors_in_billions_reach_the_poisson_limits(k):
    n = np.array([10**9, 4 * 10**9, 10**12])
    found = fw.interval(k, n, method="clopper-pearson")
    assert_allclose(found.low * n, stats.gamma.ppf(0.025, k), rtol=1e-6)
    assert_allclose(found.high * n, stats.gamma.isf(0.025, k + 1), rtol=1e-6)


@every_method
def test_fractional_counts_lie_between_whole_ones(method):
    k = np.r_[0, 1e-9, 1e-3, np.linspace(0.05, 12.4, 99), 12.5]
    low, high = count_bounds(k, 12.5, 0.025, method)
    assert (np.diff(low) >= 0).all()
    assert (np.diff(high) >= 0).all()
    assert (low[0], high[-1]) == (0, 1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint64, np.float32])
def test_any_numeric_type_and_more_than_one_block(dtype):
    k, n = np.arange(70_000).reshape(700, 100) % 21, np.arange(20, 120)
    found = fw.interval(k.astype(dtype), n.astype(dtype))
    assert_allclose([found.low, found.high], proportion_confint(k, n, method="wilson"), atol=1e-14)
    assert_array_equal(found.estimate, k / n)


def test_result_is_plain_and_immutable():
    one = fw.interval(np.int64(3), 40)
    assert {type(x) for x in (one.estimate, one.standard_error, one.low, one.high)} == {float}
    assert json.loads(json.dumps(one.to_dict())) == pickle.loads(pickle.dumps(one)).to_dict()
    with pytest.raises(FrozenInstanceError):
        one.estimate = 0
    k = np.array([3, 4], np.uint8)
    many = fw.interval(k, 40)
    k[:] = 9
    assert many.estimate.tolist() == [0.075, 0.1]
    assert not any(x.flags.writeable for x in (many.estimate, many.standard_error, many.low, many.high))
    assert fw.interval([], 5).low.shape == (0,)


def test_reports():
    assert "30.0%   95% wilson interval 18.1% to 45.4%" in repr(fw.interval(12, 40))
    assert "upper limit 13.9%" in repr(fw.interval(0, 20, method="clopper-pearson", side="upper"))
    assert "9.9981% to 10.0019%" in repr(fw.interval(10**8, 10**9))
    assert "and 80 more" in fw.interval(np.arange(100), 100)._repr_html_()


def test_wald_warns_below_five():
    assert "it is 4.38" in fw.interval(5, 40, method="wald").warnings[0]
    assert "1 of 2" in fw.interval([1, 20], 40, method="wald").warnings[0]
    assert not fw.interval([6, 30], 36, method="wald").warnings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, 10, 95), "use 0.95"),
        ((11, 10), "more errors"),
        ((-1, 10), "whole number"),
        ((0.3, 10), "not a rate"),
        (([1, np.nan], 10), "nan"),
        ((0, 0), "n must"),
        ((0, 2**60), "n must"),
        (("3", 10), "must be a number"),
        (([[1], [1, 2]], 10), "must be a number"),
        ((np.ma.array([1, 2], mask=[0, 1]), 10), "missing"),
        (([1, 2], [3, 4, 5]), "shape"),
        ((1, 10, 0.95, "exact"), "clopper-pearson"),
        ((1, 10, 0.95, "wald", "left"), "upper"),
        ((1, 10, 0.3, "wald", "upper"), "above 0.5"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(fw.InputError, match=message):
        fw.interval(*arguments)


def test_the_default_imports_nothing_slow():
    script = (
        "import sys, foldwise._inference.methods, foldwise; repr(foldwise.interval(1, 9));"
        "print({'scipy', 'numba', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
