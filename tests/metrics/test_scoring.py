"""Every metric of `score`, against scikit-learn and against itself in other forms."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from sklearn import metrics as sk

import foldwise as fw
from foldwise._data import table
from foldwise._metrics import summary, tabular
from foldwise._metrics.base import MetricInput
from foldwise._metrics.catalogue import bind
from foldwise._metrics.predictions import Scores
from tests.metrics.common import COST, OF_CLASSES, OF_NUMBERS, OF_SCORES, estimates, expected, log, name_of

EVERY = OF_CLASSES + OF_SCORES
WEIGHTS = np.random.default_rng(9).exponential(size=400) * (np.arange(400) % 50 > 0)


def figures(rows):
    return np.array([[row[key] for key in ("estimate", "low", "high", "baseline") if key in row] for row in rows])


def differences(rows):
    return np.array([[row[key] for key in ("difference", "low", "high", "p_value")] for row in rows])


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_classifiers_figures_are_scikit_learns(classes, ties, weights):
    truth, predicted, scores = log(0, classes=classes, ties=ties)
    result = fw.score(truth, predicted, scores=scores, metrics=EVERY, sample_weight=weights)
    assert ([row["metric"] for row in result.metrics], result.positive) == (list(map(name_of, EVERY)), "a")
    assert_allclose(
        estimates(result.metrics), [expected(m, truth, predicted, scores, weights) for m in EVERY], atol=1e-12
    )
    assert all(row["low"] < row["estimate"] < row["high"] for row in result.metrics)
    assert result.error == pytest.approx(result.metrics[0]["estimate"])
    theirs = sk.precision_recall_fscore_support(truth, predicted, sample_weight=weights)[:3]
    assert_allclose([[row[key] for row in result.per_class] for key in ("precision", "recall", "f1")], theirs)
    assert result.per_class[0]["recall_low"] == result.interval(metric="recall").low
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"] == result.metrics


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_regressors_figures_are_scikit_learns(weights):
    truth, noise = np.random.default_rng(0).normal(size=(2, 400)) + np.array([[1e6], [0]])
    result = fw.score(truth, truth + noise / 2, metrics=OF_NUMBERS, sample_weight=weights)
    assert_allclose(
        estimates(result.metrics),
        [expected(m, truth, truth + noise / 2, None, weights) for m in OF_NUMBERS],
        atol=1e-10,
    )
    mean = np.full(400, np.average(truth, weights=weights))
    assert_allclose(
        figures(result.metrics)[:, 3], [expected(m, truth, mean, None, weights) for m in OF_NUMBERS], atol=1e-9
    )
    assert_allclose(figures(result.metrics)[1] ** 2, figures(result.metrics)[0])


@pytest.mark.parametrize("spec", EVERY + OF_NUMBERS, ids=name_of)
def test_an_influence_is_the_derivative_by_the_weight(spec):
    rng, classes = np.random.default_rng(0), None if spec in OF_NUMBERS else np.array(list("abc"))
    metric, sets, weights = (
        bind(spec, "number" if classes is None else "class", classes, 0, True),
        np.arange(60) % 2,
        rng.uniform(1, 2, 60),
    )
    truth, predicted = rng.normal(size=(2, 60)) if classes is None else rng.integers(3, size=(2, 60))
    response = metric.response(predicted, Scores(rng.integers(3, size=(60, 3)).astype(float), "log"))
    cases = MetricInput(truth, response, weights, sets, 2, np.arange(60) % 4)
    found, step = metric.measure(cases), 1e-6
    moved = [
        metric.measure(cases._replace(weights=weights + step * (np.arange(60) == row))).value[sets[row]]
        for row in range(60)
    ]
    assert_allclose((moved - found.value[sets]) / step * cases.total()[sets], found.influence, atol=1e-4)


def test_the_variance_of_auc_is_delongs():
    truth, _, scores = log(0, ties=True)
    positive, negative = scores[truth == "a", 0], scores[truth == "b", 0]
    wins = (positive[:, None] > negative) + (positive[:, None] == negative) / 2
    variance = wins.mean(1).var() / len(positive) + wins.mean(0).var() / len(negative)
    found = fw.score(truth, scores=scores, metrics="roc_auc").interval(metric="roc_auc")
    assert found.standard_error == pytest.approx(np.sqrt(variance * 400 / 399))


@pytest.mark.parametrize(
    ("truth", "options", "value"),
    [
        (
            ["fraud", "fraud", "ok", "ok"],
            {"scores": [0.9, 0.4, 0.5, 0.1], "positive": "fraud", "metrics": "roc_auc"},
            0.75,
        ),
        (
            ["fraud", "fraud", "ok", "ok"],
            {"scores": [0.9, 0.4, 0.5, 0.1], "positive": "ok", "metrics": "roc_auc"},
            0.25,
        ),
        ([0, 0, 1, 1], {"scores": [40, 41, 42, 43], "metrics": "roc_auc"}, 1),
        ([1, 0, 0, 0], {"scores": [0.3] * 4, "metrics": "average_precision"}, 0.25),
        ([1, 1], {"scores": [0.9, 0.7], "metrics": "brier"}, 0.05),
        (list("aab"), {"y_pred": list("aaa"), "metrics": "f1_macro"}, 0.4),
        (list("aab"), {"y_pred": list("aaa"), "metrics": "mcc"}, 0),
        (
            np.repeat([0, 1, 0, 1], [90_000, 90_000, 10_000, 10_000]),
            {"y_pred": np.repeat([0, 1, 1, 0], [90_000, 90_000, 10_000, 10_000]), "metrics": "mcc"},
            0.8,
        ),
        (1e9 + np.arange(3), {"y_pred": 1e9 + np.array([0, 1, 3]), "metrics": "r2"}, 0.5),
        (list("abb"), {"y_pred": ["a", None, "b"], "missing": "wrong", "metrics": "f1_macro"}, 5 / 6),
        (list("abb"), {"y_pred": [None, "b", "b"], "missing": "wrong", "metrics": COST}, 4 / 3),
        (["Yes", "yes", "no", "no"], {"scores": [0.9, 0.4, 0.5, 0.1], "metrics": "roc_auc"}, 0.75),
        ([0, 1, 0, 1], {"scores": [0.1, 0.8, np.nan, 0.05], "missing": "drop", "metrics": "roc_auc"}, 0.5),
    ],
)
def test_edge_cases(truth, options, value):
    (row,) = fw.score(truth, **options).metrics
    assert row["estimate"] == pytest.approx(value)
    assert row["low"] <= row["estimate"] <= row["high"] > row["low"]


def test_a_column_of_numbers_is_no_matrix():
    assert fw.score([1, 2, 3], np.array([[1], [2], [3]]), metrics="mae").metrics[0]["estimate"] == 0


@pytest.mark.parametrize(
    ("truth", "options"),
    [
        ([1, 1], {"scores": [0.2, 0.9], "metrics": "roc_auc"}),
        ([2.5] * 3, {"y_pred": [1.0, 2, 3], "metrics": "r2"}),
        ([0, 1], {"y_pred": [0, 0], "metrics": "precision"}),
        ([0, 0], {"y_pred": [0, 0], "metrics": "recall", "positive": 1}),
    ],
)
def test_an_undefined_metric_says_so(truth, options):
    result = fw.score(truth, **options)
    assert np.isnan(result.metrics[0]["estimate"])
    assert "undefined" in str(result)
    assert result.to_dict()["metrics"][0]["estimate"] is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log_loss_is_clipped_alike_for_every_dtype_and_says_so(dtype):
    result = fw.score([1, 0], scores=np.array([0, 0], dtype), metrics="log_loss")
    assert result.metrics[0]["estimate"] == pytest.approx(-np.log(2.0**-52) / 2)
    assert any("clipped" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": [[0.5, 0.4]] * 3, "metrics": "log_loss"}, "sum to 1"),
        ({"scores": [2, 3, 4], "metrics": "brier", "positive": "a"}, "no probability"),
        ({"scores": [0.1, 0.2, 0.3]}, "with `positive`"),
        ({"scores": [0.1, 0.2, 0.3], "positive": "c"}, "the classes are"),
        ({"scores": np.ones((3, 3)) / 3}, "3 columns of scores for the 2 classes"),
        ({"y_pred": list("aab"), "metrics": "roc_auc"}, "need `scores`"),
        ({"y_pred": list("aab"), "metrics": ["f1", "mae"]}, "for a classifier"),
        ({"y_pred": list("aab"), "metrics": ["f1", "F1"]}, "none twice"),
        ({"y_pred": list("aab"), "metrics": "gini"}, "Unknown metric"),
        ({"y_pred": list("aab"), "metrics": fw.Cost({("a", "B?"): 1})}, "The costs name 'B\\?'"),
        ({"y_pred": list("aab"), "metrics": fw.Loss(lambda t, p: 0.0, "mine")}, "each row's loss"),
        ({"y_pred": list("aab"), "metrics": fw.Loss(lambda t, p: 2.0 * (t != p), "mine", (0, 1))}, "within its bounds"),
        ({"y_pred": list("aab"), "sample_weight": [1, -1, 1]}, "at least 0"),
        ({"y_pred": list("aab"), "sample_weight": [0, 0, 0]}, "0 in every row"),
        ({"y_pred": list("aab"), "sample_weight": [1, np.nan, 1]}, "missing in 1 row"),
        ({}, "Give the predictions"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(fw.InputError, match=message):
        fw.score(list("abb"), **options)


def test_scores_columns_are_matched_by_name_or_else_by_order():
    truth, _, scores = log(0, classes=3)
    frame = pd.DataFrame({"p_c": scores[:, 2], "p_a": scores[:, 0], "p_b": scores[:, 1]})
    options, wanted = (
        {"metrics": ["log_loss", "error"]},
        fw.score(truth, scores=scores, metrics=["log_loss", "error"]).metrics,
    )
    assert estimates(fw.score(truth, scores=frame, **options).metrics) == pytest.approx(estimates(wanted))
    assert estimates(
        fw.score("y", scores={"m": list(frame)}, data=frame.assign(y=truth), **options).metrics
    ) == pytest.approx(estimates(wanted))
    some = truth != "b"
    lacking = fw.score(truth[some], scores=frame[some], **options).metrics[0]["estimate"]
    assert lacking == pytest.approx(sk.log_loss(truth[some], scores[some], labels=list("abc")))


def test_weights_are_survey_weights():
    truth, predicted, scores = log(0)
    plain, equal, small, large = (
        fw.score(truth, predicted, scores=scores, metrics=EVERY, sample_weight=w)
        for w in (None, np.full(400, 7), WEIGHTS, 1e6 * WEIGHTS)
    )
    assert_allclose(figures(equal.metrics), figures(plain.metrics))
    assert_allclose(figures(small.metrics), figures(large.metrics))
    assert (
        np.ptp(figures(small.metrics)[:, 1:3], axis=1) > np.ptp(figures(plain.metrics)[:, 1:3], axis=1)
    ).mean() > 0.6


def test_weights_by_class_leave_what_is_within_each_class_alone():
    truth, predicted, scores = log(0)
    options = {"scores": scores, "metrics": ["recall", "specificity", "balanced_accuracy", "roc_auc"]}
    plain, weighted = (
        fw.score(truth, predicted, sample_weight=w, **options) for w in (None, np.where(truth == "a", 1, 200))
    )
    assert_allclose(figures(weighted.metrics)[:, :3], figures(plain.metrics)[:, :3])


@pytest.fixture
def frame():
    rng, (truth, _, old), (_, _, new) = np.random.default_rng(0), log(0, 3000), log(1, 3000, strength=2)
    columns = {
        "y": truth,
        "old": old[:, 0],
        "new": new[:, 0],
        "x": rng.normal(1e5, 1, 3000),
        "w": rng.uniform(1, 3, 3000),
    }
    found = pd.DataFrame(
        columns
        | {
            "day": rng.integers(2, size=3000),
            "land": rng.choice(["DE", "FR"], 3000),
            "user": rng.integers(200, size=3000),
        }
    )
    return found.assign(near=found.x + found.new, far=found.x + 3 * found.old)


def score_frame(data, numbers, **options):
    options = {"sample_weight": "w", "groups": "user"} | options
    if numbers:
        return fw.score("x", ["far", "near"], data=data, metrics=OF_NUMBERS, **options)
    return fw.score("y", scores=["old", "new"], data=data, metrics=EVERY, positive="a", **options)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("numbers", [False, True])
def test_a_segment_is_scored_as_its_rows_alone_would_be(frame, numbers, weights, monkeypatch):
    monkeypatch.setattr(tabular, "_MOST_CELLS", 4)
    whole = score_frame(frame, numbers, by=["day", "land"], sample_weight=weights)
    alone = score_frame(frame[(frame.day == 1) & (frame.land == "FR")], numbers, sample_weight=weights)
    rows, pairs = (
        [row for row in own if row["segment"] == (1, "FR")] for own in (whole.segment_metrics, whole.segment_pairs)
    )
    assert {row["n"] for row in rows + pairs} == {alone.n}
    assert_allclose(figures(rows)[:, :3], figures(alone.metrics)[:, :3], rtol=1e-7)
    assert_allclose(differences(pairs), differences(alone.pairs), rtol=1e-6, atol=1e-12)
    assert "1 / FR" in str(whole)


@pytest.mark.parametrize("numbers", [False, True])
def test_files_and_sums_give_the_same_figures(frame, numbers, tmp_path, monkeypatch):
    whole = score_frame(frame, numbers, by=["day", "land"])
    parts = [frame.sort_values("y")[:500], frame.sort_values("y")[500:]]
    parts[0].to_csv(tmp_path / "a.csv", index=False)
    parts[1].to_parquet(tmp_path / "b.parquet", index=False)
    monkeypatch.setattr(table, "PART_ROWS", 700)
    files = score_frame([tmp_path / "a.csv", tmp_path / "b.parquet"], numbers, by=["day", "land"])
    for other in files, sum(score_frame(part, numbers, by=["day", "land"]) for part in (frame[:900], frame[900:])):
        assert_allclose(figures(other.metrics), figures(whole.metrics), rtol=1e-7, atol=1e-9)
        assert_allclose(differences(other.pairs), differences(whole.pairs), rtol=1e-5, atol=1e-9)
        if other is not files:
            assert_allclose(figures(other.segment_metrics), figures(whole.segment_metrics), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("options", [{"groups": None, "sample_weight": None}, {"by": "land"}], ids=["plain", "all"])
def test_a_long_log_keeps_quantiles_and_loses_little(frame, options, tmp_path, monkeypatch):
    frame.sort_values("old").to_parquet(path := tmp_path / "log.parquet", index=False)
    exact = score_frame(path, False, **options)
    monkeypatch.setattr(summary, "MOST_SCORES", 2000)
    monkeypatch.setattr(table, "PIECE_ROWS", 300)
    thinned = score_frame(path, False, **options)
    assert thinned._totals.summary.scores.size <= 2000
    for name in "metrics", "segment_metrics":
        ours, theirs = (figures(getattr(result, name)).reshape(-1, 4) for result in (thinned, exact))
        assert (abs(ours - theirs).max(1) < 0.1 * (theirs[:, 2] - theirs[:, 1])).all()
    ours, theirs = differences(thinned.pairs)[:, :3], differences(exact.pairs)[:, :3]
    assert (abs(ours - theirs).max(1) < 0.1 * (theirs[:, 2] - theirs[:, 1])).all()
    with pytest.raises(fw.InputError, match="one call"):
        thinned + thinned


def test_a_verdict_knows_which_way_is_better(frame):
    for numbers in False, True:
        result = score_frame(frame, numbers)
        by_model = figures(result.metrics)[:, 0].reshape(2, -1)
        assert {row["verdict"] for row in result.pairs} == {"worse"}
        assert_allclose(differences(result.pairs)[:, 0], by_model[0] - by_model[1])
        assert all(row["low"] < row["difference"] < row["high"] for row in result.pairs)
    assert "near is better than far" in str(result)
    assert " points" in str(score_frame(frame, False))


def test_with_no_metrics_named_a_score_has_those_that_cost_nothing(frame):
    truth, predicted, _ = log(0)
    result = pickle.loads(pickle.dumps(fw.score(truth, predicted)))
    assert [(row["metric"], row["baseline"]) for row in result.metrics] == [
        ("error", pytest.approx(np.mean(truth == "a"))),
        ("balanced_accuracy", 0.5),
    ]
    assert [row["metric"] for row in fw.score(frame.x, frame.near, loss="squared").metrics] == [
        "mse",
        "rmse",
        "mae",
        "r2",
    ]
    with pytest.raises(fw.InputError, match="name it in `metrics`"):
        result.interval(metric="f1")


def test_a_very_varied_log_still_has_its_default_metrics(frame, monkeypatch):
    def run():
        return fw.score(frame.y, np.where(frame.new > 0.5, "a", "b"), by=frame.land, groups=frame.user)

    exact = run()
    monkeypatch.setattr("foldwise._scoring.totals._MOST_UNASKED_CASES", 10)
    rough = run()
    assert_allclose(figures(rough.metrics), figures(exact.metrics), atol=0.005)
    assert {row["metric"] for row in rough.segment_metrics} == {"error"}
    assert rough.per_class[0]["recall_low"] == pytest.approx(exact.per_class[0]["recall_low"], abs=0.01)


def test_a_users_loss_gets_labels_and_the_positive_classs_probability():
    truth, predicted, scores = log(0)
    losses = [
        fw.Loss(lambda t, p: (t == "a") & (p == "b"), "misses", bounds=(0, 1)),
        fw.Loss(lambda t, p: abs((t == "a") - p), "gap", response="predict_proba"),
        fw.Loss(lambda t, p: np.where(t == "a", -p, p), "signed", (-np.inf, np.inf), "decision_function"),
    ]
    rows = fw.score(truth, predicted, scores=scores, metrics=losses).metrics
    assert estimates(rows) == pytest.approx(
        [loss.function(truth, predicted if i == 0 else scores[:, 0]).mean() for i, loss in enumerate(losses)]
    )
    assert [row["method"] for row in rows] == ["beta", "gamma", "t"]
    assert (
        fw.score([0.5, 1.5], [1.0, 1.0], metrics=fw.Loss(lambda t, p: abs(t - p), "gap")).metrics[0]["estimate"] == 0.5
    )


def test_log_odds_of_many_classes_keep_ties_extremes_and_classes_with_no_chance():
    scores = np.random.default_rng(0).integers(-3, 3, (500, 4)) * np.array([1.0, 400.0]).repeat(250)[:, None]
    scores[::7, 1], scores[::21, 2:] = -np.inf, -np.inf
    odds = np.column_stack([scores[:, a] - logsumexp(np.delete(scores, a, 1), 1) for a in range(4)])
    assert_allclose(Scores(scores, "log").ranks(0), odds, atol=1e-12)


def test_a_tie_of_two_columns_goes_to_the_first_class_as_the_report_says():
    result = fw.score([0, 1, 1], scores=[[0.5, 0.5], [0.5, 0.5], [0.1, 0.9]])
    assert result.confusion.tolist() == [[1, 0], [1, 1]]
    assert "the first in a tie" in str(result)
