import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar as their_mcnemar

import foldwise as fw
from foldwise._inference.paired import (
    MCNEMAR_METHODS,
    ComparisonFamily,
    check_margin,
    mcnemar,
    pair_on_test_set,
    pair_row,
    pairs_blocks,
    tango,
)
from foldwise._metrics.influences import Difference
from foldwise._metrics.pointwise import ERROR_RATE, SQUARED_ERROR
from foldwise._metrics.sums import LossSums
from foldwise._results.report import render_text

MCNEMAR_TESTS = {test: method for method, test in MCNEMAR_METHODS.items()}


def pair_from_counts(first, second, b, c, n, test="chi-square", **family):
    return pair_on_test_set(
        (first, second),
        Difference(LossSums(b - c, b + c, n), 0, 0),
        ComparisonFamily(ERROR_RATE, **family),
        MCNEMAR_TESTS[test],
    )


def test_published_values():
    found = [mcnemar(6, 16, test) for test in ("exact", "mid-p", "chi-square")]
    assert_allclose(found, [0.052479, 0.034690, 0.033006], atol=5e-7)
    assert_allclose(tango(6, 16, 161, 0.95), [-0.1240, -0.0054], atol=5e-5)
    assert_allclose(tango(0, 0, 54, 0.95), [-0.0664, 0.0664], atol=5e-5)


@pytest.mark.parametrize(("b", "c"), [(0, 1), (9, 0), (4, 4), (3, 4), (400, 460)])
def test_mcnemar_agrees_with_statsmodels(b, c):
    table, observed = [[0, b], [c, 0]], stats.binom.pmf(b, b + c, 0.5)
    exact = their_mcnemar(table).pvalue
    assert mcnemar(b, c, "exact") == pytest.approx(exact)
    assert mcnemar(b, c, "mid-p") == pytest.approx(exact - observed / (2 if b == c else 1))
    assert mcnemar(b, c) == pytest.approx(their_mcnemar(table, exact=False, correction=False).pvalue)


@pytest.mark.parametrize("grouping", [(1.0, 0), (2.5, 8)])
def test_tango_inverts_chi_square_and_mirrors(grouping):
    b, c = np.array([(b, c) for b in range(31) for c in range(31 - b)]).T
    low, high = tango(b, c, 30, 0.95, *grouping)
    assert (((low > 0) | (high < 0)) == (mcnemar(b, c, "chi-square", *grouping) < 0.05)).all()
    assert_allclose(low, -tango(c, b, 30, 0.95, *grouping)[1], atol=1e-9)
    assert ((low >= -1) & (low <= (b - c) / 30) & ((b - c) / 30 <= high) & (high <= 1)).all()


@pytest.mark.parametrize("n", [1, 54, 10**6, 10**10])
def test_tango_with_no_disagreement_has_a_closed_form(n):
    square = stats.norm.isf(0.025) ** 2
    assert_allclose(tango(0, 0, n, 0.95), np.array([-1, 1]) * square / (n + square), rtol=1e-9)


def test_a_design_effect_divides_the_counts():
    assert_allclose(tango(12, 32, 322, 0.95, 2.0), tango(6, 16, 161, 0.95))
    assert all(mcnemar(12, 32, test, 2.0) == pytest.approx(mcnemar(6, 16, test)) for test in MCNEMAR_TESTS)


@pytest.mark.parametrize("test", MCNEMAR_TESTS)
def test_interval_p_value_and_verdict_agree(test):
    rng = np.random.default_rng(0)
    for b, c, pairs in [(6, 16, 1), *rng.integers(1, [25, 25, 4], (80, 3)).tolist()]:
        row = pair_from_counts("a", "b", b, c, 161, level=0.95, pairs=pairs, test=test)
        assert (row["p_value"] < 0.05) == (row["low"] > 0 or row["high"] < 0)
        assert (row["verdict"] == "better", row["verdict"] == "worse") == (row["high"] < 0, row["low"] > 0)


@pytest.mark.parametrize("test", MCNEMAR_TESTS)
def test_identical_predictions(test):
    row = pair_from_counts("a", "b", 0, 0, 54, level=0.95, pairs=3, test=test)
    assert (row["difference"], row["p_value"], row["verdict"]) == (0, 1, "not enough data to tell")


def test_bonferroni_goes_to_both():
    x = np.random.default_rng(0).normal(1, size=20)
    row, theirs = (
        pair_on_test_set(
            "ab", Difference(LossSums(x.sum(), x @ x, 20), 0, 0), ComparisonFamily(SQUARED_ERROR, 0.94, 3)
        ),
        stats.ttest_1samp(x, 0),
    )
    assert_allclose([row["low"], row["high"], row["p_value"]], [*theirs.confidence_interval(0.98), 3 * theirs.pvalue])


def test_a_real_difference_inside_the_margin_is_equivalent():
    row = pair_from_counts("a", "b", 300, 100, 10**5, level=0.95, margin=0.01)
    assert (row["low"] > 0, row["verdict"]) == (True, "equivalent")
    with pytest.raises(fw.InputError, match="fraction"):
        check_margin(5, ERROR_RATE)
    assert check_margin(5, SQUARED_ERROR) == 5


def test_grid_shows_rows_with_and_without_an_interval():
    rows = [
        pair_from_counts("a\x1b", "b", 6, 16, 161, level=0.95),
        pair_row(
            "ac", 0.1, math.nan, math.nan, 1e-9, "5x2cv", ComparisonFamily(ERROR_RATE, 0.95, margin=0.5), 100, (0, 0)
        ),
    ]
    lines = [" ".join(line.split()) for line in render_text(pairs_blocks(rows, [ERROR_RATE])).splitlines()]
    assert lines[1] == "a\\x1b - b -6.2 points -12.4 to -0.5 0.0330 a\\x1b is better than b"
    assert lines[2] == "a - c +10.0 points - <0.0001 c is better than a"
