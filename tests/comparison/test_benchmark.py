import json
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import foldwise as fw
from foldwise._comparison import corruption, costs
from foldwise._data.containers import as_features
from tests.comparison.helpers import make_binary_table


def make_dataset(row_count=90, shift=2.0, seed=0):
    return make_binary_table(row_count, shift, seed, column_count=3)


FAST_CV = fw.KFold(3, 1)
DATASETS = {"easy": make_dataset(), "hard": make_dataset(shift=1, seed=1), "large": make_dataset(250, seed=2)}


class SpyClassifier(ClassifierMixin, BaseEstimator):
    """Predict class 0, count the fits of all instances, and fail on more than `max_rows` training rows."""

    fit_count = 0

    def __init__(self, max_rows=10**6):
        self.max_rows = max_rows

    def fit(self, X, y):
        SpyClassifier.fit_count += 1
        if len(y) > self.max_rows:
            raise RuntimeError("too many rows\nand a second line")
        self.row_count_ = len(y)
        return self

    def predict(self, X):
        return np.zeros(len(X), int)


def list_errors(result):
    return [(row["dataset"], row["model"], row["error"], row["low"]) for row in result.rows]


def select_curve_points(points, dataset, model):
    return [point for point in points if point["dataset"] == dataset and point["model"] == model]


@pytest.fixture(scope="module")
def full_benchmark():
    return fw.benchmark(DATASETS, ["bayes", "majority"], cv=FAST_CV, criteria="all", rng=0, n_jobs=1)


def test_results_match_evaluate_and_rank(full_benchmark):
    bayes_rows = full_benchmark.rows[::2]
    for row in bayes_rows:
        evaluation = fw.evaluate(*DATASETS[row["dataset"]], cv=FAST_CV, rng=0)
        interval = evaluation.interval()
        assert (row["error"], row["low"], row["high"]) == (evaluation.error, interval.low, interval.high)
    errors = np.reshape([row["error"] for row in full_benchmark.rows], (3, 2))
    assert full_benchmark.ranking.to_dict() == fw.rank(errors, ["bayes", "majority"]).to_dict()
    assert json.loads(json.dumps(full_benchmark.to_dict(), allow_nan=False))["rows"] == full_benchmark.rows


def test_corruption_increases_error_and_keeps_test_labels(full_benchmark):
    points = select_curve_points(full_benchmark.robustness, "large", "bayes")
    errors = {(point["damage"], point["amount"]): point["error"] for point in points}
    assert errors["missing", 0] == errors["noise", 0] == errors["flipped", 0] < 0.07
    assert errors["missing", 0] < errors["missing", 0.2] < errors["missing", 0.4]
    assert errors["noise", 0] < errors["noise", 0.5] < errors["noise", 1]
    assert errors["flipped", 0] < errors["flipped", 0.4] < 0.35  # flipped test labels would give at least 0.4


def test_times_include_only_model_calls_and_exclude_warm_up(monkeypatch):
    clock_seconds = 0.0
    fitted_sizes = set()

    class QuadraticTimeClassifier(SpyClassifier):
        def fit(self, X, y):
            nonlocal clock_seconds
            warm_up_seconds = 0 if len(y) in fitted_sizes else 100
            fitted_sizes.add(len(y))
            clock_seconds += 1e-6 * len(y) ** 2 + warm_up_seconds
            return self

        def predict(self, X):
            nonlocal clock_seconds
            clock_seconds += 1e-4 * len(X)
            return super().predict(X)

    monkeypatch.setattr(costs, "perf_counter", lambda: clock_seconds)
    models = [QuadraticTimeClassifier()]
    result = fw.benchmark([make_dataset(200)], models, cv=FAST_CV, criteria=["scalability"], n_jobs=1)
    (row,) = result.rows
    assert (row["fit_seconds"], row["predict_seconds"], row["time_exponent"]) == pytest.approx((0.04, 0.02, 2))
    assert [point["rows"] for point in result.scalability] == [10, 20, 40, 80, 160]
    assert row["size_bytes"] is None  # a local class cannot be pickled
    assert (result.robustness, result.ranking) == ([], None)


@pytest.mark.parametrize(
    ("model", "parameter_count", "node_count"),
    [
        (fw.NaiveBayes(), 14, None),
        (GaussianNB(), 14, None),
        (make_pipeline(StandardScaler(), LogisticRegression()), 4, None),
        (RandomForestClassifier(4, max_depth=1), None, 12),
        (GradientBoostingClassifier(n_estimators=2, max_depth=1), None, 6),
        (SVC(), None, None),
    ],
)
def test_parameter_and_node_counts(model, parameter_count, node_count):
    actual = costs.count_parameters_and_nodes(model.fit(*make_dataset()))
    assert actual == {"parameters": parameter_count, "nodes": node_count}


def test_failures_are_recorded_and_excluded_from_ranking():
    X, _ = make_dataset()
    models = {"bayes": None, "limited": SpyClassifier(max_rows=100), "broken": SpyClassifier(max_rows=0)}
    result = fw.benchmark({**DATASETS, "numbers": (X, X[:, 0])}, models, cv=FAST_CV, n_jobs=1)
    failures = {(row["dataset"], row["model"]): row["failure"] for row in result.rows}
    assert failures["large", "limited"] == "RuntimeError: too many rows"
    assert failures["large", "bayes"] is failures["easy", "limited"] is None
    assert (result.ranking.names, result.ranking.data_sets) == (("bayes", "limited"), 2)
    assert "Failed: every model on numbers: The target is continuous" in repr(result)
    assert "'broken', 'large', 'numbers' out of the ranking" in result.warnings[0]
    assert result.plot(Figure().subplots(), "errors").get_yticklabels()[-1].get_text() == "numbers (failed)"


def test_model_that_rejects_missing_values_keeps_other_curves():
    result = fw.benchmark([make_dataset()], [GaussianNB()], cv=FAST_CV, criteria="robustness", n_jobs=1)
    assert {point["damage"] for point in result.robustness if point["error"] is None} == {"missing"}
    assert result.rows[0]["failure"] is None
    assert "robustness could not all be measured" in result.warnings[0]


def test_corruption_kinds_depend_on_feature_type():
    X, y = make_dataset(30)
    texts = np.array(["good film", "bad film"])[y].tolist()
    for dataset, model, expected_kinds in [
        ((texts, y), make_pipeline(CountVectorizer(), MultinomialNB()), {"flipped"}),
        ((sparse.csr_array(np.abs(X)), y), "bayes", {"missing", "flipped"}),
        ((X, X[:, 0], np.arange(30) // 10), "linear", {"missing", "noise", "flipped"}),  # grouped regression
    ]:
        result = fw.benchmark([dataset], [model], cv=FAST_CV, criteria="all", n_jobs=1)
        assert {point["damage"] for point in result.robustness} == expected_kinds
        assert not any(row["failure"] for row in result.rows + result.robustness + result.scalability)


@pytest.mark.parametrize(
    "make_container", [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns).to_numpy()]
)
def test_corruption_preserves_container_type(make_container):
    original = make_container({"x": np.arange(2000.0), "c": ["a", "b"] * 1000})
    corrupted_features = corruption.add_missing_values(as_features(original), 0.2, np.random.default_rng(0))
    corrupted = corruption.to_container_like(corrupted_features, original)
    numbers, categories = as_features(corrupted).columns
    assert type(corrupted) is type(original)
    assert (np.isnan(numbers).mean(), (categories.codes < 0).mean()) == pytest.approx((0.2, 0.2), abs=0.03)
    assert not np.isnan(as_features(original).columns[0]).any()


def test_noise_scale_and_flipped_fraction():
    rng = np.random.default_rng(0)
    X = make_dataset(5000)[0] * [1, 100, 1e-3]
    noise = corruption.add_noise(X, 0.5, rng) - X
    assert noise.std(axis=0) / X.std(axis=0) == pytest.approx([0.5] * 3, rel=0.05)
    labels = np.arange(5000, dtype=np.uint32) % 3
    assert (corruption.flip_labels(labels, 3, 0.4, rng) != labels).mean() == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize(
    "make_executor",
    [partial(ThreadPoolExecutor, 2), partial(ProcessPoolExecutor, 1, get_context("spawn"))],
    ids=["threads", "processes"],
)
def test_executor_does_not_change_errors(full_benchmark, make_executor):
    models = ["bayes", "majority"]
    with make_executor() as executor:
        result = fw.benchmark(DATASETS, models, cv=FAST_CV, criteria="robustness", executor=executor, rng=0)
    assert list_errors(result) == list_errors(full_benchmark)
    assert result.robustness == full_benchmark.robustness


def test_checkpoint_resumes_and_rejects_other_run(tmp_path):
    run_benchmark = partial(fw.benchmark, cv=FAST_CV, checkpoint=tmp_path, n_jobs=1)
    original = run_benchmark(DATASETS, ["bayes", SpyClassifier()])
    original_fit_count = SpyClassifier.fit_count
    assert run_benchmark(DATASETS, ["bayes", SpyClassifier()]).to_dict() == original.to_dict()
    assert SpyClassifier.fit_count == original_fit_count
    extended = run_benchmark(DATASETS, ["bayes", SpyClassifier()], criteria="scalability")
    assert list_errors(extended) == list_errors(original)
    with pytest.raises(fw.InputError, match="differs in models"):
        run_benchmark(DATASETS, ["bayes", SpyClassifier(max_rows=500)])
    with pytest.raises(fw.InputError, match="differs in datasets"):
        run_benchmark({**DATASETS, "easy": make_dataset(seed=9)}, ["bayes", SpyClassifier()])


def test_exported_tables(full_benchmark):
    assert len(full_benchmark.to_csv().splitlines()) == 7
    assert len(full_benchmark.to_csv("robustness").splitlines()) == 73
    assert "| Data set | Model | Rows | Error | 95% interval |" in full_benchmark.to_markdown()


def test_plots(full_benchmark):
    assert len(full_benchmark.figures()) == 2 + 3 * 5  # ranks and errors, and five curves per data set
    line = full_benchmark.plot(Figure().subplots(), "noise", "hard").lines[0]
    points = select_curve_points(full_benchmark.robustness, "hard", "bayes")
    expected = [[point["amount"], point["error"]] for point in points if point["damage"] == "noise"]
    assert line.get_xydata().tolist() == expected
    assert full_benchmark.plot(Figure().subplots(), "time").get_yscale() == "log"
    with pytest.raises(fw.InputError, match="use one of 'easy'"):
        full_benchmark.plot(figure="learning", dataset="other")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"datasets": {}}, "`datasets` is empty"),
        ({"datasets": make_dataset()}, r"must be \(X, y\)"),
        ({"datasets": ["absent.csv"]}, "absent.csv"),
        ({"criteria": "beauty"}, "Unknown criterion"),
        ({"cv": "ten"}, "`cv` must be a splitter"),
        ({"executor": 2}, "concurrent.futures"),
        ({"guess": "no"}, "`guess` must be True or False"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(fw.InputError, match=message):
        fw.benchmark(**{"datasets": DATASETS, **options})


def test_positive_class_for_unknown_dataset_raises():
    with pytest.raises(fw.InputError, match="`positive` has keys that name no data set: 'b'"):
        fw.benchmark({"a": (np.eye(20), np.arange(20) % 2)}, ["bayes"], metric="recall", positive={"b": 0})
