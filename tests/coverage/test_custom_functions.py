"""A user's function as an interval method, or as the generator of a population."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import foldwise as fw

POPULATION = fw.Population.gaussian(rows=2000, rng=0)
HALF_WIDTH = 0.1


def compute_wald_interval(evaluation, level):
    error = evaluation.split_errors.sum() / evaluation.split_sizes.sum()
    half_width = stats.norm.ppf((1 + level) / 2) * np.sqrt(error * (1 - error) / evaluation.rows)
    return max(error - half_width, 0), min(error + half_width, 1)


def compute_fixed_width_interval(evaluation, level):
    return evaluation.error - HALF_WIDTH, evaluation.error + HALF_WIDTH


@pytest.mark.parametrize(("model", "trials"), [(None, 300), ("lda", 10)])
def test_function_gets_same_samples_and_splits(model, trials):
    def compute_default_interval(evaluation, level):
        confusion = evaluation.confusion  # this requires the full evaluation
        assert 1 - np.trace(confusion) / confusion.sum() == pytest.approx(evaluation.errors.mean())
        return evaluation.interval(level)

    methods = {
        "custom wald": compute_wald_interval,
        "built-in wald": "wald",
        "custom default": compute_default_interval,
        "built-in default": "default",
    }
    study = fw.coverage(POPULATION, 60, model=model, methods=methods, trials=trials, level=0.9, rng=0)
    assert [row["method"] for row in study.rows] == list(methods)
    np.testing.assert_allclose(study.trials("custom wald"), study.trials("built-in wald"))
    np.testing.assert_allclose(study.trials("custom default"), study.trials("built-in default"))


def test_function_for_named_metric():
    def compute_auc_interval(evaluation, level):
        return evaluation.interval(level, metric="roc_auc")

    study = fw.coverage(POPULATION, 60, metric="roc_auc", methods=[compute_auc_interval, "default"], trials=5, rng=0)
    np.testing.assert_allclose(study.trials("compute_auc_interval"), study.trials("default"))


def test_function_with_executors_and_checkpoint(client, tmp_path, monkeypatch):
    methods = {"custom": compute_fixed_width_interval}
    arguments = {"population": POPULATION, "n": 40, "trials": 200, "rng": 0}
    expected = fw.coverage(**arguments, methods=methods, checkpoint=tmp_path).rows
    assert expected[0]["width"] == pytest.approx(0.2)
    assert fw.Study.load(tmp_path).rows == expected
    assert fw.coverage(**arguments, methods=methods, checkpoint=tmp_path).rows == expected
    with ThreadPoolExecutor(2) as pool:
        assert fw.coverage(**arguments, methods=methods, executor=pool).rows == expected
    lambda_methods = {"custom": lambda evaluation, level: (evaluation.error - 0.1, evaluation.error + 0.1)}
    assert fw.coverage(**arguments, methods=lambda_methods, executor=client.get_executor()).rows == expected

    monkeypatch.setitem(globals(), "HALF_WIDTH", 0.2)
    with pytest.raises(fw.InputError, match="own methods"):
        fw.coverage(**arguments, methods=methods, checkpoint=tmp_path)


def test_none_counts_as_failed_trial():
    def compute_optional_interval(evaluation, level):
        return (0, 1) if evaluation.error < 0.3 else None

    (row,) = fw.coverage(POPULATION, 40, methods=compute_optional_interval, trials=100, rng=0).rows
    assert 0 < row["failed"] < 100
    assert row["failed"] == round(100 * (1 - row["coverage"]))


@pytest.mark.parametrize(("return_value", "message"), [(0.3, "return low, high"), ((1, 0), "lower limit first")])
def test_invalid_return_value_raises_with_trial_index(return_value, message):
    with pytest.raises(fw.InputError, match=message) as error_info:
        fw.coverage(POPULATION, 40, methods=lambda *_: return_value, trials=3, rng=0)
    assert "trial 0" in error_info.value.__notes__[0]


def test_exact_coverage_of_function():
    sizes = [[20], [75]]
    error_rates = [0.02, 0.3]
    actual = fw.exact_coverage(sizes, error_rates, compute_wald_interval)
    expected = fw.exact_coverage(sizes, error_rates, "wald")
    np.testing.assert_allclose([actual.coverage, actual.width], [expected.coverage, expected.width])
    assert actual.method == "compute_wald_interval"


def test_population_from_function():
    def draw_two_classes(n, rng):
        y = rng.integers(2, size=n)
        return rng.normal(2 * y)[:, None], y

    (row,) = fw.coverage(fw.Population(draw_two_classes), 500, methods="default", trials=200, rng=0).rows
    assert row["population"] == "draw_two_classes"
    assert row["true_error"] == pytest.approx(stats.norm.cdf(-1), abs=0.01)
    assert fw.coverage(fw.Population(draw_two_classes), 500, methods="default", trials=200, rng=0).rows == [row]
    assert len(fw.Population(draw_two_classes, rows=300)) == 300
    with pytest.raises(fw.InputError, match="return X, y"):
        fw.Population(lambda n, rng: rng.normal(size=(n, 2)))
