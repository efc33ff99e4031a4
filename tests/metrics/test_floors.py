"""The metrics' intervals cover, and their tests hold their level, where the normal ones do not."""

import numpy as np
import pytest

import foldwise as fw
from benchmarks import coverage_populations as populations
from benchmarks import false_alarms, metric_coverage
from foldwise._inference.paired import ComparisonFamily, pair_on_test_set

FEW_POSITIVES = metric_coverage.SimulatedClassifier(0.1, 2.5)
SKEWED_NOISE = metric_coverage.SimulatedRegressor(lambda rng, rows: rng.exponential(size=rows) - 1, 1.0)


def each_metric(*draws):
    return [pytest.param(draw, m, id=m.name) for draw in draws for m in metric_coverage.list_metrics(draw)]


@pytest.mark.parametrize(("draw", "metric"), each_metric(FEW_POSITIVES, SKEWED_NOISE))
def test_a_small_test_set(draw, metric):
    rng, trials = np.random.default_rng(0), 1500
    whole, samples = draw(rng, 200_000), draw(rng, 80 * trials)
    truth = metric.value(whole[0], metric.response(*whole[1:]))
    default, normal, _ = metric_coverage.compare_intervals(
        metric_coverage.measure_test_sets(metric, trials, samples).tally(), truth
    )
    assert default > max(normal, 0.93)


@pytest.mark.parametrize("metric", ["f1", "roc_auc", "log_loss"])
def test_the_default_plan_near_chance(metric):
    population = populations.make_categorical_population(0, 1, 2, 0.4, levels=8)
    study = fw.coverage(population, 100, metric=metric, methods=["default", "clt"], trials=250, rng=0, n_jobs=1)
    default, normal = (row["coverage"] for row in study.rows)
    assert default > max(normal + 0.02, 0.93)


@pytest.mark.parametrize(("draw", "metric"), each_metric(metric_coverage.SimulatedClassifier(0.1, 1.2)))
def test_equal_models_with_few_positive_rows_raise_few_false_alarms(draw, metric):
    rng, trials = np.random.default_rng(0), 1000
    first = draw(rng, 80 * trials)
    found = metric_coverage.measure_test_sets(metric, trials, first, draw(rng, 80 * trials, first[0])).differences(0, 1)
    assert (
        np.mean([pair_on_test_set("ab", own, ComparisonFamily(metric, 0.95))["p_value"] < 0.05 for own in found])
        < 0.065
    )


def test_a_real_difference_is_found_by_auc_as_often_as_by_accuracy():
    """Small folds make a row's influence on AUC noisy, which must not pass for an unstable model."""
    case = false_alarms.SCENARIOS["Different: shifts 1 and 0.5"]
    found = metric_coverage.find_resampled_alarms(case, 200, 40, np.random.default_rng(0))
    assert np.mean(found["ROC AUC"]) >= np.mean(found["Balanced accuracy"]) > 0.6
