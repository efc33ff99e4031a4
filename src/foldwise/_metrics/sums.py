"""Sums of losses, which add across batches."""

from typing import NamedTuple, Self

import numpy as np

from .base import Metric

# One value for an evaluation; an array with one value a trial for a coverage study.
PerTrial = float | np.ndarray


class LossSums(NamedTuple):
    """The sum of the losses, the sum of their squares, and their number: for each split, row or group."""

    loss: np.ndarray
    squares: np.ndarray
    size: np.ndarray

    @classmethod
    def zeros(cls, count: int, metric: Metric) -> Self:
        """A binary loss is its own square, so one array serves as both."""
        loss = np.zeros(count)
        return cls(loss, loss if metric.binary else np.zeros(count), np.zeros(count))

    def add_at(self, places: np.ndarray, more: "LossSums") -> None:
        if len(self.loss) == 1:  # a sum is many times as fast
            places, more = np.zeros(1, np.intp), LossSums(*(np.broadcast_to(own, places.shape).sum() for own in more))
        np.add.at(self.loss, places, more.loss)
        np.add.at(self.size, places, more.size)
        if self.squares is not self.loss:
            np.add.at(self.squares, places, more.squares)

    def summed_by(self, keys: np.ndarray) -> "LossSums":
        """The totals for each of `keys`, which are codes from 0."""
        keys = keys.astype(np.intp, copy=False)
        loss, size = np.bincount(keys, self.loss), np.bincount(keys, self.size)
        return LossSums(loss, loss if self.squares is self.loss else np.bincount(keys, self.squares), size)

    def means(self) -> "LossSums":
        """Each item's mean loss as a single loss, so that a row counts once however often it was tested."""
        mean = self.loss / np.maximum(self.size, 1)
        return LossSums(mean, mean * mean, self.size > 0)
