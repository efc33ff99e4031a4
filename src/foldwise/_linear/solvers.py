"""The `Solver` interface, and the two solvers that need only each split's Gram matrix."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._resampling.batch import SplitBatch
from .._simd.lanes import LANE_COUNT
from .._simd.memory import allocate_aligned
from .kernels import solve_symmetric_systems
from .matrix import MIN_REMAINING_FRACTION, ModelMatrix

_MAX_COLUMN_COUNT = 400  # above this, the lanes' matrices exceed the cache, and a refit with BLAS is as fast
_PSEUDOINVERSE_RIDGE = 1e-10  # relative to the diagonal
_MAX_RIDGE_FRACTION = 1e-5  # of a class's squared Mahalanobis distance, that may come from that ridge


class SplitFits(NamedTuple):
    """The fitted models of a batch of splits."""

    coefficients: np.ndarray  # (split_count, output_count, width), to apply to rows of `ModelMatrix.values`
    is_reliable: np.ndarray  # bool (split_count,): False where a refit could give other coefficients


class Solver(ABC):
    """Fits one kind of linear model to splits of `matrix`.

    A model has one output for a numeric target or for two classes, and otherwise one output per class.
    """

    def __init__(self, matrix: ModelMatrix) -> None:
        self.matrix = matrix
        self.output_count = matrix.class_count if matrix.class_count > 2 else 1

    @staticmethod
    def is_faster_than_refits(coefficient_count: int, class_count: int, split_count: int) -> bool:
        """Predict from the problem's size whether solving `split_count` splits is faster than refitting them."""
        return coefficient_count + class_count <= _MAX_COLUMN_COUNT

    @abstractmethod
    def fit(self, batch: SplitBatch) -> SplitFits: ...

    @property
    def values_per_split(self) -> int:
        """The approximate number of values that `fit` stores or reads for each split."""
        return self.matrix.total_gram.size

    def _solve_systems(self, matrices: np.ndarray, penalties: np.ndarray, right_sides: np.ndarray) -> np.ndarray:
        """Solve each split's (matrix + diag(penalties)) x = b in place in `right_sides`. Return the inverse pivots."""
        n = self.matrix.coefficient_count
        inverse_pivots = np.zeros_like(penalties)
        factors, vector = allocate_aligned((n, n, LANE_COUNT), (n, LANE_COUNT))
        solve_symmetric_systems(matrices, penalties, right_sides, factors, vector, inverse_pivots)
        return inverse_pivots

    @cached_property
    def _total_squares(self) -> np.ndarray:
        """Each column's weighted sum of squares over all rows, or 0 if it has no free coefficient. Shape (width,).

        The fraction of it that remains in a split shows how many significant digits that split has.
        """
        n = self.matrix.coefficient_count
        squares = np.zeros(self.matrix.width)
        squares[:n] = self.matrix.total_gram.diagonal()[:n]
        return squares


class RidgeSolver(Solver):
    """Solves the normal equations (X.T W X + diag(penalties)) b = X.T W y. An `alpha` of 0 gives least squares."""

    def __init__(self, matrix: ModelMatrix, alpha: float) -> None:
        super().__init__(matrix)
        self._alpha = alpha

    def fit(self, batch: SplitBatch) -> SplitFits:
        matrix = self.matrix
        n = matrix.coefficient_count
        target_column = matrix.target_columns.start
        statistics = matrix.compute_statistics(batch, with_grams=True)

        coefficients = np.zeros((batch.split_count, 1, matrix.width))
        coefficients[:, 0, :n] = statistics.grams[:, target_column, :n]  # X.T W y, which the solution replaces
        penalties = matrix.compute_penalties(statistics, self._alpha)
        inverse_pivots = self._solve_systems(statistics.grams, penalties, coefficients)
        coefficients[:, 0, 0] += matrix.centers[target_column]
        matrix.fill_derived_coefficients(coefficients, statistics)

        is_pivot_precise = (inverse_pivots >= 0) & (inverse_pivots * self._total_squares <= 1 / MIN_REMAINING_FRACTION)
        if is_pivot_precise.all():
            return SplitFits(coefficients, statistics.is_precise)
        return SplitFits(coefficients, statistics.is_precise & is_pivot_precise.all(axis=1))


class DiscriminantSolver(Solver):
    """Linear discriminant analysis. With class means m_k, their prior-weighted mean m and the pooled covariance S:

        output_k(x) = (x - m).T S^-1 (m_k - m) - (m_k - m).T S^-1 (m_k - m) / 2 + log(prior_k)

    One-hot columns make S singular. A tiny ridge then gives the pseudoinverse of the correlation matrix, as in
    scikit-learn, provided that the class means do not differ in a direction in which no class varies.
    """

    def __init__(self, matrix: ModelMatrix, priors: np.ndarray | None, is_unbiased: bool) -> None:
        """`priors` is None for each split's class frequencies. If `is_unbiased`, S divides by rows minus classes."""
        super().__init__(matrix)
        self._priors = priors
        self._lost_degrees_of_freedom = matrix.class_count if is_unbiased else 0

    def fit(self, batch: SplitBatch) -> SplitFits:
        matrix = self.matrix
        n = matrix.coefficient_count
        statistics = matrix.compute_statistics(batch, with_grams=True)

        class_sizes = statistics.sums[:, matrix.target_columns]  # (split_count, class_count)
        class_sums = statistics.grams[:, matrix.target_columns, :n].copy()  # (split_count, class_count, n)
        class_means = class_sums / class_sizes[..., None]
        priors = class_sizes / statistics.row_counts if self._priors is None else self._priors[None]
        overall_mean = priors[:, None] @ class_means
        mean_differences = class_means - overall_mean

        # The within-class scatter matrix is S times its degrees of freedom.
        scatter = statistics.grams
        scatter[:, :n, :n] -= class_means.swapaxes(1, 2) @ class_sums
        scatter_diagonal = scatter.diagonal(axis1=1, axis2=2)[:, :n]
        is_varying = statistics.variances[:, :n] > 0
        penalties = np.where(is_varying, _PSEUDOINVERSE_RIDGE * scatter_diagonal, np.inf)

        coefficients = np.zeros((batch.split_count, matrix.class_count, matrix.width))
        slopes = coefficients[..., :n]  # a view, so the solve and the scaling below also change it
        slopes[...] = mean_differences
        self._solve_systems(scatter, penalties, coefficients)
        squared_distances = np.vecdot(slopes, mean_differences)
        ridge_contributions = _PSEUDOINVERSE_RIDGE * np.vecdot(slopes * slopes, scatter_diagonal[:, None])

        is_scatter_precise = scatter_diagonal > MIN_REMAINING_FRACTION * self._total_squares[:n]
        is_reliable = (
            statistics.is_precise
            & (ridge_contributions <= _MAX_RIDGE_FRACTION * squared_distances).all(axis=1)
            & (class_sizes > 0).all(axis=1)
            & is_varying.any(axis=1)
            & (~is_varying | is_scatter_precise).all(axis=1)
        )

        degrees_of_freedom = statistics.row_counts - self._lost_degrees_of_freedom
        coefficients *= degrees_of_freedom[..., None]
        intercepts = np.log(priors) - degrees_of_freedom * squared_distances / 2 - np.vecdot(slopes, overall_mean)
        coefficients[..., 0] = intercepts
        if self.output_count == 1:
            coefficients = coefficients[:, 1:] - coefficients[:, :1]  # the log odds of class 1
        matrix.fill_derived_coefficients(coefficients, statistics)
        return SplitFits(coefficients, is_reliable)
