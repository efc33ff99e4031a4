"""The `Interval` result, the interval for a count of errors, and the rows that one needs."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._data.numerals import EXACT_BELOW
from .._errors import InputError, check_choice, check_fraction
from .._formatting import as_float_or_read_only, format_level, format_warnings, to_json_value
from .._metrics.base import Metric
from .._metrics.pointwise import ERROR_RATE
from .._results.report import ReportBlock, ReportTable, Result, truncate_rows
from .binomial import (
    COUNT_METHODS,
    WALD_METHODS,
    binomial_standard_error,
    count_bounds,
    count_bounds_in_bulk,
    wald_warnings,
)
from .bounds import Bounds, Values, to_alpha

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TESTED_MODEL = "the true error of the model that was tested, on new rows from the same source"


class Counts(NamedTuple):
    """Errors and rows, which give the estimate and its standard error only if someone asks."""

    errors: np.ndarray
    n: np.ndarray

    @property
    def estimate(self) -> Values:
        return self.errors / self.n

    @property
    def standard_error(self) -> Values:
        return binomial_standard_error(self.estimate, self.n)


@dataclass(frozen=True, eq=False, repr=False)
class Interval(Result):
    """A confidence interval. Its numbers are floats, or read-only arrays if arrays went in.

    `covers` says which true error it is for.
    """

    low: Values
    high: Values
    level: float
    method: str
    covers: str
    _source: Counts | Bounds
    warnings: tuple[str, ...] = ()
    side: str = "both"
    _metric: Metric = ERROR_RATE

    @cached_property
    def estimate(self) -> Values:
        return as_float_or_read_only(self._source.estimate)

    @cached_property
    def standard_error(self) -> Values:
        return as_float_or_read_only(self._source.standard_error)

    def to_dict(self) -> dict[str, Any]:
        names = "estimate", "standard_error", "low", "high", "level", "side", "method", "covers", "warnings"
        return {name: to_json_value(getattr(self, name)) for name in names}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the estimate's sampling distribution with the interval shaded, or a bar for each of many."""
        from .._plots.intervals import plot_interval

        n = self._source.n if isinstance(self._source, Counts) else None
        numbers = self.estimate, self.standard_error, self.low, self.high
        return plot_interval(*numbers, label=self._title(), n=n, metric=self._metric, ax=ax)

    def _title(self) -> str:
        kind = "interval" if self.side == "both" else f"{self.side} limit"
        return f"{format_level(self.level)} {self.method} {kind}"

    def _build_report(self) -> list[ReportBlock]:
        name = self._metric.title
        closing: list[ReportBlock] = [f"The interval is for {self.covers}.", format_warnings(self.warnings)]

        def cells(*numbers: float) -> list[str]:
            return [self._metric.format(number, self._metric.width_of(*numbers)) for number in numbers]

        if np.ndim(self.low):
            rows, rest = truncate_rows(self.estimate, self.low, self.high)
            table = ReportTable([name, "Low", "High"], [cells(*row) for row in rows], "r")
            return [f"{self._title()}s", table, rest, *closing]
        estimate, low, high = cells(self.estimate, self.low, self.high)
        span = {"both": f"{low} to {high}", "upper": high, "lower": low}[self.side]
        return [ReportTable(None, [[name, estimate, f" {self._title()} {span}"]], "lrl"), *closing]


def interval(
    errors: ArrayLike, n: ArrayLike, level: float = 0.95, method: str = "wilson", side: str = "both"
) -> Interval:
    """The interval for the true error of a model that got `errors` of `n` independent test rows wrong.

    `errors` and `n` broadcast. `method` is wilson, wilson-cc, wald, wald-cc, clopper-pearson, mid-p,
    likelihood, agresti-coull or jeffreys. `side="upper"` gives the limit that the true error is under with
    confidence `level`, and a `low` of 0; `"lower"` is its mirror.
    """
    check_choice("method", method, COUNT_METHODS)
    level = check_fraction("level", level)
    tail = _tail(level, check_choice("side", side, ("both", "upper", "lower")))
    counts = Counts(*broadcast(errors=as_counts("errors", errors, 0), n=as_counts("n", n, 1)))
    excess = counts.errors > counts.n
    if excess.any():
        wrong, rows = counts.errors[excess].flat[0], counts.n[excess].flat[0]
        raise InputError(f"There are more errors ({wrong:,}) than rows ({rows:,}); give the errors first.")
    low, high = count_bounds_in_bulk(*counts, tail, method)
    if side == "upper":
        low = np.zeros_like(low)
    elif side == "lower":
        high = np.ones_like(high)
    warnings = wald_warnings(counts.estimate, counts.n) if method in WALD_METHODS else ()
    return Interval(
        as_float_or_read_only(low), as_float_or_read_only(high), level, method, TESTED_MODEL, counts, warnings, side
    )


def _tail(level: float, side: str) -> float:
    if side == "both":
        return to_alpha(level) / 2
    if level <= 0.5:
        raise InputError(f"A one-sided limit needs a level above 0.5, not {level:g}; try 0.95.")
    return to_alpha(level)


def sample_size(error: float, half_width: float, level: float = 0.95, method: str = "wilson") -> int:
    """The fewest test rows whose interval, at the expected `error`, is at most 2 x `half_width` wide.

    The expected count of errors is not rounded, so the width falls steadily with the rows. An error of 0.5
    needs the most, and is the safe guess.
    """
    check_choice("method", method, COUNT_METHODS)
    rates, width = as_rates("error", error), 2 * check_fraction("half_width", half_width)
    tail = to_alpha(check_fraction("level", level)) / 2
    if rates.ndim:
        raise InputError("error must be one number; call sample_size once for each.")
    rate = float(rates)
    if method == "wald" and rate in (0, 1):
        raise InputError(f"At an error of {rate:g} the Wald interval has no width for any n; use wilson.")

    def enough(n: int) -> bool:
        low, high = count_bounds(rate * n, n, tail, method)
        return bool(high - low <= width)

    most = 1
    while not enough(most):
        most *= 2
        if most > EXACT_BELOW:
            raise InputError(f"A half_width of {half_width:g} needs more than 2^53 rows; ask for a wider one.")
    return bisect_left(range(most), True, lo=most // 2 + 1, hi=most, key=enough)


def _as_numbers(name: str, value: ArrayLike) -> np.ndarray:
    remedy = f"{name} must be a number or an array of numbers, with none missing or above 2^53."
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(remedy) from error
    if array.dtype.kind not in "iuf" or np.ma.is_masked(value):
        raise InputError(remedy)
    return array


def as_counts(name: str, value: ArrayLike, least: int) -> np.ndarray:
    """A copy, out of reach of later changes to the caller's array, in a small unsigned type."""
    array = _as_numbers(name, value)
    if array.dtype.kind != "f":
        # One pass finds the bits in use, and with them the sign bit of any negative count.
        bits = int(np.bitwise_or.reduce(array, axis=None))
        if 0 <= bits < EXACT_BELOW:
            counts = array.astype(np.min_scalar_type(bits))
            if not least or counts.min(initial=least) >= least:
                return counts
    valid = (array >= least) & (array <= np.float64(EXACT_BELOW)) & (np.floor(array) == array)
    if not valid.all():
        found = array[~valid].flat[0]
        hint = "; give a count, not a rate" if 0 < found < 1 else ""
        raise InputError(f"{name} must be a whole number from {least} to 2^53, not {found}{hint}.")
    return array.astype(np.uint64)


def as_rates(name: str, value: ArrayLike) -> np.ndarray:
    array = _as_numbers(name, value).astype(float)
    valid = (array >= 0) & (array <= 1)
    if not valid.all():
        found = array[~valid].flat[0]
        hint = f"; for {found:g}% use {found / 100:g}" if 1 < found <= 100 else ""
        raise InputError(f"{name} must be a fraction from 0 to 1, not {found:g}{hint}.")
    return array


def broadcast(**arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    try:
        return tuple(np.broadcast_arrays(*arrays.values()))
    except ValueError as error:
        shapes = " and ".join(f"{name} has shape {array.shape}" for name, array in arrays.items())
        raise InputError(f"{shapes}; give arrays of one shape, or a single number for one.") from error
