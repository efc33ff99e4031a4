"""`Comparison`: the result of `compare`, and its report."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import format_list
from .._evaluation.result import Evaluation
from .._formatting import format_level, format_warnings, merge_warnings, to_json_value
from .._inference.paired import pairs_blocks
from .._inference.rows import ResultRow
from .._metrics.base import Metric
from .._results.document import Document
from .._results.report import ReportBlock, ReportTable
from .outcomes import get_ranked_estimate, list_evaluation_warnings, summarize_evaluation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_REPORTED_MODELS = 10
_MAX_REPORTED_PAIRS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Document):
    """The result of `compare`. `evaluations` maps each model's name to its `Evaluation`.

    `pairs` has one row per pair of models, with `first`, `second`, `difference` (the first's error minus the
    second's), `low`, `high`, `p_value`, `method` and the `verdict` on the first. If the verdict is undecided,
    `rows_needed` estimates how many rows would decide it. Intervals and p-values are corrected for the number of pairs.

    `best` has the `model` with the lowest error, an `estimate` of that error and its interval from `low` to `high`,
    both adjusted for selection bias, and the `contenders`: that model, then the others that may be the best.
    """

    evaluations: dict[str, Evaluation]
    pairs: list[dict[str, Any]]
    best: dict[str, Any]
    method: str
    level: float
    margin: float | None
    seed: int
    _metric: Metric

    _TITLE = "Comparison"
    _TABLES = ("pairs", "models")

    @cached_property
    def models(self) -> list[dict[str, Any]]:
        """One row per `model`, with its `error` and that error's unadjusted interval, from `low` to `high`.

        If a `metric` was named, the interval is that of the metric's `estimate`.
        """
        return [
            {"model": name, **summarize_evaluation(evaluation, self.level)}
            for name, evaluation in self.evaluations.items()
        ]

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        """The warnings that all models have in common, once, then the others, each prefixed with its model's name."""
        return tuple(self._merge_model_warnings(self.evaluations))

    def to_dict(self) -> dict[str, Any]:
        return to_json_value(
            {
                "best": self.best,
                "models": self.models,
                "pairs": self.pairs,
                "method": self.method,
                "level": self.level,
                "margin": self.margin,
                "seed": self.seed,
                "evaluations": {name: evaluation.to_dict(self.level) for name, evaluation in self.evaluations.items()},
                "warnings": self.warnings,
            }
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each pair's difference and interval."""
        from .._plots.comparisons import plot_pair_differences

        return plot_pair_differences(self.pairs, self.margin, self._metric, ax)

    @property
    def _first_evaluation(self) -> Evaluation:
        """The source of what all evaluations have in common: the data and the splits."""
        return next(iter(self.evaluations.values()))

    def _merge_model_warnings(self, names: Iterable[str]) -> list[str]:
        return merge_warnings({name: list_evaluation_warnings(self.evaluations[name], self.level) for name in names})

    def _build_report(self) -> list[ReportBlock]:
        metric = self._metric
        reported_models = self._select_reported_models()
        reported_names = [row["model"] for row in reported_models]
        reported_pairs = self._select_reported_pairs(reported_names)
        model_table = ReportTable(
            ["Model", *metric.format_headings(self.level)],
            [[row["model"], *metric.format_columns(row)] for row in reported_models],
        )
        footer = []
        if len(reported_pairs) < len(self.pairs) or len(reported_models) < len(self.models):
            footer.append(
                f"Shown are the best {len(reported_models)} of {len(self.models):,} models, and "
                f"{len(reported_pairs)} of {len(self.pairs):,} pairs. JSON and CSV have them all."
            )
        footer += self._describe_tests()
        return [
            self._first_evaluation._opening(f"{len(self.evaluations)} models"),
            format_warnings(self._merge_model_warnings(name for name in self.evaluations if name in reported_names)),
            self._describe_best_model(),
            model_table,
            *pairs_blocks(reported_pairs, [metric]),
            footer,
        ]

    def _select_reported_models(self) -> list[ResultRow]:
        """Return the leading rows of `models`, best first. A model whose metric is undefined sorts last."""

        def compute_sort_key(row: ResultRow) -> float:
            # `scale` is negative if higher values of the metric are better.
            return np.nan_to_num(get_ranked_estimate(row) * self._metric.scale, nan=np.inf)

        return sorted(self.models, key=compute_sort_key)[:_MAX_REPORTED_MODELS]

    def _select_reported_pairs(self, reported_names: list[str]) -> list[ResultRow]:
        """Return all pairs or, if there are too many, the pair of each reported model with one reference model.

        The reference is the best model, which is first in `reported_names`. With `against` it is that model instead,
        because every pair contains it, and there may be no pair of two reported models.
        """
        if len(self.pairs) <= _MAX_REPORTED_PAIRS:
            return self.pairs
        has_against = len(self.pairs) < len(self.models)
        reference_name = self.pairs[0]["second"] if has_against else reported_names[0]
        pair_by_opponent = {}
        for pair in self.pairs:
            if pair["first"] == reference_name:
                pair_by_opponent[pair["second"]] = pair
            elif pair["second"] == reference_name:
                pair_by_opponent[pair["first"]] = pair
        return [pair_by_opponent[name] for name in reported_names if name != reference_name]

    def _describe_best_model(self) -> list[str]:
        estimate, interval = self._metric.format_columns(self.best)
        summary = (
            f"Best: {self.best['model']}. Allowing for its having been chosen, its {self._metric.subject} is "
            f"{estimate}, {format_level(self.level)} interval {interval}."
        )
        other_contenders = self.best["contenders"][1:]
        if other_contenders:
            return [summary, f"The data cannot tell it from {format_list(other_contenders)}."]
        return [summary, "It beats every other model."]

    def _describe_method(self) -> str:
        model_names = ", ".join(self.evaluations)
        opening = f"We compared {len(self.evaluations)} models ({model_names}) {self._first_evaluation._design}."
        return " ".join([opening, *self._describe_tests()])

    def _describe_tests(self) -> list[str]:
        """Return sentences that define the differences and the verdicts, and say where sample weights apply."""
        if self._first_evaluation._loss_statistics.targets_full_model:
            subjects = "the learners, on average over samples of this size"
        else:
            subjects = "the fitted models that were tested"
        correction = f", corrected for {len(self.pairs):,} pairs" if len(self.pairs) > 1 else ""
        lines = [
            f"A difference is the first's {self._metric.subject} minus the second's, and is between {subjects}.",
            f"Verdicts are by the {self.method} test at the {format_level(self.level)} level{correction}.",
        ]
        if any(evaluation._weighted for evaluation in self.evaluations.values()):
            weighted_fits = [name for name, evaluation in self.evaluations.items() if "fits" in evaluation._weighted]
            lines.append(
                f"The weights count in the metrics, and in the fits of {format_list(weighted_fits) or 'no model'}."
            )
        if self.margin:
            margin = format_level(self.margin) if self._metric.is_fraction else f"{self.margin:g}"
            lines.append(f"Equivalent means that the whole interval is within {margin} of no difference.")
        return lines
