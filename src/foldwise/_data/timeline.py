"""Rows in the order of time: where to cut them into blocks, and the guess that a table is a time series."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from .._errors import InputError
from .._formatting import format_count
from .columns import Column, concatenate, factorize
from .labels import agreement

_MOST_SAMPLED = 2**20  # rows; blocks are cut from an even sample, so that a streamed table is cut as in memory
_LEAST_AUTOCORRELATION, _STANDARD_ERRORS = 0.1, 4
_LEAST_BLOCK_ROWS = 3
_NEARLY_IN_ORDER = 0.2

INDEX = ("index",)  # a pandas index of dates, under a name that no feature can have


def sampled_rows(places: np.ndarray, given_rows: int) -> np.ndarray:
    """Of the rows at these `places` in a table, those in its even sample."""
    return np.flatnonzero(places % (given_rows // _MOST_SAMPLED + 1) == 0)


def cut_times(times: np.ndarray, blocks: int) -> np.ndarray:
    """The time at which each block but the first begins. Equal times stay together, so there may be fewer."""
    ordered, size = np.sort(times), max(len(times) // blocks, 1)
    cuts = np.unique(ordered[max(len(times) - (blocks - 1) * size, 0) :: size])
    return cuts[cuts > ordered[0]]


def time_blocks(times: np.ndarray, blocks: int) -> np.ndarray:
    """Each row's block, from 0."""
    return cut_times(times, blocks).searchsorted(times, side="right")


def check_times(times: np.ndarray) -> None:
    if lacking := int(np.count_nonzero(~np.isfinite(times))):
        raise InputError(f"The time is missing in {format_count(lacking, 'row')}; fill it in or remove those rows.")


class SerialDependence(NamedTuple):
    """A table whose dates are in order, and whose neighbouring rows have like targets."""

    names: list[Hashable]  # the columns that are in order, finest first
    autocorrelation: float
    can_be_tested: bool  # forward: it is wholly in order, and its first block holds every class


class Timeline:
    """Watches a table's columns of dates, and its target, as they pass by in batches."""

    def __init__(self, given_rows: int) -> None:
        self._given_rows, self._first_place = given_rows, 0
        self._times: dict[Hashable, list[np.ndarray]] = {}
        self._last: dict[Hashable, float] = {}
        self._steps: dict[Hashable, np.ndarray] = {}  # how many go up, go down, and are unknown
        self._targets: list[Column] = []
        self._next_targets: list[Column] = []

    def add(
        self, times: Mapping[Hashable, np.ndarray], target: Column, kept: np.ndarray | None, given_rows: int
    ) -> None:
        rows = sampled_rows(self._first_place + (np.arange(len(target)) if kept is None else kept), self._given_rows)
        self._first_place += given_rows
        if not len(target):
            return
        for name, column in times.items():
            steps = np.diff(column.astype(np.float64), prepend=self._last.get(name, column[0]))
            counts = np.array([np.count_nonzero(kind) for kind in (steps > 0, steps < 0, np.isnan(steps))])
            self._steps[name] = self._steps.get(name, 0) + counts
            self._last[name] = column[-1]
            self._times.setdefault(name, []).append(column[rows])
        if times:
            self._targets.append(target[rows])
            self._next_targets.append(target[np.minimum(rows + 1, len(target) - 1)])

    def times(self, name: Hashable) -> np.ndarray:
        """Those of the even sample."""
        return np.concatenate(self._times[name])

    def finest(self, disorder: float = 0.0) -> list[Hashable]:
        """The columns that change, the most often first, and in which at most this share of steps is out of order."""
        changes = {name: up + down for name, (up, down, _) in self._steps.items()}
        ordered = (
            name
            for name, (up, down, unknown) in self._steps.items()
            if min(up, down) + unknown <= disorder * (up + down + unknown)
        )
        return sorted((name for name in ordered if changes[name]), key=lambda name: -changes[name])

    def series(self, blocks: int, classes: int | None) -> SerialDependence | None:
        """`classes` is None for a target of numbers."""
        names = self.finest() or self.finest(_NEARLY_IN_ORDER)
        if not names or len(times := self.times(names[0])) < _LEAST_BLOCK_ROWS * blocks:
            return None
        both = concatenate([*self._targets, *self._next_targets])
        if classes is None:
            assert isinstance(both, np.ndarray)
            now, then = np.split(both - both.mean(), 2)
            alike = float(now @ then / (now @ now)) if now.any() else 0.0
        else:
            now, then = np.split(factorize(both).codes, 2)
            alike = agreement(now, then)
        if not alike > max(_LEAST_AUTOCORRELATION, _STANDARD_ERRORS / math.sqrt(len(now))):
            return None
        if not self.finest():
            return SerialDependence(names, alike, False)
        cuts = cut_times(times, blocks)
        can_be_tested = len(cuts) > 1 and (classes is None or len(np.unique(now[times < cuts[0]])) == classes)
        return SerialDependence(names, alike, can_be_tested)
