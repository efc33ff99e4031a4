"""The baseline: a constant guess, made from the rows that were trained on and scored on those that were tested.

Where rows are shuffled many times, the commonest class is that of all the rows, so that a near tie does not flip it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from .._data.columns import to_string_form
from .._data.diagnostics import DataDescription
from .._formatting import format_fixed
from .._inference.estimates import compute_estimate
from .._learners.base import ResamplingResult
from .._learners.task import LearningTask
from .._metrics.accumulator import Accumulator
from .._metrics.base import Metric
from .._metrics.predictions import PredictionBatch
from .._resampling.drawing import DrawConfig
from .._resampling.splits import RandomSplits, Splits

_CHUNK_ROWS = 2**15
_ENOUGH_REPEATS = 10  # each tests every row, so more would only redraw the splits for the same figure


class Baseline(NamedTuple):
    value: float
    text: str


class Guess(NamedTuple):
    response: float
    text: str

    @classmethod
    def commonest(cls, classes: np.ndarray, sizes: np.ndarray) -> Self:
        place = int(sizes.argmax())
        return cls(place, f"always guessing {to_string_form(classes[place])}")

    @classmethod
    def mean(cls, target: np.ndarray) -> Self:
        mean = target.mean()
        return cls(mean, f"always guessing the mean, {format_fixed(mean, abs(mean), 4)}")

    def scored(self, metric: Metric, truth: np.ndarray, weights: np.ndarray | None = None) -> Baseline:
        return Baseline(metric.value(truth, np.full(len(truth), self.response), weights), self.text)


def resampled_baseline(description: DataDescription, outcome: ResamplingResult) -> Baseline:
    """For classes, where each split trains on all the rows that it does not test, or on all the earlier blocks."""
    assert description.classes is not None
    assert outcome.confusion is not None
    classes, sizes, metric = description.classes, description.class_sizes, outcome.loss_statistics.metric
    if (blocks := outcome.block_class_counts) is not None:
        return _by_split(classes, metric, zip(blocks.cumsum(0), blocks[1:], strict=False))
    tested = sizes if outcome.loss_statistics.is_bootstrap else outcome.confusion.sum(1)
    trained = sizes - tested if outcome.loss_statistics.is_holdout else sizes
    return _by_split(classes, metric, [(trained, tested)])


def baseline_on_splits(
    task: LearningTask, splits: Splits, description: DataDescription, outcome: ResamplingResult
) -> Baseline:
    if task.classes is None:
        return _means(task, splits)
    if splits.design.is_time_ordered or (splits.design.is_holdout and not isinstance(splits, RandomSplits)):
        count = len(task.classes)
        sizes = ([np.bincount(task.y_true[rows], minlength=count) for rows in pair] for pair in splits.iter_indices())
        return _by_split(task.classes, task.primary_metric, sizes)
    return resampled_baseline(description, outcome)


def _by_split(classes: np.ndarray, metric: Metric, sizes: Iterable[Iterable[np.ndarray]]) -> Baseline:
    """From each split's training rows and test rows, by class."""
    every = np.arange(len(classes))
    found = [
        (Guess.commonest(classes, trained).scored(metric, every, tested), tested.sum()) for trained, tested in sizes
    ]
    if len(found) == 1:
        return found[0][0]
    texts = {baseline.text for baseline, _ in found}
    value = np.average([baseline.value for baseline, _ in found], weights=[size for _, size in found])
    return Baseline(float(value), texts.pop() if len(texts) == 1 else "guessing the commonest class so far")


def _means_of_splits(truth: np.ndarray, splits: Splits) -> Iterator[PredictionBatch]:
    """Each split's test rows, and for their response the mean of its training rows."""
    centred = truth - truth.mean()
    for rounds in splits.iter_round_ranges(_CHUNK_ROWS):
        listed = splits.list_rounds(rounds)
        is_outer = listed.split_indices < splits.design.outer_split_count
        for own in map(listed.take, filter(np.any, (is_outer, ~is_outer))):
            rows, slots, ends = own.list_test_rows()
            means = own.sum_over_train_rows(centred) / own.count_train_rows(splits.row_count)
            yield PredictionBatch(centred.take(rows), means.repeat(np.diff(ends, prepend=0)), slots, rows)


def _means(task: LearningTask, splits: Splits) -> Baseline:
    design = splits.design
    if isinstance(splits, RandomSplits) and design.is_kfold and design.repeat_count > _ENOUGH_REPEATS:
        design = replace(design, outer_shape=(_ENOUGH_REPEATS, design.splits_per_repeat))
        splits = replace(splits, design=design, draw_config=DrawConfig.from_design(design))
    accumulator = Accumulator(task.primary_metric, splits.design, splits.row_count)
    for predictions in _means_of_splits(task.y_true, splits):
        accumulator.add(predictions if design.is_bootstrap else predictions._replace(rows=None))
    value = float(compute_estimate(accumulator.compute_statistics()))
    trained = next(splits.iter_indices())[0] if design.is_holdout else slice(None)
    return Baseline(
        value, "guessing the mean so far" if design.is_time_ordered else Guess.mean(task.y_true[trained]).text
    )
