"""`ModelSummary`: a fitted model's parameters, as a table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.columns import to_string_forms
from .._data.dates import date_texts
from .._formatting import format_count, format_fixed, format_percent, to_json_value
from .._results.report import ReportBlock, ReportTable, Result
from .model import BayesModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_REPORT_LINES = 200
_MAX_REPORT_CLASSES = 12
_SIGNIFICANT_DIGITS = 5
_SECONDS_PER_UNIT = {"days": 86_400, "hours": 3600, "seconds": 1}  # largest first


@dataclass(frozen=True, eq=False, repr=False)
class ModelSummary(Result):
    """The priors, and each column's smoothed parameters by class. These are the values that predictions use."""

    _model: BayesModel

    @property
    def classes(self) -> list[Any]:
        return self._model.classes.tolist()

    @property
    def priors(self) -> list[float]:
        return np.exp(self._model.parameters.log_priors[: len(self._model.classes)]).tolist()

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One dict for each parameter, with the keys `column`, `kind`, `statistic`, `level` and `values`.

        `values` has one number per class. `statistic` says what they are: a "mean", a standard "deviation", or a
        "share", which is the probability of the category in `level`. Dates and times are in seconds.
        """
        return [row for position in range(len(self._model.schema.kinds)) for row in self._summarize_column(position)]

    def to_dict(self) -> dict[str, Any]:
        return to_json_value({"classes": self.classes, "priors": self.priors, "rows": self.rows})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the priors."""
        from .._plots.models import plot_priors

        return plot_priors(to_string_forms(self._model.classes), self.priors, ax)

    def _summarize_column(self, position: int) -> list[dict[str, Any]]:
        """Return the `rows` of the column at `position` in the schema."""
        model = self._model
        kind_index = model.schema.kinds[position]
        kind = model.spec.kinds[kind_index]
        j = int(np.searchsorted(kind.positions, position))
        summaries = kind.summarize_column(
            j, model.statistics.per_kind[kind_index], model.parameters.per_kind[kind_index]
        )
        return [
            {
                "column": model.schema.name(position),
                "kind": kind.name,
                "statistic": summary.statistic,
                "level": summary.category,
                "values": summary.values.tolist(),
            }
            for summary in summaries
        ]

    def _format_label(self, row: dict[str, Any]) -> str:
        """Return the name of one of `rows`. A range of a date column, such as "up to 1,767,225,600", shows a date."""
        date_format = self._model.conversions.dates.get(row["column"])
        if row["kind"] != "kernel" or date_format is None:
            return row["statistic"] if row["level"] is None else row["level"]
        relation, _, bound = row["level"].rpartition(" ")
        seconds = float(bound.replace(",", ""))
        return f"{relation} {date_texts(np.array([seconds]), date_format)[0]}"

    def _format_values(self, row: dict[str, Any]) -> list[str]:
        values = row["values"]
        if row["statistic"] == "share":
            return list(map(format_percent, values))
        max_magnitude = max(map(abs, values))
        date_format = self._model.conversions.dates.get(row["column"])
        if date_format is None:
            return [format_fixed(value, max_magnitude, _SIGNIFICANT_DIGITS) for value in values]
        if row["statistic"] == "mean":
            return date_texts(np.array(values), date_format)
        return _format_durations(values, max_magnitude)

    def _build_report(self) -> list[ReportBlock]:
        model = self._model
        column_count = len(model.schema.kinds)
        class_count = len(model.classes)
        lines = [["Prior", "", *map(format_percent, self.priors[:_MAX_REPORT_CLASSES])]]
        for position in range(column_count):
            if len(lines) >= _MAX_REPORT_LINES:
                break
            for i, row in enumerate(self._summarize_column(position)[:_MAX_REPORT_LINES]):
                column_name = str(row["column"]) if i == 0 else ""
                lines.append([column_name, self._format_label(row), *self._format_values(row)[:_MAX_REPORT_CLASSES]])
        total_weight = model.statistics.class_sizes.sum()
        is_truncated = len(lines) >= _MAX_REPORT_LINES or class_count > _MAX_REPORT_CLASSES
        return [
            f"Naive Bayes of {total_weight:,.10g} rows, {format_count(column_count, 'column')} "
            f"and {format_count(class_count, 'class', 'classes')}",
            ReportTable(["", "", *to_string_forms(model.classes[:_MAX_REPORT_CLASSES])], lines, "llr"),
            "The rest is in .rows." if is_truncated else "",
        ]


def _format_durations(durations: list[float], max_duration: float) -> list[str]:
    """Format `durations`, which are in seconds, in the largest unit that `max_duration` reaches."""
    for unit, seconds in _SECONDS_PER_UNIT.items():
        if max_duration >= seconds:
            magnitude = max_duration / seconds
            return [f"{format_fixed(value / seconds, magnitude, _SIGNIFICANT_DIGITS)} {unit}" for value in durations]
    return [format_fixed(value, max_duration, _SIGNIFICANT_DIGITS) for value in durations]
