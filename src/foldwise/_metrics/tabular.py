"""Metrics of a confusion matrix. All depend only on its margins and its diagonal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .base import Metric, MetricInput, MetricOutput

_MOST_CELLS = 2**22  # sets x classes at one time


class Margins(NamedTuple):
    """For each set and class, a share of the set's weight; or the derivative of a figure by that share."""

    true: Any
    predicted: Any
    right: Any


# A figure as shown, and its gradient. It must not change when all the shares are scaled alike.
Formula = Callable[[Margins, np.ndarray], tuple[np.ndarray, Margins]]


@dataclass(frozen=True)
class TabularMetric(Metric):
    formula: Formula  # of the margins, and of a mask of the classes that it is about
    is_macro: bool = False  # whether those are all, or only the positive one

    def measure(self, cases: MetricInput) -> MetricOutput:
        classes = max(self.classes, int(cases.response.max(initial=1)) + 1)  # no answer is a class past the last
        size = cases.set_count * classes * classes
        if 4 * size > len(cases.truth):
            return self._of_cases(cases, classes)
        # Rows in one cell of the confusion matrix have one influence, so it is found once for them all.
        cells = (cases.truth + np.intp(0) if cases.sets is None else cases.sets * classes + cases.truth) * classes
        cells += cases.response
        weights = squares = np.bincount(cells, cases.weights, size).astype(float)
        if cases.weights is not None and cases.squared_weights is not cases.weights:
            squares = np.bincount(
                cells, cases.weights**2 if cases.squared_weights is None else cases.squared_weights, size
            )
        sets, truth, response = np.unravel_index(np.arange(size), (cases.set_count, classes, classes))
        found = self._of_cases(MetricInput(truth, response, weights, sets, cases.set_count, None, squares), classes)
        return found._replace(influence=found.influence.take(cells))

    @np.errstate(divide="ignore", invalid="ignore")
    def _of_cases(self, cases: MetricInput, classes: int) -> MetricOutput:
        if cases.sets is not None and cases.set_count * classes > max(_MOST_CELLS, classes):
            return self._in_halves(cases, cases.sets)
        first = 0 if cases.sets is None else cases.sets * classes
        true, predicted, is_right = first + cases.truth, first + cases.response, cases.truth == cases.response
        right = is_right if cases.weights is None else is_right * cases.weights
        totals = [
            np.bincount(cells, weights, cases.set_count * classes).reshape(-1, classes)
            for cells, weights in ((true, cases.weights), (predicted, cases.weights), (true, right))
        ]
        weight = totals[0].sum(1, keepdims=True)
        chosen = np.arange(classes) < self.classes if self.is_macro else np.arange(classes) == self.positive
        figure, gradient = self.formula(Margins(*(total / weight for total in totals)), chosen)
        by_true, by_predicted, by_right = (np.broadcast_to(np.divide(g, self.scale), totals[0].shape) for g in gradient)
        influence = by_true.take(true) + by_predicted.take(predicted) + is_right * by_right.take(true)
        diagonal, heft = by_true + by_predicted + by_right, cases.heft(classes)
        worse, better = (
            (heft * np.maximum(sign * by_true + _largest_of_others(sign * by_predicted), sign * diagonal)).max(1)
            for sign in (1, -1)
        )
        # With no gradient, nothing is known of what one more row would do.
        unknown = np.isnan(worse)
        worse[unknown] = better[unknown] = np.inf
        return MetricOutput((figure[:, 0] - self.best) / self.scale, np.nan_to_num(influence, nan=0.0), worse, better)

    def _in_halves(self, cases: MetricInput, sets: np.ndarray) -> MetricOutput:
        cut, influence, halves = cases.set_count // 2, np.empty(len(sets)), []
        for rows, first, count in (sets < cut, 0, cut), (sets >= cut, cut, cases.set_count - cut):
            weights, squares = (
                None if field is None else field[rows] for field in (cases.weights, cases.squared_weights)
            )
            half = MetricInput(
                cases.truth[rows], cases.response[rows], weights, sets[rows] - first, count, None, squares
            )
            halves.append(self.measure(half))
            influence[rows] = halves[-1].influence
        value, _, worse, better = (np.concatenate(field) for field in zip(*halves, strict=True))
        return MetricOutput(value, influence, worse, better)


def _largest_of_others(values: np.ndarray) -> np.ndarray:
    """For each item, the largest of the others in its row."""
    largest = np.partition(values, -2, axis=1)
    second, first = largest[:, -2:-1], largest[:, -1:]
    return np.where(values == first, second, first)


def _sum(values: np.ndarray) -> np.ndarray:
    return values.sum(1, keepdims=True)


def _mean_ratio(right: np.ndarray, whole: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean of right / whole over the `chosen` classes that have any, and its gradient by each of the two."""
    counted = chosen & (whole > 0)
    by_right = np.where(counted, 1 / whole, 0) / _sum(counted)
    return _sum(right * by_right), by_right, -by_right * np.where(counted, right / whole, 0)


def _recall(margins: Margins, chosen: np.ndarray) -> tuple[np.ndarray, Margins]:
    figure, by_right, by_true = _mean_ratio(margins.right, margins.true, chosen)
    return figure, Margins(by_true, 0, by_right)


def _precision(margins: Margins, chosen: np.ndarray) -> tuple[np.ndarray, Margins]:
    figure, by_right, by_predicted = _mean_ratio(margins.right, margins.predicted, chosen)
    return figure, Margins(0, by_predicted, by_right)


def _f1(margins: Margins, chosen: np.ndarray) -> tuple[np.ndarray, Margins]:
    figure, by_right, by_both = _mean_ratio(2 * margins.right, margins.true + margins.predicted, chosen)
    return figure, Margins(by_both, by_both, 2 * by_right)


def _specificity(margins: Margins, positive: np.ndarray) -> tuple[np.ndarray, Margins]:
    negatives = _sum(margins.true * ~positive)
    false_alarms = _sum((margins.predicted - margins.right) * positive) / negatives
    return 1 - false_alarms, Margins(~positive * false_alarms / negatives, positive / -negatives, positive / negatives)


def _kappa(margins: Margins, positive: np.ndarray) -> tuple[np.ndarray, Margins]:
    true, predicted, right = margins
    agreed, by_chance = _sum(right), _sum(true * predicted)
    room = 1 - by_chance
    figure = (agreed - by_chance) / room
    return figure, Margins((agreed - predicted - figure * (2 - predicted)) / room, (figure - 1) * true / room, 1 / room)


def _mcc(margins: Margins, positive: np.ndarray) -> tuple[np.ndarray, Margins]:
    """It is 0 where either margin has one class, by convention."""
    true, predicted, right = margins
    of_true, of_predicted = (np.where(_sum(m > 0) > 1, 1 - _sum(m * m), np.nan) for m in (true, predicted))
    agreed, root = _sum(right), np.sqrt(of_true * of_predicted)
    figure = (agreed - _sum(true * predicted)) / root
    by_true = (agreed - predicted) / root - figure * ((1 - true) / of_true + 1 / of_predicted)
    gradient = Margins(by_true, figure * predicted / of_predicted - true / root, 1 / root)
    return np.where(np.isnan(root), 0 * agreed, figure), gradient


_share = partial(TabularMetric, reads="class", best=1.0, scale=-1.0, is_fraction=True)
_of_one_side = partial(_share, is_lopsided=True)
_correlation = partial(TabularMetric, reads="class", best=1.0, scale=-2.0)

BALANCED_ACCURACY = _share("balanced_accuracy", "Balanced accuracy", formula=_recall, is_macro=True)
PRECISION = _of_one_side("precision", "Precision", formula=_precision, needs="a row that is predicted positive")
RECALL = _of_one_side("recall", "Recall", formula=_recall, needs="a row of the positive class")
SPECIFICITY = _of_one_side(
    "specificity", "Specificity", formula=_specificity, needs="a row that is not of the positive class"
)
F1 = _share("f1", "F1", formula=_f1, needs="a row that is, or is predicted, positive")
F1_MACRO = _share("f1_macro", "Macro F1", formula=_f1, is_macro=True)
MCC = _correlation("mcc", "MCC", formula=_mcc)
KAPPA = _correlation("kappa", "Kappa", formula=_kappa, needs="two classes")
