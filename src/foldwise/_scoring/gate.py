"""A release gate: whether each model is no worse than the one that it would replace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import InputError, format_list
from .._formatting import format_segment
from .._inference.methods import describe_undefined_metric
from .._inference.paired import ComparisonFamily, check_margin, pair_on_test_set, pairs_blocks
from .._inference.rows import ResultRow
from .._metrics.base import Metric
from .._metrics.influences import Difference
from .._results.report import MAX_REPORT_ROWS, ReportBlock, Result

_Pairs = Sequence[tuple[tuple[str, str], list[Difference]]]  # the names of each, and its difference in each set


@dataclass(frozen=True, eq=False, repr=False)
class Gate(Result):
    """It is true if it `passed`. `failures` has a row of `pairs` for each one, with the `segment` if it was in one.

    `unjudged` has the segments in which the metric is undefined for a model.
    """

    passed: bool
    failures: list[ResultRow]
    unjudged: list[Any]
    against: str
    metric: str
    margin: float
    _metric: Metric

    def __bool__(self) -> bool:
        return self.passed

    def _build_report(self) -> list[ReportBlock]:
        return [self._lines()]

    def _lines(self) -> list[str]:
        metric = self._metric
        margin = (
            f"{100 * self.margin:.10g} point{'s' * (self.margin != 0.01)}"
            if metric.is_fraction
            else f"{self.margin:.10g}"
        )
        worse = f"{margin} worse than {self.against} in {metric.subject}"
        lines = [f"Passed: no model is more than {worse}."] * self.passed
        for row in self.failures[:MAX_REPORT_ROWS]:
            if np.isnan(row["difference"]):
                lines.append(
                    f"Failed: {row['first']} cannot be compared with {self.against}. "
                    f"{describe_undefined_metric(metric)}"
                )
                continue
            _, difference, interval, *_ = pairs_blocks([row], [metric])[0].rows[0]  # type: ignore[union-attr]
            how = "is" if _harm(row, metric)[0] > self.margin else "may be"
            where = f" where the segment is {format_segment(row['segment'])}" if "segment" in row else ""
            lines.append(f"Failed: {row['first']} {how} more than {worse}{where}: {difference}, interval {interval}.")
        lines += [f"And {len(self.failures) - len(lines):,} more."] * (len(self.failures) > len(lines))
        names = format_list(list(map(format_segment, self.unjudged)))
        return lines + [f"Warning: Could not judge {names}. {describe_undefined_metric(metric)}"] * bool(names)


def gate_of(overall: _Pairs, by_segment: _Pairs, names: np.ndarray, metric: Metric, level: float, margin: Any) -> Gate:
    """The whole must be surely within the margin. A segment fails only if it is surely beyond it."""
    if (margin := check_margin(margin, metric, "gate(margin)")) is None:
        raise InputError("A gate needs a `margin`, such as 0.01 for one point.")
    rows = (pair_on_test_set(pair, found[0], ComparisonFamily(metric, level, len(overall))) for pair, found in overall)
    failures = [row for row in rows if not _harm(row, metric)[1] <= margin]
    failures += _worse_segments(by_segment, names, metric, level, margin)
    undefined = {
        code
        for _, own in by_segment
        for code, found in enumerate(own)
        if found.sums.size and np.isnan(found.first - found.second)
    }
    return Gate(
        not failures, failures, names[sorted(undefined)].tolist(), overall[0][0][1], metric.name, margin, metric
    )


def _harm(row: ResultRow, metric: Metric) -> tuple[float, float]:
    """The least and the most by which the first model is worse."""
    return (-row["high"], -row["low"]) if metric.higher_is_better else (row["low"], row["high"])


def _worse_segments(
    pairs: _Pairs, names: np.ndarray, metric: Metric, level: float, margin: float
) -> Iterator[ResultRow]:
    """Holm's procedure, by intervals: each round allows for the tests that have not yet failed."""
    tests = [
        (pair, names[code], found)
        for pair, by_set in pairs
        for code, found in enumerate(by_set)
        if found.sums.size and np.isfinite(found.first - found.second)
    ]

    def row_if_worse(pair: tuple[str, str], name: Any, found: Difference, family: int) -> ResultRow | None:
        row = pair_on_test_set(pair, found, ComparisonFamily(metric, level, family))
        return {"segment": name, "n": int(found.sums.size), **row} if _harm(row, metric)[0] > margin else None

    left = len(tests)
    suspects = [test for test in tests if test[2].first > test[2].second and row_if_worse(*test, 1)]
    while any(rows := [row_if_worse(*test, left) for test in suspects]):
        yield from filter(None, rows)
        left -= sum(map(bool, rows))
        suspects = [test for test, row in zip(suspects, rows, strict=True) if not row]
