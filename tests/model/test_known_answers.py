"""Small inputs with known answers. Each represents a kind of defect that other libraries have had."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import foldwise as fw
from tests.tables import TENURE_TABLE


def make_column(*values):
    return np.array(values, float)[:, None]


FEATURES = make_column(0, 2, 4, 6)
LABELS = [0, 0, 1, 1]
PROBABILITY_AT_2 = 0.982014  # of class 0, for the model of FEATURES and LABELS


@pytest.mark.parametrize(
    ("X", "y", "query", "first_class_probability"),
    [
        pytest.param(FEATURES, LABELS, [2], PROBABILITY_AT_2, id="baseline"),
        pytest.param(make_column(5, 5, 5, 5), [0, 1, 1, 1], [5], 0.25, id="constant column"),
        pytest.param(
            np.hstack([FEATURES, make_column(-1e6, 1e6, -1e6, 1e6)]),
            LABELS,
            [2, 0],
            PROBABILITY_AT_2,
            id="high-variance noise column",
        ),
        pytest.param(FEATURES * 1e-9, LABELS, [2e-9], PROBABILITY_AT_2, id="small scale"),
        pytest.param(FEATURES + 1e9, LABELS, [2 + 1e9], PROBABILITY_AT_2, id="large offset"),
        pytest.param(make_column(5, 5, 4, 6), LABELS, [4], 0.168642, id="constant within a class"),
        pytest.param(make_column(0, 2, 4, 10), [0, 0, 0, 1], [9.99], 0.000005, id="singleton class"),
        pytest.param([["a", "a"], ["a", "a"], ["b", "b"], ["b", "b"]], LABELS, ["a", "z"], 0.75, id="unseen category"),
        pytest.param(make_column(0, 2, 4, 6, np.nan), [*LABELS, 0], [2], 0.987937, id="missing training value"),
        pytest.param(make_column(0, 2, 4, 6, np.nan), [*LABELS, 0], [np.nan], 0.6, id="missing query value"),
        pytest.param(np.tile(FEATURES, 2000), LABELS, [3] * 2000, 0.5, id="underflow"),
        pytest.param([[1, "a"]] * 4, [0, 0, 0, 1], [1, "a"], 0.75, id="identical rows"),
    ],
)
def test_predict_proba(X, y, query, first_class_probability):
    actual = fw.NaiveBayes().fit(X, y).predict_proba([query])
    np.testing.assert_allclose(actual, [[first_class_probability, 1 - first_class_probability]], atol=1e-6)


def test_partial_fit_on_single_rows():
    model = fw.NaiveBayes()
    for value, label in zip((5, 5, 4, 6), LABELS, strict=True):
        model.partial_fit([[value]], [label])
    assert model.predict_proba([[4]])[0, 0] == pytest.approx(0.168642, abs=1e-6)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_unsmoothed_multinomial(container):
    model = fw.NaiveBayes(alpha=0, kinds="multinomial").fit(container([[2, 0], [1, 1]]), [0, 1])
    assert model.predict_proba(container([[1, 0]]))[0, 0] == pytest.approx(2 / 3)


def test_row_with_zero_likelihood_gets_priors():
    model = fw.NaiveBayes(alpha=0).fit([["a", "x"], ["b", "y"], ["b", "y"]], [0, 1, 1])
    np.testing.assert_allclose(model.predict_proba([["a", "y"]]), [[1 / 3, 2 / 3]])


def test_priors_by_position():
    model = fw.NaiveBayes(priors=[0.7, 0.2, 0.1]).fit(make_column(1, 1, 1), [0, 1, 2])
    np.testing.assert_allclose(model.predict_proba([[1]]), [[0.7, 0.2, 0.1]])


def test_priors_by_label():
    model = fw.NaiveBayes(priors={"b": 0.9, "a": 0.1}).fit(make_column(1, 1), ["a", "b"])
    np.testing.assert_allclose(model.predict_proba([[1]]), [[0.1, 0.9]])


@pytest.mark.parametrize("priors", [[2, -1], [0.5, 0.4], [0.5, 0.25, 0.25], {0: 1.0}], ids=str)
def test_invalid_priors_are_rejected(priors):
    with pytest.raises(fw.InputError, match="priors"):
        fw.NaiveBayes(priors=priors).fit(FEATURES, LABELS)


@pytest.mark.parametrize(
    ("X", "y", "kinds", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1, np.inf]}), [0, 1], None, "'b' has an infinite"),
        (pd.DataFrame({"a": [1, 2], "b": [1, 1e200]}), [0, 1], None, "'b' holds 1e.200"),
        (pd.DataFrame({"a": [1, 2], "b": [1, -2]}), [0, 1], "multinomial", "'b' holds -2"),
        (sparse.csr_array([[1, 2], [1, -2]]), [0, 1], None, 'kinds="gaussian"'),
        (np.empty((0, 2)), [], None, "no rows"),
        (FEATURES, [0, 1], None, "4 rows but y has 2"),
        (FEATURES, [0.5, 1, 2, 3], None, "continuous"),
        (np.arange(30.0)[:, None], np.arange(30), None, "regressor"),
        (TENURE_TABLE, "tenure", None, "no column 'tenure'"),
        (TENURE_TABLE, "tenured", "gaussian", "'rank' must hold numbers"),
        (TENURE_TABLE, "tenured", {"years": "gamma"}, "Unknown kind"),
    ],
)
def test_invalid_training_data_is_rejected(X, y, kinds, message):
    with pytest.raises(fw.InputError, match=message):
        fw.NaiveBayes(kinds=kinds).fit(X, y)


@pytest.mark.parametrize("X", [FEATURES, np.ones((4, 1))], ids=["varying", "constant"])
def test_infinite_query_is_rejected(X):
    with pytest.raises(fw.InputError, match="infinite"):
        fw.NaiveBayes().fit(X, LABELS).predict([[1], [-np.inf]])


def test_tenure_table_predictions():
    queries = pd.DataFrame(
        {
            "years": [2, 7, 5, 7, 7],
            "rank": ["assistant", "associate", "professor", "assistant", "professor"],
            "tenured": ["no", "no", "yes", "yes", None],
        }
    )
    actual = fw.NaiveBayes().fit(TENURE_TABLE, "tenured").predict_proba(queries)[:, 1]
    np.testing.assert_allclose(actual, [0.260564, 0.768591, 0.626686, 0.688884, 0.869156], atol=1e-6)
    assert fw.evaluate(TENURE_TABLE, "tenured", test=queries).accuracy == 0.75


def test_error_names_missing_column():
    with pytest.raises(fw.InputError, match="'years'"):
        fw.NaiveBayes().fit(TENURE_TABLE, "tenured").predict(TENURE_TABLE.rename(columns={"years": "age"}))


def test_zero_weight_class_is_kept_with_zero_probability():
    model = fw.NaiveBayes(priors=[0.1, 0.9]).fit(FEATURES, LABELS, sample_weight=[1, 1, 0, 0])
    assert model.classes_.tolist() == [0, 1]
    assert model.predict_proba([[6]]).tolist() == [[1, 0]]
