"""How often a count interval covers, by summing the binomial and not by simulation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._errors import InputError, check_choice, check_fraction, check_signature
from .._formatting import as_float_or_read_only, format_count, format_level, format_percent
from .._metrics.design import ONE_TEST_SET
from .._metrics.loss_statistics import LossStatistics, RowSums
from .._metrics.pointwise import ERROR_RATE
from .._metrics.sums import LossSums
from .._results.report import ReportBlock, ReportTable, Result, truncate_rows
from .binomial import COUNT_METHODS, count_bounds
from .bounds import Values, to_alpha
from .interval import as_counts, as_rates, broadcast
from .tested import IntervalFunction, LazyEvaluation, call_interval_function, get_function_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# At this n one case has nearly a million terms, and the rounding of log n! begins to show.
_MOST_ROWS = 10**10
_BATCH_TERMS = 2**18
# Counts are left out of the sum only where a tail holds less than exp(-30), or 1e-13.
_NEGLIGIBLE = 30.0


@dataclass(frozen=True, eq=False, repr=False)
class ExactCoverage(Result):
    """The chance that the interval holds `p`, and its expected width: floats, or arrays of one shape."""

    n: Values
    p: Values
    coverage: Values
    width: Values
    method: str
    level: float

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw coverage against p or n, whichever takes more values."""
        from .._plots.coverage import plot_exact_coverage

        return plot_exact_coverage(self.n, self.p, self.coverage, self.level, self._title(), ax)

    def _title(self) -> str:
        return f"Exact coverage of the {format_level(self.level)} {self.method} interval"

    def _build_report(self) -> list[ReportBlock]:
        rows, rest = truncate_rows(self.n, self.p, self.coverage, self.width)
        cells = [[f"{n:,}", f"{p:.6g}", f"{covered:.1%}", format_percent(width)] for n, p, covered, width in rows]
        blocks: list[ReportBlock] = [self._title(), ReportTable(["n", "p", "Coverage", "Mean width"], cells, "r"), rest]
        if np.size(self.coverage) > 1:
            worst = np.argmin(self.coverage)
            blocks.append(
                f"Over {format_count(self.coverage.size, 'cell')}, the mean is {format_percent(self.coverage.mean())} "
                f"and the worst {format_percent(self.coverage.flat[worst])}, "
                f"at n = {self.n.flat[worst]:,} and p = {self.p.flat[worst]:.6g}."
            )
        return blocks


def exact_coverage(
    n: ArrayLike, p: ArrayLike, method: str | IntervalFunction = "wilson", level: float = 0.95
) -> ExactCoverage:
    """The share of test sets of `n` rows whose interval holds the true error `p`. Arrays broadcast.

    It is the sum of Binomial(k; n, p) over the k whose bounds hold p (Brown, Cai and DasGupta 2001).
    `method` is a name or your own `function(evaluation, level)`, as for `coverage`, which sees one test set of n rows.
    """
    level = check_fraction("level", level)
    bounds: Callable[..., Any]
    if callable(method):
        check_signature(method, "An interval", "evaluation", "level")
        name, bounds = get_function_name(method), partial(_own_bounds, method, level)
    else:
        name = check_choice("method", method, COUNT_METHODS)
        bounds = partial(count_bounds, tail=to_alpha(level) / 2, method=name)
    rows, rates = broadcast(n=as_counts("n", n, 1).astype(np.int64), p=as_rates("p", p))
    if rows.max(initial=0) > _MOST_ROWS:
        raise InputError(f"n is {rows.max():,}, too many rows to sum over; use {_MOST_ROWS:,} or fewer.")
    flat_n, flat_p = rows.ravel(), rates.ravel()
    order = np.lexsort((flat_p, flat_n))
    first, last = _counts_with_mass(flat_n, flat_p)
    batch = np.cumsum((last - first + 1)[order]) // _BATCH_TERMS
    sums = np.empty((2, rows.size))
    for cases in np.split(order, np.flatnonzero(np.diff(batch)) + 1) if rows.size else ():
        sums[:, cases] = _sum_cases(flat_n[cases], flat_p[cases], bounds)
    coverage, width = (as_float_or_read_only(values.reshape(rows.shape)) for values in sums)
    return ExactCoverage(
        as_float_or_read_only(rows) if rows.ndim else int(rows),
        as_float_or_read_only(rates),
        coverage,
        width,
        name,
        level,
    )


def _own_bounds(function: IntervalFunction, level: float, errors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    def tested(k: Any, n: Any) -> LazyEvaluation:
        sums = LossSums(*np.array([[k], [k], [n]]))
        return LazyEvaluation(
            LossStatistics.from_split_sums(ERROR_RATE, ONE_TEST_SET, sums, RowSums.of_one_test(LossSums(k, k, n))),
            int(n),
        )

    return np.array([call_interval_function(function, found, level) for found in map(tested, errors, rows)]).T


def _counts_with_mass(n: np.ndarray, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last count worth summing, by Bernstein's inequality. Both rise with p."""
    reach = _NEGLIGIBLE / 3 + np.sqrt(_NEGLIGIBLE**2 / 9 + 2 * _NEGLIGIBLE * n * p * (1 - p))
    return np.maximum(n * p - reach, 0).astype(np.int64), np.minimum(n * p + reach, n).astype(np.int64)


def _sum_cases(n: np.ndarray, p: np.ndarray, bounds: Callable[..., Any]) -> tuple[np.ndarray, np.ndarray]:
    """Coverage and width for cases sorted by n and then p, so that neighbours share their counts' bounds."""
    from scipy.special import gammaln

    first, last = _counts_with_mass(n, p)
    terms = last - first + 1
    unshared = terms.copy()
    unshared[1:] = np.where(n[1:] == n[:-1], np.minimum(terms[1:], np.diff(last)), terms[1:])
    k, rows = _runs(last + 1, unshared).astype(float), np.repeat(n, unshared).astype(float)
    low, high = bounds(k, rows)
    log_ways = gammaln(rows + 1) - gammaln(k + 1) - gammaln(rows - k + 1)

    at, truth = _runs(np.cumsum(unshared), terms), np.repeat(p, terms)
    # A large finite stand-in for log 0 makes 0 log 0 vanish.
    with np.errstate(divide="ignore"):
        log_p, log_q = (np.repeat(np.maximum(logs, -1e6), terms) for logs in (np.log(p), np.log1p(-p)))
    mass = np.exp(log_ways[at] + k[at] * log_p + (rows - k)[at] * log_q)
    covered = (low[at] <= truth) & (truth <= high[at])
    starts = np.cumsum(terms) - terms
    total, coverage, width = (
        np.add.reduceat(mass * x, starts) for x in (1, covered, np.nan_to_num(high - low, posinf=np.inf)[at])
    )
    done = np.add.reduceat(mass * (low <= high)[at], starts)
    return coverage / total, width / np.where(done > 0, done, np.nan)


def _runs(stops: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Every range(stop - length, stop), end to end."""
    return np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)
