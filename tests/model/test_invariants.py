"""Seeded property tests of `NaiveBayes`, most of them of transformations that must not change its predictions."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, special

import foldwise as fw
from tests import naive
from tests.tables import BASIC_KINDS, make_mixed_table


@pytest.fixture(params=range(8))
def table(request):
    """`(X, y, kinds)` of a random shape, with at least two columns of each basic kind."""
    seed = request.param
    rng = np.random.default_rng(seed)
    extra_kinds = rng.choice(BASIC_KINDS, rng.integers(0, 90)).tolist()
    row_count = int(rng.integers(62, 99))
    class_count = int(rng.choice([2, 3, 11, 26]))
    missing_fraction = rng.choice([0, 0.3])
    return make_mixed_table(seed, row_count, BASIC_KINDS * 2 + tuple(extra_kinds), class_count, missing_fraction)


def fit_predict_proba(X, y, kinds, queries=None, sample_weight=None):
    """Fit a model to `X`, and return its probabilities for `queries`, which defaults to `X`."""
    model = fw.NaiveBayes(kinds=kinds).fit(X, y, sample_weight=sample_weight)
    return model.predict_proba(X if queries is None else queries)


def assert_close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)


def find_columns(kinds, kind):
    return [j for j in kinds if kinds[j] == kind]


def test_predictions_match_reference(table):
    X, y, kinds = table
    model = fw.NaiveBayes(kinds=kinds, alpha=0.5, variance_prior=2).fit(X[:-9], y[:-9])
    expected = naive.predict_joint_log_proba(X[:-9], y[:-9], list(kinds.values()), X, alpha=0.5, variance_prior=2)
    np.testing.assert_allclose(model.predict_joint_log_proba(X), expected, rtol=1e-10)
    np.testing.assert_allclose(model.predict_log_proba(X), special.log_softmax(expected, axis=1), rtol=1e-9, atol=1e-9)
    assert_close(model.predict_proba(X), special.softmax(expected, axis=1))
    np.testing.assert_array_equal(model.predict(X), model.classes_[expected.argmax(axis=1)])


def test_invariant_to_scale_and_offset(table):
    X, y, kinds = table
    columns = find_columns(kinds, "gaussian")
    X_rescaled = X.copy()
    X_rescaled[:, columns] = (X[:, columns] + 1e4) * np.geomspace(1e-100, 1e100, len(columns))
    assert_close(fit_predict_proba(X_rescaled, y, kinds), fit_predict_proba(X, y, kinds), tolerance=1e-6)


def test_invariant_to_category_and_class_coding(table):
    X, y, kinds = table
    X_recoded = pd.DataFrame(X)
    for j in find_columns(kinds, "categorical"):
        X_recoded[j] = X_recoded[j].map({0: "z", 1: "b", 2: "q", 3: "a"})
    actual = fit_predict_proba(X_recoded, -y, kinds)[:, ::-1]  # negating the labels reverses the classes
    assert_close(actual, fit_predict_proba(X, y, kinds))


def test_invariant_to_row_and_column_order(table):
    X, y, kinds = table
    row_order = np.random.default_rng(0).permutation(X.shape[0])
    column_order = np.random.default_rng(0).permutation(X.shape[1])
    X_permuted = X[:, column_order]
    permuted_kinds = {new_index: kinds[old_index] for new_index, old_index in enumerate(column_order)}
    actual = fit_predict_proba(X_permuted[row_order], y[row_order], permuted_kinds, queries=X_permuted)
    assert_close(actual, fit_predict_proba(X, y, kinds))


def test_invariant_to_batching(table):
    X, y, kinds = table
    # The rows are in descending order of class, so a later batch adds classes that sort before the known ones.
    batches = np.split(np.argsort(-y, kind="stable"), [1, 2, 13, 20])
    incremental = fw.NaiveBayes(kinds=kinds)
    for rows in batches:
        incremental.partial_fit(X[rows], y[rows])
    batch_models = [fw.NaiveBayes(kinds=kinds).fit(X[rows], y[rows]) for rows in batches]
    merged = batch_models[0]
    for batch_model in batch_models[1:]:
        merged = batch_model.merge(merged)
    for model in incremental, merged, pickle.loads(pickle.dumps(merged)):
        assert_close(model.predict_proba(X), fit_predict_proba(X, y, kinds))


def test_invariant_to_container_and_memory_layout(table):
    X, y, kinds = table
    X = X.astype(np.float32).astype(np.float64)  # so that float32 represents it exactly
    columns = {f"c{j}": X[:, j] for j in kinds}
    containers = [
        X.astype(np.float32),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.astype(">f8"),
        X.tolist(),
        np.ma.masked_invalid(X),
        sparse.csr_array(X),
        sparse.coo_matrix(X),
        pd.DataFrame(columns),
        pd.DataFrame(columns).convert_dtypes(),
        pl.DataFrame(columns),
        pl.DataFrame(columns).fill_nan(None).lazy(),
        pa.table(columns),
    ]
    model = fw.NaiveBayes(kinds=kinds).fit(X, y)
    expected = fit_predict_proba(X, y, kinds)
    for container in containers:
        assert_close(fit_predict_proba(container, y, kinds, queries=X), expected)
        assert_close(model.predict_proba(container), expected)


def test_integer_weights_equal_repeated_rows(table):
    X, y, kinds = table
    weights = np.random.default_rng(0).integers(3, size=len(y))
    _, first_row_of_class = np.unique(y, return_index=True)
    weights[first_row_of_class] = 2  # so that every class is among the repeated rows
    repeated_rows = np.repeat(np.arange(len(y)), weights)
    expected = fit_predict_proba(X[repeated_rows], y[repeated_rows], kinds, queries=X)
    assert_close(fit_predict_proba(X, y, kinds, sample_weight=weights), expected)


@pytest.mark.parametrize("parameters", [{}, {"alpha": 0, "variance_prior": 0}], ids=["smoothed", "unsmoothed"])
def test_probabilities_sum_to_one_for_extreme_queries(table, parameters):
    X, y, kinds = table
    queries = X.copy()
    queries[:, find_columns(kinds, "gaussian")] *= np.geomspace(1e-300, 1e300, len(X))[:, None]
    queries[:, find_columns(kinds, "multinomial")] *= np.geomspace(1e100, 1e-100, len(X))[:, None]
    probabilities = fw.NaiveBayes(kinds=kinds, **parameters).fit(X, y).predict_proba(queries)
    assert_close(probabilities.sum(axis=1), 1)


def test_contributions_sum_to_log_odds(table):
    X, y, kinds = table
    model = fw.NaiveBayes(kinds=kinds).fit(X, y)
    explanation = model.explain(X)
    sorted_log_proba = np.sort(model.predict_log_proba(X))
    assert_close(explanation.log_odds, sorted_log_proba[:, -1] - sorted_log_proba[:, -2])
    assert_close(explanation.prior + explanation.contributions.sum(axis=1), explanation.log_odds, tolerance=1e-7)
    assert not explanation.contributions[np.isnan(X)].any()
    np.testing.assert_array_equal(explanation.predicted, model.predict(X))


@pytest.mark.parametrize("kind", ["multinomial", "bernoulli"])
def test_sparse_input_gives_sparse_contributions(kind):
    X, y, _ = make_mixed_table(0, kinds=("multinomial",) * 9)
    explanation = fw.NaiveBayes(kinds=kind).fit(sparse.csr_array(X), y).explain(sparse.csr_array(X))
    assert sparse.issparse(explanation.contributions)
    assert_close(explanation.prior + explanation.contributions.sum(axis=1), explanation.log_odds)


@pytest.mark.parametrize(("missing_values", "values"), [([None, None], [1.5, 4.0]), ([np.nan, np.nan], ["a", "b"])])
def test_empty_column_gets_kind_from_later_batch(missing_values, values):
    first_batch = pd.DataFrame({"x": [1.0, 2.0], "late": missing_values})
    second_batch = pd.DataFrame({"late": values, "x": [2.0, 4.0]})
    model = fw.NaiveBayes().partial_fit(first_batch, [0, 1]).partial_fit(second_batch, [0, 1])
    all_rows = pd.DataFrame({"x": [1.0, 2, 2, 4], "late": [None, None, *values]})
    assert_close(model.predict_proba(all_rows), fit_predict_proba(all_rows, [0, 1, 0, 1], kinds=None))


def test_invariant_to_dataframe_library_and_text_dtype():
    columns = {
        "text": ["b", None, "a", "b", "c"],
        "flag": [True, False, None, True, False],
        "number": [1, None, 3, 4, 9],
    }
    y = ["u", "v", "u", "v", "v"]
    categories = ["c", "unused", "b", "a"]
    frames = [
        pd.DataFrame(columns),
        pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(columns).astype({"text": pd.CategoricalDtype(categories)}),
        pl.DataFrame(columns),
        pl.DataFrame(columns).cast({"text": pl.Categorical}),
        pl.DataFrame(columns).cast({"text": pl.Enum(categories)}),
        pa.concat_tables([pa.table(columns)[:2], pa.table(columns)[2:]]),
    ]
    X = np.array(list(zip(*columns.values(), strict=True)), object)
    joint_log_proba = naive.predict_joint_log_proba(X, np.array(y), ["categorical", "categorical", "gaussian"], X)
    expected = special.softmax(joint_log_proba, axis=1)
    for train_frame in frames:
        for query_frame in frames:
            assert_close(fit_predict_proba(train_frame, y, kinds=None, queries=query_frame), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_large_array_is_not_copied(dtype):
    rng = np.random.default_rng(0)
    X = rng.random((400_000, 50), dtype)
    y = rng.integers(3, size=400_000)
    fw.NaiveBayes().fit(X[:9], y[:9]).predict(X[:9])  # loads the kernels before memory is traced
    tracemalloc.start()
    model = fw.NaiveBayes().fit(X, y)
    model.predict(X)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < X.nbytes / 2
    means_by_column = [row["values"] for row in model.summary().rows if row["statistic"] == "mean"]
    expected_means = [X[y == label].mean(axis=0, dtype=np.float64) for label in range(3)]
    assert_close(np.transpose(means_by_column), expected_means)
