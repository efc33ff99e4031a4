"""Counting a confusion matrix. Rows are true classes, and columns predicted."""

import numpy as np

from .._data.columns import factorize

_Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # true classes, predicted classes and counts
_MOST_PARTS = 64


class ConfusionCounts:
    """A confusion matrix as its entries that are not 0, since classes may be thousands, and not all known yet."""

    def __init__(self) -> None:
        self._parts: list[_Entries] = []

    def add(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> None:
        self._parts.append(_counted(truth, predicted, weights))
        if len(self._parts) > _MOST_PARTS:
            self.entries()

    def entries(self) -> _Entries:
        if len(self._parts) != 1:
            parts = self._parts or [(np.empty(0, np.intp),) * 3]
            self._parts = [_counted(*(np.concatenate(field) for field in zip(*parts, strict=True)))]
        return self._parts[0]

    def matrix(self, order: np.ndarray) -> np.ndarray:
        """With the classes in this `order`, which must hold all that were counted."""
        truth, predicted, counts = self.entries()
        places = np.zeros(order.max(initial=0) + 1, np.intp)
        places[order] = np.arange(len(order))
        matrix = np.zeros((len(order), len(order)), np.int64)
        matrix[places[truth], places[predicted]] = counts
        return matrix

    def no_information(self) -> float:
        """The error rate if the true classes were shuffled among the rows."""
        truth, predicted, counts = self.entries()
        size, shares = max(truth.max(), predicted.max()) + 1, counts / counts.sum()
        return 1 - float(np.bincount(truth, shares, size) @ np.bincount(predicted, shares, size))


def _counted(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> _Entries:
    width = int(predicted.max(initial=0)) + 1
    keys = np.multiply(truth, width, dtype=np.intp)
    keys += predicted
    if keys.max(initial=0) < 4 * len(keys) + 1024:
        counts = np.bincount(keys, weights)
        found = counts.nonzero()[0]
        return *np.divmod(found, width), counts[found]
    coded = factorize(keys)
    return *np.divmod(coded.values, width), np.bincount(coded.codes, weights)
