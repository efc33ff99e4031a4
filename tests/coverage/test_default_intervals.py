"""Each default interval covers on a population where a simpler method does not.

The thresholds allow for the Monte Carlo error of a small number of trials.
"""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import foldwise as fw
from benchmarks import coverage_populations as populations
from benchmarks import false_alarms


def measure_coverages(population, n, baseline_method, trials, **options):
    """Return the coverage of the default method, and that of `baseline_method`."""
    study = fw.coverage(population, n, methods=["default", baseline_method], trials=trials, rng=0, n_jobs=1, **options)
    return [row["coverage"] for row in study.rows]


@pytest.mark.parametrize(
    "cv",
    [None, fw.KFold(10, 1), fw.Subsampling(60), fw.Bootstrap(20), fw.NestedCV(5, 2), fw.PairedSubsampling(pairs=2)],
    ids=repr,
)
def test_default_covers_for_unstable_model(cv):
    population = populations.make_outlier_population(0, 5, 0.8, 0.01, 40)
    default, wilson = measure_coverages(population, 2000, "wilson", trials=300, cv=cv)
    assert wilson < 0.9
    assert default > 0.92


@pytest.mark.parametrize("cv", [None, fw.LeaveOneOut()], ids=repr)
def test_default_covers_near_no_information_rate(cv):
    population = populations.make_categorical_population(0, 1, 2, 0.45, levels=12)
    default, wilson = measure_coverages(population, 200, "wilson", trials=2000, cv=cv)
    assert wilson < 0.9
    assert default > 0.93


def test_default_is_narrow_for_stable_model():
    population = fw.Population.gaussian(rng=0)
    default, wilson = fw.coverage(population, 1000, methods=["default", "wilson"], trials=300, rng=0).rows
    assert default["width"] < 1.08 * wilson["width"]


@pytest.mark.parametrize(
    ("cv", "baseline_method"),
    [(fw.KFold(5, 2), "corrected-t"), (fw.Bootstrap(8), "corrected-t"), (fw.HoldOut(), "t")],
    ids=repr,
)
def test_default_covers_squared_error_with_skewed_noise(cv, baseline_method):
    population = populations.make_linear_population(0, lambda rng, X: rng.exponential(size=len(X)))
    default, baseline = measure_coverages(population, 60, baseline_method, trials=400, cv=cv, model=Ridge())
    assert baseline < 0.92 < default


@pytest.mark.parametrize("loss", ["zero-one", "squared"])
@pytest.mark.parametrize(
    "group_sizes", [[30] * 15, [250] + [15] * 50, [1] * 100 + [60] * 3], ids=["few", "one large", "three large"]
)
def test_score_covers_with_few_or_unequal_groups(group_sizes, loss):
    """Each trial is one segment of a single call. The groups' expected losses have mean 0.1."""
    rng = np.random.default_rng(0)
    trial_count = 1000
    group_count = trial_count * len(group_sizes)
    groups = np.repeat(np.arange(group_count), np.tile(group_sizes, trial_count))
    expected_losses = rng.beta(0.5, 4.5, group_count)[groups]
    y_true = np.zeros(len(groups), int)
    if loss == "zero-one":
        y_pred = rng.random(len(groups)) < expected_losses
    else:
        y_pred = rng.normal(0, np.sqrt(expected_losses))
    segments = fw.score(y_true, y_pred, by=groups // len(group_sizes), groups=groups, loss=loss).segments
    assert np.mean([segment["low"] <= 0.1 <= segment["high"] for segment in segments]) > 0.93


def test_false_alarm_rate_is_low_with_outliers():
    case = false_alarms.SCENARIOS["Equal: t tails of 2 degrees"]
    default, published, _ = false_alarms.measure_rejection_rates(case, 1000, 300, np.random.default_rng(0))
    assert default < 0.07
    assert published > 0.4
