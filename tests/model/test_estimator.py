"""`NaiveBayes` as a scikit-learn estimator, and its `summary`, `partial_fit` and `merge` methods."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import foldwise as fw
from tests.tables import TENURE_TABLE


@parametrize_with_checks([fw.NaiveBayes()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_grid_search_and_calibration():
    X, y = load_iris(return_X_y=True, as_frame=True)
    search = GridSearchCV(fw.NaiveBayes(), {"variance_prior": [1, 1e6]}, cv=fw.KFold(3, repeats=2)).fit(X, y)
    assert search.n_splits_ == 6
    assert search.best_score_ > 0.9
    assert CalibratedClassifierCV(fw.NaiveBayes(), cv=3).fit(X, y).score(X, y) > 0.9


def test_count_vectorizer_pipeline():
    texts = ["win cash now", "cash prize", "lunch at noon", "see you at lunch"]
    labels = ["spam", "spam", "ham", "ham"]
    pipeline = make_pipeline(CountVectorizer(), fw.NaiveBayes()).fit(texts, labels)
    assert pipeline.predict(["cash", "noon"]).tolist() == ["spam", "ham"]
    assert set(pipeline[-1].kinds_) == {"multinomial"}


def test_summary_reports_smoothed_parameters():
    summary = fw.NaiveBayes().fit(TENURE_TABLE, "tenured").summary()
    parameters = {(row["column"], row["level"] or row["statistic"]): row["values"] for row in summary.rows}
    assert summary.priors == pytest.approx([0.5, 0.5])
    assert parameters["rank", "professor"] == pytest.approx([1 / 6, 2 / 6])
    assert parameters["years", "mean"] == pytest.approx([4, 16 / 3])
    # The two classes have 3 rows each, with sums of squares of 6 and 50 / 3. The prior adds one row.
    pooled_variance = (6 + 50 / 3) / 6
    assert parameters["years", "deviation"][0] == pytest.approx(((6 + pooled_variance) / 4) ** 0.5)
    assert "professor" in repr(summary)


def test_summary_formats_dates():
    frame = pd.DataFrame({"day": pd.date_range("2026-01-01", periods=6), "y": list("aaabbb")})
    report_lines = str(fw.NaiveBayes().fit(frame, "y").summary()).splitlines()
    mean_fields = report_lines[-2].split()
    deviation_fields = report_lines[-1].split()
    assert mean_fields == ["day", "mean", "2026-01-02", "2026-01-05"]
    assert deviation_fields[2::2] == ["hours", "hours"]
    deviation_in_days = ((2 + 4 / 6) / 4) ** 0.5
    assert float(deviation_fields[1]) == pytest.approx(24 * deviation_in_days, abs=1e-3)
    assert "up to 2026-01-02" in str(fw.NaiveBayes(kinds="kernel").fit(frame, "y").summary())


def test_reports_escape_markup_in_names():
    frame = pd.DataFrame({"<b>\x1b[31m": ["<i>", "$x$", "<i>"], "y": ["a", "b", "a"]})
    model = fw.NaiveBayes().fit(frame, "y")
    for result in model.summary(), model.explain(frame), fw.evaluate(frame, "y"):
        assert "\x1b" not in repr(result)
        assert "<b>" not in result._repr_html_()
        assert result.plot().figure.get_axes()


def test_failed_partial_fit_leaves_model_unchanged():
    model = fw.NaiveBayes().fit([[0.0], [2], [4], [6]], [0, 0, 1, 1])
    expected = model.predict_proba([[2]])
    with pytest.raises(fw.InputError):
        model.partial_fit([[1.0], [np.inf]], [0, 2])
    np.testing.assert_array_equal(model.predict_proba([[2]]), expected)


@pytest.mark.parametrize(("parameters", "message"), [({"alpha": 2}, "alpha"), ({"kinds": "categorical"}, "same kinds")])
def test_merge_rejects_different_parameters(parameters, message):
    X = [[0.0], [1.0]]
    y = [0, 1]
    with pytest.raises(fw.InputError, match=message):
        fw.NaiveBayes().fit(X, y).merge(fw.NaiveBayes(**parameters).fit(X, y))


def test_partial_fit_includes_declared_classes():
    model = fw.NaiveBayes().partial_fit([[1.0]], ["b"], classes=["c", "a", "b"])
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert model.predict_proba([[1.0]]).tolist() == [[0, 1, 0]]
