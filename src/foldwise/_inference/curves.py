"""What scores show beyond one figure: whether they are calibrated, and what each threshold would give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.columns import to_string_form
from .._errors import InputError, check_choice, check_count, check_fraction
from .._formatting import format_level, format_percent
from .._metrics.base import Metric
from .._metrics.catalogue import MetricRequest, Spec, bind
from .._metrics.tables import CaseTable, View
from .._results.report import ReportBlock, ReportTable, Result
from .methods import default_bounds, default_loss_bounds, describe_undefined_metric
from .rows import RATE, ResultRow, rows_of
from .selection import adjust_for_selection

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_THRESHOLDS, _THRESHOLDS_SHOWN, _MOST_BINS = 500, 11, 1000
_USUAL = "precision", "recall", "specificity", "f1", "balanced_accuracy", "error"
_ONE_SIDED = "recall", "specificity", "precision"  # an extreme threshold is always best for these


class Scored(NamedTuple):
    """One model's scores for the positive class."""

    table: CaseTable  # its one response has one dimension
    classes: np.ndarray
    positive: int
    groups: np.ndarray | None  # of the table's clusters
    more: dict[str, Any]  # for the tallies
    are_probabilities: bool

    def by(self, sets: np.ndarray, predicted: np.ndarray) -> tuple[CaseTable, View]:
        groups = None if self.groups is None else self.groups[self.table.clusters]
        table = self.table._replace(clusters=np.arange(self.table.size), responses=(predicted,))
        return table, View(sets, np.arange(sets.max() + 1), groups)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """Whether rows that are given some probability of the `positive` class are of it that often.

    A row of `rows` is a bin of `n` rows: their mean `predicted` probability, and the `observed` share with its
    interval, `low` to `high`.
    """

    rows: list[ResultRow]
    positive: Any
    level: float

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the reliability curve with its band."""
        from .._plots.curves import plot_calibration

        return plot_calibration(self.rows, to_string_form(self.positive), self.level, ax)

    def _build_report(self) -> list[ReportBlock]:
        def cells(row: ResultRow) -> list[str]:
            predicted = row["predicted"]
            verdict = "too high" if predicted > row["high"] else "too low" if predicted < row["low"] else ""
            return [
                f"{row['n']:,}",
                format_percent(predicted),
                *RATE.format_columns(row | {"estimate": row["observed"]}),
                verdict,
            ]

        header = ["Rows", "Predicted", "Observed", f"{format_level(self.level)} interval", ""]
        grid = ReportTable(header, [cells(row) for row in self.rows], "rrrrl")
        return [f"The probability of {to_string_form(self.positive)}, in bins", grid]


def calibration(scored: Scored, bins: int, level: float) -> Calibration:
    bins, level = check_count("bins", bins, maximum=_MOST_BINS), check_fraction("level", level)
    if not scored.are_probabilities:
        raise InputError("Calibration needs probabilities, and these scores are not; `thresholds()` takes any scores.")
    (scores,), table = scored.table.responses, scored.table
    edges = _quantiles(scores, table.rows, np.arange(1, bins) / bins)
    sets = np.unique(edges.searchsorted(scores, "right"), return_inverse=True)[1]
    binned, view = scored.by(sets, np.zeros(table.size, np.intp))
    found = binned._replace(truth=table.truth == scored.positive).influences(RATE, view)
    observed, _, low, high = default_bounds(found.tally(**scored.more), level)
    with np.errstate(invalid="ignore"):
        predicted = binned.cases(view).total(scores) / found.weight
    sizes = found.rows.round().astype(int)
    columns = {"n": sizes, "predicted": predicted, "observed": observed, "low": low, "high": high}
    return Calibration(rows_of(columns), scored.classes.tolist()[scored.positive], level)


@dataclass(frozen=True, eq=False, repr=False)
class Thresholds(Result):
    """What comes of calling a row `positive` when its score is at least a threshold.

    A row of `rows` has the `threshold`, and each metric under its name, with `NAME_low` and `NAME_high`. The last
    threshold is infinite, and calls no row positive. `best` has the `threshold` that is best for one `metric`, and an
    `estimate` from `low` to `high` that allows for its having been chosen.
    """

    rows: list[ResultRow]
    best: ResultRow
    positive: Any
    level: float
    _metrics: dict[str, Metric]

    def plot(self, ax: "Axes | None" = None, figure: str | None = None) -> "Axes":
        """Draw `best`'s metric by threshold. `figure` may be another metric, "roc" or "precision-recall"."""
        from .._plots.curves import CURVE_NAMES, plot_by_threshold, plot_ranking_curve

        figure = check_choice("figure", figure or self.best["metric"], (*CURVE_NAMES, *self._metrics))
        if figure in CURVE_NAMES:
            return plot_ranking_curve(self.rows, figure, self.best["threshold"], to_string_form(self.positive), ax)
        return plot_by_threshold(
            self.rows, self._metrics[figure], self.best["threshold"], to_string_form(self.positive), self.level, ax
        )

    def _build_report(self) -> list[ReportBlock]:
        chosen = self._metrics[self.best["metric"]]
        shown = [self._metrics[name] for name in dict.fromkeys([chosen.name, *_USUAL[:3]])]
        widths = [1 if metric.is_fraction else self.best["high"] - self.best["low"] for metric in shown]
        places = {*np.linspace(0, len(self.rows) - 2, _THRESHOLDS_SHOWN).round().astype(int).tolist()}
        cells = [
            [
                f"{row['threshold']:.4g}",
                *(metric.format(row[metric.name], width) for metric, width in zip(shown, widths, strict=True)),
                "best" * is_best,
            ]
            for place, row in enumerate(self.rows)
            if (is_best := row["threshold"] == self.best["threshold"]) or place in places
        ]
        estimate, interval = chosen.format_columns(self.best)
        threshold, name = self.best["threshold"], to_string_form(self.positive)
        rule = f"no row {name}" if threshold == np.inf else f"a row {name} when its score is at least {threshold:.4g}"
        return [
            [
                f"For the best {chosen.subject}, call {rule}.",
                f"Allowing for the choice, that gives {estimate}, {format_level(self.level)} interval {interval}.",
            ],
            ReportTable(["Threshold", *(metric.title for metric in shown), ""], cells, "r" * (1 + len(shown)) + "l"),
        ]


def thresholds(scored: Scored, named: Sequence[Spec], metric: Any, level: float) -> Thresholds:
    """With more than two classes, the positive one stands against the rest."""
    level, label = check_fraction("level", level), scored.classes.tolist()[scored.positive]
    metrics, chosen = _threshold_metrics(scored, named, metric)
    table, (scores,), positive = scored.table, scored.table.responses, chosen.positive
    truth = np.where(table.truth == scored.positive, positive, 1 - positive)
    scored = scored._replace(table=table._replace(truth=truth))
    cuts = _cuts(scored.table)
    by_bin, cells = _confusions(scored.table, cuts, positive)
    view, more = View(np.arange(len(cuts)), np.arange(len(cuts))), scored.more
    measured = chosen.measure(cells.cases(view))
    if np.isnan(measured.value).all():
        raise InputError(f"{describe_undefined_metric(chosen)} Choose another `metric`.")
    place = int(np.nanargmin(measured.value))
    if scored.groups is not None:  # how alike a group's rows are is found at the best threshold
        predicted = np.where(scores >= cuts[place], positive, 1 - positive)
        at_best, whole = scored.by(np.zeros(len(scores), np.intp), predicted)
        grouped = at_best.influences(chosen, whole).tally(sets=0)
        more = more | {"groups": grouped.groups, "design_effect": grouped.design_effect}

    columns = {"threshold": cuts}
    for name, own in metrics.items():
        estimate, _, low, high = default_bounds(cells.influences(own, view).tally(**more), level)
        undefined = 0 * estimate  # NaN where the estimate is
        columns |= {name: estimate, f"{name}_low": low + undefined, f"{name}_high": high + undefined}
    own_bounds = default_loss_bounds(cells.influences(chosen, view).tally(sets=place, **more), level)
    is_called = np.arange(len(cuts))[:, None, None] <= np.arange(len(cuts))  # thresholds, classes, bins
    influence = measured.influence.reshape(2, 2, -1).transpose(2, 0, 1)[..., None]
    residuals = np.where(is_called, influence[:, :, 1], influence[:, :, 0]) * np.sqrt(by_bin[2])
    defined = ~np.isnan(measured.value)
    residuals = residuals.reshape(len(cuts), -1)[defined]
    best: ResultRow = {"metric": chosen.name, "threshold": float(cuts[place])}
    best |= adjust_for_selection(chosen, measured.value[defined], own_bounds, residuals, level)
    return Thresholds(rows_of(columns), best, label, level, metrics)


def _threshold_metrics(scored: Scored, named: Sequence[Spec], metric: Any) -> tuple[dict[str, Metric], Metric]:
    is_binary = len(scored.classes) == 2
    classes, positive = (scored.classes, scored.positive) if is_binary else (np.array(["rest", "positive"]), 1)

    def suits(spec: Spec) -> bool:
        return MetricRequest((spec,)).reads <= {"class", "either"} and (is_binary or isinstance(spec, str))

    given = MetricRequest.from_arguments(metric, argument="metric").specs
    if not all(map(suits, given)):
        raise InputError("A threshold is judged by a metric of classes, such as f1 or, for two classes, a Cost.")
    specs = [*given, *filter(suits, named)]
    bound = [bind(spec, "class", classes, positive, True) for spec in [*specs, *_USUAL]]
    metrics: dict[str, Metric] = {}
    for own in bound:
        metrics.setdefault(own.name, own)
    candidates = (own for own in bound[: len(specs)] if given or own.name not in _ONE_SIDED)
    return metrics, next(candidates, metrics["balanced_accuracy"])


def _quantiles(scores: np.ndarray, weights: np.ndarray | None, shares: np.ndarray) -> np.ndarray:
    """The distinct scores that have these shares of the weight below them."""
    order = scores.argsort()
    below = np.arange(1.0, len(scores) + 1) if weights is None else weights[order].cumsum()
    return np.unique(scores[order[np.minimum(below.searchsorted(shares * below[-1], "right"), len(order) - 1)]])


def _cuts(table: CaseTable) -> np.ndarray:
    """Every score or, of many, each class's quantiles; and then infinity."""
    if len(cuts := np.unique(table.responses[0])) > _MOST_THRESHOLDS:
        by_class = (table.take(np.flatnonzero(table.truth == label)) for label in np.unique(table.truth))
        shares = np.linspace(0, 1, _MOST_THRESHOLDS // 2)
        cuts = np.concatenate([_quantiles(own.responses[0], own.rows, shares) for own in by_class])
    return np.union1d(cuts, [np.inf])


def _confusions(table: CaseTable, cuts: np.ndarray, positive: int) -> tuple[np.ndarray, CaseTable]:
    """The table's amounts by class and bin, and the four cells of each threshold's confusion matrix."""
    bins = table.truth * len(cuts) + cuts.searchsorted(table.responses[0], "right") - 1
    by_bin = np.array([np.bincount(bins, field, 2 * len(cuts)) for field in table.amounts], float).reshape(3, 2, -1)
    cells = np.stack([by_bin.cumsum(-1) - by_bin, by_bin[..., ::-1].cumsum(-1)[..., ::-1]], axis=2)
    truth, is_called, clusters = np.indices((2, 2, len(cuts))).reshape(3, -1)
    return by_bin, CaseTable(clusters, truth, (np.where(is_called, positive, 1 - positive),), *cells.reshape(3, -1))
