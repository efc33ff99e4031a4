"""Rank models over several data sets (Demšar 2006, JMLR 7:1)."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._errors import InputError, check_fraction, format_list
from .._formatting import add_sign, as_read_only, format_fixed, format_level
from .._inference.bounds import to_alpha
from .._inference.friedman import friedman_p_value
from .._inference.paired import format_p_value, verdict
from .._inference.rows import ResultRow
from .._results.report import ReportBlock, ReportTable, Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Errors that agree to this many digits are tied, so that rounding error in a mean cannot decide a rank.
_TIE_DIGITS = 12
_MAX_EXACT_WILCOXON_SIZE = 300  # nonzero differences; above this, the test uses the normal approximation


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Result):
    """The result of `rank`. `ranks` has each model's mean rank, in the order of `names`; rank 1 is the best.

    `chi2` is Friedman's statistic, `f` is Iman and Davenport's, and `p_value` is from their permutation test. Two
    mean ranks that are more than `critical_difference` apart differ by Nemenyi's test. A row of `pairs` has the median
    difference, first minus second, and Wilcoxon's signed-rank p-value with Holm's correction; it has no interval.
    """

    names: tuple[str, ...]
    ranks: np.ndarray
    data_sets: int
    chi2: float
    f: float
    p_value: float
    critical_difference: float
    pairs: list[dict[str, Any]]
    level: float

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the critical-difference diagram."""
        from .._plots.comparisons import plot_critical_difference

        return plot_critical_difference(self.ranks, self.names, self.critical_difference, ax)

    def _build_report(self) -> list[ReportBlock]:
        rank_rows = [[self.names[i], f"{self.ranks[i]:.2f}"] for i in np.argsort(self.ranks, kind="stable")]
        max_difference = max(abs(pair["difference"]) for pair in self.pairs)
        pair_rows = [
            [
                pair["first"],
                pair["second"],
                add_sign(format_fixed(pair["difference"], max_difference)),
                format_p_value(pair["p_value"]),
                pair["verdict"],
            ]
            for pair in self.pairs
        ]
        conclusion = "differ" if self.p_value < to_alpha(self.level) else "are not shown to differ"
        return [
            f"{len(self.names):,} models on {self.data_sets:,} data sets",
            ReportTable(["Model", "Mean rank"], rank_rows),
            [
                f"The models {conclusion}: Friedman chi2 {self.chi2:.2f}, F {self.f:.2f}, "
                f"p {format_p_value(self.p_value)}.",
                f"Mean ranks more than {self.critical_difference:.2f} apart differ at the "
                f"{format_level(self.level)} level (Nemenyi).",
                "Each pair, by Wilcoxon's signed-rank test with Holm's correction:",
            ],
            ReportTable(["First", "Second", "Median difference", "p", "Verdict on the first"], pair_rows, "llrrl"),
        ]


class _WilcoxonResult(NamedTuple):
    signed_rank_sum: float
    p_value: float  # two-sided


def rank(
    errors: Any, names: Iterable[object] | None = None, *, level: float = 0.95, higher_is_better: bool = False
) -> Ranking:
    """Rank models by a table of their errors, with one row per data set and one column per model.

    `errors` is an array, a data frame or a dict of columns. With mean ranks R of k models on N data sets,
    chi2 = 12N / (k (k + 1)) sum (R - (k + 1) / 2)^2, with no correction for ties, and
    F = (N - 1) chi2 / (N (k - 1) - chi2). The p-value comes from permuting each data set's ranks, because the
    asymptotic distributions of both statistics are inaccurate on few data sets and with ties.
    """
    from scipy import stats

    level = check_fraction("level", level)
    table, names = _read_error_table(errors, names)
    dataset_count, k = table.shape
    loss_sign = -1 if higher_is_better else 1
    losses = _round_to_tie_precision(loss_sign * table, magnitudes=np.abs(table).max(axis=1, keepdims=True))
    ranks_by_dataset = stats.rankdata(losses, axis=1)
    mean_ranks = ranks_by_dataset.mean(axis=0)

    chi2 = float(12 * dataset_count / (k * (k + 1)) * np.sum((mean_ranks - (k + 1) / 2) ** 2))
    max_chi2 = dataset_count * (k - 1)  # reached if all data sets rank the models in the same order
    is_unanimous = math.isclose(chi2, max_chi2, rel_tol=1e-12)
    f_statistic = math.inf if is_unanimous else (dataset_count - 1) * chi2 / (max_chi2 - chi2)
    range_quantile = float(stats.studentized_range.ppf(level, k, np.inf))
    return Ranking(
        names=names,
        ranks=as_read_only(mean_ranks),
        data_sets=dataset_count,
        chi2=chi2,
        f=f_statistic,
        p_value=friedman_p_value(ranks_by_dataset),
        critical_difference=range_quantile * math.sqrt(k * (k + 1) / (12 * dataset_count)),
        pairs=_compare_all_pairs(table, names, loss_sign, level),
        level=level,
    )


def _read_error_table(errors: Any, names: Iterable[object] | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return `errors` as a finite float array (dataset_count, model_count), and the models' names."""
    is_mapping = isinstance(errors, Mapping)
    try:
        table = np.array(list(errors.values()), float).T if is_mapping else np.asarray(errors).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`errors` must be a rectangular table of numbers, got a {type(errors).__name__} with other content; "
            "drop any column of data set names."
        ) from error
    if table.ndim != 2 or min(table.shape) < 2:
        raise InputError(
            f"`errors` must have 2 or more rows (data sets) and 2 or more columns (models), got shape {table.shape}."
        )

    model_count = table.shape[1]
    model_names = _check_model_names(_get_column_names(errors, model_count) if names is None else names, model_count)
    non_finite_names = [
        name for name, column in zip(model_names, table.T, strict=True) if not np.isfinite(column).all()
    ]
    if non_finite_names:
        raise InputError(
            f"`errors` has missing or infinite values for {format_list(non_finite_names)}; "
            "drop those models or data sets."
        )
    return table, model_names


def _get_column_names(errors: Any, model_count: int) -> Iterable[object]:
    """Return the column names of a dict or a data frame, or else "model 1", "model 2" and so on."""
    if isinstance(errors, Mapping):
        return list(errors)
    # The `columns` of an Arrow table are its data, so `column_names` takes precedence.
    column_names = getattr(errors, "column_names", getattr(errors, "columns", None))
    if column_names is None:
        return [f"model {i + 1}" for i in range(model_count)]
    return column_names


def _check_model_names(names: object, model_count: int) -> tuple[str, ...]:
    requirement = f"`names` must be a list of {model_count} different names, one per column of `errors`"
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InputError(f"{requirement}, got {names!r}.")
    model_names = tuple(map(str, names))
    if len(model_names) != model_count or len(set(model_names)) != model_count:
        raise InputError(f"{requirement}, got [{format_list(model_names)}].")
    return model_names


def _round_to_tie_precision(values: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
    """Round `values` at the position of the `_TIE_DIGITS`-th significant digit of `magnitudes`, which broadcasts."""
    power_of_ten = 10 ** np.ceil(np.log10(np.where(magnitudes > 0, magnitudes, 1.0)))
    return np.round(values / power_of_ten, _TIE_DIGITS) * power_of_ten


def _compare_all_pairs(table: np.ndarray, names: tuple[str, ...], loss_sign: int, level: float) -> list[ResultRow]:
    """Return the rows of `Ranking.pairs`. In `loss_sign * table`, lower values are better."""
    index_pairs = list(combinations(range(len(names)), 2))
    differences_by_pair = [
        _round_to_tie_precision(table[:, i] - table[:, j], magnitudes=np.abs(table[:, [i, j]]).max(axis=1))
        for i, j in index_pairs
    ]
    tests = [_run_wilcoxon_test(loss_sign * differences) for differences in differences_by_pair]
    p_values = _apply_holm_correction(np.array([test.p_value for test in tests]))

    rows = []
    for (i, j), differences, test, p_value in zip(index_pairs, differences_by_pair, tests, p_values, strict=True):
        is_significant = p_value < to_alpha(level)
        rows.append(
            {
                "first": names[i],
                "second": names[j],
                "difference": float(np.median(differences)),
                "low": None,
                "high": None,
                "p_value": float(p_value),
                "method": "wilcoxon-holm",
                "verdict": verdict(test.signed_rank_sum, math.nan, math.nan, is_significant, margin=None),
            }
        )
    return rows


def _run_wilcoxon_test(differences: np.ndarray) -> _WilcoxonResult:
    """Test the sum of signed ranks against its distribution over all sign flips, which is exact with ties too.

    A zero difference has a rank but no sign, which equals Demšar's splitting of that rank between the two sides.
    With ties, SciPy's test is exact only up to 13 data sets, and can be wrong by a factor of two just above that.
    """
    from scipy import stats

    magnitudes = np.abs(differences)
    ranks = stats.rankdata(_round_to_tie_precision(magnitudes, magnitudes))
    is_nonzero = differences != 0
    doubled_ranks = (2 * ranks).astype(int)[is_nonzero]  # mid-ranks are multiples of 1/2, so these are integers
    doubled_sum = int(doubled_ranks @ np.sign(differences[is_nonzero]))
    if doubled_ranks.size > _MAX_EXACT_WILCOXON_SIZE:
        z_score = abs(doubled_sum) / np.linalg.norm(doubled_ranks)
        return _WilcoxonResult(doubled_sum / 2, float(2 * stats.norm.sf(z_score)))

    # probabilities[s] is the probability that the doubled ranks of one sign sum to s. Only the tail is needed, up to
    # the smaller of the two observed sums. Each rank joins that sum with probability 1/2.
    smaller_side_sum = (doubled_ranks.sum() - abs(doubled_sum)) // 2
    probabilities = np.zeros(smaller_side_sum + 1)
    probabilities[0] = 1
    for doubled_rank in doubled_ranks:
        probabilities[doubled_rank:] += probabilities[:-doubled_rank].copy()
        probabilities /= 2
    return _WilcoxonResult(doubled_sum / 2, min(1.0, 2 * probabilities.sum()))


def _apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Multiply the smallest of m p-values by m, the next by m - 1 and so on, and keep the results monotonic."""
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(p_values.size, 0, -1))
    return np.minimum(adjusted, 1.0)
