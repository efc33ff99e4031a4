"""What a tally shows of its splits: the part of an `Evaluation` that a researcher's own interval usually reads."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import InputError
from .._formatting import as_read_only
from .._metrics.loss_statistics import LossStatistics
from .estimates import bootstrap_estimates, compute_estimate
from .interval import Interval
from .methods import interval_of

IntervalFunction = Callable[[Any, float], Any]


class SplitEstimates(ABC):
    error: float

    @property
    @abstractmethod
    def _loss_statistics(self) -> LossStatistics: ...

    @property
    def _counted(self) -> LossStatistics:
        """The same with no weights."""
        return self._loss_statistics

    @property
    def accuracy(self) -> float | None:
        """1 - `error`, for a classifier."""
        return self._loss_statistics.metric.accuracy(self.error)

    @cached_property
    def errors(self) -> np.ndarray:
        """One error a repetition; NaN for a bootstrap sample that left no row out."""
        own, counted = self._loss_statistics.outer, self._counted.outer
        outer = own if own.size.shape == counted.size.shape else counted
        with np.errstate(invalid="ignore"):
            return as_read_only(outer.loss.sum(1) / outer.size.sum(1))

    @property
    def estimates(self) -> dict[str, float]:
        """The error, the training error where it was measured, and the bootstrap's three estimates."""
        found = {"error": self.error, "training": self._loss_statistics.training_error}
        if self._loss_statistics.is_bootstrap:
            found.update(zip(("out_of_bag", ".632", ".632+"), bootstrap_estimates(self._loss_statistics), strict=True))
        return {name: float(value) for name, value in found.items() if not np.isnan(value)}

    @property
    def split_errors(self) -> np.ndarray:
        """The wrong rows, or the summed squared error, of each of `splits()`."""
        dtype = np.int64 if self._counted.metric.binary else np.float64
        return as_read_only(self._counted.outer.loss.ravel().astype(dtype, copy=False))

    @property
    def split_sizes(self) -> np.ndarray:
        """The tested rows of each of `splits()`."""
        return as_read_only(self._counted.outer.size.ravel().astype(np.int64, copy=False))


@dataclass(frozen=True, eq=False)
class LazyEvaluation(SplitEstimates):
    """Stands for an `Evaluation`, which is made in `whole` only if something else is asked of it."""

    tally: LossStatistics
    rows: int
    whole: Callable[[], Any] | None = None

    @property
    def _loss_statistics(self) -> LossStatistics:
        return self.tally

    @cached_property
    def error(self) -> float:  # type: ignore[override]
        return float(compute_estimate(self.tally))

    def interval(self, level: float = 0.95, method: str | None = None, metric: Any = None) -> Interval:
        if metric is None or self.whole is None:
            return interval_of(self.tally, level, method)
        return self.whole().interval(level, method, metric)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self.whole is None:
            raise AttributeError(f"A count of errors has no {name}; use error, rows, split_errors or split_sizes.")
        return getattr(self.whole(), name)


def get_function_name(function: IntervalFunction) -> str:
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


def call_interval_function(function: IntervalFunction, evaluation: Any, level: float) -> tuple[float, float]:
    """What the function returns, as it is. None or a NaN is a failure, and then both are NaN."""
    found = function(evaluation, level)
    if found is None:
        return math.nan, math.nan
    try:
        low, high = map(float, (found.low, found.high) if hasattr(found, "low") else found)
    except (TypeError, ValueError):
        raise InputError(f"The interval {get_function_name(function)} returned {found!r}; return low, high.") from None
    if low > high:
        raise InputError(
            f"The interval {get_function_name(function)} returned {low:g}, {high:g}; return the lower limit first."
        )
    return (low, high) if low <= high else (math.nan, math.nan)
