"""The choice of sampling with or without replacement, and true errors that are measured on the unsampled rows."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw
from foldwise._coverage.trial_values import TrialValues, summarize_trials

TREE = DecisionTreeClassifier(random_state=0)


def run_study(X, y, replace, n, model, trials):
    population = fw.Population(X, y, replace=replace)
    return fw.coverage(population, n, model=model, cv=fw.KFold(3, 1), trials=trials, rng=0, n_jobs=1)


def test_tree_is_tested_on_unsampled_rows(noise_table):
    X, y = noise_table
    automatic = run_study(X, y, replace=None, n=100, model=TREE, trials=20)
    with_replacement = run_study(X, y, replace=True, n=100, model=TREE, trials=20)
    assert automatic.rows[0]["true_error"] > 0.46
    assert with_replacement.rows[0]["true_error"] < 0.4
    assert "without replacement" in str(automatic)
    assert "without replacement" not in str(with_replacement)

    X_sample, y_sample = fw.Population(X, y).sample(100, rng=0, trial=3, replace=False)
    test_rows = np.setdiff1d(np.arange(300), X_sample[:, 0].astype(int))
    assert len(test_rows) == 200
    expected_error = 1 - TREE.fit(X_sample, y_sample).score(X[test_rows], y[test_rows])
    assert automatic.trials().truth[3] == pytest.approx(expected_error)


def test_naive_bayes_and_small_samples_use_replacement(noise_table, default_population):
    large_table = default_population.sample(20_000, rng=0)
    for (X, y), n, model in (noise_table, 1000, None), (large_table, 50, TREE):
        automatic = run_study(X, y, replace=None, n=n, model=model, trials=3)
        with_replacement = run_study(X, y, replace=True, n=n, model=model, trials=3)
        assert automatic.rows == with_replacement.rows


@pytest.mark.parametrize(("model", "replace"), [(TREE, None), (None, False)])
def test_size_over_one_third_is_rejected(noise_table, model, replace, tmp_path):
    population = fw.Population(*noise_table, replace=replace)
    with pytest.raises(fw.InputError, match=r"at most 100, or set `replace=True`"):
        fw.coverage(population, [20, 101], model=model, checkpoint=tmp_path / "study")
    assert not (tmp_path / "study").exists()


def test_weights_bias_sample_but_not_test_rows(noise_table):
    X, y = noise_table
    population = fw.Population(X, y, weights=1 + 3 * y, replace=False)
    samples = [population._draw_sample(40, seed=0, trial=trial, uses_replacement=False) for trial in range(300)]
    positive_fraction = y.mean()
    weighted_fraction = 4 * positive_fraction / (1 + 3 * positive_fraction)
    assert np.mean([y[sample.rows].mean() for sample in samples]) == pytest.approx(weighted_fraction, abs=0.015)
    assert np.mean([y[sample.test_rows].mean() for sample in samples]) == pytest.approx(positive_fraction, abs=0.005)


def test_sampled_and_tested_groups_are_disjoint(noise_table):
    groups = np.arange(300) // 5
    population = fw.Population(*noise_table, groups=groups, replace=False)
    sample = population._draw_sample(20, seed=0, trial=0, uses_replacement=False)
    assert len(set(groups[sample.rows])) == 20
    assert len(set(groups[sample.test_rows])) == 40
    assert len({*sample.rows, *sample.test_rows}) == 300
    with pytest.raises(fw.InputError, match="at most 20,"):
        fw.coverage(population, 21)


@pytest.mark.parametrize(("half_width", "expected"), [(1.96, 0.95), (1, 0.683)])
def test_coverage_is_corrected_for_noisy_true_values(half_width, expected):
    trial_count = 50_000
    noise_variance = 0.5
    estimate, noise = np.random.default_rng(0).normal(size=(2, trial_count))
    values = TrialValues(
        estimate=estimate,
        low=estimate - half_width,
        high=estimate + half_width,
        true_value=noise * noise_variance**0.5,
        true_value_variance=np.full(trial_count, noise_variance),
    )
    assert summarize_trials(values)["coverage"] == pytest.approx(expected, abs=0.006)
