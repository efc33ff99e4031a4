import numpy as np
import pytest
from sklearn.linear_model import Ridge

import foldwise as fw
from benchmarks import best_coverage
from foldwise._inference.selection import compute_residuals, selection_bias
from foldwise._metrics.sums import LossSums
from tests.comparison.helpers import ThresholdRule, make_binary_table

FAST_CV = fw.KFold(3, 1)

# 30 models, each of which reads its own column of noise, so all have a true error of 0.5.
X_NOISE, Y_NOISE = make_binary_table(200, shift=0, column_count=30)
NOISE_RULES = {f"rule {j}": ThresholdRule(j) for j in range(30)}


def test_selection_bias_matches_out_of_bag_bootstrap():
    rng = np.random.default_rng(0)
    row_count = 500
    losses = (0.5 * rng.normal(size=(row_count, 1)) + rng.normal(size=(row_count, 12)) > 0.5).astype(float)
    bag_counts = rng.multinomial(row_count, np.full(row_count, 1 / row_count), size=10_000)
    selected_models = np.argmin(bag_counts @ losses, axis=1)
    is_out_of_bag = bag_counts == 0
    out_of_bag_error = np.mean((is_out_of_bag * losses.T[selected_models]).sum(axis=1) / is_out_of_bag.sum(axis=1))

    errors = losses.mean(axis=0)
    residuals = [compute_residuals(LossSums(column, column, np.ones(row_count)), None) for column in losses.T]
    _, bias = selection_bias(errors, losses.std() / row_count**0.5, np.array(residuals))
    assert bias > 0.01
    assert errors.min() + bias == pytest.approx(out_of_bag_error, abs=0.002)


def test_clearly_best_model_keeps_unadjusted_interval():
    comparison = fw.compare(*make_binary_table(600, shift=2), ["majority", "bayes"], rng=0)
    interval = comparison.evaluations["bayes"].interval()
    expected = {"model": "bayes", "estimate": interval.estimate, "low": interval.low, "high": interval.high}
    assert comparison.best.pop("contenders") == ["bayes"]
    assert comparison.best == pytest.approx(expected)


def test_identical_models_have_no_selection_bias():
    comparison = fw.compare(*make_binary_table(), ["bayes"] * 5, rng=0)
    assert comparison.best["estimate"] == pytest.approx(comparison.evaluations["bayes"].error)
    assert comparison.best["contenders"] == list(comparison.evaluations)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (X_NOISE, {"cv": FAST_CV}),
        (X_NOISE, {"cv": FAST_CV, "groups": np.arange(200) // 4}),
        (-X_NOISE, {"test": (X_NOISE, Y_NOISE)}),
    ],
)
def test_best_estimate_on_noise_is_no_information_rate(X, options):
    comparison = fw.compare(X, Y_NOISE, NOISE_RULES, rng=0, **options)
    assert comparison.evaluations[comparison.best["model"]].error < 0.45
    assert comparison.best["estimate"] == pytest.approx(0.5, abs=0.035)
    assert len(comparison.best["contenders"]) == 30


def test_adjustment_restores_coverage():
    case = best_coverage.SCENARIOS["All noise"]
    adjusted_coverage, unadjusted_coverage, _ = best_coverage.measure_best_model_coverage(
        case, 30, 100, 60, np.random.default_rng(0)
    )
    assert unadjusted_coverage < 0.85 < 0.93 < adjusted_coverage


def test_best_of_regressors():
    X, _ = make_binary_table()
    best = fw.compare(X[:, 1:], X[:, 0] + X[:, 1], {"mean": "mean", "a": Ridge(), "b": Ridge(2)}, rng=0).best
    assert sorted(best["contenders"]) == ["a", "b"]
    assert best["low"] < best["estimate"] < best["high"]


def test_model_with_extreme_loss_does_not_change_best_interval():
    X, _ = make_binary_table()
    y = X[:, 0] + X[:, 1]
    X[0, 3] = 1e7
    comparison = fw.compare(X[:, 1:], y, {"mean": "mean", "ridge": Ridge()}, rng=0)
    assert comparison.evaluations["ridge"].error > 1e6
    assert comparison.best["high"] == pytest.approx(comparison.evaluations["mean"].interval().high)


@pytest.mark.parametrize(("against", "expected_pair_count"), [(None, 435), ("rule 3", 29)])
def test_report_starts_with_best_and_is_truncated(against, expected_pair_count):
    comparison = fw.compare(X_NOISE, Y_NOISE, NOISE_RULES, cv=FAST_CV, against=against, rng=0)
    lines = [line for line in str(comparison).splitlines() if line and not line.startswith("Warning")]
    reported_names = [" ".join(line.split()[:2]) for line in lines if line.startswith("  rule")]
    names_by_error = sorted(comparison.evaluations, key=lambda name: comparison.evaluations[name].error)
    assert lines[2].startswith(f"Best: {comparison.best['model']}.")
    assert reported_names[:10] == names_by_error[:10]
    assert len(str(comparison).splitlines()) < 50
    assert (len(comparison.models), len(comparison.pairs)) == (30, expected_pair_count)
