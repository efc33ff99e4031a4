"""Release gates: --fail-if-worse, --fail-above with a reference model, and `Score.gate`."""

import json

import numpy as np
import pytest

import foldwise as fw
from tests.cli.prediction_logs import make_prediction_log


@pytest.mark.parametrize("metric_option", ["", "--metrics f1", "--metrics accuracy,recall"])
@pytest.mark.parametrize(
    ("new_error_rate", "row_count", "should_pass"),
    [(0.126, 20_000, False), (0.1, 20_000, True), (0.08, 20_000, True), (0.1, 200, False)],
)
def test_gate_requires_non_inferiority(run, new_error_rate, row_count, should_pass, metric_option):
    make_prediction_log({"old": 0.1, "new": new_error_rate}, row_count).to_csv("log.csv", index=False)
    command = "score log.csv --truth y --predicted old,new --against old --fail-if-worse 0.015"
    result = run(f"{command} {metric_option} --json")
    assert result.status == (0 if should_pass else 1)
    assert json.loads(result.out)["gate"]["passed"] == should_pass
    assert result.err.startswith("Passed: no model is" if should_pass else "Failed: new ")


def test_reference_model_is_exempt_from_fail_above(run):
    make_prediction_log({"old": 0.2, "new": 0.1}).to_csv("log.csv", index=False)
    command = "score log.csv --truth y --predicted old,new --fail-above 0.15"
    assert run(command).status == 1
    assert run(f"{command} --against old").status == 0


def test_invalid_gate_options_are_rejected(run):
    make_prediction_log({"old": 0.2, "new": 0.1}).to_csv("log.csv", index=False)
    command = "score log.csv --truth y --predicted old,new --fail-above 0.15"
    assert "--against" in run(f"{command} --fail-if-worse 0.01").error_message
    assert "--fail-if-worse must be a fraction" in run(f"{command} --against old --fail-if-worse 2").error_message
    assert "old, new" in run(f"{command} --against older").error_message


def test_against_compares_only_with_reference_model():
    log = make_prediction_log({"a": 0.1, "old": 0.1, "b": 0.12})
    pairs = fw.score("y", ["a", "old", "b"], data=log, against="old").pairs
    assert [(row["first"], row["second"]) for row in pairs] == [("a", "old"), ("b", "old")]
    expected = fw.score("y", ["b", "old"], data=log, level=0.975).pairs[0]  # Bonferroni's level for two pairs
    for key in "difference", "low", "high":
        assert pairs[1][key] == pytest.approx(expected[key])


def test_segment_fails_only_if_significantly_worse():
    segment_sizes = [19_000, 994, 6]
    log = make_prediction_log({"old": 0.1, "new": np.repeat([0.07, 0.2, 0.5], segment_sizes)})
    log["country"] = np.repeat(["large", "regressed", "tiny"], segment_sizes)
    assert fw.score("y", ["old", "new"], data=log, against="old").gate(0.01)
    gate = fw.score("y", ["old", "new"], data=log, against="old", by="country").gate(0.01)
    assert not gate
    assert [(row["segment"], row["n"]) for row in gate.failures] == [("regressed", 994)]


def test_segment_failures_are_corrected_for_multiplicity():
    def has_segment_failure(seed):
        log = make_prediction_log({"old": 0.2, "new": 0.2}, 8000, seed).assign(shop=np.arange(8000) % 40)
        gate = fw.score("y", ["old", "new"], data=log, against="old", by="shop").gate(0)
        return any("segment" in row for row in gate.failures)

    assert sum(map(has_segment_failure, range(40))) <= 3  # without the correction, 25 of the 40 would fail


def test_gate_on_regression_metric():
    rng = np.random.default_rng(0)
    y, old, new = rng.normal(size=(3, 5000)) * [[0], [1], [1.1]]
    result = fw.score(y, {"old": old, "new": new}, metrics="rmse", against="old")
    assert (result.gate(0.05).passed, result.gate(0.2).passed) == (False, True)


def test_gate_reports_undefined_metric():
    def compute_precision_gate(log):
        return fw.score("y", ["old", "new"], data=log, metrics="precision", by="shop", against="old").gate(0.01)

    log = make_prediction_log({"old": 0.1, "new": 0.05}).assign(shop=np.arange(20_000) % 3)
    no_positives_in_shop_0 = log.assign(new=log.new * (log.shop > 0))
    assert compute_precision_gate(no_positives_in_shop_0).unjudged == [0]
    assert "Precision is undefined" in str(compute_precision_gate(log.assign(new=0)))
