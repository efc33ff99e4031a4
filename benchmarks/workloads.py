"""The workloads that the speed table, asv and pytest-benchmark share.

A workload has up to three implementations: foldwise, the NumPy baseline and scikit-learn. Each returns a result, and
the results must agree. Shapes in titles and in `WORKLOADS` are rows x columns x classes.

scikit-learn is imported only by the functions that use it, because asv measures the peak memory of the whole process.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

import foldwise as fw

from . import baseline
from .datasets import make_categorical_dataset, make_gaussian_dataset, make_sparse_dataset

_FOLD_COUNT = 10
_FLOAT_BYTES = 8
_CSR_ENTRY_BYTES = 12  # a float64 value and an int32 column index
_SPARSE_CLASS_COUNT = 20
# Scoring a sparse entry also reads its column's log probability in every class.
_SCORED_CSR_ENTRY_BYTES = _CSR_ENTRY_BYTES + _SPARSE_CLASS_COUNT * _FLOAT_BYTES


class Implementation(NamedTuple):
    """A call to time. Times are reported per unit, so a slower implementation can run fewer units."""

    run: Callable[[], Any]
    unit_count: int = 1  # the repeats, trials or rows that one call processes


class PreparedWorkload(NamedTuple):
    """A workload's implementations, bound to its data, and the minimum work of one unit."""

    foldwise: Implementation
    baseline: Implementation | None
    sklearn: Implementation | None
    tolerance: float  # for the mean absolute difference between two implementations' results
    byte_count: float  # the bytes that a unit must read from memory
    multiply_add_count: float = 0  # the multiply-adds of a unit, if every row is scored


class Workload(NamedTuple):
    title: str
    prepare: Callable[[], PreparedWorkload]  # generates the data, which is not timed
    target_speedup: float  # over the `reference` implementation
    reference: Literal["baseline", "sklearn"] = "baseline"


def compute_result_difference(first: Any, second: Any) -> float:
    """Return the difference between two implementations' results that `PreparedWorkload.tolerance` limits."""
    return np.abs(np.subtract(first, second)).mean()


# Implementations that several workloads share


def _make_foldwise_evaluation(X: Any, y: np.ndarray, cv: Any, model: Any = None) -> Implementation:
    return Implementation(
        lambda: fw.evaluate(X, y, model=model, cv=cv, rng=0, n_jobs=1).error, unit_count=getattr(cv, "repeats", 1)
    )


def _make_sklearn_bayes(class_name: str) -> Any:
    from sklearn import naive_bayes

    return getattr(naive_bayes, class_name)()


def _evaluate_sklearn_bayes(
    class_name: str, X: Any, y: np.ndarray, splitter_name: str, **splitter_options: Any
) -> float:
    """Return the error rate of a class of `sklearn.naive_bayes` under a splitter of `sklearn.model_selection`."""
    from sklearn import model_selection

    cv = getattr(model_selection, splitter_name)(**splitter_options)
    return 1 - model_selection.cross_val_score(_make_sklearn_bayes(class_name), X, y, cv=cv).mean()


def _evaluate_sklearn_bayes_kfold(class_name: str, X: Any, y: np.ndarray) -> float:
    return _evaluate_sklearn_bayes(
        class_name, X, y, "StratifiedKFold", n_splits=_FOLD_COUNT, shuffle=True, random_state=0
    )


def _make_sklearn_kfold(model: Any, X: np.ndarray, y: np.ndarray) -> Implementation:
    """Return an implementation that gives a regressor's mean squared error or a classifier's error rate."""
    from sklearn.base import is_regressor
    from sklearn.model_selection import cross_val_score

    if is_regressor(model):
        return Implementation(
            lambda: -cross_val_score(model, X, y, cv=_FOLD_COUNT, scoring="neg_mean_squared_error").mean()
        )
    return Implementation(lambda: 1 - cross_val_score(model, X, y, cv=_FOLD_COUNT, scoring="accuracy").mean())


def _evaluate_stratified_folds(
    predict_folds: Callable[[np.ndarray], np.ndarray], y: np.ndarray, repeat_count: int
) -> float:
    """Return the mean error rate of a baseline that maps the rows' fold indices to predictions."""
    rng = np.random.default_rng(0)
    is_error = [predict_folds(baseline.draw_fold_indices(y, _FOLD_COUNT, rng)) != y for _ in range(repeat_count)]
    return float(np.mean(is_error))


def _evaluate_shuffled_folds(
    predict_folds: Callable[[np.ndarray], np.ndarray],
    compute_loss: Callable[[np.ndarray, np.ndarray], float],
    y: np.ndarray,
    repeat_count: int,
) -> float:
    """Return the mean `compute_loss(y_true, predictions)` of a baseline that maps a row order to predictions."""
    rng = np.random.default_rng(0)
    orders = (rng.permutation(len(y)) for _ in range(repeat_count))
    return float(np.mean([compute_loss(y[order], predict_folds(order).ravel()) for order in orders]))


# Resampling of naive Bayes


def _prepare_gaussian_kfold(row_count: int, column_count: int, class_count: int, repeat_count: int) -> PreparedWorkload:
    X, y = make_gaussian_dataset(row_count, column_count, class_count)
    baseline_repeat_count = max(2, repeat_count // 8)
    rng = np.random.default_rng(0)

    def run_baseline() -> float:
        return baseline.evaluate_gaussian_kfold(X, y, class_count, _FOLD_COUNT, baseline_repeat_count, rng).mean()

    return PreparedWorkload(
        foldwise=_make_foldwise_evaluation(X, y, fw.KFold(_FOLD_COUNT, repeat_count)),
        baseline=Implementation(run_baseline, baseline_repeat_count),
        sklearn=Implementation(partial(_evaluate_sklearn_bayes_kfold, "GaussianNB", X, y)),
        tolerance=0.3 / row_count**0.5,
        byte_count=X.nbytes,
        multiply_add_count=X.size * (1 + 2 * class_count),  # per value: one to fit, and two to score each class
    )


def _prepare_categorical_kfold() -> PreparedWorkload:
    X, y = make_categorical_dataset(8000, 22)
    baseline_repeat_count = 100

    def run_baseline() -> float:
        predict_folds = baseline.make_categorical_kfold_predictor(
            X, y, class_count=2, category_counts=X.max(0) + 1, k=_FOLD_COUNT
        )
        return _evaluate_stratified_folds(predict_folds, y, baseline_repeat_count)

    return PreparedWorkload(
        foldwise=_make_foldwise_evaluation(X, y, fw.KFold(_FOLD_COUNT, 600), fw.NaiveBayes(kinds="categorical")),
        baseline=Implementation(run_baseline, baseline_repeat_count),
        sklearn=Implementation(partial(_evaluate_sklearn_bayes_kfold, "CategoricalNB", X, y)),
        tolerance=0.003,
        byte_count=X.size * 4,  # as 32-bit codes
    )


def _prepare_sparse_kfold() -> PreparedWorkload:
    X, y = make_sparse_dataset(class_count=_SPARSE_CLASS_COUNT)
    baseline_repeat_count = 2
    predict_folds = partial(baseline.predict_multinomial_kfold, X, y, _SPARSE_CLASS_COUNT, k=_FOLD_COUNT)
    run_baseline = partial(_evaluate_stratified_folds, predict_folds, y, baseline_repeat_count)
    return PreparedWorkload(
        foldwise=_make_foldwise_evaluation(X, y, fw.KFold(_FOLD_COUNT, 6)),
        baseline=Implementation(run_baseline, baseline_repeat_count),
        sklearn=Implementation(partial(_evaluate_sklearn_bayes_kfold, "MultinomialNB", X, y)),
        tolerance=0.005,
        byte_count=X.nnz * _SCORED_CSR_ENTRY_BYTES,
    )


def _prepare_subsampling() -> PreparedWorkload:
    class_count = 3
    X, y = make_gaussian_dataset(10_000, 20, class_count)
    test_fraction = 1 / 3
    baseline_repeat_count = 250
    sklearn_repeat_count = 20
    rng = np.random.default_rng(0)

    def run_baseline() -> float:
        errors = baseline.evaluate_gaussian_subsampling(X, y, class_count, test_fraction, baseline_repeat_count, rng)
        return errors.mean()

    def run_sklearn() -> float:
        return _evaluate_sklearn_bayes(
            "GaussianNB",
            X,
            y,
            "StratifiedShuffleSplit",
            n_splits=sklearn_repeat_count,
            test_size=test_fraction,
            random_state=0,
        )

    return PreparedWorkload(
        foldwise=_make_foldwise_evaluation(X, y, fw.Subsampling(2000)),
        baseline=Implementation(run_baseline, baseline_repeat_count),
        sklearn=Implementation(run_sklearn, sklearn_repeat_count),
        tolerance=0.005,
        byte_count=X.nbytes / 3,  # only the test rows are read
        multiply_add_count=X.size * (1 + 2 * class_count) / 3,
    )


def _prepare_leave_one_out() -> PreparedWorkload:
    class_count = 3
    X, y = make_gaussian_dataset(5000, 20, class_count)
    return PreparedWorkload(
        foldwise=_make_foldwise_evaluation(X, y, fw.LeaveOneOut()),
        baseline=Implementation(lambda: np.mean(baseline.predict_gaussian_leave_one_out(X, y, class_count) != y)),
        sklearn=Implementation(partial(_evaluate_sklearn_bayes, "GaussianNB", X, y, "LeaveOneOut")),
        tolerance=0.001,
        byte_count=X.nbytes,
        multiply_add_count=X.size * (1 + 2 * class_count),
    )


def _prepare_coverage_trial() -> PreparedWorkload:
    """Each trial cross-validates a sample. Each implementation returns the mean true error of its trials."""
    class_count = 2
    X, y = make_gaussian_dataset(10_000, 10, class_count)
    population = fw.Population(X, y)
    sample_size = 100
    foldwise_trial_count = 2500
    baseline_trial_count = 150
    sklearn_trial_count = 10
    rng = np.random.default_rng(0)

    def run_foldwise() -> float:
        cv = fw.KFold(_FOLD_COUNT, 1)
        study = fw.coverage(
            population, sample_size, cv=cv, methods=["default"], trials=foldwise_trial_count, rng=0, n_jobs=1
        )
        return study.rows[0]["true_error"]

    def run_baseline_trial() -> float:
        return baseline.run_coverage_trial(X, y, class_count, sample_size, _FOLD_COUNT, rng).true_error

    def run_sklearn_trial() -> float:
        rows = rng.integers(len(y), size=sample_size)
        _evaluate_sklearn_bayes_kfold("GaussianNB", X[rows], y[rows])
        return 1 - _make_sklearn_bayes("GaussianNB").fit(X[rows], y[rows]).score(X, y)

    def make_trial_loop(run_trial: Callable[[], float], trial_count: int) -> Implementation:
        return Implementation(lambda: np.mean([run_trial() for _ in range(trial_count)]), trial_count)

    return PreparedWorkload(
        foldwise=Implementation(run_foldwise, foldwise_trial_count),
        baseline=make_trial_loop(run_baseline_trial, baseline_trial_count),
        sklearn=make_trial_loop(run_sklearn_trial, sklearn_trial_count),
        tolerance=0.02,
        byte_count=X.nbytes,
        multiply_add_count=X.size * 2 * class_count,  # to score the population
    )


def _prepare_kfold_auc(repeat_count: int = 2000) -> PreparedWorkload:
    from sklearn.model_selection import cross_val_score

    class_count = 2
    X, y = make_gaussian_dataset(1000, 20, class_count)
    cv = fw.KFold(_FOLD_COUNT, repeat_count)

    def run_foldwise() -> float:
        return fw.evaluate(X, y, cv=cv, metrics="roc_auc", rng=0, n_jobs=1).metrics[0]["estimate"]

    def run_sklearn() -> float:
        return cross_val_score(_make_sklearn_bayes("GaussianNB"), X, y, cv=_FOLD_COUNT, scoring="roc_auc").mean()

    return PreparedWorkload(
        foldwise=Implementation(run_foldwise, repeat_count),
        baseline=None,
        sklearn=Implementation(run_sklearn),
        tolerance=0.01,
        byte_count=X.nbytes,
        multiply_add_count=X.size * (1 + 2 * class_count),
    )


def _prepare_permutation_test() -> PreparedWorkload:
    from sklearn.model_selection import permutation_test_score

    class_count = 2
    X, y = make_gaussian_dataset(1000, 20, class_count)
    sklearn_permutation_count = 29

    def run_sklearn() -> float:
        model = _make_sklearn_bayes("GaussianNB")
        _, null_scores, _ = permutation_test_score(
            model, X, y, cv=_FOLD_COUNT, n_permutations=sklearn_permutation_count
        )
        return 1 - null_scores.mean()

    return PreparedWorkload(
        foldwise=Implementation(lambda: fw.permutation_test(X, y, rng=0, n_jobs=1).null.mean(), unit_count=999),
        baseline=None,
        sklearn=Implementation(run_sklearn, sklearn_permutation_count + 1),  # it also evaluates the true labels
        tolerance=0.02,
        byte_count=X.nbytes,
        multiply_add_count=X.size * (1 + 2 * class_count),
    )


def _prepare_kernel_kfold(row_count: int, column_count: int, class_count: int, repeat_count: int) -> PreparedWorkload:
    """Compare kernel density columns with foldwise's Gaussian columns, which serve as the baseline."""
    X, y = make_gaussian_dataset(row_count, column_count, class_count)
    cv = fw.KFold(_FOLD_COUNT, repeat_count)
    return PreparedWorkload(
        foldwise=_make_foldwise_evaluation(X, y, cv, "bayes-kernel"),
        baseline=_make_foldwise_evaluation(X, y, cv, "bayes"),
        sklearn=None,
        tolerance=0.05,
        byte_count=X.size,  # one byte per value
    )


# Fitting and prediction. A fit is followed by the prediction of 100 rows, so that it cannot defer any work.


def _prepare_gaussian_fit(row_count: int, column_count: int, class_count: int) -> PreparedWorkload:
    X, y = make_gaussian_dataset(row_count, column_count, class_count)
    X_head = X[:100]
    return PreparedWorkload(
        foldwise=Implementation(lambda: fw.NaiveBayes().fit(X, y).predict(X_head)),
        baseline=Implementation(lambda: baseline.predict_gaussian(baseline.fit_gaussian(X, y, class_count), X_head)),
        sklearn=Implementation(lambda: _make_sklearn_bayes("GaussianNB").fit(X, y).predict(X_head)),
        tolerance=0,
        byte_count=X.nbytes,
        multiply_add_count=X.size,
    )


def _prepare_gaussian_predict(
    row_count: int, column_count: int, class_count: int, method: Literal["predict", "predict_proba"]
) -> PreparedWorkload:
    X, y = make_gaussian_dataset(row_count, column_count, class_count)
    foldwise_predict = getattr(fw.NaiveBayes().fit(X, y), method)
    baseline_model = baseline.fit_gaussian(X, y, class_count)
    baseline_predict = baseline.predict_gaussian if method == "predict" else baseline.predict_gaussian_proba
    sklearn_predict = getattr(_make_sklearn_bayes("GaussianNB").fit(X, y), method)
    return PreparedWorkload(
        foldwise=Implementation(partial(foldwise_predict, X)),
        baseline=Implementation(partial(baseline_predict, baseline_model, X)),
        sklearn=Implementation(partial(sklearn_predict, X)),
        tolerance=0.001,
        byte_count=X.nbytes,
        multiply_add_count=X.size * 2 * class_count,
    )


def _prepare_single_row_predict() -> PreparedWorkload:
    class_count = 3
    X, y = make_gaussian_dataset(1000, 20, class_count)
    foldwise_model = fw.NaiveBayes().fit(X, y)
    baseline_model = baseline.fit_gaussian(X, y, class_count)
    sklearn_model = _make_sklearn_bayes("GaussianNB").fit(X, y)
    rows = [X[i : i + 1] for i in range(500)]
    return PreparedWorkload(
        foldwise=Implementation(lambda: [foldwise_model.predict(row)[0] for row in rows], len(rows)),
        baseline=Implementation(
            lambda: [baseline.predict_gaussian_row(baseline_model, row[0]) for row in rows], len(rows)
        ),
        sklearn=Implementation(lambda: [sklearn_model.predict(row)[0] for row in rows], len(rows)),
        tolerance=0.01,
        byte_count=0,
    )


def _prepare_sparse_fit() -> PreparedWorkload:
    X, y = make_sparse_dataset(class_count=_SPARSE_CLASS_COUNT)
    X_head = X[:100]
    model_byte_count = _SPARSE_CLASS_COUNT * X.shape[1] * _FLOAT_BYTES
    return PreparedWorkload(
        foldwise=Implementation(lambda: fw.NaiveBayes().fit(X, y).predict(X_head)),
        baseline=Implementation(
            lambda: baseline.predict_multinomial(baseline.fit_multinomial(X, y, _SPARSE_CLASS_COUNT), X_head)
        ),
        sklearn=Implementation(lambda: _make_sklearn_bayes("MultinomialNB").fit(X, y).predict(X_head)),
        tolerance=0,
        byte_count=X.nnz * _CSR_ENTRY_BYTES + 2 * model_byte_count,  # the counts, and then their logarithms
    )


def _prepare_sparse_predict() -> PreparedWorkload:
    X, y = make_sparse_dataset(class_count=_SPARSE_CLASS_COUNT)
    foldwise_model = fw.NaiveBayes().fit(X, y)
    baseline_model = baseline.fit_multinomial(X, y, _SPARSE_CLASS_COUNT)
    sklearn_model = _make_sklearn_bayes("MultinomialNB").fit(X, y)
    return PreparedWorkload(
        foldwise=Implementation(partial(foldwise_model.predict, X)),
        baseline=Implementation(partial(baseline.predict_multinomial, baseline_model, X)),
        sklearn=Implementation(partial(sklearn_model.predict, X)),
        tolerance=0,
        byte_count=X.nnz * _SCORED_CSR_ENTRY_BYTES,
    )


# Linear models


def _prepare_ridge_kfold(row_count: int, column_count: int, repeat_count: int) -> PreparedWorkload:
    from sklearn.linear_model import Ridge

    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    y = X @ rng.normal(size=column_count) + rng.normal(size=row_count)
    baseline_repeat_count = repeat_count // 2

    def compute_squared_error(y_true: np.ndarray, y_pred: np.ndarray) -> float:
        return np.mean((y_pred - y_true) ** 2)

    def run_baseline() -> float:
        predict_folds = baseline.make_ridge_kfold_predictor(X, y, alpha=1.0, k=_FOLD_COUNT)
        return _evaluate_shuffled_folds(predict_folds, compute_squared_error, y, baseline_repeat_count)

    return PreparedWorkload(
        foldwise=_make_foldwise_evaluation(X, y, fw.KFold(_FOLD_COUNT, repeat_count), Ridge()),
        baseline=Implementation(run_baseline, baseline_repeat_count),
        sklearn=_make_sklearn_kfold(Ridge(), X, y),
        tolerance=0.5 / row_count**0.5,
        byte_count=X.nbytes,
        multiply_add_count=X.size * (column_count / 2 + 1),  # half of the Gram matrix, and the predictions
    )


def _prepare_logistic_kfold(row_count: int, column_count: int, repeat_count: int) -> PreparedWorkload:
    from sklearn.linear_model import LogisticRegression

    X, y = make_gaussian_dataset(row_count, column_count, 2)

    def compute_error_rate(y_true: np.ndarray, log_odds: np.ndarray) -> float:
        return np.mean((log_odds > 0) != y_true)

    def run_baseline() -> float:
        predict_folds = baseline.make_logistic_kfold_predictor(X, y, C=1.0, k=_FOLD_COUNT)
        return _evaluate_shuffled_folds(predict_folds, compute_error_rate, y, repeat_count)

    return PreparedWorkload(
        foldwise=_make_foldwise_evaluation(X, y, fw.KFold(_FOLD_COUNT, repeat_count), LogisticRegression()),
        baseline=Implementation(run_baseline, repeat_count),
        sklearn=_make_sklearn_kfold(LogisticRegression(), X, y),
        tolerance=0.3 / row_count**0.5,
        byte_count=X.nbytes,
    )


def _prepare_discriminant_kfold() -> PreparedWorkload:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    column_count = 20
    X, y = make_gaussian_dataset(1000, column_count, 2)
    return PreparedWorkload(
        foldwise=_make_foldwise_evaluation(X, y, fw.KFold(_FOLD_COUNT, 2000), LinearDiscriminantAnalysis()),
        baseline=None,
        sklearn=_make_sklearn_kfold(LinearDiscriminantAnalysis(), X, y),
        tolerance=0.01,
        byte_count=X.nbytes,
        multiply_add_count=X.size * (column_count // 2 + 1),  # half of the covariance matrix, and the predictions
    )


# Metrics and intervals


def _prepare_confusion_matrix() -> PreparedWorkload:
    from sklearn.metrics import confusion_matrix

    class_count = 10
    rng = np.random.default_rng(0)
    y_true, random_labels = rng.integers(class_count, size=(2, 10_000_000))
    y_pred = np.where(rng.random(len(y_true)) < 0.15, random_labels, y_true)
    return PreparedWorkload(
        foldwise=Implementation(lambda: fw.score(y_true, y_pred, n_jobs=1).confusion),
        baseline=Implementation(partial(baseline.compute_confusion_matrix, y_true, y_pred, class_count)),
        sklearn=Implementation(partial(confusion_matrix, y_true, y_pred)),
        tolerance=0,
        byte_count=y_true.nbytes + y_pred.nbytes,
    )


def _prepare_auc(row_count: int) -> PreparedWorkload:
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(0)
    y = rng.integers(2, size=row_count)
    scores = 1 / (1 + np.exp(-rng.normal(y)))
    return PreparedWorkload(
        foldwise=Implementation(lambda: fw.score(y, scores=scores, metrics="roc_auc", n_jobs=1).metrics[0]["estimate"]),
        baseline=Implementation(lambda: baseline.compute_delong_auc(y, scores).estimate),
        sklearn=Implementation(partial(roc_auc_score, y, scores)),
        tolerance=1e-10,
        byte_count=y.nbytes + scores.nbytes,
    )


def _prepare_wilson_intervals() -> PreparedWorkload:
    rng = np.random.default_rng(0)
    row_counts = rng.integers(10, 1000, size=1_000_000)
    error_counts = rng.binomial(row_counts, 0.15)
    return PreparedWorkload(
        foldwise=Implementation(lambda: fw.interval(error_counts, row_counts).high),
        baseline=Implementation(lambda: baseline.compute_wilson_bounds(error_counts, row_counts).high),
        sklearn=None,
        tolerance=1e-12,
        byte_count=4 * row_counts.nbytes,  # two inputs and two bounds
    )


WORKLOADS = {
    "kfold_small": Workload(
        "10-fold, a repetition, 150 x 4 x 3",
        partial(_prepare_gaussian_kfold, 150, 4, 3, repeat_count=50_000),
        target_speedup=6,
    ),
    "kfold_medium": Workload(
        "10-fold, 1,000 x 20 x 2", partial(_prepare_gaussian_kfold, 1000, 20, 2, repeat_count=10_000), target_speedup=7
    ),
    "kfold_large": Workload(
        "10-fold, 100,000 x 50 x 10",
        partial(_prepare_gaussian_kfold, 100_000, 50, 10, repeat_count=16),
        target_speedup=10,
    ),
    "kfold_categorical": Workload("10-fold, 8,000 x 22 categorical x 2", _prepare_categorical_kfold, target_speedup=6),
    "kfold_sparse": Workload("10-fold, sparse 20,000 x 50,000 x 20", _prepare_sparse_kfold, target_speedup=3),
    "subsampling": Workload("2/3 subsampling, a repetition, 10,000 x 20 x 3", _prepare_subsampling, target_speedup=8),
    "leave_one_out": Workload("Leave-one-out, 5,000 x 20 x 3", _prepare_leave_one_out, target_speedup=2.5),
    "coverage_trial": Workload("Coverage trial, 100 of 10,000 x 10 x 2", _prepare_coverage_trial, target_speedup=15),
    "fit_tall": Workload("fit, 2,000,000 x 32 x 4", partial(_prepare_gaussian_fit, 2_000_000, 32, 4), target_speedup=2),
    "predict_tall": Workload(
        "predict, 2,000,000 x 32 x 4",
        partial(_prepare_gaussian_predict, 2_000_000, 32, 4, method="predict"),
        target_speedup=2,
    ),
    "proba_tall": Workload(
        "predict_proba, the same",
        partial(_prepare_gaussian_predict, 2_000_000, 32, 4, method="predict_proba"),
        target_speedup=1.5,
    ),
    "fit_wide": Workload(
        "fit, 200,000 x 100 x 26", partial(_prepare_gaussian_fit, 200_000, 100, 26), target_speedup=2.5
    ),
    "predict_wide": Workload(
        "predict, 200,000 x 100 x 26",
        partial(_prepare_gaussian_predict, 200_000, 100, 26, method="predict"),
        target_speedup=2,
    ),
    "proba_wide": Workload(
        "predict_proba, the same",
        partial(_prepare_gaussian_predict, 200_000, 100, 26, method="predict_proba"),
        target_speedup=2,
    ),
    "fit_sparse": Workload("fit, sparse 20,000 x 50,000 x 20", _prepare_sparse_fit, target_speedup=2),
    "predict_sparse": Workload("predict, the same", _prepare_sparse_predict, target_speedup=1.5),
    "confusion": Workload("Confusion matrix, 10M labels of 10 classes", _prepare_confusion_matrix, target_speedup=2),
    "auc_large": Workload("AUC with its interval, 5M scores", partial(_prepare_auc, 5_000_000), target_speedup=2.5),
    "auc_small": Workload("The same, 10,000 scores", partial(_prepare_auc, 10_000), target_speedup=1),
    "kfold_auc": Workload(
        "10-fold with AUC, 1,000 x 20 x 2", _prepare_kfold_auc, target_speedup=400, reference="sklearn"
    ),
    "ridge_small": Workload(
        "Ridge, 10-fold, 200 x 8", partial(_prepare_ridge_kfold, 200, 8, repeat_count=10_000), target_speedup=3
    ),
    "ridge_medium": Workload(
        "Ridge, 1,000 x 20", partial(_prepare_ridge_kfold, 1000, 20, repeat_count=3000), target_speedup=2
    ),
    "ridge_large": Workload(
        "Ridge, 50,000 x 50", partial(_prepare_ridge_kfold, 50_000, 50, repeat_count=40), target_speedup=1.5
    ),
    "logistic_small": Workload(
        "Logistic regression, 10-fold, 200 x 8",
        partial(_prepare_logistic_kfold, 200, 8, repeat_count=1000),
        target_speedup=3,
    ),
    "logistic_medium": Workload(
        "Logistic regression, 1,000 x 20",
        partial(_prepare_logistic_kfold, 1000, 20, repeat_count=400),
        target_speedup=3,
    ),
    "logistic_large": Workload(
        "Logistic regression, 50,000 x 50",
        partial(_prepare_logistic_kfold, 50_000, 50, repeat_count=16),
        target_speedup=2,
    ),
    "discriminant": Workload(
        "Linear discriminant, 10-fold, 1,000 x 20 x 2",
        _prepare_discriminant_kfold,
        target_speedup=200,
        reference="sklearn",
    ),
    "permutations": Workload(
        "A permutation of 10-fold, 1,000 x 20 x 2", _prepare_permutation_test, target_speedup=300, reference="sklearn"
    ),
    "kernel_medium": Workload(
        "Kernel columns over Gaussian ones, 1,000 x 20 x 2",
        partial(_prepare_kernel_kfold, 1000, 20, 2, repeat_count=2000),
        target_speedup=1 / 3,
    ),
    "kernel_large": Workload(
        "The same, 100,000 x 50 x 10",
        partial(_prepare_kernel_kfold, 100_000, 50, 10, repeat_count=16),
        target_speedup=1 / 3,
    ),
    "wilson": Workload("1M Wilson intervals", _prepare_wilson_intervals, target_speedup=1),
    "predict_one": Workload(
        "predict one row of 20 columns", _prepare_single_row_predict, target_speedup=10, reference="sklearn"
    ),
}
