"""The seeded synthetic data sets of the speed benchmarks. Each function returns `X` and `y`."""

from typing import Any

import numpy as np

_TARGET_ERROR_RATE = 0.15
_CALIBRATION_ROW_COUNT = 4000
_TERMS_PER_ROW = 100
_TERMS_PER_CLASS = 100


def make_gaussian_dataset(row_count: int, column_count: int, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw normal columns whose class means are scaled to give an error rate near 15%."""
    rng = np.random.default_rng(0)
    unscaled_means = rng.normal(size=(class_count, column_count))
    y = rng.integers(class_count, size=row_count)
    X = rng.normal(size=(row_count, column_count))
    calibration_y = rng.integers(class_count, size=_CALIBRATION_ROW_COUNT)
    calibration_noise = rng.normal(size=(_CALIBRATION_ROW_COUNT, column_count))

    def estimate_bayes_error(scale: float) -> float:
        means = unscaled_means * scale
        scores = (means[calibration_y] + calibration_noise) @ means.T - (means**2).sum(1) / 2
        return float(np.mean(scores.argmax(1) != calibration_y))

    best_scale = min(
        np.geomspace(0.05, 5, 100), key=lambda scale: abs(estimate_bayes_error(scale) - _TARGET_ERROR_RATE)
    )
    X += (unscaled_means * best_scale)[y]
    return X, y


def make_categorical_dataset(
    row_count: int, column_count: int, category_count: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """Draw integer codes for two classes. Each class has random category probabilities in each column."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=row_count)
    probabilities = rng.dirichlet(np.full(category_count, 17.0), (2, column_count))
    thresholds = probabilities.cumsum(-1)[..., :-1]
    X = (rng.random((row_count, column_count, 1)) > thresholds[y]).sum(-1)
    return X, y


def make_sparse_dataset(
    row_count: int = 20_000, column_count: int = 50_000, class_count: int = 20
) -> tuple[Any, np.ndarray]:
    """Draw a CSR array of term counts. Of a row's 100 terms, about 5 come from a range of columns for its class."""
    from scipy import sparse

    rng = np.random.default_rng(0)
    shape = (row_count, _TERMS_PER_ROW)
    y = rng.integers(class_count, size=row_count)
    noise_terms = rng.integers(column_count, size=shape)
    is_class_term = rng.random(shape) < 0.05
    class_terms = y[:, None] * _TERMS_PER_CLASS + rng.integers(_TERMS_PER_CLASS, size=shape)
    indices = np.where(is_class_term, class_terms, noise_terms).ravel().astype(np.int32)
    indptr = np.arange(row_count + 1, dtype=np.int32) * _TERMS_PER_ROW
    X = sparse.csr_array((np.ones(len(indices)), indices, indptr), (row_count, column_count))
    X.sum_duplicates()
    return X, y
