"""Two models on one test set, and a row of `pairs`: their difference, its interval and p-value, and a verdict."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError, check_choice
from .._formatting import add_sign, format_segment
from .._metrics.base import Metric
from .._metrics.influences import Difference
from .._results.report import ReportBlock, ReportTable
from .bounds import (
    Values,
    critical_value,
    degrees_of_freedom,
    normal_quantile,
    t_interval,
    t_test,
    to_alpha,
    two_sided_p,
)
from .roots import solve

UNDECIDED = "not enough data to tell"
POWER = 0.8  # of the test on `rows_needed` rows
# Each method's name, and the form of McNemar's test that it is.
MCNEMAR_METHODS = {"mcnemar": "chi-square", "mcnemar-exact": "exact", "mcnemar-mid-p": "mid-p"}


class ComparisonFamily(NamedTuple):
    """What all the pairs of one comparison share. Their intervals hold together at `level`, by Bonferroni's rule."""

    metric: Metric
    level: float
    pairs: int = 1
    margin: float | None = None

    @property
    def pair_level(self) -> float:
        return 1 - to_alpha(self.level) / self.pairs


def methods_for_test_set(metric: Metric) -> tuple[str, ...]:
    """The first is the default."""
    return tuple(MCNEMAR_METHODS) if metric.binary else ("paired-t",)


def check_margin(margin: object, metric: Metric, name: str = "margin") -> float | None:
    if margin is None:
        return None
    most = metric.span * abs(metric.scale)
    if isinstance(margin, bool) or not isinstance(margin, Real) or not 0 <= float(margin) < most:
        kind = "a fraction below 1, such as 0.01," if metric.is_fraction else "a number"
        raise InputError(f"`{name}` must be {kind} and not negative, not {margin!r}.")
    return float(margin)


def verdict(difference: float, low: float, high: float, significant: bool, margin: float | None) -> str:
    """What the first model is, against the second. Inside the margin, a real difference is equivalent."""
    if margin and -margin < low and high < margin:
        return "equivalent"
    if not significant:
        return UNDECIDED
    return "better" if difference < 0 else "worse"


def pair_row(
    names: Sequence[str],
    difference: float,
    low: float,
    high: float,
    p_value: float,
    method: str,
    family: ComparisonFamily,
    n: int,
    losses: tuple[float, float],
) -> dict[str, Any]:
    """The row for an uncorrected p-value and bounds at the family's `pair_level`, or NaN for none, from `n` rows.

    The difference and its bounds are of the two models' `losses`, and the row has them as the metric is shown.
    An interval that does not invert its test can disagree with it near the threshold. The more cautious
    of the two then stands: the interval grows to hold 0, or the p-value to 1 - level.
    """
    difference, low, high = float(difference), float(low), float(high)
    p_value, alpha = min(1.0, float(p_value) * family.pairs), to_alpha(family.level)
    significant = p_value < alpha and abs(difference) > 0 and not low <= 0 <= high
    if not significant:
        p_value = max(p_value, alpha, 1 - family.level)
        if not math.isnan(low):
            low, high = min(low, 0.0), max(high, 0.0)
    slope = float(family.metric.slope(*losses))
    found = verdict(difference, low, high, significant, family.margin and family.margin / abs(slope))
    needed = _rows_needed(difference, low, high, family, n) if found == UNDECIDED else None
    if slope < 0:
        low, high = high, low
    difference, low, high = (slope * value + 0.0 for value in (difference, low, high))  # adding 0 turns -0 into 0
    return {
        "first": names[0],
        "second": names[1],
        "difference": difference,
        "low": low,
        "high": high,
        "p_value": p_value,
        "method": method,
        "verdict": found,
        "rows_needed": needed,
    }


def _rows_needed(difference: float, low: float, high: float, family: ComparisonFamily, n: int) -> int | None:
    """To two digits, the rows on which a true difference of this size would be found, as widths go by 1 / sqrt(n)."""
    reach = difference - low if difference > 0 else high - difference
    if not (math.isfinite(reach) and abs(difference) > 1e-9 * reach):
        return None
    margin_for_luck = 1 + normal_quantile(1 - POWER) / critical_value(family.pair_level)
    return int(float(f"{n * (margin_for_luck * reach / difference) ** 2:.2g}"))


def pair_on_test_set(
    names: Sequence[str], found: Difference, family: ComparisonFamily, method: str | None = None
) -> dict[str, Any]:
    (total, squares, n), first, second, reach, design_effect, groups = found
    method = method or methods_for_test_set(family.metric)[0]
    if method in MCNEMAR_METHODS:
        only_first, only_second = (max(float(squares + sign * total) / 2, 0.0) for sign in (1, -1))
        low, high = tango(only_first, only_second, n, family.pair_level, design_effect, groups)
        p_value = mcnemar(only_first, only_second, MCNEMAR_METHODS[method], design_effect, groups)
    else:
        squares = squares + added_squares(family.metric, reach)
        if (deciding := deciding_rows(family.metric, float(n), reach)) < n:
            design_effect, groups = design_effect * (1 - 1 / n) / (1 - 1 / deciding), min(groups or n, deciding)
        _, _, low, high = t_interval(n, total, squares, family.pair_level, design_effect, groups)
        p_value = t_test(n, total, squares, design_effect, groups)
        low, high = np.clip([low, high], -family.metric.span, family.metric.span)
    return pair_row(names, float(total / n), low, high, p_value, method, family, int(n), (first, second))


def added_squares(metric: Metric, reach: float) -> float:
    """Models that never disagreed on a few rows may yet, so their difference keeps some variance."""
    return (metric.added_rows * reach) ** 2 if metric.family == "bounded" else 0.0


def deciding_rows(metric: Metric, n: float, reach: float) -> float:
    """How many rows a figure rests on, such as the positive ones for recall. Its variance is known from only those."""
    return min(max(n * metric.span / reach, 2), n) if metric.family == "bounded" and reach > 0 else n


def mcnemar(b: Values, c: Values, test: str = "chi-square", design_effect: Values = 1.0, groups: Values = 0) -> Values:
    """McNemar's two-sided p-value for equal errors (Fagerland, Lydersen and Laake 2013).

    Only the first classifier is wrong on b of the rows, and only the second on c.
    With X ~ Binomial(b + c, 1/2), exact is 2 P(X <= min(b, c)), and mid-p counts half of that last term.
    Chi-square has no continuity correction, and is the test that `tango` inverts. With groups it is
    referred to t, and the counts of the other two shrink to match at the 5% level.
    """
    from scipy.special import betainc

    degrees = degrees_of_freedom(groups)
    if check_choice("test", test, MCNEMAR_METHODS.values()) == "chi-square":
        return two_sided_p(np.subtract(b, c, dtype=float), np.sqrt(np.add(b, c) * design_effect), degrees)
    scale = (critical_value(0.95) / critical_value(0.95, degrees)) ** 2 / design_effect
    fewer, more = np.minimum(b, c) * scale, np.maximum(b, c) * scale
    at_most = betainc(more, fewer + 1, 0.5)
    below = np.where(fewer > 0, betainc(more + 1, fewer, 0.5), 0.0)
    # For b = c the observed term lies in both tails, and the mid-p value is 1 - P(X = b) / 2.
    mid = np.where(fewer == more, 1 - (at_most - below) / 2, at_most + below)
    return np.fmin(np.where(more > 0, 2 * at_most if test == "exact" else mid, 1.0), 1.0)


def tango(
    b: Values, c: Values, n: Values, level: float, design_effect: Values = 1.0, groups: Values = 0
) -> tuple[Values, Values]:
    """The score interval for the first error minus the second (Tango 1998, Statistics in Medicine 17:891).

    The design effect is that of the rows' loss differences. One group gives -1 to 1.
    """
    critical = critical_value(level, degrees_of_freedom(groups)) * np.sqrt(design_effect)
    b, c, n = (np.asarray(count, float) for count in (b, c, n))
    difference = (b - c) / n
    low = solve(_excess_score, difference, -1.0, b, c, n, critical)
    high = solve(_excess_score, difference, 1.0, b, c, n, -critical)
    return low[()], high[()]


def _excess_score(d: np.ndarray, b: np.ndarray, c: np.ndarray, n: np.ndarray, target: np.ndarray) -> np.ndarray:
    w = (2 * n - b + c) * d - b - c
    # The likeliest share of rows that only the second gets wrong, given a difference of d.
    q = (np.sqrt(np.maximum(w * w + 8 * n * c * d * (1 - d), 0)) - w) / (4 * n)
    gap = (b - c) / n - d
    return np.where(gap == 0, 0.0, gap * np.sqrt(n / np.maximum(2 * q + d * (1 - d), 0))) - target


def format_p_value(p_value: float) -> str:
    return "<0.0001" if p_value < 1e-4 else f"{p_value:.4f}"


def pairs_blocks(
    rows: Sequence[Mapping[str, Any]], metrics: Sequence[Metric], keys: Sequence[str] = ()
) -> list[ReportBlock]:
    """Each row is led by its `keys`, and by its metric if there are several."""
    by_name = {metric.name: metric for metric in metrics}

    def cells(row: Mapping[str, Any]) -> list[str]:
        metric, width = by_name.get(row.get("metric", ""), metrics[0]), row["high"] - row["low"]
        difference, low, high = (
            add_sign(metric.format(row[key], width)).removesuffix("%") for key in ("difference", "low", "high")
        )
        return [
            *(format_segment(row[key]) for key in keys),
            *[metric.title] * (len(metrics) > 1),
            f"{row['first']} - {row['second']}",
            difference + " points" * (metric.is_fraction and difference != "-"),
            "-" if math.isnan(width) else f"{low} to {high}",
            format_p_value(row["p_value"]),
            verdict_text(row),
        ]

    lead = [*map(str.capitalize, keys), *["Metric"] * (len(metrics) > 1), "Pair"]
    note = f"So many tested rows would find the difference {POWER:.0%} of the time, if it is truly as large as here."
    grid = ReportTable(
        [*lead, "Difference", "Interval", "p", "Verdict"], [cells(row) for row in rows], "l" * len(lead) + "rrrl"
    )
    return [grid, note * any(row["rows_needed"] for row in rows)]


def test_title(method: str) -> str:
    """As a paper names one of `methods_for_test_set`."""
    return "a paired t test" if method == "paired-t" else f"McNemar's {MCNEMAR_METHODS[method]} test"


def verdict_text(row: Mapping[str, Any]) -> str:
    first, second = row["first"], row["second"]
    if row["verdict"] == UNDECIDED:
        return UNDECIDED + (f"; about {row['rows_needed']:,} rows would" if row["rows_needed"] else "")
    if row["verdict"] == "equivalent":
        return f"{first} and {second} are equivalent"
    return f"{first} is better than {second}" if row["verdict"] == "better" else f"{second} is better than {first}"
