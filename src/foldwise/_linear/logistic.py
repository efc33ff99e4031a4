"""L2-penalised logistic regression: Newton's method fits all rows, and L-BFGS continues from there for each split."""

from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from .._metrics.predictions import Scores
from .._resampling.batch import SplitBatch
from .._simd.memory import allocate_aligned, pad_to_lanes
from .lbfgs import LbfgsWorkspace, LogisticProblem, LogisticSplits, run_lbfgs
from .matrix import MIN_REMAINING_FRACTION, ModelMatrix, TrainingStatistics
from .solvers import Solver, SplitFits

# The cost of a Hessian, per row, is the square of the number of parameters.
_MAX_PARAMETER_COUNT = 2000
_MAX_PARAMETERS_PER_SPLIT = 30

_MAX_NEWTON_STEPS = 50
_NEWTON_TOLERANCE = 0.01  # the length of the last step, in log odds; it is loose because L-BFGS continues from there
_MIN_STEP_FRACTION = 2.0**-30


def compute_probabilities(outputs: np.ndarray) -> np.ndarray:
    """Convert `outputs` (row_count, output_count) to (row_count, class_count). One output is class 1's log odds."""
    if outputs.shape[1] == 1:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(np.hstack([outputs, -outputs])))
    return Scores(outputs, "log").probabilities(1)


class LogisticSolver(Solver):
    """Minimises the summed log loss plus `strength` / 2 times the squared coefficients, as scikit-learn does."""

    def __init__(self, matrix: ModelMatrix, strength: float, class_weights: np.ndarray | None) -> None:
        """`class_weights` is None to balance the classes of each split."""
        super().__init__(matrix)
        self._strength = strength
        self._class_weights = class_weights

    @staticmethod
    def is_faster_than_refits(coefficient_count: int, class_count: int, split_count: int) -> bool:
        output_count = class_count if class_count > 2 else 1
        return coefficient_count * output_count <= min(_MAX_PARAMETER_COUNT, _MAX_PARAMETERS_PER_SPLIT * split_count)

    @property
    def values_per_split(self) -> int:
        return self.matrix.values.size * self.output_count // 16

    def fit(self, batch: SplitBatch) -> SplitFits:
        matrix = self.matrix
        n = matrix.coefficient_count
        statistics = matrix.compute_statistics(batch, with_grams=False)
        coefficients = np.zeros((batch.split_count, self.output_count, matrix.width))
        problem = self._problem
        if problem is None:
            return SplitFits(coefficients, np.zeros(batch.split_count, np.bool_))

        has_every_class = (statistics.sums[:, matrix.target_columns] > 0).all(axis=1)
        is_reliable = statistics.is_precise & has_every_class
        if not self._strength:
            # Without a penalty, a column that is constant only in the training rows has no unique coefficient.
            is_reliable &= ((statistics.variances > 0) == (self._total_statistics.variances > 0))[:, :n].all(axis=1)
        selected = is_reliable.nonzero()[0]
        if not len(selected):
            return SplitFits(coefficients, is_reliable)

        splits = self._pack_splits(problem, statistics, selected)
        run_lbfgs(problem, batch.take(selected), splits, LbfgsWorkspace.allocate(problem, self.output_count))
        solutions = splits.solutions.T[: len(selected)]
        coefficients[selected, :, :n] = solutions.reshape(len(selected), self.output_count, n)
        matrix.fill_derived_coefficients(coefficients, statistics)
        is_reliable[selected] = splits.squared_step_lengths[: len(selected)] == 0
        return SplitFits(coefficients, is_reliable)

    def _pack_splits(
        self, problem: LogisticProblem, statistics: TrainingStatistics, selected: np.ndarray
    ) -> LogisticSplits:
        """Put the splits with the indices `selected` on the last axis, padded with copies of the last one."""
        padded = selected.take(np.arange(pad_to_lanes(len(selected))), mode="clip")
        penalties = self._compute_penalties(statistics, problem.column_variances[: problem.coefficient_count])
        solutions, squared_step_lengths = allocate_aligned((len(problem.initial_point), len(padded)), (len(padded),))
        return LogisticSplits(
            penalties=np.ascontiguousarray(penalties[padded].T),
            medians=np.ascontiguousarray(statistics.medians[padded].T),
            class_weights=np.ascontiguousarray(self._compute_class_weights(statistics)[padded].T),
            train_fractions=statistics.row_counts[padded, 0] / self.matrix.row_count,
            solutions=solutions,
            squared_step_lengths=squared_step_lengths,
        )

    def _compute_penalties(self, statistics: TrainingStatistics, column_variances: np.ndarray) -> np.ndarray:
        """Return finite penalties. Shape (split_count, coefficient_count).

        A constant column is all zeros, so any positive penalty gives it a coefficient of 0. It gets variance *
        row_count / 4, which has the scale of the loss's curvature in that column.
        """
        penalties = self.matrix.compute_penalties(statistics, self._strength)[:, : self.matrix.coefficient_count]
        return np.where(np.isinf(penalties), column_variances * self.matrix.row_count / 4, penalties)

    def _compute_class_weights(self, statistics: TrainingStatistics) -> np.ndarray:
        """Return each split's class weights. Shape (split_count, class_count)."""
        class_sizes = statistics.sums[:, self.matrix.target_columns]
        if self._class_weights is None:
            return statistics.row_counts / (self.matrix.class_count * class_sizes)
        return np.broadcast_to(self._class_weights, class_sizes.shape)

    @cached_property
    def _total_statistics(self) -> TrainingStatistics:
        """The statistics of one split that trains on all rows."""
        return self.matrix.compute_statistics(SplitBatch.from_train_rows(None), with_grams=False)

    @cached_property
    def _problem(self) -> LogisticProblem | None:
        """The data with the fit to all rows, or None if that fit has no unique optimum."""
        matrix = self.matrix
        totals = self._total_statistics
        has_every_class = totals.sums[0, matrix.target_columns].all()
        if not (totals.is_precise[0] and has_every_class and np.isfinite(totals.variances).all()):
            return None

        labels = matrix.y_true.astype(np.uint32)
        weights = np.ones(matrix.row_count) if matrix.weights is None else matrix.weights
        variances = totals.variances[0, : matrix.coefficient_count]
        column_variances = np.where(variances > 0, variances, 1.0)
        loss = _PenalizedLogLoss(
            matrix,
            weights=weights * self._compute_class_weights(totals)[0, labels],
            penalties=self._compute_penalties(totals, column_variances)[0],
            medians=totals.medians[0],
        )
        optimum = _run_newton(loss, np.zeros((self.output_count, matrix.coefficient_count)), column_variances)
        if optimum is None:
            return None
        return LogisticProblem(
            values=matrix.values,
            labels=labels,
            weights=weights,
            imputed_columns=matrix.imputed_columns,
            coefficient_count=matrix.coefficient_count,
            initial_point=optimum.point.ravel(),
            inverse_hessian=optimum.inverse_hessian,
            column_variances=np.tile(column_variances, self.output_count),
        )


class _LossEvaluation(NamedTuple):
    point: np.ndarray  # (output_count, coefficient_count)
    value: float
    probabilities: np.ndarray  # (row_count, class_count)


class _NewtonResult(NamedTuple):
    point: np.ndarray  # (output_count, coefficient_count)
    inverse_hessian: np.ndarray  # (point.size, point.size), from before the last step


class _PenalizedLogLoss:
    """sum(weights * log loss) + sum(penalties * point**2) / 2 over all rows of `matrix`, with `medians` imputed."""

    def __init__(self, matrix: ModelMatrix, weights: np.ndarray, penalties: np.ndarray, medians: np.ndarray) -> None:
        self._matrix = matrix
        self._weights = weights
        self._penalties = penalties
        self._medians = medians
        values = matrix.values[: matrix.row_count]
        self._X = values[:, : matrix.coefficient_count]
        if len(matrix.imputed_columns):
            self._X = self._X.copy()
            self._X[:, matrix.imputed_columns] += medians * values[:, matrix.missing_indicator_columns]
        # The index of each row's true class in the flattened probabilities.
        self._true_class_indices = np.arange(matrix.row_count) * matrix.class_count + matrix.y_true

    def evaluate(self, point: np.ndarray) -> _LossEvaluation:
        probabilities = compute_probabilities(self._X @ point.T)
        penalty = (point * point).sum(axis=0) @ self._penalties / 2
        log_likelihood = self._weights @ np.log(probabilities.take(self._true_class_indices))
        return _LossEvaluation(point, float(penalty - log_likelihood), probabilities)

    def compute_gradient(self, point: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        residuals = probabilities.copy()
        residuals.ravel()[self._true_class_indices] -= 1
        output_residuals = residuals.T[-len(point) :]  # of two classes, only the second has an output
        return (output_residuals * self._weights) @ self._X + self._penalties * point

    def compute_hessian(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the Hessian with respect to the flattened point.

        With G(a, b) = X.T diag(weights * p_a * p_b) X, the block of two different classes is -G(a, b). The diagonal
        block of class a is the sum of G(a, b) over the other classes, plus diag(penalties).
        """
        n = self._matrix.coefficient_count
        class_count = self._matrix.class_count

        def compute_pair_gram(a: int, b: int) -> np.ndarray:
            pair_weights = self._weights * probabilities[:, a] * probabilities[:, b]
            return self._matrix.compute_weighted_gram(pair_weights, self._medians)

        if class_count == 2:
            return compute_pair_gram(0, 1) + np.diag(self._penalties)
        blocks = np.zeros((class_count, n, class_count, n))
        for a, b in combinations_with_replacement(range(class_count), 2):
            if a == b:
                blocks[a, :, a] += np.diag(self._penalties)
                continue
            gram = compute_pair_gram(a, b)
            blocks[a, :, b] = blocks[b, :, a] = -gram
            blocks[a, :, a] += gram
            blocks[b, :, b] += gram
        # Only the differences between intercepts matter. This term removes that singularity, and keeps their sum at 0.
        blocks[:, 0, :, 0] += blocks[0, 0, 0, 0]
        return blocks.reshape(class_count * n, -1)


def _run_newton(
    loss: _PenalizedLogLoss, initial_point: np.ndarray, column_variances: np.ndarray
) -> _NewtonResult | None:
    """Minimise `loss` approximately by damped Newton steps. Return None if it has no unique minimum."""
    current = loss.evaluate(initial_point)
    for _ in range(_MAX_NEWTON_STEPS):
        inverse_hessian = _invert_hessian(loss.compute_hessian(current.probabilities))
        if inverse_hessian is None:
            return None
        gradient = loss.compute_gradient(current.point, current.probabilities)
        step = (inverse_hessian @ gradient.ravel()).reshape(gradient.shape)
        if (step * step).sum(axis=0) @ column_variances < _NEWTON_TOLERANCE**2:
            return _NewtonResult(current.point - step, inverse_hessian)
        accepted = _search_line(loss, current, step)
        if accepted is None:
            return None
        current = accepted
    return None


def _invert_hessian(hessian: np.ndarray) -> np.ndarray | None:
    """Return the inverse, or None if `hessian` is nearly singular even when scaled to a unit diagonal."""
    column_scales = hessian.diagonal() ** -0.5
    scales = np.outer(column_scales, column_scales)
    try:
        inverse = np.linalg.inv(hessian * scales)
    except np.linalg.LinAlgError:
        return None
    if not 0 < inverse.diagonal().min() <= inverse.diagonal().max() < 1 / MIN_REMAINING_FRACTION**2:
        return None
    inverse *= scales
    return inverse


def _search_line(loss: _PenalizedLogLoss, start: _LossEvaluation, step: np.ndarray) -> _LossEvaluation | None:
    """Halve `step` until `start.point` - `step` does not increase the loss. Return None if it always does."""
    fraction = 1.0
    while fraction >= _MIN_STEP_FRACTION:
        candidate = loss.evaluate(start.point - fraction * step)
        if candidate.value <= start.value:
            return candidate
        fraction /= 2
    return None
