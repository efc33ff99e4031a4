"""The linear models' shortcut, compared with a scikit-learn refit of every split."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import foldwise as fw
from foldwise._data.dataset import Roles
from foldwise._data.inputs import open_data
from foldwise._learners.refit import RefitLearner
from foldwise._learners.task import LearningTask
from foldwise._metrics.catalogue import MetricRequest
from foldwise._metrics.pointwise import get_default_metric
from foldwise._metrics.predictions import FULL_FIT, concatenate_predictions
from foldwise._models import make_learner, resolve_learner

KFOLD = fw.KFold(5, 2)
SPLITTERS = [
    KFOLD,
    fw.Subsampling(9),
    fw.Bootstrap(6),
    fw.NestedCV(3, 1),
    fw.PairedSubsampling(2, 2),
    ShuffleSplit(5, train_size=0.6, test_size=0.2, random_state=0),
]


def make_exact_logistic(**parameters):
    return LogisticRegression(solver="newton-cholesky", tol=1e-10, **parameters)


def with_scaler(model):
    return make_pipeline(StandardScaler(), model)


def disable_shortcut(model):
    """Return an equivalent pipeline, whose first step the shortcut does not support."""
    return make_pipeline("passthrough", model)


# Each model with the number of classes of its target, which is 0 for regression.
MODELS = {
    "ridge": (Ridge(3.0), 0),
    "scaled ridge": (with_scaler(Ridge(20.0)), 0),
    "least squares": (LinearRegression(), 0),
    "logistic": (make_exact_logistic(), 2),
    "scaled logistic": (with_scaler(make_exact_logistic(C=0.2)), 2),
    "multinomial": (with_scaler(make_exact_logistic()), 4),
    "balanced": (make_exact_logistic(class_weight="balanced"), 3),
    "weighted classes": (make_exact_logistic(class_weight={0: 3}), 2),
    "discriminant": (LinearDiscriminantAnalysis(), 2),
    "scaled discriminant": (with_scaler(LinearDiscriminantAnalysis()), 3),
}


def make_numeric_table(seed, class_count=0, row_count=90, edge_case=None):
    """Return columns of varied scales and offsets, and a target that is numeric if `class_count` is 0."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, rng.integers(3, 14)))
    y = X[:, 0] - X[:, 1] + rng.normal(size=row_count)
    if class_count:
        y = np.searchsorted(np.quantile(y, np.arange(1, class_count) / class_count), y)
    X = X * rng.choice([0.3, 1, 8], X.shape[1]) + rng.choice([0, 20], X.shape[1])
    match edge_case:
        case "outlier":
            X[rng.integers(row_count), 2] = rng.choice([1e2, 1e4])
        case "constant":
            X[:, 2] = 2.0
        case "one nonzero":
            X[:, 2] = np.arange(row_count) == 7
        case "collinear":
            X[:, 2] = X[:, 0] - 2 * X[:, 1]
        case "rare class" if class_count:
            y[5] = class_count
    return X, y


def make_mixed_table(seed, class_count=0, row_count=120):
    """Return a frame with missing values and categorical columns, and its target."""
    rng = np.random.default_rng(seed)
    X, y = make_numeric_table(seed, class_count, row_count)
    X[:, :3][rng.random((row_count, 3)) < 0.15] = np.nan
    frame = pd.DataFrame(X).add_prefix("x")
    frame["colour"] = rng.choice(["red", "green", "blue", None], row_count, p=[0.6, 0.2, 0.1, 0.1])
    frame.loc[3, "colour"] = "mauve"  # unseen when tested, so it counts as missing
    frame["size"] = np.where(X[:, 0] > np.nanmedian(X[:, 0]), "large", "small")
    frame["observed_once"] = np.where(np.arange(row_count) == 9, 3.5, np.nan)
    return frame, y


@pytest.fixture
def refit_indices(monkeypatch):
    """A list that receives the split index of every fit of a scikit-learn estimator."""
    split_indices = []
    fit_clone = RefitLearner._fit_clone

    def record_fit(learner, task, rows, split_index, with_time):
        split_indices.append(split_index)
        return fit_clone(learner, task, rows, split_index, with_time)

    monkeypatch.setattr(RefitLearner, "_fit_clone", record_fit)
    return split_indices


def collect_predictions(learner, task, splits):
    """Return the test rows' batch and any probes' batch, each sorted, and the outer splits' total training size."""
    batches = [
        batch for batch in learner.predict_splits(task, splits, False) if batch.rows is not None and len(batch.rows)
    ]
    sorted_batches = []
    for is_probe in False, True:
        selected = [batch for batch in batches if batch.is_probe == is_probe]
        if selected:
            merged = concatenate_predictions(selected)
            sorted_batches.append(merged.take(np.lexsort((merged.rows, merged.split_index))))
    outer_batches = [batch for batch in batches if np.ravel(batch.split_index)[0] < splits.design.outer_split_count]
    return sorted_batches, sum(batch.train_size for batch in outer_batches)


def assert_same_predictions(actual, expected, tolerance):
    assert np.array_equal(actual.rows, expected.rows)
    assert np.array_equal(actual.split_index, expected.split_index)
    if expected.scores is None:
        assert actual.y_pred == pytest.approx(expected.y_pred, rel=1e-8, abs=1e-8)
    else:
        assert np.abs(actual.scores.values - expected.scores.values).max() < tolerance
        sorted_scores = np.sort(expected.scores.values)
        margins = sorted_scores[:, -1] - sorted_scores[:, -2]
        assert (actual.y_pred == expected.y_pred)[margins > 2 * tolerance].all()


def compare_with_refits(model, X, y, cv, refit_indices, tolerance=1e-4, **roles):
    """Assert that the resolved learner predicts as refits do. Return the fraction of the splits that it refitted."""
    learner = make_learner(model)
    task = LearningTask.from_data(open_data(X, Roles(y, **roles)), get_default_metric(learner.response))
    task = task.with_metrics(MetricRequest.from_arguments("log_loss" if learner.response == "class" else None, None))
    splits = task.make_splits(cv)
    resolved = resolve_learner(learner, task, split_count=100)
    if resolved is not learner:
        resolved = resolved.get_delegate(task).learner
    actual_batches, actual_train_size = collect_predictions(resolved, task, splits)
    refit_fraction = len(set(refit_indices) - {FULL_FIT}) / len(list(splits))

    reference = RefitLearner(learner.estimator, "", learner.response)
    expected_batches, expected_train_size = collect_predictions(reference, task, splits)
    refit_indices.clear()
    assert actual_train_size == expected_train_size
    for actual, expected in zip(actual_batches, expected_batches, strict=True):
        assert_same_predictions(actual, expected, tolerance)
    return refit_fraction


def get_numeric_values(row):
    return [value for value in row.values() if not isinstance(value, str)]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seed", range(len(SPLITTERS)))
def test_every_splitter_matches_refits(name, seed, refit_indices):
    model, class_count = MODELS[name]
    X, y = make_numeric_table(seed, class_count)
    assert compare_with_refits(model, X, y, SPLITTERS[seed], refit_indices) == 0


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("edge_case", ["outlier", "constant", "one nonzero", "collinear", "rare class"])
def test_edge_cases_match_refits(name, edge_case, refit_indices):
    model, class_count = MODELS[name]
    for seed in range(2):
        X, y = make_numeric_table(seed, class_count, edge_case=edge_case)
        refit_fraction = compare_with_refits(model, X, y, KFOLD, refit_indices)
        if (name, edge_case) == ("least squares", "collinear"):
            assert refit_fraction == 1
        else:
            assert refit_fraction < 0.5


@pytest.mark.parametrize("seed", range(len(SPLITTERS)))
@pytest.mark.parametrize(
    ("model", "class_count", "tolerance"),
    [("linear", 0, 0), ("lda", 3, 1e-4), ("logistic", 2, 1e-4), (fw.encoded(make_exact_logistic()), 3, 1e-4)],
)
def test_medians_and_categories_are_learnt_per_split(model, class_count, tolerance, seed, refit_indices):
    X, y = make_mixed_table(seed, class_count)
    refit_fraction = compare_with_refits(model, X, y, SPLITTERS[seed], refit_indices, tolerance)
    assert refit_fraction <= (0.5 if model == "lda" else 0.2)


@pytest.mark.parametrize(("model", "class_count"), [("linear", 0), (with_scaler(make_exact_logistic()), 3), ("lda", 2)])
@pytest.mark.parametrize(
    ("cv", "roles"),
    [
        pytest.param(KFOLD, {"weights": np.random.default_rng(0).exponential(size=120)}, id="weights"),
        pytest.param(KFOLD, {"groups": np.arange(120) // 4}, id="groups"),
        pytest.param(fw.TimeSplit(4), {"time": np.arange(120.0)}, id="time"),
        pytest.param(fw.LeaveOneOut(), {}, id="leave-one-out"),
    ],
)
def test_weights_groups_time_and_leave_one_out(model, class_count, cv, roles, refit_indices):
    make_table = make_mixed_table if isinstance(model, str) else make_numeric_table
    X, y = make_table(1, class_count, row_count=120)
    assert compare_with_refits(model, X, y, cv, refit_indices, **roles) <= 0.5


def test_discriminant_priors(refit_indices):
    X, y = make_numeric_table(0, class_count=2)
    assert compare_with_refits(LinearDiscriminantAnalysis(priors=[0.8, 0.2]), X, y, KFOLD, refit_indices) == 0


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(solver="liblinear"),
        LogisticRegression(fit_intercept=False, max_iter=1000),
        LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01),
        make_pipeline(MinMaxScaler(), LogisticRegression()),
        type("LogisticRegression", (LogisticRegression,), {})(max_iter=1000),  # a subclass with the same name
        Ridge(positive=True),
        Ridge(solver="lsqr"),
    ],
)
def test_unsupported_model_is_refitted(model, refit_indices):
    X, y = make_numeric_table(0, class_count=2)
    assert compare_with_refits(model, X, y, KFOLD, refit_indices) == 1


def test_unconverged_estimator_is_refitted(refit_indices):
    X, y = make_numeric_table(0, class_count=2)
    with pytest.warns(ConvergenceWarning):
        assert compare_with_refits(LogisticRegression(max_iter=2), X, y, KFOLD, refit_indices) == 1


def test_separable_classes_without_penalty_are_refitted(refit_indices):
    X, _ = make_numeric_table(0)
    y = X[:, 0] > np.median(X[:, 0])
    assert compare_with_refits(with_scaler(LogisticRegression(C=np.inf)), X, y, KFOLD, refit_indices) == 1


@pytest.mark.parametrize("cv", SPLITTERS)
@pytest.mark.parametrize(
    ("model", "class_count", "metrics"),
    [(Ridge(), 0, ["mse", "mae", "r2"]), (make_exact_logistic(), 3, ["error", "roc_auc"])],
)
def test_metrics_match_refits(model, class_count, metrics, cv):
    X, y = make_numeric_table(3, class_count)
    actual = fw.evaluate(X, y, model=model, cv=cv, metrics=metrics, rng=0)
    expected = fw.evaluate(X, y, model=disable_shortcut(model), cv=cv, metrics=metrics, rng=0)
    for actual_row, expected_row in zip(actual.metrics, expected.metrics, strict=True):
        assert get_numeric_values(actual_row) == pytest.approx(get_numeric_values(expected_row), rel=1e-8)


def test_out_of_fold_predictions_and_scores_match_refits():
    X, y = make_numeric_table(0, class_count=2, edge_case="rare class")
    actual = fw.evaluate(X, y, model=make_exact_logistic(), cv=KFOLD, rng=0).predictions()
    expected = fw.evaluate(X, y, model=disable_shortcut(make_exact_logistic()), cv=KFOLD, rng=0).predictions()
    for key in "row", "split", "predicted":
        assert np.array_equal(actual[key], expected[key])
    assert actual["scores"] == pytest.approx(expected["scores"], abs=1e-4)


def test_results_do_not_depend_on_n_jobs():
    X, y = make_numeric_table(0, class_count=2, row_count=3000)
    options = {"model": "logistic", "cv": fw.KFold(10, 30), "metrics": "log_loss", "rng": 0}
    assert fw.evaluate(X, y, n_jobs=1, **options).to_dict() == fw.evaluate(X, y, n_jobs=2, **options).to_dict()


@pytest.mark.parametrize("cv", [KFOLD, fw.HoldOut()])
@pytest.mark.parametrize(
    ("model", "class_count", "metric"),
    [(fw.encoded(Ridge()), 0, None), (fw.encoded(make_exact_logistic()), 2, "roc_auc")],
)
def test_study_fits_estimator_once_and_matches_refits(model, class_count, metric, cv, refit_indices):
    population = fw.Population(*make_mixed_table(0, class_count, row_count=3000), replace=True)
    options = {"cv": cv, "metric": metric, "methods": "default", "trials": 8, "rng": 0}
    (actual,) = fw.coverage(population, 80, model=model, **options).rows
    assert len(refit_indices) == 1
    (expected,) = fw.coverage(population, 80, model=disable_shortcut(model), **options).rows
    assert get_numeric_values(actual) == pytest.approx(get_numeric_values(expected), rel=1e-4, abs=1e-5)


def test_permutation_test_and_learning_curve_each_fit_estimator_once(refit_indices):
    X, y = make_numeric_table(0)
    assert fw.permutation_test(X, y, Ridge(), permutations=19, rng=0).p_value == 0.05
    assert len(fw.learning_curve(X, y, Ridge(), sizes=[30, 60], rng=0).rows) == 2
    assert len(refit_indices) == 2
