"""Metrics that are functions of a few means over rows, so that sums are all that need be kept."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar, NamedTuple

import numpy as np

from .base import Metric, MetricInput, MetricOutput, Response
from .predictions import row_maxima

LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # for the log loss of any dtype, as scikit-learn has for float64
CLIPPING = (
    f"Some true classes were given no chance. The log loss is clipped, at a probability of {LEAST_PROBABILITY:.2g}."
)
_GAMMA_ROWS = 3.5


class Linearised(NamedTuple):
    value: np.ndarray
    gradient: list[np.ndarray | float]  # by the means of the first terms
    worse: np.ndarray
    better: np.ndarray


@dataclass(frozen=True)
class MetricOfMeans(Metric):
    varying: ClassVar[int] = 1  # the first terms, which are all that the value depends on

    @abstractmethod
    def terms(self, truth: np.ndarray, response: np.ndarray, centre: float) -> list[np.ndarray]:
        """Those whose means it needs. Numbers are measured from a `centre`, so that a large offset costs no digits."""

    @abstractmethod
    def linearised(self, means: np.ndarray) -> Linearised: ...

    def recentring(self, terms: int, by: float) -> np.ndarray:
        """The matrix that takes 1 and the terms to those from a centre that is lower `by` so much."""
        return np.eye(1 + terms)

    def measure(self, cases: MetricInput) -> MetricOutput:
        found = self.measure_as_losses(cases)
        return found._replace(influence=found.influence - cases.each(found.value))

    @np.errstate(divide="ignore", invalid="ignore")
    def measure_as_losses(self, cases: MetricInput) -> MetricOutput:
        terms = self.terms(cases.truth, cases.response, cases.truth[0] if len(cases.truth) else 0)
        means = np.array([cases.total(term) for term in terms]) / cases.total()
        value, gradient, worse, better = self.linearised(means)
        if self.varying == 1:  # the value is the mean of the first term
            return MetricOutput(value, terms[0], worse, better)
        losses = cases.each(value - sum(mean * slope for mean, slope in zip(means, gradient, strict=False)))
        for term, slope in zip(terms, gradient, strict=False):
            losses = losses + term * cases.each(np.asarray(slope))
        return MetricOutput(value, losses, worse, better)


@dataclass(frozen=True)
class MeanLoss(MetricOfMeans):
    loss: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def terms(self, truth: np.ndarray, response: np.ndarray, centre: float) -> list[np.ndarray]:
        losses = np.asarray(self.loss(truth, response), np.float64)
        return [losses, losses * losses] if self.family == "positive" else [losses]

    def linearised(self, means: np.ndarray) -> Linearised:
        worse = _typical_large(means[0], means[1]) if self.family == "positive" else self.bounds[1] - means[0]
        return Linearised(means[0], [1.0], worse, means[0] * (self.family != "positive"))


def _typical_large(mean: np.ndarray, mean_square: np.ndarray) -> np.ndarray:
    """The loss-weighted mean of a loss that has no largest value."""
    return mean_square / np.where(mean > 0, mean, np.inf)


def unbounded(name: str, title: str, reads: Response, loss: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> MeanLoss:
    return MeanLoss(name, title, reads, loss, bounds=(0.0, math.inf), added_rows=_GAMMA_ROWS)


def chances_of(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return probabilities.take(np.arange(0, probabilities.size, probabilities.shape[1]) + truth)


@dataclass(frozen=True)
class LogLoss(MetricOfMeans):
    CLIPPED: ClassVar[int] = 3  # the term that counts the rows whose probability was raised

    def terms(self, truth: np.ndarray, response: np.ndarray, centre: float) -> list[np.ndarray]:
        given = chances_of(truth, response)
        losses, if_wrong = (-np.log(np.clip(p, LEAST_PROBABILITY, 1)) for p in (given, 1 - row_maxima(response)))
        return [losses, losses * losses, if_wrong, given < LEAST_PROBABILITY]

    def linearised(self, means: np.ndarray) -> Linearised:
        """A model that has not yet been wrong has no large loss, but its confidence shows how large one would be."""
        worse = np.maximum(_typical_large(means[0], means[1]), means[2] / 2)
        return Linearised(means[0], [1.0], worse, 0 * worse)


@dataclass(frozen=True)
class Unexplained(MetricOfMeans):
    """1 - R squared: the mean squared error over the target's variance."""

    varying: ClassVar[int] = 3

    def terms(self, truth: np.ndarray, response: np.ndarray, centre: float) -> list[np.ndarray]:
        losses, centred = _squared_error(truth, response), truth - centre
        squared = centred * centred
        return [losses, centred, squared, squared * centred, squared * squared, losses * losses]

    def linearised(self, means: np.ndarray) -> Linearised:
        error, mean, square, cube, fourth, error_square = means
        variance = np.where(square - mean * mean > 1e-12 * square, square - mean * mean, np.nan)
        value = error / variance
        gradient = [1 / variance, 2 * mean * value / variance, -value / variance]
        kurtosis = (fourth - 4 * mean * cube + 6 * mean**2 * square - 3 * mean**4) / variance**2
        return Linearised(
            value, gradient, _typical_large(error, error_square) / variance, value * np.maximum(kurtosis, 1)
        )

    def recentring(self, terms: int, by: float) -> np.ndarray:
        matrix, places = np.eye(1 + terms), [0, 2, 3, 4, 5]  # of the powers of the target
        for power, lower in combinations(range(len(places))[::-1], 2):
            matrix[places[power], places[lower]] = math.comb(power, lower) * by ** (power - lower)
        return matrix


def _squared_error(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    gaps = predicted - truth
    return gaps * gaps


def _absolute_error(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.abs(predicted - truth)


def _brier(truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Of two classes it is halved, so that it is the squared error of either's probability."""
    gaps = probabilities - (truth[:, None] == np.arange(probabilities.shape[1]))
    return np.einsum("ij,ij->i", gaps, gaps) / (2 if probabilities.shape[1] == 2 else 1)


ERROR_RATE = MeanLoss("error", "Error", "class", np.not_equal, binary=True, is_fraction=True)
ACCURACY = replace(ERROR_RATE, name="accuracy", title="Accuracy", best=1.0, scale=-1.0, same_as="error")
SQUARED_ERROR = unbounded("mse", "Mean squared error", "number", _squared_error)
RMSE = replace(SQUARED_ERROR, name="rmse", title="RMSE", power=0.5, same_as="mse")
MAE = replace(unbounded("mae", "MAE", "number", _absolute_error), added_rows=2.5)
R2 = Unexplained(
    "r2",
    "R²",
    "number",
    bounds=(0.0, math.inf),
    best=1.0,
    scale=-1.0,
    added_rows=3.2,
    needs="a target that varies",
)
LOG_LOSS = LogLoss("log_loss", "Log loss", "probability", bounds=(0.0, math.inf), added_rows=1.25)
BRIER = MeanLoss("brier", "Brier score", "probability", _brier)

LOSSES = {"zero-one": ERROR_RATE, "squared": SQUARED_ERROR}  # as `loss` takes them, and as JSON gives them


def get_default_metric(response: Response) -> MeanLoss:
    """The one that `error` means."""
    return ERROR_RATE if response == "class" else SQUARED_ERROR


def get_loss_name(metric: Metric) -> str:
    return "squared" if metric.reads == "number" else "zero-one"
