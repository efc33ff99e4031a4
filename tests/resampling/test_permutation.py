"""`permutation_test`, and the permutation schemes for independent, grouped and time-ordered rows."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import foldwise as fw
from foldwise._resampling.permutations import PermutationScheme


def make_table(shift, row_count=90, seed=0):
    """Return three balanced classes whose means are `shift` apart in each of three columns."""
    y = np.arange(row_count) % 3
    X = np.random.default_rng(seed).normal(shift * y[:, None], size=(row_count, 3))
    return X, y


def sum_histogram_counts(result):
    return sum(bar.get_height() for bar in result.plot().patches)


@pytest.mark.parametrize("metric", ["error", "accuracy", "roc_auc", "log_loss"])
def test_strong_signal_gets_minimum_p_value(metric):
    X, y = make_table(shift=1.5)
    result = fw.permutation_test(X, y, metric=metric, permutations=39, rng=0)
    expected = fw.evaluate(X, y, cv=fw.KFold(10, 1), metrics=metric, rng=0).metrics[0]
    assert result.p_value == 1 / 40
    assert len(result.null) == 39
    assert result.estimate == pytest.approx(expected["estimate"])


def test_regressor_defaults_to_squared_error():
    X, _ = make_table(shift=0)
    result = fw.permutation_test(X, X[:, 0] * 3, "linear", fw.KFold(3, 1), permutations=19, rng=0)
    assert result.metric == "mse"
    assert result.p_value == 0.05
    assert result.null.min() > 5


def test_compiled_null_distribution_matches_python():
    """With balanced classes, balanced accuracy equals accuracy, but only accuracy uses the compiled trials."""
    X, y = make_table(shift=1.0)
    compiled_null, python_null = (
        fw.permutation_test(X, y, GaussianNB(), metric=metric, permutations=400, rng=0, n_jobs=1).null
        for metric in ("accuracy", "balanced_accuracy")
    )
    assert compiled_null.mean() == pytest.approx(python_null.mean(), abs=0.012)
    assert compiled_null.std() == pytest.approx(python_null.std(), rel=0.15)


def test_p_values_are_uniform_without_signal():
    p_values = np.empty(1000)
    for seed in range(len(p_values)):
        X, y = make_table(shift=0, row_count=45, seed=seed)
        p_values[seed] = fw.permutation_test(X, y, permutations=99, rng=seed).p_value
    # Ties make the test conservative, which lowers both fractions.
    assert 0.02 < np.mean(p_values <= 0.05) < 0.065
    assert 0.38 < np.mean(p_values <= 0.5) < 0.53


def test_group_labels_do_not_inflate_false_positive_rate():
    groups = np.arange(120) // 10
    p_values = np.empty(40)
    for seed in range(len(p_values)):
        group_means = np.random.default_rng(seed).normal(size=(12, 2))
        noise, _ = make_table(shift=0, row_count=120, seed=seed)
        X = group_means[groups] + 0.05 * noise[:, :2]
        p_values[seed] = fw.permutation_test(X, groups % 2, permutations=19, groups=groups, rng=seed, n_jobs=1).p_value
    assert np.mean(p_values <= 0.05) <= 0.125


def test_permutation_schemes_preserve_structure():
    rng = np.random.default_rng(0)
    groups = np.array([7, 7, 2, 2, 5, 5, 5, 9, 2, 9])

    # A target that is constant within groups: the four groups are mapped one-to-one.
    scheme = PermutationScheme.from_structure(groups * 10, groups, time=None, is_time_ordered=False)
    source_groups = groups[scheme.draw_source_rows(rng)]
    assert len(set(zip(groups, source_groups, strict=True))) == len(set(source_groups)) == 4

    # A target that varies within groups: rows are permuted, but only between groups of equal size.
    scheme = PermutationScheme.from_structure(np.arange(10), groups, time=None, is_time_ordered=False)
    permutations = [scheme.draw_source_rows(rng) for _ in range(40)]
    assert all(sorted(source_rows) == list(range(10)) for source_rows in permutations)
    group_pairs = {pair for source_rows in permutations for pair in zip(groups, groups[source_rows], strict=True)}
    assert group_pairs == {*product((7, 9), repeat=2), *product((2, 5), repeat=2)}

    # A time series: all rows are shifted by the same circular lag.
    time = rng.permutation(10)
    scheme = PermutationScheme.from_structure(groups, groups=None, time=time, is_time_ordered=True)
    lags = (time[scheme.draw_source_rows(rng)] - time) % 10
    assert len(set(lags)) == 1


def test_result_is_independent_of_n_jobs_and_renders():
    X, y = make_table(shift=0.2)
    serial = fw.permutation_test(X, y, permutations=3000, rng=1, n_jobs=1)
    parallel = fw.permutation_test(X, y, permutations=3000, rng=1, n_jobs=2)
    assert json.dumps(serial.to_dict()) == json.dumps(parallel.to_dict())
    assert f"p = {serial.p_value:.3g}" in repr(serial)
    assert sum_histogram_counts(serial) == 3000


@pytest.mark.parametrize(
    "options", [{"permutations": 0}, {"metric": ["f1", "mcc"]}, {"metric": "mae", "model": "bayes"}]
)
def test_invalid_arguments_are_rejected(options):
    X, y = make_table(shift=0)
    with pytest.raises(fw.InputError):
        fw.permutation_test(X, y, **options)


def test_plot_accepts_null_values_that_differ_by_rounding():
    X = np.eye(300, 1)
    y = np.arange(300) * 7 % 11 % 6
    result = fw.permutation_test(X, y, model="majority", metric="balanced_accuracy", permutations=19, rng=0)
    nearly_constant_null = np.array([1 / 6] * 18 + [np.nextafter(1 / 6, 1)])
    assert sum_histogram_counts(replace(result, null=nearly_constant_null)) == 19
