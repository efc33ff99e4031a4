"""`learning_curve`: how a metric changes with the rows that a model is trained on."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._data.dataset import Roles
from .._errors import InputError, check_count, check_fraction
from .._formatting import format_warnings, to_json_value
from .._inference.bounds import Bounds
from .._inference.methods import curve_bounds, to_reported_bounds
from .._inference.power_law import PowerLaw
from .._inference.rows import ResultRow
from .._learners.task import LearningTask
from .._metrics.base import Metric
from .._metrics.design import Design
from .._resampling.batch import SplitBatch
from .._resampling.external import ExternalSplits
from .._resampling.splits import Splits
from .._resampling.splitters import Subsampling, TimeSplit
from .._results.document import Document
from .._results.report import ReportBlock, ReportTable
from .._runtime.progress import Progress
from .._runtime.seeds import Rng
from .one_metric import OneMetric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIZES, _FEWEST, _LARGEST_SHARE = 7, 10, 0.9
_TESTED_BLOCKS = 10  # of time, which are the later half of the rows
_FARTHEST = 100  # times the largest size: no curve says anything beyond it


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Document):
    """A row of `rows` has `n` training rows, and the mean `estimate` of such models' `metric`, from `low` to `high`."""

    metric: str
    rows: list[ResultRow]
    level: float
    seed: int
    warnings: tuple[str, ...]
    _metric: Metric
    _law: PowerLaw | None
    _table_rows: int
    _procedure: str
    _goals: tuple[ResultRow, ...] = ()

    _TITLE, _TABLES = "Learning curve", ("rows",)

    def rows_needed(self, value: float | None = None, *, width: float | None = None) -> int | None:
        """About how many rows would give the metric this `value`, or its interval this `width`, from end to end.

        It is None if the curve has under three sizes, or does not get there within 100 times the rows.
        """
        if (value is None) == (width is None):
            raise InputError("Give either a `value` of the metric or a `width` of its interval.")
        last = self.rows[-1]
        if width is not None:
            if not width > 0:
                raise InputError(f"`width` must be above 0, not {width!r}.")
            needed = self._table_rows * ((last["high"] - last["low"]) / width) ** 2
        else:
            loss = self._metric.loss_of(value)
            needed = math.inf if self._law is None else max(self._law.rows_for(loss), self.rows[0]["n"])
            needed = needed if needed <= _FARTHEST * last["n"] else math.inf
        return math.ceil(float(f"{needed:.2g}")) if math.isfinite(needed) else None

    def _with_goals(self, **goals: float | None) -> "LearningCurve":
        """With `rows_needed` for each of these in its report."""
        given = {name: goal for name, goal in goals.items() if goal is not None}
        rows = ({name: goal, "rows_needed": self.rows_needed(**{name: goal})} for name, goal in given.items())
        return replace(self, _goals=tuple(rows))

    def _describe_method(self) -> str:
        return f"We measured a learning curve of the {self._metric.subject} on {self._procedure}."

    def to_dict(self) -> dict[str, Any]:
        return to_json_value(self._get_public_fields() | {"goals": self._goals})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve with its band."""
        from .._plots.curves import plot_learning_curve

        return plot_learning_curve(self.rows, self._metric, self.level, ax)

    def _build_report(self) -> list[ReportBlock]:
        metric = self._metric
        cells = [[f"{row['n']:,}", *metric.format_columns(row)] for row in self.rows]
        outlook = []
        if self._law is not None:
            twice = metric.format(metric.to_reported_scale(self._law.loss_at(2 * self._table_rows)))
            outlook = [f"If the curve goes on as it has, {2 * self._table_rows:,} rows would give about {twice}."]
        for goal in self._goals:
            aim = (
                metric.format(goal["value"]) if "value" in goal else f"an interval {metric.format(goal['width'])} wide"
            )
            needed = goal["rows_needed"]
            outlook += [f"About {needed:,} rows would give {aim}." if needed else f"The curve shows no way to {aim}."]
        warnings = format_warnings(self.warnings)
        return [
            self._procedure,
            warnings,
            ReportTable(["Rows", *metric.format_headings(self.level)], cells, "rrr"),
            outlook,
        ]


def learning_curve(
    X: Any,
    y: Any = None,
    model: Any = None,
    sizes: Any = None,
    metric: Any = "error",
    *,
    repeats: int = 30,
    level: float = 0.95,
    positive: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    duplicates: Literal["group", "ignore"] | None = None,
    guess: bool = True,
    rng: Rng = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> LearningCurve:
    """Train on more and more of the rows, and test on the rest.

    Parameters
    ----------
    sizes
        Numbers of training rows. By default there are seven, up to nine tenths of the table. With groups they are
        met on average. In time, each of ten blocks in the later half is tested on the model of the rows just before it.
    metric
        One metric. For a regressor, "error" is the squared error.
    repeats
        Random training sets of each size.
    level
        The confidence of each size's interval.
    X, y, model, positive, sample_weight, groups, time, duplicates, guess, rng, n_jobs, progress
        As for `evaluate`.
    """
    level, repeats = check_fraction("level", level), check_count("repeats", repeats, minimum=2)
    roles = Roles(y, groups, sample_weight, time)
    job = OneMetric.of(X, roles, model, None, metric, positive, duplicates, guess, rng, n_jobs)
    task, plans = job.task, list(_plans(job.task, sizes, repeats))
    job = job.for_many(sum(splits.design.split_count for splits in plans))
    found: dict[int, Bounds] = {}
    with Progress("Learning", len(plans), progress) as bar:
        for splits in plans:
            tally = job.tally(splits)
            found[round(float(tally.train_size))] = curve_bounds(tally, level)
            bar.advance()
    rows = []
    for n, bounds in sorted(found.items()):
        estimate, _, low, high = map(float, to_reported_bounds(bounds, job.metric))
        undefined = 0 * estimate  # NaN if the estimate is
        rows.append({"n": n, "estimate": estimate, "low": low + undefined, "high": high + undefined})
    losses, _, low, high = np.array(list(found.values()), float).T
    law = PowerLaw.fitted(np.array(list(found)), losses, high - low)
    how = f"{repeats:,} subsamples" if task.data.time is None else "the rows before each of its later blocks of time"
    size = len(task.y_true)
    procedure = f"{size:,} rows, with {job.learner.name}, trained on {how}, seed {task.seed}"
    return LearningCurve(job.metric.name, rows, level, task.seed, job.warnings, job.metric, law, size, procedure)


def _plans(task: LearningTask, sizes: Any, repeats: int) -> Iterator[Splits]:
    rows, time = len(task.y_true), task.data.time
    if time is None:
        for n in _checked_sizes(sizes, int(_LARGEST_SHARE * rows), rows - 1):
            yield task.make_splits(Subsampling(repeats, 1 - n / rows))
        return
    blocks = list(task.make_splits(TimeSplit(max(2, min(2 * _TESTED_BLOCKS - 1, rows - 1)))))
    blocks = blocks[(len(blocks) - 1) // 2 :]
    pasts = [(past := block.get_train_rows(rows))[time[past].argsort(kind="stable")] for block in blocks]
    design, most = Design("time", (1, len(blocks)), unit_count=rows), min(map(len, pasts))
    for n in _checked_sizes(sizes, most, most):
        pairs = ((np.sort(past[-n:]), block.get_test_rows()) for block, past in zip(blocks, pasts, strict=True))
        yield ExternalSplits(design, "", rows, SplitBatch.from_rows(pairs))


def _checked_sizes(sizes: Any, usual: int, most: int) -> list[int]:
    if sizes is None:
        smallest = min(max(_FEWEST, usual // 100), max(usual // 2, 1))
        sizes = np.geomspace(smallest, max(usual, 1), _SIZES).round().astype(int)
    listed = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    if not listed:
        raise InputError("`sizes` is empty; give some numbers of training rows, or leave it out.")
    return sorted({check_count("Each of `sizes`", n, maximum=most) for n in listed})
