"""The presets that are scikit-learn estimators, and their preprocessing."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info

import foldwise as fw
from foldwise._learners.preprocessing import Preprocessor
from foldwise._models import PRESETS, REGRESSION_PRESETS, make_preset_learner

SKLEARN_PRESETS = [name for name in PRESETS if not name.startswith("bayes")]
FEATURE_PRESETS = [name for name in SKLEARN_PRESETS if name != "majority"]  # those that read the features
IS_SIGNAL_OBSERVED = np.arange(40) % 7 > 0  # in `make_mixed_table`


def fit_preset(name, X, y, is_regression=False):
    """Fit a seeded preset, and fail on any warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return clone(make_preset_learner(name, is_regression).estimator).set_params(random_state=0).fit(X, y)


def make_mixed_table(y, category_prefix="a"):
    """Return columns that predict `y` but have missing values, and degenerate columns."""
    return {
        "signal": np.where(np.arange(len(y)) % 7, 5.0 * y, np.nan),
        "text": [None if i % 5 == 0 else category_prefix + str(label) for i, label in enumerate(y)],
        "empty": np.full(len(y), np.nan),
        "constant": np.ones(len(y)),
        "flag": y == 1,
    }


def test_models_module_does_not_import_sklearn_or_numba():
    code = "import sys, foldwise._models; print({'sklearn', 'numba'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("name", FEATURE_PRESETS)
def test_pickled_preset_predicts_every_container(name):
    y = np.arange(40) % 2
    for container in dict, pd.DataFrame, pl.DataFrame, pa.table:
        model = pickle.loads(pickle.dumps(fit_preset(name, container(make_mixed_table(y)), y)))
        for category_prefix in "a", "unseen":
            y_pred = model.predict(container(make_mixed_table(y, category_prefix)))
            assert (y_pred == y)[IS_SIGNAL_OBSERVED].all()


@pytest.mark.parametrize("name", SKLEARN_PRESETS)
def test_one_class_and_fewer_rows_than_neighbours(name):
    X = np.array([[0.0], [1.0], [5.0]])
    assert fit_preset(name, X[:1], ["a"]).predict(X).tolist() == ["a"] * 3
    assert fit_preset(name, X, ["a", "a", "b"]).predict(X[:1]).tolist() == ["a"]


@pytest.mark.parametrize("name", ["logistic", "tree", "knn"])
def test_fifty_thousand_categories(name):
    y = np.arange(50_000) % 2
    X = pd.DataFrame({"id": [f"u{i}" for i in range(len(y))], "x": y * 1.0})
    assert (fit_preset(name, X, y).predict(X[:20]) == y[:20]).all()


@pytest.mark.parametrize("name", FEATURE_PRESETS)
def test_sparse_counts_with_missing_value(name):
    y = np.arange(30) % 3
    counts = np.eye(3)[y] * 4
    counts[0, 1] = np.nan
    assert (fit_preset(name, sparse.csr_array(counts), y).predict(sparse.coo_array(counts)) == y).all()


def test_strings_in_column_that_was_numeric_in_training():
    X = pd.DataFrame({"mixed": [0, 1, 0, 1, "n/a"], "late": [None] * 4 + ["x"]}, dtype=object)
    assert fit_preset("tree", X[:4], [0, 1, 0, 1]).predict(X)[:4].tolist() == [0, 1, 0, 1]


def test_tree_separates_close_values_despite_outlier():
    X = np.append(np.linspace(0, 1, 40), 1e12)[:, None]
    y = np.arange(41) >= 20
    model = fit_preset("tree", X, y)
    assert (model.predict(X) == y).all()
    assert model.predict([[1e308], [-1e308]]).tolist() == [True, False]


def test_logistic_coefficients_match_standard_scaler_pipeline():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)) * [1, 100, 0.01]
    y = rng.integers(2, size=200)
    reference = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    assert fit_preset("logistic", X, y).learner_.coef_ == pytest.approx(reference[-1].coef_, abs=2e-3)


def test_encoding_depends_only_on_training_rows():
    preprocessor = Preprocessor(for_trees=False)
    preprocessor.fit_transform({"x": [1.0, 2.0, 3.0], "c": ["a", "b", "a"]})
    matrix = preprocessor.transform({"x": [np.nan, 900.0], "c": ["z", "b"]})
    assert matrix == pytest.approx(np.array([[0, 0, 0], [898 / np.std([1, 2, 3]), 0, 1]]))


@pytest.mark.parametrize("name", REGRESSION_PRESETS)
def test_regressor_is_independent_of_target_scale(name):
    y = np.arange(40) % 2
    X = make_mixed_table(y)
    y_pred = fit_preset(name, X, 1e-12 * y, is_regression=True).predict(X) * 1e12
    expected = 0.5 if name == "mean" else y[IS_SIGNAL_OBSERVED]
    assert y_pred[IS_SIGNAL_OBSERVED] == pytest.approx(expected, abs=0.1)


def test_reports_name_the_preset():
    y = np.arange(20) % 2
    result = fw.evaluate(make_mixed_table(y), y, model=make_preset_learner("tree"), cv=fw.HoldOut())
    assert "with a decision tree, by" in repr(result)
    assert make_preset_learner("logistic", is_regression=True).name == "ridge regression"
    assert make_preset_learner("linear").name == "ridge regression"


def test_concurrent_fits_restore_thread_limits_and_warning_filters():
    y = np.arange(40) % 2
    model = make_preset_learner("logistic").estimator
    original_pools = threadpool_info()
    original_filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: clone(model).fit(make_mixed_table(y), y), range(24)))
    assert threadpool_info() == original_pools
    assert warnings.filters == original_filters


def test_one_class_per_row_does_not_warn():
    X = np.arange(30.0)[:, None]
    assert fit_preset("tree", X, np.arange(30)).predict(X).tolist() == list(range(30))


def test_invalid_preset_is_rejected():
    with pytest.raises(fw.InputError, match="use one of bayes, bayes-kernel, logistic"):
        make_preset_learner("svm")
    with pytest.raises(fw.InputError, match="use one of linear, tree"):
        make_preset_learner("bayes", is_regression=True)
