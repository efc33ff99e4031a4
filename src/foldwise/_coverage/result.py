"""`Study`: the result of `coverage`, with its report and plots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import InputError, format_list
from .._formatting import add_sign, as_read_only, format_count, format_level, format_warnings, to_json_value
from .._inference.binomial import count_bounds
from .._inference.methods import DEFAULT_METHOD
from .._results.document import Document
from .._results.report import ReportBlock, ReportTable
from .._runtime.atomic import PathLike
from .checkpoint_format import StudySetup, read_stored_study
from .trial_values import RowKey, Trials, TrialValues, denoise_true_values, summarize_trials

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNDERCOVERAGE_STANDARD_ERRORS = 3  # the report marks a coverage that is further than this below the level
_MAX_LISTED_CHOICES = 20


@dataclass(frozen=True, eq=False, repr=False)
class Study(Document):
    """How often each method's interval contained the true error. Pass `seed` as `rng` to repeat the study."""

    level: float
    seed: int
    warnings: tuple[str, ...]
    _setup: StudySetup
    _values_by_row: dict[RowKey, TrialValues]  # in the order of `rows`

    _TITLE = "Coverage study"
    _TABLES = ("rows",)

    @classmethod
    def load(cls, folder: PathLike, *, original: bool = False) -> "Study":
        """Load the finished trials from the checkpoint directory `folder`. Nothing is computed or written.

        If a study was resumed after a method's formula changed, its checkpoint has two versions of that method's rows.
        Each row then uses the newer version, unless the older one has more trials. `original=True` selects the older.
        """
        stored = read_stored_study(folder, use_oldest_formula=original)
        return cls(stored.level, stored.seed, stored.warnings, stored.setup, stored.values_by_row)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One dict for each population, n and method, ordered by those.

        `coverage`, `too_low` (the interval was entirely below the true value) and `too_high` are fractions of all
        `trials`, and sum to 1 with the fraction that `failed`. `coverage_expected` is the coverage of `true_error`,
        the mean of the true values. The mean `width` and the `bias` (estimate minus true value) exclude failed trials.
        """
        return [dict(row) for row in self._rows]

    def trials(self, method: str | None = None, n: int | None = None, population: str | None = None) -> Trials:
        """Return each trial's `estimate`, `low`, `high` and `truth`, for one result row.

        An omitted argument defaults to its first value in the study.
        """
        values = self._values_by_row[self._find_row_key(method, n, population)]
        return Trials(
            estimate=as_read_only(values.estimate),
            low=as_read_only(values.low),
            high=as_read_only(values.high),
            truth=as_read_only(values.true_value),
        )

    def to_dict(self) -> dict[str, Any]:
        setup = self._setup
        return to_json_value(
            {
                "model": setup.model_name,
                "metric": None if setup.is_inferred else setup.metric.name,
                "plan": setup.splitter_description,
                "default_method": setup.default_method,
                "own_plans": setup.fallback_splitter_descriptions,
                "without_replacement": setup.sizes_without_replacement,
                "populations": setup.population_descriptions,
                "level": self.level,
                "seed": self.seed,
                "rows": self._rows,
                "warnings": self.warnings,
            }
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the coverage by population, method and n, with its Monte Carlo limits, beside the mean widths."""
        from .._plots.coverage import plot_coverage

        rows = [
            row | {"method": self._resolve_method_label(row["method"]), "limits": _compute_coverage_limits(row)}
            for row in self._rows
        ]
        setup = self._setup
        title = f"{format_level(self.level)} intervals for the {setup.metric.subject} of {setup.model_name}"
        return plot_coverage(rows, self.level, setup.metric, title, ax)

    def plot_zip(
        self, method: str | None = None, n: int | None = None, population: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot one result row's intervals, centred on their true values and sorted by how close they are to missing."""
        from .._plots.coverage import plot_zip

        key = self._find_row_key(method, n, population)
        title = f"{self._resolve_method_label(key.method)} intervals for {key.population}, n = {key.n:,}"
        values = self._values_by_row[key]
        true_values = denoise_true_values(values)
        return plot_zip(values.low, values.high, true_values, self.level, title=title, metric=self._setup.metric, ax=ax)

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        return [
            {"population": key.population, "n": key.n, "method": key.method} | summarize_trials(values)
            for key, values in self._values_by_row.items()
        ]

    def _find_row_key(self, method: str | None, n: int | None, population: str | None) -> RowKey:
        """Select a row by one field at a time, since a study from an unfinished checkpoint can lack combinations."""
        keys = list(self._values_by_row)
        for field, requested in ("population", population), ("n", n), ("method", method):
            choices = list(dict.fromkeys(getattr(key, field) for key in keys))
            selected = _select_choice(field, requested, choices)
            keys = [key for key in keys if getattr(key, field) == selected]
        return keys[0]

    def _resolve_method_label(self, label: str) -> str:
        """Replace "default" with the name of the default method, if that is known."""
        if label == DEFAULT_METHOD and self._setup.default_method:
            return self._setup.default_method
        return label

    def _describe_design(self) -> str:
        trial_counts = {row["trials"] for row in self._rows}
        samples = format_count(max(trial_counts), "sample")
        if len(trial_counts) > 1:
            samples = f"{min(trial_counts):,} to {samples}"
        setup = self._setup
        return (
            f"{format_level(self.level)} intervals for {setup.model_name}, by {setup.splitter_description}, "
            f"on {samples} of each size, seed {self.seed}"
        )

    def _describe_true_value(self) -> str:
        setup = self._setup
        scope = "the population" if setup.sizes_without_replacement else "the whole population"
        description = f"The truth is the {setup.metric.subject}, on {scope}"
        if setup.is_inferred:
            return description
        if setup.is_time_ordered:
            return f"{description}, of the models that each sample's splits tested, on average"
        if setup.is_holdout:
            return f"{description}, of the model that each hold-out tested"
        return f"{description}, of the model fitted to each sample"

    def _describe_method(self) -> str:
        setup = self._setup
        methods = ", ".join(map(self._resolve_method_label, setup.method_labels))
        sizes = ", ".join(map(str, setup.sample_sizes))
        populations = ", ".join(setup.population_descriptions)
        return (
            f"We measured the coverage of {self._describe_design()}. The samples (n = {sizes}) came from "
            f"{populations}, and each method ({methods}) saw the same ones. {self._describe_true_value()}."
        )

    def _build_report(self) -> list[ReportBlock]:
        blocks: list[ReportBlock] = [self._describe_design()]
        for name, description in self._setup.population_descriptions.items():
            rows = [row for row in self._rows if row["population"] == name]
            if rows:
                blocks += [f"{name}: {description}", self._build_table(rows)]
        return [*blocks, self._build_notes(), format_warnings(self.warnings)]

    def _build_table(self, rows: list[dict[str, Any]]) -> ReportTable:
        """Format the result rows of one population. Values get enough digits to resolve the narrowest interval."""
        metric = self._setup.metric
        min_width = min((row["width"] for row in rows if row["width"] > 0), default=math.nan)
        has_failures = any(row["failed"] for row in rows)
        header = ["n", "Method", "Coverage", "Limits", "Too low", "Too high", "Width", f"True {metric.subject}", "Bias"]
        if has_failures:
            header.append("Failed")

        formatted_rows = []
        for row in rows:
            is_first_method = row["method"] == self._setup.method_labels[0]
            low_percent, high_percent = 100 * _compute_coverage_limits(row)
            undercoverage_mark = " *" if self._is_undercovering(row) else ""
            fields = [
                f"{row['n']:,}" if is_first_method else "",
                row["method"],
                f"{row['coverage']:.1%}",
                f"{low_percent:.1f} to {high_percent:.1f}{undercoverage_mark}",
                f"{row['too_low']:.1%}",
                f"{row['too_high']:.1%}",
                metric.format(row["width"], min_width),
                metric.format(row["true_error"], min_width),
                add_sign(metric.format(row["bias"], min_width)),
            ]
            if has_failures:
                fields.append(f"{row['failed']:,}")
            formatted_rows.append(fields)
        return ReportTable(header, formatted_rows, "rlrlr")

    def _build_notes(self) -> list[str]:
        setup = self._setup
        notes = [f"{self._describe_true_value()}. The limits are the coverage's own 95% interval."]
        for name, sizes in setup.sizes_without_replacement.items():
            notes.append(
                f"At n = {' and '.join(map(str, sizes))}, samples of {name} were drawn without replacement and tested "
                "on the rest, to study its source. The coverage allows for that test's noise."
            )
        if any(map(self._is_undercovering, self._rows)):
            notes.append(f"* Covers less than {format_level(self.level)}, by more than chance explains.")
        if DEFAULT_METHOD in setup.method_labels and setup.default_method:
            notes.append(f"The default is {setup.default_method}.")
        for label, description in setup.fallback_splitter_descriptions.items():
            notes.append(f"{label} ran on {description}.")
        return notes

    def _is_undercovering(self, row: dict[str, Any]) -> bool:
        standard_error = math.sqrt(self.level * (1 - self.level) / row["trials"])
        return row["coverage"] < self.level - _UNDERCOVERAGE_STANDARD_ERRORS * standard_error


def _compute_coverage_limits(row: dict[str, Any]) -> np.ndarray:
    """Return Wilson's 95% interval for a row's coverage. Unlike the standard error, its width is not 0 at 100%."""
    covered_count = row["coverage"] * row["trials"]
    return np.array(count_bounds(covered_count, row["trials"], 0.025, "wilson"))


def _select_choice(parameter: str, requested: Any, choices: Sequence[Any]) -> Any:
    """Return `requested`, or the first choice for None. Raise `InputError` if it is not among `choices`."""
    if requested is None:
        return choices[0]
    if requested not in choices:
        raise InputError(
            f"The study has no `{parameter}` {requested!r}; use one of {format_list(choices, _MAX_LISTED_CHOICES)}."
        )
    return requested
