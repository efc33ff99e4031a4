"""Resampling scikit-learn's estimators, by the naive Bayes shortcut or by refitting."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import datasets, model_selection
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeClassifier

import foldwise as fw
from foldwise._learners.base import Learner
from foldwise._runtime import parallel
from tests.tables import make_gaussian_table


@pytest.mark.parametrize(
    "load_dataset", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits]
)
@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(),
        GaussianNB(var_smoothing=1e-3),
        CategoricalNB(min_categories=17),
        CategoricalNB(alpha=0.2, fit_prior=False, min_categories=20),
        MultinomialNB(),
        MultinomialNB(alpha=0.01, fit_prior=False),
        BernoulliNB(),
        BernoulliNB(binarize=3.0, alpha=2),
    ],
    ids=repr,
)
def test_sklearn_naive_bayes_errors_match_without_refits(load_dataset, model, monkeypatch):
    X, y = load_dataset(return_X_y=True)
    if isinstance(model, CategoricalNB):
        X = np.floor(16 * X / X.max(0).clip(1e-9))
    monkeypatch.delattr(Learner, "predict_splits")  # so any refit would raise
    result = fw.evaluate(X, y, model=model, cv=fw.KFold(5, repeats=4), rng=0)
    for (train, test), error_count in zip(result.splits(), result.split_errors, strict=True):
        log_joint = model.fit(X[train], y[train]).predict_joint_log_proba(X[test])
        y_pred = (log_joint >= log_joint.max(1, keepdims=True) - 1e-9).argmax(1)  # the first of tied classes
        assert error_count == np.sum(y_pred != y[test])


def test_categorical_nb_counts_categories_up_to_largest_value():
    rng = np.random.default_rng(0)
    X = rng.choice([0, 1, 7], (40, 6))
    y = rng.integers(3, size=40)
    result = fw.evaluate(X, y, model=CategoricalNB(), cv=fw.LeaveOneOut())
    expected = model_selection.cross_val_predict(CategoricalNB(), X, y, cv=model_selection.LeaveOneOut()) != y
    np.testing.assert_array_equal(result.split_errors, expected)


def test_shortcut_keeps_sklearn_input_errors():
    X, y = make_gaussian_table(0)
    with pytest.raises(ValueError, match="Negative"):
        fw.evaluate(X, y, model=MultinomialNB())
    with pytest.raises(TypeError, match="dense"):
        fw.evaluate(sparse.csr_array(X), y, model=GaussianNB())


def test_subclass_is_refitted():
    class ConstantGaussianNB(GaussianNB):
        def predict(self, X):
            return np.zeros(len(X), int)

    X, y = make_gaussian_table(0)
    assert fw.evaluate(X, y, model=ConstantGaussianNB(), cv=fw.KFold(3, 1)).error == np.mean(y != 0)


def test_ridge_matches_cross_val_score():
    X, y = datasets.load_diabetes(return_X_y=True)
    result = fw.evaluate(X, y, model=Ridge(), cv=fw.KFold(5, 2), rng=0)
    scores = model_selection.cross_val_score(Ridge(), X, y, cv=result.splits(), scoring="neg_mean_squared_error")
    np.testing.assert_allclose(result.split_errors / result.split_sizes, -scores)
    split_baselines = [np.mean((y[test] - y[train].mean()) ** 2) for train, test in result.splits()]
    assert result.baseline == pytest.approx(np.average(split_baselines, weights=result.split_sizes))
    assert 0 < result.interval().low < result.error < result.interval().high < result.baseline
    assert result.accuracy is None
    assert "Mean squared error" in repr(result)


def test_ridge_on_separate_test_set():
    X, y = datasets.load_diabetes(return_X_y=True)
    result = fw.evaluate(X[:300], y[:300], model=Ridge(), test=(X[300:], y[300:]))
    y_pred = Ridge().fit(X[:300], y[:300]).predict(X[300:])
    assert result.error == pytest.approx(np.mean((y_pred - y[300:]) ** 2))
    assert result.baseline == pytest.approx(np.mean((y[300:] - y[:300].mean()) ** 2))


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        model_selection.ShuffleSplit(4, train_size=0.5, test_size=0.2, random_state=0),
        model_selection.TimeSeriesSplit(3),
        model_selection.LeaveOneOut(),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_sklearn_splitter_matches_cross_val_score(splitter):
    X, y = make_gaussian_table(1, row_count=60)
    result = fw.evaluate(X, y, model=GaussianNB(), cv=splitter)
    scores = model_selection.cross_val_score(GaussianNB(), X, y, cv=splitter)
    np.testing.assert_allclose(1 - result.split_errors / result.split_sizes, scores)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_model_receives_original_frame_type(make_frame):
    frame = make_frame({"text": ["a", "b"] * 5, "y": ["p", "q"] * 5})
    fit_inputs = []

    class RecordingClassifier(DummyClassifier):
        def fit(self, X, y):
            fit_inputs.append((type(X), X.shape[1], set(y)))
            return super().fit(np.zeros(len(y)), y)

    fw.evaluate(frame, "y", model=RecordingClassifier(), cv=fw.KFold(2, 1))
    assert fit_inputs == [(type(frame), 1, {"p", "q"})] * 3


def test_pipeline_receives_raw_text():
    texts = ["win cash", "cash prize", "lunch now", "more lunch"] * 5
    labels = ["spam", "spam", "ham", "ham"] * 5
    assert fw.evaluate(texts, labels, model=make_pipeline(CountVectorizer(), MultinomialNB()), cv=2, rng=0).error == 0


def test_model_exception_names_split():
    class FailingClassifier(DummyClassifier):
        def fit(self, X, y):
            if len(X) == 7:
                raise RuntimeError("boom")
            return super().fit(X, y)

    rows = np.arange(20)
    cv = [(rows[:9], rows[9:]), (rows[:7], rows[7:])]
    with pytest.raises(RuntimeError, match=r"(?s)boom.*split 1 "):
        fw.evaluate(*make_gaussian_table(0, 20), model=FailingClassifier(), cv=cv)


def test_random_model_does_not_depend_on_process_count(monkeypatch):
    monkeypatch.setattr(parallel, "_MIN_SECONDS_FOR_PROCESSES", 0)
    monkeypatch.setattr(parallel, "_MIN_MEASURED_SECONDS", 0)
    X, y = make_gaussian_table(2)
    serial_result = fw.evaluate(X, y, model=ExtraTreeClassifier(), cv=2, rng=1, n_jobs=1)
    parallel_result = fw.evaluate(X, y, model=ExtraTreeClassifier(), cv=2, rng=1, n_jobs=2)
    assert serial_result.to_dict() == parallel_result.to_dict()
