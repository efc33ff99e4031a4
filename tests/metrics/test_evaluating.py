"""Every metric under resampling, against plain refits."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics as sk
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import foldwise as fw
from foldwise._cli import main
from foldwise._data import dataset
from tests.metrics.common import COST, OF_CLASSES, OF_NUMBERS, OF_SCORES, estimates, expected, name_of
from tests.metrics.test_scoring import figures

EVERY = OF_CLASSES + OF_SCORES
FOLDS = fw.KFold(4, 3)
PLANS = [
    FOLDS,
    fw.HoldOut(),
    fw.Subsampling(45),
    fw.Bootstrap(5),
    fw.NestedCV(3, 2),
    fw.PairedSubsampling(4, 2, 0.3),
    fw.TimeSplit(3),
    ShuffleSplit(3, test_size=0.3),
]


class Refitted(fw.NaiveBayes):
    pass


def table(n=240, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    codes = rng.choice(classes, n, p=np.arange(1, classes + 1) / (classes * (classes + 1) / 2))
    return rng.normal(size=(n, 3)) + 0.8 * np.eye(3)[codes], np.array(list("abc"))[codes], rng.uniform(0.5, 2, n)


def by_refits(model, X, y, result, folds, metrics, weights=None, rows=None):
    """The mean over repetitions, with AUC's pairs within each split."""
    found, classes, splits = [], np.unique(y), list(result.splits())
    for first in range(0, len(splits), folds):
        parts = []
        for train, test in splits[first : first + folds]:
            fitted = clone(model).fit(
                X[train], y[train], **({} if weights is None else {"sample_weight": weights[train] / weights.mean()})
            )
            test = test if rows is None else test[rows[test]]
            scores = fitted.predict_proba(X[test]) if hasattr(fitted, "predict_proba") else np.zeros(len(test))
            parts.append(
                (y[test], fitted.predict(X[test]), scores, np.ones(len(test)) if weights is None else weights[test])
            )
        pooled = [np.concatenate(field) for field in zip(*parts, strict=True)]
        found.append(
            [auc(parts, classes) if m == "roc_auc" else expected(m, *pooled, classes=classes) for m in metrics]
        )
    return np.mean(found, axis=0)


def auc(parts, classes):
    def of(column):
        pairs = [w[y == classes[column]].sum() * w[y != classes[column]].sum() for y, _, _, w in parts]
        return np.average(
            [sk.roc_auc_score(y == classes[column], s[:, column], sample_weight=w) for y, _, s, w in parts],
            weights=pairs,
        )

    return np.mean([of(column) for column in range(len(classes))])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "classes"),
    [(fw.NaiveBayes(), 3), (GaussianNB(), 2), (LogisticRegression(solver="liblinear"), 2)],
    ids=str,
)
def test_figures_are_those_of_refits(model, classes, weighted):
    X, y, weights = table(classes=classes)
    weights = weights if weighted else None
    result = fw.evaluate(X, y, model=model, cv=FOLDS, metrics=EVERY, sample_weight=weights, rng=0)
    assert_allclose(estimates(result.metrics), by_refits(model, X, y, result, 4, EVERY, weights), atol=1e-9)
    assert result.error == pytest.approx(result.metrics[0]["estimate"])
    assert ("the metrics and the fits" in str(result)) == weighted
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["metrics"] == result.metrics


@pytest.mark.parametrize("weighted", [False, True])
def test_a_regressors_figures_are_those_of_refits(weighted):
    X, _, weights = table()
    y, weights = X[:, 0] + np.sin(9 * X[:, 1]), weights if weighted else None
    result = fw.evaluate(X, y, model=Ridge(), cv=FOLDS, metrics=OF_NUMBERS, sample_weight=weights, rng=0)
    assert_allclose(estimates(result.metrics), by_refits(Ridge(), X, y, result, 4, OF_NUMBERS, weights), rtol=1e-4)
    assert result.metrics[1]["estimate"] == pytest.approx(result.error**0.5)
    assert [row["metric"] for row in fw.evaluate(X, y, model=Ridge(), cv=3).metrics] == ["mse", "rmse", "mae", "r2"]
    assert result.predictions()["scores"] is None


@pytest.mark.parametrize("groups", [None, np.arange(240) // 4], ids=["rows", "groups"])
@pytest.mark.parametrize("cv", [*PLANS, fw.LeaveOneOut()], ids=repr)
def test_naive_bayes_needs_no_refits_under_any_plan(cv, groups):
    X, y, _ = table(classes=3)
    groups = None if isinstance(cv, ShuffleSplit) else groups
    metrics = [m for m in EVERY if m != "roc_auc" or cv != fw.LeaveOneOut() or groups is not None]
    quick, slow = (
        fw.evaluate(X, y, model=m, cv=cv, groups=groups, metrics=metrics, rng=0, n_jobs=1) for m in (None, Refitted())
    )
    assert_allclose(figures(quick.metrics), figures(slow.metrics), atol=1e-9)
    assert all(row["low"] < row["estimate"] < row["high"] for row in quick.metrics)
    assert quick.error == quick.metrics[0]["estimate"] == fw.evaluate(X, y, cv=cv, groups=groups, rng=0).error


@pytest.mark.parametrize("kinds", ["multinomial", "bernoulli", "categorical"])
def test_every_kind_of_column_gives_scores_without_refits(kinds):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=150)
    X = (
        rng.integers(200, size=(150, 2)) + y[:, None]
        if kinds == "categorical"
        else sparse.csr_array(rng.poisson(0.2 + 0.3 * np.eye(3, 30)[y]))
    )
    quick, slow = (
        fw.evaluate(X, y, model=m(kinds=kinds), cv=FOLDS, metrics=["log_loss", "f1"], rng=0)
        for m in (fw.NaiveBayes, Refitted)
    )
    assert_allclose(figures(quick.metrics), figures(slow.metrics), atol=1e-9)


@pytest.mark.parametrize("cv", PLANS, ids=repr)
def test_a_constant_model_has_an_auc_of_a_half(cv):
    X, y, _ = table()
    assert fw.evaluate(X, y, model=DummyClassifier(), cv=cv, metrics="roc_auc", rng=0).metrics[0][
        "estimate"
    ] == pytest.approx(0.5)


def test_naive_bayes_is_ranked_by_its_log_odds():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    X = np.tile(rng.normal(y)[:, None], 400)
    many, one = (fw.evaluate(columns, y, cv=fw.HoldOut(), metrics="roc_auc", rng=0) for columns in (X, X[:, :1]))
    assert many.metrics[0]["estimate"] == pytest.approx(one.metrics[0]["estimate"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "roc_auc", "cv": fw.LeaveOneOut()}, "use `KFold"),
        ({"metrics": "log_loss", "model": LinearSVC()}, "such as roc_auc"),
        ({"metrics": "mae"}, "for a regressor; use one such as error"),
        ({"metrics": "f1", "model": Ridge()}, "for a classifier; use one such as mse"),
        ({"positive": "z"}, "the classes are"),
        ({"by": [1, 2, 3]}, "segments|no column|rows"),
    ],
)
def test_what_a_plan_or_model_cannot_give_is_refused(options, message):
    with pytest.raises(fw.InputError, match=message):
        fw.evaluate(*table()[:2], **options | ({"by": np.arange(3)} if "by" in options else {}))


def test_a_decision_function_ranks_the_rows():
    X, y, _ = table()
    result = fw.evaluate(X, y, model=LinearSVC(), cv=fw.HoldOut(), metrics="roc_auc", rng=0)
    ((train, test),) = result.splits()
    assert result.metrics[0]["estimate"] == pytest.approx(
        sk.roc_auc_score(y[test], LinearSVC().fit(X[train], y[train]).decision_function(X[test]))
    )
    with pytest.raises(fw.InputError, match="needs probabilities"):
        result.calibration()


def test_the_report_says_whether_the_fits_took_the_weights():
    X, y, weights = table()
    for model, used in (
        (make_pipeline(StandardScaler(), LogisticRegression()), ["metrics", "fits"]),
        (KNeighborsClassifier(), ["metrics"]),
    ):
        result = fw.evaluate(X, y, model=model, cv=3, sample_weight=weights)
        assert (result.to_dict()["weighted"], "take none" in str(result)) == (used, len(used) == 1)
    assert fw.evaluate(X, y, sample_weight=np.full(240, 3), rng=0).metrics == fw.evaluate(X, y, rng=0).metrics


def test_the_default_metrics_agree_with_the_named_ones():
    X, y, _ = table(2000)
    free, named = (fw.evaluate(X, y, metrics=m, rng=0) for m in (None, ["error", "balanced_accuracy", "recall"]))
    assert estimates(free.metrics) == pytest.approx(estimates(named.metrics)[:2])
    assert_allclose(figures(free.metrics), figures(named.metrics)[:2], atol=0.004)
    assert_allclose(
        [free.per_class[0][key] for key in ("recall", "recall_low", "recall_high")],
        figures(named.metrics)[2, :3],
        atol=0.006,
    )


def test_segments_leave_the_model_alone():
    X, y, weights = table(600)
    frame = pd.DataFrame(X, columns=list("uvx")).assign(
        sex=np.where(X[:, 0] > 0, 1, 0), y=np.where(np.arange(600) == 5, None, y)
    )
    model = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    result = fw.evaluate(frame, "y", model=model, cv=FOLDS, metrics=EVERY, by="sex", rng=0)
    theirs = by_refits(model, frame.drop(columns="y").to_numpy(), y, result, 4, EVERY, rows=X[:, 0] > 0)
    rows = [row for row in result.segment_metrics if row["segment"] == 1]
    assert_allclose(estimates(rows), theirs, atol=1e-5)
    assert {row["n"] for row in rows} == {np.count_nonzero((X[:, 0] > 0) & frame.y.notna())}
    assert all(own["high"] - own["low"] > 0 for own in rows)
    crossed = fw.evaluate(
        frame, "y", by=["sex", pd.Series(np.where(weights > 1, "x", None))], groups=np.arange(600) // 3
    )
    assert [row["segment"] for row in crossed.segment_metrics[::2]] == [(0, "x"), (0, None), (1, "x"), (1, None)]


@pytest.mark.parametrize("model", [None, GaussianNB(), LogisticRegression()], ids=str)
def test_predictions_are_the_first_repetitions(model):
    X, y, _ = table(classes=3)
    y = np.where(np.arange(240) == 7, None, y)
    lazy, kept = (fw.evaluate(X, y, model=model, cv=FOLDS, metrics=m, rng=0) for m in (None, "log_loss"))
    found = pickle.loads(pickle.dumps(lazy)).predictions()
    assert found["row"].tolist() == [row for row in range(240) if row != 7]
    assert found["truth"].tolist() == y[found["row"]].tolist()
    assert np.bincount(found["split"], found["truth"] != found["predicted"]).tolist() == lazy.split_errors[:4].tolist()
    assert lazy.classes[found["scores"].argmax(1)].tolist() == found["predicted"].tolist()
    assert_allclose(found["scores"], kept.predictions()["scores"], atol=1e-12)


def test_predictions_of_data_that_has_changed_are_refused():
    X, y, _ = table()
    result = fw.evaluate(X, y, rng=0)
    X[:] = X[::-1].copy()
    with pytest.raises(fw.InputError, match="has changed"):
        result.predictions()


@pytest.fixture
def files(tmp_path):
    for name, seed in ("train", 0), ("test", 1):
        X, y, weights = table(3000, 3, seed)
        y[(np.arange(3000) % 400 == 0) & bool(seed)] = "0"  # a class that training lacks
        columns = {"w": weights, "sex": np.where(X[:, 2] > 0, "f", "m"), "y": np.where(np.arange(3000) == 9, None, y)}
        pd.DataFrame(X, columns=list("uvx")).assign(**columns).to_csv(tmp_path / f"{name}.csv", index=False)
    return tmp_path / "train.csv", tmp_path / "test.csv"


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cv", [FOLDS, fw.HoldOut(), fw.TimeSplit(3), "test"], ids=repr)
def test_a_streamed_file_gives_the_figures_of_one_in_memory(files, cv, weights, monkeypatch):
    options = {"metrics": EVERY, "sample_weight": weights, "by": "sex", "positive": "a", "rng": 0}
    options |= {"test": files[1]} if cv == "test" else {"cv": cv, "time": "u" if cv == fw.TimeSplit(3) else None}
    whole = fw.evaluate(files[0], **options)
    monkeypatch.setattr(dataset, "LARGE_CELLS", 100)
    streamed = fw.evaluate(files[0], **options)
    for name in "metrics", "segment_metrics":
        ours, theirs = (figures(getattr(result, name)) for result in (streamed, whole))
        assert_allclose(ours[:, 0], theirs[:, 0], atol=1e-9)
        assert (
            abs(ours - theirs)[:, 1:3].max(1) < (0.5 if options.get("time") else 0.2) * (theirs[:, 2] - theirs[:, 1])
        ).all()
    assert_allclose(streamed.confusion, whole.confusion)
    for name, column in whole.predictions().items():
        (assert_allclose if name == "scores" else np.testing.assert_array_equal)(streamed.predictions()[name], column)


def test_a_test_set_is_measured_as_its_predictions_are_scored(files):
    result = fw.evaluate(files[0], test=files[1], metrics=EVERY, sample_weight="w", positive="a")
    found, weights = result.predictions(), pd.read_csv(files[1]).w.to_numpy()
    scored = fw.score(
        found["truth"],
        found["predicted"],
        scores=found["scores"],
        metrics=EVERY,
        sample_weight=weights[found["row"]],
        positive="a",
    )
    assert_allclose(figures(result.metrics), figures(scored.metrics), atol=1e-9)
    assert_allclose(result.confusion, scored.confusion)
    assert result.per_class == [pytest.approx(row, nan_ok=True) for row in scored.per_class]


def test_thresholds_are_scikit_learns_curves():
    X, y, weights = table(300)
    result = fw.evaluate(X, y, metrics=["roc_auc", COST], sample_weight=weights, rng=0)
    found, scores = result.thresholds(), result.predictions()["scores"][:, 0]
    alarms, recalls, cuts = sk.roc_curve(y == "a", scores, sample_weight=weights, drop_intermediate=False)
    assert_allclose(
        [[row["threshold"], 1 - row["specificity"], row["recall"]] for row in found.rows[::-1]],
        np.c_[cuts, alarms, recalls],
        atol=1e-12,
    )
    costs = [expected(COST, y, np.where(scores >= cut, "a", "b"), weights=weights) for cut in cuts]
    assert (found.best["metric"], found.best["threshold"]) == ("cost", cuts[np.argmin(costs)])
    assert found.best["low"] < min(costs) < found.best["estimate"] < found.best["high"]
    assert "call a row a when its score is at least" in str(found)
    json.dumps(found.to_dict(), allow_nan=False)
    for figure in None, "roc", "precision-recall", "f1":
        assert found.plot(figure=figure).lines


def test_the_best_threshold_for_noise_is_no_better_than_chance():
    rng, found = np.random.default_rng(0), []
    for _ in range(60):
        own = fw.score(rng.integers(2, size=100), scores=rng.random(100)).thresholds()
        found.append([max(row["balanced_accuracy"] for row in own.rows), own.best["estimate"], own.best["low"] <= 0.5])
    apparent, allowed, covered = np.mean(found, axis=0)
    assert (apparent > 0.55, allowed < 0.52, covered > 0.95) == (True, True, True)


def test_calibration_bins_hold_the_true_shares():
    rng = np.random.default_rng(0)
    chances = rng.random(20_000)
    truth = rng.random(20_000) < chances
    good, bad = (fw.score(truth, scores=scores).calibration(level=0.999) for scores in (chances, chances**2))
    assert [row["n"] for row in good.rows] == [2000] * 10
    assert all(row["low"] < row["predicted"] < row["high"] for row in good.rows)
    assert (str(bad).count("too low"), "too" in str(good)) == (10, False)
    assert good.plot().get_xlabel() == "Predicted probability"


@pytest.mark.parametrize("options", [{"cv": FOLDS}, {"cv": fw.HoldOut()}, {"test": table(600, seed=1)[:2]}], ids=str)
@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "f1", "log_loss", COST], ids=name_of)
def test_a_comparison_judges_by_its_metric(metric, options):
    X, y, _ = table(1200)
    found = fw.compare(
        2 * X + 2 * np.eye(3)[(y == "b") * 1] if "test" not in options else X,
        y,
        ["majority", "bayes"],
        metric=metric,
        rng=0,
        **options,
    )
    (pair,), (first, second) = found.pairs, found.models
    assert (pair["verdict"], found.best["model"], found.best["contenders"]) == ("worse", "bayes", ["bayes"])
    assert pair["difference"] == pytest.approx(first["estimate"] - second["estimate"])
    assert second["low"] < second["estimate"] == found.evaluations["bayes"].metrics[0]["estimate"] < second["high"]
    assert second["error"] == found.evaluations["bayes"].error
    assert "bayes is better than majority" in str(found)


def test_a_benchmark_ranks_by_its_metric_and_its_checkpoint_knows_it(tmp_path):
    tables, options = (
        {str(seed): table(seed=seed)[:2] for seed in range(3)},
        {"cv": 3, "rng": 0, "checkpoint": tmp_path},
    )
    found = fw.benchmark(tables, ["majority", "bayes"], metric="roc_auc", **options)
    assert found.rows[1]["estimate"] == fw.evaluate(*tables["0"], cv=3, metrics="roc_auc", rng=0).metrics[0]["estimate"]
    assert found.ranking.ranks.tolist() == [2, 1]
    assert "ROC AUC" in str(found)
    with pytest.raises(fw.InputError, match="differs in metric"):
        fw.benchmark(tables, ["majority", "bayes"], metric="f1", **options)


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy", "brier"])
def test_a_study_of_a_metric_has_its_true_value(metric, tmp_path):
    X, y, _ = table(2000)
    population = fw.Population(X, y)
    study = fw.coverage(population, 80, metric=metric, cv=FOLDS, trials=3, rng=0, checkpoint=tmp_path)
    model = fw.NaiveBayes().fit(*population.sample(80, rng=0, trial=2))
    assert study.trials().truth[2] == pytest.approx(expected(metric, y, model.predict(X), model.predict_proba(X)))
    assert (study.trials().low < study.trials().estimate).all()
    assert str(fw.Study.load(tmp_path)) == str(study)


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    printed, complaint = capsys.readouterr()
    return complaint if ended.value.code else json.loads(printed)


def test_the_commands_take_the_metrics(files, capsys, tmp_path):
    costs, cost = ("--cost", "a:b=5,b:a=1", "--cost", "b:b=-0.5"), COST
    found = command(
        capsys,
        "evaluate",
        files[0],
        "--metrics",
        "cost,ROC_AUC",
        *costs,
        "--weights",
        "w",
        "--by",
        "sex",
        "--positive",
        "b",
        "--json",
    )
    assert (
        found
        == fw.evaluate(files[0], metrics=[cost, "roc_auc"], sample_weight="w", by="sex", positive="b", rng=0).to_dict()
    )
    assert (
        command(capsys, "compare", files[0], "--models", "bayes,majority", "--metric", "f1", "--folds", 2, "--json")[
            "pairs"
        ][0]["metric"]
        == "f1"
    )
    assert command(capsys, "benchmark", files[0], "--models", "bayes", *costs, "--json")["rows"][0]["metric"] == "cost"
    assert command(capsys, "coverage", "--metrics", "recall", "--n", 40, "--trials", 2, "--json")["metric"] == "recall"
    assert "one metric" in command(capsys, "compare", files[0], "--metrics", "f1,mcc")
    assert "TRUE:PREDICTED=NUMBER" in command(capsys, "evaluate", files[0], "--cost", "a=5")

    kept = fw.evaluate(files[0], rng=0).predictions()
    columns = {"y": kept["truth"], "day": kept["split"] % 2, "week": kept["split"] // 5, "is_a": kept["truth"] == "a"}
    pd.DataFrame(kept["scores"], columns=["p_a", "p_b", "p_c"]).assign(**columns).to_csv(
        path := tmp_path / "log.csv", index=False
    )
    found = command(
        capsys,
        "score",
        path,
        "--truth",
        "y",
        "--class-scores",
        "m=p_b,p_a,p_c",
        "--metrics",
        "log_loss",
        "--by",
        "day,week",
        "--json",
    )
    assert found["metrics"][0]["estimate"] == pytest.approx(sk.log_loss(kept["truth"], kept["scores"]))
    assert len(found["segment_metrics"]) == 4
    found = command(capsys, "score", path, "--truth", "is_a", "--scores", "p_a,p_b", "--metrics", "roc_auc", "--json")
    assert found["pairs"][0]["verdict"] == "better"
    assert "--positive" in command(capsys, "score", path, "--truth", "y", "--scores", "p_a") + command(
        capsys, "evaluate", path, "--target", "y", "--positive", "z"
    )


def test_one_positive_row_leaves_a_segments_auc_wide_open():
    rng, y = np.random.default_rng(0), np.arange(600) % 3 == 0
    small = np.isin(np.arange(600), [0, 1, 2, 4, 5, 7, 8, 10, 11])
    for seed in range(5):
        X = rng.normal(0.3 * y[:, None], size=(600, 4))
        row = fw.evaluate(X, y, metrics="roc_auc", by=small, rng=seed).segment_metrics[1]
        assert (row["n"], row["high"] - row["low"] > 0.55) == (9, True)


def test_segments_are_drawn_for_a_cost_and_for_a_metric_that_was_not_named(monkeypatch):
    rng = np.random.default_rng(0)
    X, by = rng.normal(size=(200, 3)), rng.choice(list("abc"), 200)
    y = (X[:, 0] + rng.normal(size=200) > 0.8).astype(int)
    result = fw.evaluate(X, y, metrics=fw.Cost({(0, 1): 1, (1, 0): 5}), by=by, rng=0)
    assert "Cost" in result.to_html()
    assert result.interval(metric="cost").low == result.metrics[0]["low"]

    monkeypatch.setattr("foldwise._evaluation.result.draw_segments", lambda rows, *_: rows)
    assert result.plot_segments() == result.segment_metrics
    named = fw.evaluate(X, y, metrics="accuracy", by=by, rng=0)
    assert result.plot_segments(metric="accuracy") == named.segment_metrics
    with pytest.raises(fw.InputError, match="no balanced_accuracy by segment"):
        result.plot_segments(metric="balanced_accuracy")


@pytest.mark.parametrize("how", [{}, {"cv": fw.HoldOut()}, {"test": (np.arange(90.0)[:, None] % 7, [*"cab"] * 30)}])
def test_a_named_metric_has_the_same_limits_in_the_table_by_class(how):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    names = ["precision", "recall", "f1"]
    result = fw.evaluate(rng.normal(2 * y)[:, None], np.array([*"abc"])[y], metrics=names, positive="c", rng=0, **how)
    (own,) = (row for row in result.per_class if row["class"] == "c")
    for row in result.metrics:
        assert (own[f"{row['metric']}_low"], own[f"{row['metric']}_high"]) == (row["low"], row["high"])
