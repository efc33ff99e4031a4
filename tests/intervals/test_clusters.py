import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import foldwise as fw
from foldwise._inference.binomial import rate_bounds
from foldwise._inference.bounds import t_interval, t_test
from foldwise._metrics.clustering import compute_clustering
from foldwise._metrics.sums import LossSums


def design_effect(sums, sizes, squares=None, segment=None):
    return compute_clustering(LossSums(sums, sums if squares is None else squares, sizes), segment)["design_effect"]


def test_design_effect_and_t_interval_agree_with_a_cluster_robust_regression():
    group = np.arange(300) % 12
    loss = np.random.default_rng(0).exponential(1 + group)
    effect = design_effect(np.bincount(group, loss), np.bincount(group), np.bincount(group, loss**2))
    fit = sm.OLS(loss, np.ones(300)).fit(cov_type="cluster", cov_kwds={"groups": group}, use_t=True)
    assert_allclose(t_interval(300, loss.sum(), loss @ loss, 0.95, effect, 12)[2:], fit.conf_int()[0], rtol=0.015)


@pytest.mark.parametrize("strays", [0, 3])
def test_a_large_group_gets_the_larger_of_the_jackknife_and_kishs_effect(strays):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(40), [400] + [10] * 39)
    loss = np.append(strays, rng.normal(size=39))[group] + rng.normal(size=len(group))
    sizes, parts = np.bincount(group), [loss[group == g] for g in range(40)]
    jackknife = 39 * np.mean([(loss[group != g].mean() - loss.mean()) ** 2 for g in range(40)]) / stats.sem(loss) ** 2
    f, mean_size = stats.f_oneway(*parts).statistic, sizes @ sizes / len(group)
    kish = 1 + (mean_size - 1) * (f - 1) / (f + (len(group) - mean_size) / 39 - 1)
    assert (jackknife > kish) == bool(strays)
    assert design_effect(np.bincount(group, loss), sizes, np.bincount(group, loss**2)) == pytest.approx(
        max(jackknife, kish)
    )


def test_one_error_in_ten_users_says_little_more_than_none():
    users = np.arange(2000) // 200
    none, one = (fw.score(np.zeros(2000, int), np.arange(2000) < k, groups=users).interval().high for k in (0, 1))
    assert none / 2 < one < none


def test_t_agrees_with_scipy():
    x = np.random.default_rng(0).normal(0.3, size=(4, 20))
    moments, theirs = (20, x.sum(1), (x**2).sum(1)), stats.ttest_1samp(x, 0, axis=1)
    assert_allclose(t_interval(*moments, 0.9)[2:], theirs.confidence_interval(0.9))
    assert_allclose(t_test(*moments), theirs.pvalue)
    assert np.isnan(t_interval(1, 2.0, 4.0, 0.9).low)
    assert t_test(1, 2.0, 4.0) == t_test(5, 0.0, 0.0) == 1


def test_design_effect_at_its_edges():
    assert design_effect([0, 1, 1, 0, 0], [1] * 5) == pytest.approx(1)
    assert design_effect([1, 1, 1], [5, 5, 5]) == 1
    assert design_effect([0, 0, 0], [5, 5, 5]) == design_effect([5, 5], [5, 5]) == design_effect([2], [5]) == 5
    assert design_effect([], []) == 1


def test_segments_at_once_equal_segments_one_by_one():
    rng = np.random.default_rng(0)
    sizes, segment = rng.integers(1, 9, 90), rng.choice([0, 1, 3], 90)
    sums = rng.binomial(sizes, rng.beta(0.3, 1, 90))
    expected = [design_effect(sums[segment == s], sizes[segment == s]) for s in range(4)]
    assert_allclose(design_effect(sums, sizes, segment=segment), expected)


def test_clustered_wilson_covers_where_plain_wilson_does_not():
    rng, trials, groups, size = np.random.default_rng(0), 4000, 30, 40
    sums = rng.binomial(size, rng.beta(1, 4, (trials, groups)))
    effect = design_effect(sums.ravel(), np.full(sums.size, size), segment=np.arange(sums.size) // groups)

    def coverage(effect=1.0, counted_groups=0):
        found = rate_bounds(sums.mean(1) / size, groups * size / effect, 0.95, groups=counted_groups)
        return np.mean((found.low <= 0.2) & (found.high >= 0.2))

    assert coverage() < 0.6
    assert 0.93 < coverage(effect, groups) < 0.97
    (alone,) = fw.score([0] * 10, [1] * 3 + [0] * 7, by=["a"] * 10, groups=[1] * 10).segments
    assert (alone["low"], alone["high"]) == (0, 1)
