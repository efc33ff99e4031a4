import json
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import foldwise as fw
from foldwise._inference.binomial import COUNT_METHODS, count_bounds


def whole_sum(n, p, method):
    k = np.arange(n + 1)
    found, mass = fw.interval(k, n, 0.9, method), stats.binom.pmf(k, n, p)
    return mass @ ((found.low <= p) & (p <= found.high)), mass @ (found.high - found.low)


def test_brown_cai_and_dasgupta():
    found = fw.exact_coverage([17, 40, 30, 98, 591, 592, 1583], [0.5, 0.5, 0.2, 0.2, 0.005, 0.005, 0.005], "wald")
    assert_allclose(found.coverage, [0.951, 0.919, 0.946, 0.928, 0.945, 0.792, 0.889], atol=5e-4)
    assert "worst 79.2%, at n = 592" in repr(found)


@pytest.mark.parametrize("method", COUNT_METHODS)
def test_equals_the_whole_sum_on_an_unsorted_grid(method):
    sizes, rates = [700, 1, 40, 40], [0.9, 0, 0.013, 1, 0.31, 0.3, 0.3]
    found = fw.exact_coverage(np.c_[sizes], rates, method, 0.9)
    expected = [[whole_sum(n, p, method) for p in rates] for n in sizes]
    assert_allclose(np.dstack([found.coverage, found.width]), expected, atol=1e-11)


def test_a_grid_of_several_batches():
    rates = np.linspace(0.001, 0.999, 1500)
    found = fw.exact_coverage(3000, rates, level=0.9)
    assert_allclose(found.coverage[::50], [whole_sum(3000, p, "wilson")[0] for p in rates[::50]], atol=1e-10)


def test_a_billion_rows():
    n, p = 10**9, 0.3
    reach = stats.norm.isf(0.025) * math.sqrt(n * p * (1 - p))
    expected = np.diff(stats.binom.cdf([n * p - reach, n * p + reach], n, p))[0]
    assert fw.exact_coverage(n, p).coverage == pytest.approx(expected, abs=1e-7)


def test_clopper_pearson_never_falls_short():
    grid = np.c_[np.arange(1, 80)], np.linspace(0, 1, 101)
    assert fw.exact_coverage(*grid, "clopper-pearson").coverage.min() >= 0.95


def test_scalars_are_plain():
    found = fw.exact_coverage(n=40, p=0.5, method="wald")
    assert (type(found.n), type(found.coverage), type(found.width)) == (int, float, float)
    assert json.loads(json.dumps(found.to_dict()))["coverage"] == found.coverage
    assert fw.exact_coverage(40, []).coverage.shape == (0,)


@pytest.mark.parametrize("method", COUNT_METHODS)
@pytest.mark.parametrize(("error", "half_width"), [(0.1, 0.01), (0.5, 0.2), (0.002, 1e-5)])
def test_sample_size_is_the_smallest(method, error, half_width):
    n = fw.sample_size(error, half_width, 0.9, method) - np.array([0, 1])
    low, high = count_bounds(error * n, n, 0.05, method)
    assert (high - low <= 2 * half_width).tolist() == [True, False]


def test_sample_sizes_with_closed_forms():
    z = stats.norm.isf(0.025)
    assert fw.sample_size(0.1, 0.01, method="wald") == math.ceil(z**2 * 0.09 / 0.01**2)
    assert fw.sample_size(error=0, half_width=0.01) == math.ceil(z**2 / 0.02 - z**2)
    assert fw.sample_size(0.5, 0.5) == 1


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (fw.exact_coverage, (40, 20), "use 0.2"),
        (fw.exact_coverage, (10**11, 0.2), "too many"),
        (fw.exact_coverage, (40, np.nan), "fraction"),
        (fw.sample_size, (0.1, 0), "half_width"),
        (fw.sample_size, (0.1, 1e-12), "wider"),
        (fw.sample_size, ([0.1, 0.2], 0.01), "one number"),
        (fw.sample_size, (0, 0.01, 0.95, "wald"), "use wilson"),
    ],
)
def test_bad_input(function, arguments, message):
    with pytest.raises(fw.InputError, match=message):
        function(*arguments)
