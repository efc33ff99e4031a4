"""Kernel, Poisson, text and complement columns. A kernel column's grid is the set of its bin edges."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.pipeline import make_pipeline

import foldwise as fw
from tests import naive
from tests.resampling.test_fused import SPLITTERS, assert_matches_refit
from tests.tables import make_messages, make_mixed_table

NUMERIC_KINDS = "kernel", "poisson", "complement", "kernel", "poisson", "complement", "gaussian", "kernel", "kernel"
SINGLETON_ROW = 7  # of `make_edge_case_table`: the only row of its class


def make_edge_case_table(seed, row_count=60, class_count=3):
    """Return `(X, y, kinds)`. Columns 0 to 8 have `NUMERIC_KINDS`, and columns 9 and 10 are text."""
    X, y, kinds = make_mixed_table(seed, row_count, NUMERIC_KINDS, class_count)
    X[:, [2, 5]] = np.nan_to_num(X[:, [2, 5]])  # complement columns without missing values
    X[:, 3] = np.maximum(X[:, 3], 0).round()  # many ties
    X[:, 4] = np.arange(row_count) == 9  # a single nonzero count
    X[:, 7] = 2 * X[:, 0]  # collinear
    X[:, 8] = 4.0  # constant
    X[4, 0] = 1e12  # an outlier
    y[SINGLETON_ROW] = class_count
    texts = np.column_stack([make_messages(seed, y), make_messages(seed + 1, y, token_count=9)])
    texts[::7, 0] = None
    texts[3, 1] = "?"  # no tokens
    return np.hstack([X.astype(object), texts]), y, kinds | {9: "text", 10: "text"}


@pytest.fixture(scope="module")
def posts():
    """A frame with a free-text column "post" and three balanced classes in "y"."""
    y = np.arange(400) % 3
    return pd.DataFrame({"post": make_messages(0, y, token_count=500), "y": y})


@pytest.mark.parametrize(("seed", "class_count", "alpha"), [(0, 1, 1), (1, 3, 0.3), (2, 10, 1), (3, 2, 1e-3)])
def test_scores_match_reference(seed, class_count, alpha):
    X, y, kinds = make_edge_case_table(seed, class_count=class_count)
    queries, _, _ = make_edge_case_table(seed + 10, row_count=30)
    actual = fw.NaiveBayes(alpha, kinds=kinds).fit(X, y).predict_joint_log_proba(queries)
    expected = naive.predict_joint_log_proba(X, y, list(kinds.values()), queries, alpha=alpha)
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
def test_split_errors_match_refits(cv):
    X, y, kinds = make_edge_case_table(seed=len(repr(cv)), row_count=36)
    result = fw.evaluate(X, y, model=fw.NaiveBayes(kinds=kinds), cv=cv, rng=0)
    assert result.split_errors.tolist() == naive.count_split_errors(X, y, list(kinds.values()), result.splits())
    assert_matches_refit(X, y, kinds, cv)


def test_many_kernel_columns_do_not_underflow():
    X, y, _ = make_mixed_table(0, 300, ("kernel",) * 700)
    scores = fw.NaiveBayes(alpha=0, kinds="kernel").fit(X, y).predict_joint_log_proba(X[:3] + 50)
    assert np.isfinite(scores).all()
    assert scores.min() < -1000


def test_kernel_model_ignores_constant_columns_and_monotone_transforms():
    X, y, _ = make_mixed_table(0, 200, ("kernel",) * 3)
    y[20:] = 0
    X_transformed = np.column_stack([np.exp(X), np.zeros((200, 300))])
    model = fw.NaiveBayes(kinds="kernel")
    assert_allclose(model.fit(X, y).predict_proba(X), model.fit(X_transformed, y).predict_proba(X_transformed))


def test_poisson_columns_match_scipy():
    X, y, _ = make_mixed_table(0, 200, ("poisson",) * 4, missing_fraction=0)
    rates = np.array([X[y == label].mean(axis=0) for label in range(3)])
    log_likelihoods = stats.poisson.logpmf(X[:, None], rates).sum(axis=2)
    expected = special.softmax(np.log(np.bincount(y)) + log_likelihoods, axis=1)
    for counts in X, sparse.csr_array(X):
        assert_allclose(fw.NaiveBayes(alpha=0, kinds="poisson").fit(counts, y).predict_proba(counts), expected)


def test_weights_equal_repeated_rows_on_unweighted_grid():
    X, y, kinds = make_edge_case_table(0)
    weights = np.random.default_rng(0).integers(3, size=60)
    weights[SINGLETON_ROW] = 2  # so that its class is among the repeated rows
    actual = fw.NaiveBayes(kinds=kinds).fit(X, y, weights).predict_joint_log_proba(X)
    expected = naive.predict_joint_log_proba(
        X.repeat(weights, axis=0), y.repeat(weights), list(kinds.values()), X, grid_rows=X
    )
    assert_allclose(actual, expected, rtol=1e-9)


def test_partial_fit_keeps_grid_and_extends_vocabulary():
    X, y, kinds = make_edge_case_table(0, row_count=90)
    model = fw.NaiveBayes(kinds=kinds)
    for rows in slice(50), slice(50, 55), slice(55, None):
        model.partial_fit(X[rows], y[rows])
    expected = naive.predict_joint_log_proba(X, y, list(kinds.values()), X, grid_rows=X[:50])
    assert_allclose(model.predict_joint_log_proba(X), expected, rtol=1e-9)


@pytest.mark.parametrize("first_batch_size", [1, 5, 200])
def test_grid_from_unrepresentative_batch_is_rebuilt(first_batch_size):
    y = np.arange(600) // 200  # sorted, so the first batch has only class 0
    X = np.random.default_rng(0).normal(3.0 * y[:, None], size=(600, 2))
    model = fw.NaiveBayes(kinds="kernel").fit(X[:first_batch_size], y[:first_batch_size])
    remainder_model = fw.NaiveBayes(kinds="kernel").fit(X[first_batch_size:], y[first_batch_size:])
    merged = model.merge(remainder_model)
    for start in range(first_batch_size, 600, 100):
        model.partial_fit(X[start : start + 100], y[start : start + 100])
    assert merged.score(X, y) > 0.95
    assert model.score(X, y) > 0.95


def test_free_text_detected_in_later_batch_warns(posts):
    with pytest.warns(UserWarning, match="'post' looks like free text"):
        fw.NaiveBayes().partial_fit(posts[:3], "y").partial_fit(posts[3:], "y")


def test_empty_column_gets_grid_from_later_batch():
    X, y, _ = make_mixed_table(0, 200, ("kernel",) * 2, missing_fraction=0)
    X[:100, 1] = np.nan
    model = fw.NaiveBayes(kinds="kernel").fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    grid_rows = np.column_stack([X[:100, 0], X[100:, 1]])
    expected = naive.predict_joint_log_proba(X, y, ["kernel"] * 2, X, grid_rows=grid_rows)
    assert_allclose(model.predict_joint_log_proba(X), expected)


def test_merge_is_exact_unless_grids_differ():
    X, y, kinds_with_kernel = make_edge_case_table(0, row_count=4000)
    kinds_without_kernel = {j: "gaussian" if kind == "kernel" else kind for j, kind in kinds_with_kernel.items()}
    for kinds, tolerance in (kinds_without_kernel, 1e-9), (kinds_with_kernel, 0.01):
        first_half_model = fw.NaiveBayes(kinds=kinds).fit(X[:2000], y[:2000])
        second_half_model = fw.NaiveBayes(kinds=kinds).fit(X[2000:], y[2000:])
        full_model = fw.NaiveBayes(kinds=kinds).fit(X, y)
        merged = second_half_model.merge(first_half_model)
        assert np.abs(merged.predict_proba(X) - full_model.predict_proba(X)).mean() < tolerance
        assert_allclose(merged._get_model().observed_counts, full_model._get_model().observed_counts)


def test_contributions_sum_to_log_odds():
    X, y, kinds = make_edge_case_table(0)
    explanation = fw.NaiveBayes(kinds=kinds).fit(X, y).explain(X)
    assert_allclose(explanation.prior + explanation.contributions.sum(axis=1), explanation.log_odds, atol=1e-9)
    assert not explanation.contributions[::7, 9].any()  # the missing texts


def test_summary_reports_bin_and_token_probabilities():
    X, y, kinds = make_edge_case_table(0)
    summary = fw.NaiveBayes(kinds=kinds).fit(X, y).summary()
    rows = pd.DataFrame(summary.rows)
    for column in 0, 3, 8, 9:
        totals_by_class = np.sum(rows[rows.column == column]["values"].tolist(), axis=0)
        assert_allclose(totals_by_class[:3], 1)
    assert rows[rows.column == 10].level.iloc[0] == "word0"
    assert "up to" in str(summary)


def test_saved_and_pickled_models_resume_training(tmp_path):
    X, y, kinds = make_edge_case_table(0)
    X_next, y_next, _ = make_edge_case_table(1)
    path = tmp_path / "model.json"
    model = fw.NaiveBayes(kinds=kinds).fit(X, y)
    model.save(path)
    restored_models = fw.NaiveBayes.load(path), pickle.loads(pickle.dumps(model))
    expected = model.partial_fit(X_next, y_next).predict_proba(X)
    for restored in restored_models:
        np.testing.assert_array_equal(restored.partial_fit(X_next, y_next).predict_proba(X), expected)
    assert json.loads(path.read_text())["version"] == 3


@pytest.mark.parametrize(
    ("kind", "value", "message"), [("kernel", np.inf, "infinite"), ("poisson", -1, "Poisson columns are counts")]
)
def test_invalid_values_are_rejected(kind, value, message):
    model = fw.NaiveBayes(kinds=kind)
    with pytest.raises(fw.InputError, match=message):
        model.fit([[1, 2], [3, value]], [0, 1])
    with pytest.raises(fw.InputError, match=message):
        model.fit([[1, 2], [3, 4]], [0, 1]).predict([[1, value]])


def test_text_column_matches_count_vectorizer_pipeline(posts, tmp_path):
    posts.to_csv(tmp_path / "posts.csv", index=False)
    options = {"cv": fw.KFold(5, 2), "metrics": ["error", "log_loss"], "rng": 0}
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    expected = fw.evaluate(posts.post.tolist(), posts.y, model=pipeline, **options)
    for source in posts, pl.from_pandas(posts), tmp_path / "posts.csv":
        actual = fw.evaluate(source, "y", **options)
        assert actual.columns == [{"name": "post", "kind": "text"}]
        assert actual.warnings == ()
        assert actual.split_errors.tolist() == expected.split_errors.tolist()
        assert actual.metrics[1]["estimate"] == pytest.approx(expected.metrics[1]["estimate"])


def test_categorical_strings_are_not_inferred_as_text(posts):
    frame = posts.assign(
        name=[f"Ann Smith{i}" for i in range(400)],
        answer=[f"agrees with statement number {i % 9}" for i in range(400)],
        declared=posts.post.astype("category"),
    )
    assert fw.NaiveBayes().fit(frame, "y").kinds_ == ["text"] + ["categorical"] * 3
    assert fw.NaiveBayes().fit(posts, "y", guess=False).kinds_ == ["categorical"]
    assert fw.NaiveBayes(kinds={"post": "categorical"}).fit(posts, "y").kinds_ == ["categorical"]


@pytest.mark.parametrize("preset", ["logistic", "forest"])
def test_presets_learn_from_text(posts, preset):
    result = fw.evaluate(posts, "y", model=preset, cv=fw.KFold(2, 1), rng=0)
    assert result.interval().high < result.baseline


def test_coverage_study_keeps_text_kind_in_samples(posts):
    (row,) = fw.coverage(fw.Population(posts, "y"), 200, methods="default", trials=3, rng=0).rows
    assert row["true_error"] < 0.3  # it would be 0.4 if the posts were categories, since unsampled ones are unseen


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_complement_nb_is_not_refitted(container, monkeypatch):
    counts, y, _ = make_mixed_table(0, 80, ("multinomial",) * 11, class_count=9, missing_fraction=0)
    X = container(counts)
    y[3] = 9  # a singleton class
    options = {"cv": fw.KFold(4, 2), "metrics": ["error", "brier"], "rng": 0}
    expected = fw.evaluate(X, y, model=make_pipeline(ComplementNB(alpha=0.5)), **options)  # a pipeline is refitted
    monkeypatch.delattr(ComplementNB, "_count")  # so that any real fit fails
    actual = fw.evaluate(X, y, model=ComplementNB(alpha=0.5), **options)
    assert actual.split_errors.tolist() == expected.split_errors.tolist()
    assert actual.metrics[1]["estimate"] == pytest.approx(expected.metrics[1]["estimate"])


def test_kernel_preset_keeps_categorical_columns_and_detects_leakage():
    y = np.arange(100) % 2
    columns = {"leak": y * 100 + np.random.default_rng(0).random(100), "colour": np.tile(["a", "b", "c", "d", "e"], 20)}
    result = fw.evaluate(columns, y, model="bayes-kernel", rng=0)
    assert [column["kind"] for column in result.columns] == ["kernel", "categorical"]
    assert "gives the label away" in result.warnings[0]
    assert len(result.predictions()["row"]) == 100


@pytest.mark.parametrize(
    ("file_name", "max_error"), [("glass.arff", 0.28), ("segment-challenge.arff", 0.1), ("spambase.data", 0.12)]
)
def test_kernel_preset_error_on_public_data(data, file_name, max_error):
    assert fw.evaluate(data / file_name, model="bayes-kernel", rng=0).error < max_error
