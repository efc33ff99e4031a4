"""Kernels that fit logistic regression to many splits by L-BFGS (Nocedal and Wright 2006, section 7.2).

Each split minimises sum(weight * log loss) + sum(penalty * coefficient**2) / 2 over its training rows. It starts from
the fit to all rows, with that fit's inverse Hessian, and so needs only a few passes over the rows.

A vector (`Lanes`) holds LANE_COUNT float64 values, one for each of LANE_COUNT consecutive splits. `load(array, *index)`
and `store(vector, array, *index)` access the LANE_COUNT items that start at `index` along the last axis, and `splat`
repeats a scalar in every lane. Arrays are C-ordered, and float64 unless a comment says otherwise. Their sizes are:

output_count       1 for two classes, and otherwise the number of classes.
coefficient_count  the coefficients of one output, which belong to the first columns of the model matrix.
parameter_count    output_count * coefficient_count. A point lists every output's coefficients in turn.
imputed_count      the columns that have missing values. The model matrix holds 0 for such a value, and has an indicator
                   column of them after its first `coefficient_count` columns. The indicator's coefficient is not a
                   parameter: it is the imputed column's coefficient times the split's median.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from .._resampling.batch import SplitBatch
from .._simd.elementary import exp
from .._simd.jit import inline_kernel, kernel
from .._simd.lanes import LANE_COUNT, Lanes, reduce_any, splat, where
from .._simd.memory import allocate_aligned, clear, load, store
from .kernels import TILE_ROW_COUNT, write_train_counts

_STEP_TOLERANCE = 1e-5  # in log odds; scikit-learn's default tolerance leaves an error about 100 times larger
_MAX_ITERATIONS = 80  # each is one pass over the rows
_HISTORY_SIZE = 10
_MAX_OVERSHOOT = 0.9  # the uphill slope at the end of a step, as a fraction of the downhill slope at its start
_BLOCK_ROW_COUNT = 32


class LogisticProblem(NamedTuple):
    """The data and the starting point that all splits share."""

    values: np.ndarray  # (padded_row_count, width): the model matrix, padded with zeros
    labels: np.ndarray  # uint32 (row_count,): class indices
    weights: np.ndarray  # (row_count,)
    imputed_columns: np.ndarray  # int64 (imputed_count,): indices of columns of `values`
    coefficient_count: int
    initial_point: np.ndarray  # (parameter_count,): the fit to all rows
    inverse_hessian: np.ndarray  # (parameter_count, parameter_count), of that fit
    column_variances: np.ndarray  # (parameter_count,): of each parameter's column, or 1 if that is constant


class LogisticSplits(NamedTuple):
    """The inputs and outputs of each split. The number of splits is padded to a multiple of LANE_COUNT."""

    penalties: np.ndarray  # (coefficient_count, padded_split_count)
    medians: np.ndarray  # (imputed_count, padded_split_count)
    class_weights: np.ndarray  # (class_count, padded_split_count)
    train_fractions: np.ndarray  # (padded_split_count,): the number of training rows, divided by row_count
    solutions: np.ndarray  # (parameter_count, padded_split_count), output
    squared_step_lengths: np.ndarray  # (padded_split_count,), output: of the last step, or 0 if the split converged


class LbfgsWorkspace(NamedTuple):
    """The state of the LANE_COUNT splits that are being fitted."""

    row_weights: np.ndarray  # (padded_row_count, LANE_COUNT): 0 for a row that the split does not train on
    coefficients: np.ndarray  # (output_count, coefficient_count + imputed_count, LANE_COUNT)
    loss_gradient: np.ndarray  # the same shape: the gradient of the unpenalised loss at `coefficients`
    residuals: np.ndarray  # (output_count, _BLOCK_ROW_COUNT, LANE_COUNT)
    # These four are (parameter_count, LANE_COUNT).
    point: np.ndarray
    gradient: np.ndarray  # at `point`
    step: np.ndarray  # the proposed change of `point`
    trial_gradient: np.ndarray  # at `point` + `step`
    # The history is a ring buffer. Nocedal and Wright call these four s, y, rho and alpha.
    past_steps: np.ndarray  # (_HISTORY_SIZE, parameter_count, LANE_COUNT)
    gradient_changes: np.ndarray  # the same shape: over each of those steps
    inverse_curvatures: np.ndarray  # (_HISTORY_SIZE, LANE_COUNT): 1 / (s @ y), or 0 unless that is positive
    alphas: np.ndarray  # the same shape: passed from the first loop of the two-loop recursion to the second

    @classmethod
    def allocate(cls, problem: LogisticProblem, output_count: int) -> Self:
        column_count = problem.coefficient_count + len(problem.imputed_columns)
        point_shape = output_count * problem.coefficient_count, LANE_COUNT
        shapes = {
            "row_weights": (len(problem.values), LANE_COUNT),
            "coefficients": (output_count, column_count, LANE_COUNT),
            "loss_gradient": (output_count, column_count, LANE_COUNT),
            "residuals": (output_count, _BLOCK_ROW_COUNT, LANE_COUNT),
            "point": point_shape,
            "gradient": point_shape,
            "step": point_shape,
            "trial_gradient": point_shape,
            "past_steps": (_HISTORY_SIZE, *point_shape),
            "gradient_changes": (_HISTORY_SIZE, *point_shape),
            "inverse_curvatures": (_HISTORY_SIZE, LANE_COUNT),
            "alphas": (_HISTORY_SIZE, LANE_COUNT),
        }
        return cls(**dict(zip(shapes, allocate_aligned(*shapes.values()), strict=True)))


@inline_kernel
def _compute_outputs(block: np.ndarray, coefficients: np.ndarray, outputs: np.ndarray) -> None:
    """Set `outputs[:len(block)]` to `block[:, :n] @ coefficients`, for `coefficients` of shape (n, LANE_COUNT).

    `block` holds a multiple of TILE_ROW_COUNT rows of the model matrix.
    """
    for i in range(0, len(block), TILE_ROW_COUNT):
        sum_0 = sum_1 = sum_2 = sum_3 = splat(0.0)
        for j in range(len(coefficients)):
            coefficient = load(coefficients, j, 0)
            sum_0 += coefficient * block[i, j]
            sum_1 += coefficient * block[i + 1, j]
            sum_2 += coefficient * block[i + 2, j]
            sum_3 += coefficient * block[i + 3, j]
        store(sum_0, outputs, i, 0)
        store(sum_1, outputs, i + 1, 0)
        store(sum_2, outputs, i + 2, 0)
        store(sum_3, outputs, i + 3, 0)


@inline_kernel
def _convert_to_residuals(labels: np.ndarray, row_weights: np.ndarray, outputs: np.ndarray) -> None:
    """Replace `outputs[k, i]` with `row_weights[i]` * (P(class k) - (`labels[i]` == k)), for i below len(labels).

    `outputs` is (output_count, _BLOCK_ROW_COUNT, LANE_COUNT), and P is its softmax. A single output is instead the log
    odds of class 1. No exponent is positive, so `exp` cannot overflow.
    """
    for i, label in enumerate(labels):
        if len(outputs) == 1:
            log_odds = load(outputs, 0, i, 0)
            odds = exp(where(log_odds > 0.0, 0.0 - log_odds, log_odds))  # of the less probable class
            probability = where(log_odds > 0.0, 1.0, odds) / (1.0 + odds)
            store((probability - label) * load(row_weights, i, 0), outputs, 0, i, 0)
            continue
        max_output = splat(-math.inf)
        odds_sum = splat(0.0)
        for k in range(len(outputs)):
            max_output = where(load(outputs, k, i, 0) > max_output, load(outputs, k, i, 0), max_output)
        for k in range(len(outputs)):
            odds = exp(load(outputs, k, i, 0) - max_output)
            odds_sum += odds
            store(odds, outputs, k, i, 0)
        scale = load(row_weights, i, 0) / odds_sum
        for k in range(len(outputs)):
            store(load(outputs, k, i, 0) * scale, outputs, k, i, 0)
        store(load(outputs, label, i, 0) - load(row_weights, i, 0), outputs, label, i, 0)


@inline_kernel
def _add_block_gradient(block: np.ndarray, residuals: np.ndarray, gradient: np.ndarray) -> None:
    """Add `block[:, :n].T @ residuals[:len(block)]` to `gradient`, which is (n, LANE_COUNT)."""
    for i in range(0, len(block), TILE_ROW_COUNT):
        residual_0 = load(residuals, i, 0)
        residual_1 = load(residuals, i + 1, 0)
        residual_2 = load(residuals, i + 2, 0)
        residual_3 = load(residuals, i + 3, 0)
        for j in range(len(gradient)):
            partial_sum = load(gradient, j, 0) + residual_0 * block[i, j] + residual_1 * block[i + 1, j]
            store(partial_sum + residual_2 * block[i + 2, j] + residual_3 * block[i + 3, j], gradient, j, 0)


@inline_kernel
def _compute_trial_gradient(
    problem: LogisticProblem, splits: LogisticSplits, first_split: int, workspace: LbfgsWorkspace
) -> None:
    """Set `workspace.trial_gradient` to X.T @ residuals + penalties * coefficients, at `point` + `step`.

    X is the model matrix with the split's medians imputed. This overwrites the workspace's `coefficients`,
    `loss_gradient` and `residuals`.
    """
    coefficient_count = problem.coefficient_count
    coefficients = workspace.coefficients
    loss_gradient = workspace.loss_gradient
    for k in range(len(coefficients)):
        for j in range(coefficient_count):
            parameter = k * coefficient_count + j
            store(load(workspace.point, parameter, 0) + load(workspace.step, parameter, 0), coefficients, k, j, 0)
        for i, j in enumerate(problem.imputed_columns):
            indicator_coefficient = load(coefficients, k, j, 0) * load(splits.medians, i, first_split)
            store(indicator_coefficient, coefficients, k, coefficient_count + i, 0)

    clear(loss_gradient)
    for start in range(0, len(problem.values), _BLOCK_ROW_COUNT):
        stop = start + _BLOCK_ROW_COUNT
        block = problem.values[start:stop]  # its padding rows are zeros, so they add nothing
        for k in range(len(coefficients)):
            _compute_outputs(block, coefficients[k], workspace.residuals[k])
        _convert_to_residuals(problem.labels[start:stop], workspace.row_weights[start:], workspace.residuals)
        for k in range(len(coefficients)):
            _add_block_gradient(block, workspace.residuals[k], loss_gradient[k])

    for k in range(len(coefficients)):
        # By the chain rule, an indicator's gradient goes to its imputed column, times the median.
        for i, j in enumerate(problem.imputed_columns):
            indicator_term = load(loss_gradient, k, coefficient_count + i, 0) * load(splits.medians, i, first_split)
            store(load(loss_gradient, k, j, 0) + indicator_term, loss_gradient, k, j, 0)
        for j in range(coefficient_count):
            penalty_term = load(coefficients, k, j, 0) * load(splits.penalties, j, first_split)
            store(load(loss_gradient, k, j, 0) + penalty_term, workspace.trial_gradient, k * coefficient_count + j, 0)


@inline_kernel
def _compute_dot(left: np.ndarray, right: np.ndarray) -> Lanes:
    """Return each lane's dot product of two (parameter_count, LANE_COUNT) arrays."""
    sums = splat(0.0)
    for j in range(len(left)):
        sums += load(left, j, 0) * load(right, j, 0)
    return sums


@inline_kernel
def _add_multiple(factor: Lanes, vector: np.ndarray, out: np.ndarray) -> None:
    """Add `factor` * `vector` to `out`. Both arrays are (parameter_count, LANE_COUNT)."""
    for j in range(len(out)):
        store(load(out, j, 0) + factor * load(vector, j, 0), out, j, 0)


@inline_kernel
def _compute_step(problem: LogisticProblem, train_fraction: Lanes, step_count: int, workspace: LbfgsWorkspace) -> Lanes:
    """Set `workspace.step` to -H @ `gradient` by the two-loop recursion, and return its squared length in log odds.

    H is `problem.inverse_hessian` / `train_fraction`, updated with the last _HISTORY_SIZE of the `step_count` steps so
    far. The squared length is sum(step**2 * column_variances). This overwrites `trial_gradient` and `alphas`.
    """
    step = workspace.step
    descent = workspace.trial_gradient  # its content is no longer needed
    for j in range(len(descent)):
        store(0.0 - load(workspace.gradient, j, 0), descent, j, 0)

    for age in range(min(step_count, _HISTORY_SIZE)):  # from the newest step to the oldest
        entry = (step_count - 1 - age) % _HISTORY_SIZE
        alpha = load(workspace.inverse_curvatures, entry, 0) * _compute_dot(workspace.past_steps[entry], descent)
        store(alpha, workspace.alphas, entry, 0)
        _add_multiple(0.0 - alpha, workspace.gradient_changes[entry], descent)

    clear(step)
    for j in range(len(descent)):
        scaled_descent = load(descent, j, 0) / train_fraction
        for i in range(len(descent)):
            store(load(step, i, 0) + scaled_descent * problem.inverse_hessian[j, i], step, i, 0)

    for step_index in range(max(step_count - _HISTORY_SIZE, 0), step_count):  # from the oldest step to the newest
        entry = step_index % _HISTORY_SIZE
        beta = load(workspace.inverse_curvatures, entry, 0) * _compute_dot(workspace.gradient_changes[entry], step)
        _add_multiple(load(workspace.alphas, entry, 0) - beta, workspace.past_steps[entry], step)

    squared_length = splat(0.0)
    for j in range(len(step)):
        squared_length += load(step, j, 0) * load(step, j, 0) * problem.column_variances[j]
    return squared_length


@inline_kernel
def _try_step(entry: int, workspace: LbfgsWorkspace) -> None:
    """Record `workspace.step` at index `entry` of the history, and advance `point` and `gradient` unless it overshot.

    There is no line search: the recorded curvature of a rejected step shortens the next one.
    """
    start_slope = _compute_dot(workspace.gradient, workspace.step)
    end_slope = _compute_dot(workspace.trial_gradient, workspace.step)
    store(where(end_slope > start_slope, 1.0 / (end_slope - start_slope), 0.0), workspace.inverse_curvatures, entry, 0)
    is_accepted = ~(end_slope > -_MAX_OVERSHOOT * start_slope)
    for j in range(len(workspace.point)):
        step = load(workspace.step, j, 0)
        gradient = load(workspace.gradient, j, 0)
        trial_gradient = load(workspace.trial_gradient, j, 0)
        store(step, workspace.past_steps, entry, j, 0)
        store(trial_gradient - gradient, workspace.gradient_changes, entry, j, 0)
        store(load(workspace.point, j, 0) + where(is_accepted, step, 0.0), workspace.point, j, 0)
        store(where(is_accepted, trial_gradient, gradient), workspace.gradient, j, 0)


@kernel
def run_lbfgs(problem: LogisticProblem, batch: SplitBatch, splits: LogisticSplits, workspace: LbfgsWorkspace) -> None:
    """Fit every split of `batch`, and write `splits.solutions` and `splits.squared_step_lengths`.

    A row's weight is the product of its own weight, its class's weight, and the number of times that the split trains
    on it. A split has converged once its next step is shorter than _STEP_TOLERANCE. Its solution includes that step.
    """
    for first_split in range(0, len(batch.splits), LANE_COUNT):
        write_train_counts(batch, first_split, len(problem.labels), workspace.row_weights)
        for row, label in enumerate(problem.labels):
            weight = load(splits.class_weights, label, first_split) * problem.weights[row]
            store(load(workspace.row_weights, row, 0) * weight, workspace.row_weights, row, 0)
        for j in range(len(workspace.point)):
            store(splat(problem.initial_point[j]), workspace.point, j, 0)
        clear(workspace.step)  # so the first iteration only evaluates the gradient at the initial point
        clear(workspace.gradient)

        last_squared_length = splat(math.inf)  # 0 in the lanes that have converged
        for step_count in range(_MAX_ITERATIONS):
            _compute_trial_gradient(problem, splits, first_split, workspace)
            _try_step(max(step_count - 1, 0) % _HISTORY_SIZE, workspace)
            squared_length = _compute_step(problem, load(splits.train_fractions, first_split), step_count, workspace)
            # A solution is frozen as soon as it converges, so that it does not depend on the other lanes.
            is_active = ~(last_squared_length == 0.0)
            for j in range(len(workspace.point)):
                next_point = load(workspace.point, j, 0) + load(workspace.step, j, 0)
                solution = where(is_active, next_point, load(splits.solutions, j, first_split))
                store(solution, splits.solutions, j, first_split)
            last_squared_length = where(is_active & ~(squared_length < _STEP_TOLERANCE**2), squared_length, 0.0)
            if not reduce_any(last_squared_length > 0.0):
                break
        store(last_squared_length, splits.squared_step_lengths, first_split)
