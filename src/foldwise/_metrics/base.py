"""What a metric declares, and what it measures.

Inside foldwise every metric is a loss: 0 is perfect and lower is better, so intervals and tests need no direction.
`shown` turns a loss into the figure that people report, such as 1 - loss for AUC.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from .._formatting import format_fixed, format_level, format_percent
from .predictions import Scores

Response = Literal["class", "number"]  # what a model predicts. A class is an index into the task's classes
Reads = Literal["class", "number", "rank", "probability"]
Family = Literal["binary", "bounded", "positive", "any"]  # of a loss's range, which decides its intervals


class MetricInput(NamedTuple):
    """Rows to measure, in sets that each get their own value, such as repetitions or segments."""

    truth: np.ndarray
    response: np.ndarray
    weights: np.ndarray | None = None
    sets: np.ndarray | None = None  # None for one set
    set_count: int = 1
    strata: np.ndarray | None = None  # parts of the sets, within which alone scores can be compared
    squared_weights: np.ndarray | None = None  # summed, where a case stands for many rows
    run_lengths: np.ndarray | None = None  # the sets' sizes, if they follow each other and none is empty

    def sum(self, values: np.ndarray) -> np.ndarray:
        if self.sets is None:
            return np.sum(values, dtype=float, keepdims=True)
        if self.run_lengths is None:
            return np.bincount(self.sets, values, self.set_count)
        return np.add.reduceat(values, self.run_lengths.cumsum() - self.run_lengths, dtype=float)

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each set's weighted sum of the values, or its weight."""
        if values is None and self.weights is None:
            if self.sets is None:
                return np.array([len(self.truth)], float)
            sizes = np.bincount(self.sets, None, self.set_count) if self.run_lengths is None else self.run_lengths
            return sizes.astype(float)
        return self.sum(self.weights if values is None else values if self.weights is None else values * self.weights)  # type: ignore[arg-type]

    def heft(self, classes: int) -> np.ndarray:
        """By set and class: a further row's weight, over that of a row of any class. Both are means by weight."""
        if self.weights is None or self.squared_weights is self.weights:
            return np.ones((1, classes))
        cells = self.truth + (0 if self.sets is None else self.sets * classes)
        squares = self.weights**2 if self.squared_weights is None else self.squared_weights
        squares, weights = (
            np.bincount(cells, own, self.set_count * classes).reshape(-1, classes) for own in (squares, self.weights)
        )
        return np.where(weights > 0, squares / weights * (weights.sum(1) / squares.sum(1))[:, None], 1)

    def each(self, by_set: np.ndarray) -> np.ndarray:
        """For each row, its set's."""
        if self.sets is None:
            return by_set
        return by_set.take(self.sets, axis=-1) if self.run_lengths is None else by_set.repeat(self.run_lengths, axis=-1)


class MetricOutput(NamedTuple):
    """A row's influence is the derivative of its set's value by the row's share of the weight.

    For a mean loss, that is the row's loss less the mean. So value + influence can stand for a loss on each row, and
    everything that is known of means then serves every metric. `worse` and `better` are the largest influences
    that a further row could have.
    """

    value: np.ndarray  # NaN for a set on which the metric is undefined
    influence: np.ndarray
    worse: np.ndarray
    better: np.ndarray


@dataclass(frozen=True)
class Metric(ABC):
    name: str  # as `metrics` takes it, and as JSON gives it
    title: str
    reads: Reads
    _: KW_ONLY
    bounds: tuple[float, float] = (0.0, 1.0)  # of the loss
    binary: bool = False  # each row's loss is 0 or 1, so the binomial intervals and McNemar's test apply
    best: float = 0.0  # the figure shown is best + scale x loss ^ power
    scale: float = 1.0
    power: float = 1.0
    is_fraction: bool = False  # whether it is shown as a percentage
    added_rows: float = 0.55  # how much of an extreme row each limit allows for; empirical (docs/metrics-record.md)
    degree: int = 1  # 2 if it is a mean over pairs of one split's rows, so that a row's loss depends on the others
    is_lopsided: bool = False  # whether it gains or loses much when a model leans toward one class
    same_as: str | None = None  # the metric whose loss it shares
    needs: str = "some rows"  # for it to be defined
    classes: int = 0
    positive: int = 0

    @abstractmethod
    def measure(self, cases: MetricInput) -> MetricOutput: ...

    def measure_as_losses(self, cases: MetricInput) -> MetricOutput:
        """With its set's value added to each row's influence."""
        found = self.measure(cases)
        return found._replace(influence=found.influence + cases.each(found.value))

    def response(self, predicted: np.ndarray, scores: Scores | None) -> np.ndarray:
        """What it reads of a model's answers."""
        if self.reads in ("class", "number"):
            return predicted
        assert scores is not None
        return scores.probabilities(self.positive) if self.reads == "probability" else scores.ranks(self.positive)

    def value(self, truth: np.ndarray, response: np.ndarray, weights: np.ndarray | None = None) -> float:
        return float(self.measure(MetricInput(truth, response, weights)).value[0])

    @property
    def key(self) -> str:
        """The same for metrics that differ only in how they are shown."""
        return self.same_as or self.name

    @property
    def reads_scores(self) -> bool:
        return self.reads in ("rank", "probability")

    @property
    def family(self) -> Family:
        least, most = self.bounds
        return "binary" if self.binary else "any" if least else "positive" if math.isinf(most) else "bounded"

    @property
    def subject(self) -> str:
        """What a sentence calls it, as in "the model's ..."."""
        is_word = self.title[1:].islower() or " F1" in self.title
        return (
            "error"
            if self.name == "mse"
            else self.title[0].lower() + self.title[1:]
            if is_word and self.name != "brier"
            else self.title
        )

    @property
    def noun(self) -> str:
        """The same with nothing before it."""
        return {"error": "an error rate", "mse": "squared error"}.get(self.name, self.subject)

    @property
    def higher_is_better(self) -> bool:
        return self.scale < 0

    @property
    def span(self) -> float:
        """The most by which two losses can differ."""
        return self.bounds[1] - self.bounds[0]

    def to_reported_scale(self, loss: Any) -> Any:
        return self.best + self.scale * (loss if self.power == 1 else np.maximum(loss, 0) ** self.power)

    def loss_of(self, figure: Any) -> float:
        """The inverse of `shown`."""
        loss = (figure - self.best) / self.scale
        return loss if self.power == 1 or loss < 0 else loss ** (1 / self.power)

    def to_reported_range(self, low: Any, high: Any) -> tuple[Any, Any]:
        return (
            (self.to_reported_scale(high), self.to_reported_scale(low))
            if self.higher_is_better
            else (self.to_reported_scale(low), self.to_reported_scale(high))
        )

    def slope(self, first: Any, second: Any) -> Any:
        """The difference between two figures as shown, over that between their losses."""
        if self.power == 1:
            return self.scale
        roots = np.maximum(first, 0) ** self.power + np.maximum(second, 0) ** self.power  # the only power is 1/2
        return self.scale / np.where(roots > 0, roots, 1)

    def accuracy(self, error: float) -> float | None:
        return 1 - error if self.reads == "class" else None

    def format(self, value: float, width: float = math.nan) -> str:
        """A figure as shown. All those of one `width` get the same digits, enough to tell its ends apart."""
        has_width = 1e-12 * abs(value) < width < math.inf
        decimals = -math.floor(math.log10(width)) if has_width and width > 1e-12 else 0
        if self.is_fraction and math.isfinite(value):
            return f"{value:z.{max(1, decimals - 1)}%}" if has_width else format_percent(value)
        if self.best == 1 and abs(value) < 1e4:
            return f"{value:z.{max(3, decimals + 1)}f}"
        return format_fixed(value, width) if has_width else format_fixed(value, abs(value), 4)

    def width_of(self, estimate: float, low: float, high: float) -> float:
        """For `format`. A very wide interval must not round its estimate away."""
        width = high - low
        return width if self.is_fraction or not estimate or width < abs(estimate) else abs(estimate)

    def format_headings(self, level: float) -> list[str]:
        """Of the two columns that `cells` fills."""
        return [self.title, f"{format_level(level)} interval"]

    def format_columns(self, row: Mapping[str, Any]) -> list[str]:
        """A result's `estimate` or else its `error`, and its `low` to `high`."""
        figures = [row.get("estimate", row.get("error")), row["low"], row["high"]]
        if figures[0] is None or math.isnan(figures[0]):
            return ["-", "-"]
        numbers = [math.inf if x is None else x for x in figures]
        value, low, high = (self.format(x, self.width_of(*numbers)) for x in numbers)
        return [value, f"{low} to {high}"]
