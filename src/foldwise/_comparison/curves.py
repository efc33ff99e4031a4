"""A benchmark's curves: the error on corrupted data (robustness) and on fewer training rows (scalability)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._inference.methods import curve_bounds
from .._inference.rows import ResultRow
from .._learners.base import Learner
from .._learners.refit import RefitLearner
from .._learners.task import LearningTask
from .._metrics.accumulator import Accumulator
from .._metrics.design import Design
from .._metrics.predictions import PredictionBatch
from .._resampling.splitters import KFold
from .._runtime.seeds import CORRUPTION_STREAM
from .corruption import add_missing_values, add_noise, flip_labels, supports_noise, to_container_like
from .costs import find_shortest_times, make_timed_learner
from .outcomes import describe_failure

# By kind of corruption, in increasing order: a fraction of values, a number of standard deviations, and a fraction of
# labels. Results store the kind under the key "damage".
CORRUPTION_AMOUNTS = {"missing": (0.1, 0.2, 0.4), "noise": (0.25, 0.5, 1.0), "flipped": (0.1, 0.2, 0.4)}

# Curves use these splits, whatever the benchmark's `cv` is.
_FOLD_COUNT = 5
_REPEAT_COUNT = 2

_TRAIN_SIZE_DIVISORS = (16, 8, 4, 2)
_MIN_SUBSAMPLE_SIZE = 10
_MIN_SIZES_FOR_EXPONENT = 3
_TIME_SPLITS_FOR_SCALABILITY = 2  # the last ones, because the earlier splits train on few rows

_IndexPairs = list[tuple[np.ndarray, np.ndarray]]  # (train_rows, test_rows) for each split


class _Corruption(NamedTuple):
    kind: str  # a key of CORRUPTION_AMOUNTS
    amount: float


class _CurvePoint(NamedTuple):
    """Either the measurements at one point, or a `failure`. The fields' names and order are stored in checkpoints."""

    error: float | None = None
    fit_seconds: float | None = None
    predict_seconds: float | None = None
    failure: str | None = None
    low: float | None = None
    high: float | None = None


def measure_robustness(learner: Learner, task: LearningTask, level: float) -> list[ResultRow]:
    """Return one row per applicable kind of corruption and per amount, starting from 0.

    Features are corrupted in both training and test rows, and labels only in training rows. Each split is corrupted
    independently.
    """
    splits = _make_curve_splits(task)
    clean_point = _measure_point(learner, task, level, splits)
    rows = []
    for kind in _list_corruption_kinds(task):
        for amount in 0.0, *CORRUPTION_AMOUNTS[kind]:
            point = _measure_point(learner, task, level, splits, _Corruption(kind, amount)) if amount else clean_point
            rows.append(
                {
                    "damage": kind,
                    "amount": amount,
                    "error": point.error,
                    "failure": point.failure,
                    "low": point.low,
                    "high": point.high,
                }
            )
    return rows


def measure_scalability(learner: Learner, task: LearningTask, level: float) -> list[ResultRow]:
    """Return one row per training size, in increasing order.

    Each split trains on nested random subsets of its training rows, and tests the same rows at every size.
    """
    splits = _make_curve_splits(task)
    if task.data.time is not None:
        splits = splits[-_TIME_SPLITS_FOR_SCALABILITY:]
    shuffled_splits = [
        (_make_split_rng(task, split_index).permutation(train_rows), test_rows)
        for split_index, (train_rows, test_rows) in enumerate(splits)
    ]
    max_size = min(len(train_rows) for train_rows, _ in splits)
    sizes = [max_size // divisor for divisor in _TRAIN_SIZE_DIVISORS if max_size // divisor >= _MIN_SUBSAMPLE_SIZE]
    rows = []
    for size in *sizes, max_size:
        subsampled_splits = [(np.sort(train_rows[:size]), test_rows) for train_rows, test_rows in shuffled_splits]
        point = _measure_point(learner, task, level, subsampled_splits)
        rows.append({"rows": size, **point._asdict()})
    return rows


def fit_time_exponent(points: Sequence[ResultRow]) -> float | None:
    """Return b in fit_seconds = a * rows^b, by least squares on the logarithms, or None for too few timed sizes."""
    timed_points = [(point["rows"], point["fit_seconds"]) for point in points if point["fit_seconds"]]
    if len(timed_points) < _MIN_SIZES_FOR_EXPONENT:
        return None
    log_sizes, log_seconds = np.log(timed_points).T
    slope, _ = np.polyfit(log_sizes, log_seconds, deg=1)
    return float(slope)


def _make_curve_splits(task: LearningTask) -> _IndexPairs:
    """Return repeated k-fold splits or, if the data has a time column, the default forward-chaining splits."""
    unit_count = task.data.group_count or len(task.data)
    splitter = KFold(min(_FOLD_COUNT, unit_count), _REPEAT_COUNT) if task.data.time is None else None
    return list(task.make_splits(splitter).iter_indices())


def _make_split_rng(task: LearningTask, split_index: int) -> np.random.Generator:
    """Seed by the task and the split alone, so that every model gets the same corruption and the same subsets."""
    return np.random.default_rng(np.random.SeedSequence(task.seed, spawn_key=(CORRUPTION_STREAM, split_index)))


def _list_corruption_kinds(task: LearningTask) -> list[str]:
    features = task.data.features_if_tabular
    if features is None:
        return ["flipped"]
    if not supports_noise(features):
        return ["missing", "flipped"]
    return ["missing", "noise", "flipped"]


def _corrupt_task(task: LearningTask, corruption: _Corruption, split_index: int, learner: RefitLearner) -> LearningTask:
    """Return a corrupted copy of `task`, with its features in the container that `learner` expects."""
    rng = _make_split_rng(task, split_index)
    if corruption.kind == "flipped":
        class_count = None if task.classes is None else len(task.classes)
        return replace(task, y_true=flip_labels(task.y_true, class_count, corruption.amount, rng))
    corrupt_features = add_missing_values if corruption.kind == "missing" else add_noise
    features = corrupt_features(task.data.features, corruption.amount, rng)
    X = features if learner.uses_internal_features else to_container_like(features, task.data.native)
    return replace(task, data=task.data.with_features(X))


def _measure_point(
    learner: Learner, task: LearningTask, level: float, splits: _IndexPairs, corruption: _Corruption | None = None
) -> _CurvePoint:
    """Return the error against the clean labels, pooled over `splits`, with its interval and the shortest times."""
    row_count = len(task.y_true)
    design = Design("external" if task.data.time is None else "time", (1, len(splits)), unit_count=row_count)
    timed_learner = make_timed_learner(learner)
    accumulator = Accumulator(task.primary_metric, design, row_count)
    timings = []
    try:
        for split_index, (train_rows, test_rows) in enumerate(splits):
            split_task = task if corruption is None else _corrupt_task(task, corruption, split_index, timed_learner)
            predictor = timed_learner.fit(split_task, train_rows, split_index)
            y_pred = predictor.predict(split_task.data, test_rows)
            batch = PredictionBatch(task.y_true[test_rows], y_pred, split_index, test_rows, train_size=len(train_rows))
            accumulator.add(batch)
            timings.append(predictor.model.timing)
    except Exception as error:
        return _CurvePoint(failure=describe_failure(error))
    bounds = curve_bounds(accumulator.compute_statistics(task.data.group_codes), level)
    shortest = find_shortest_times(timings)
    return _CurvePoint(
        bounds.estimate, shortest.fit_seconds, shortest.predict_seconds, low=bounds.low, high=bounds.high
    )
