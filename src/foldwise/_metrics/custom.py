"""Metrics that users define: `Cost` and `Loss`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np

from .._data.columns import to_string_form, to_string_forms
from .._data.labels import LabelIndex
from .._errors import InputError, check_choice, format_list
from .base import Reads, Response
from .pointwise import MeanLoss, unbounded

_READS: dict[str, Reads] = {"predict_proba": "probability", "decision_function": "rank"}


@dataclass(frozen=True)
class Cost:
    """The mean cost of a row, as a metric. `costs` maps (true class, predicted class) to a number; other pairs cost 0.

    >>> Cost({("bad", "good"): 5, ("good", "bad"): 1}).name
    'cost'
    """

    costs: Mapping[tuple[Any, Any], float]
    name: str = "cost"

    def __post_init__(self) -> None:
        items = list(self.costs.items()) if isinstance(self.costs, Mapping) else []
        if not items or not all(
            isinstance(pair, tuple) and len(pair) == 2 and isinstance(cost, Real) and math.isfinite(cost)
            for pair, cost in items
        ):
            raise InputError(
                "Cost takes a dict from (true, predicted) to a finite number, such as {('bad', 'good'): 5}."
            )
        if not any(cost for _, cost in items):
            raise InputError("Every cost is 0; give some pair of classes another.")
        object.__setattr__(self, "costs", {pair: float(cost) for pair, cost in items})

    def __hash__(self) -> int:
        return hash(self.name)

    def _metric(self, response: Response, classes: np.ndarray | None, positive: int) -> MeanLoss:
        if classes is None:
            raise InputError("A Cost is for classes; for numbers, give a Loss.")
        named = [to_string_form(label) for pair in self.costs for label in pair]
        places = LabelIndex(to_string_forms(classes)).find(named)
        if (places < 0).all() or ((places < 0).any() and len(classes) > 1):
            unknown = dict.fromkeys(np.array(named, object)[places < 0])
            raise InputError(
                f"The costs name {format_list(unknown)}, but the classes are {format_list(classes, 10)}; use those."
            )
        least, most = min(0, *self.costs.values()), max(0, *self.costs.values())
        matrix = np.zeros((len(classes) + 1,) * 2)  # the last is for a class that the rows lack
        matrix[places[::2], places[1::2]] = list(self.costs.values())
        if classes[-1] is None:  # no answer costs as much as the worst one
            matrix[:, -2] = matrix.max(1)
        title = "Cost" if self.name == "cost" else self.name
        loss = partial(_looked_up, matrix - least)
        return MeanLoss(self.name, title, "class", loss, bounds=(0.0, most - least), best=least, is_lopsided=True)


def _looked_up(matrix: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return matrix[truth, predicted]


@dataclass(frozen=True)
class Loss:
    """The mean of your own loss, as a metric. Lower is better.

    Parameters
    ----------
    function
        `function(truth, predicted)` takes two arrays and gives each row's loss.
    name
        What results call it.
    bounds
        The least and the most that a row's loss can be. Intervals rely on them.
    response
        What the function gets as `predicted`: "predict" for labels or numbers, or "predict_proba" or
        "decision_function" for scores. Those are the positive class's if there are two, and otherwise a column a class.
    """

    function: Callable[[np.ndarray, np.ndarray], Any]
    name: str
    bounds: tuple[float, float] = (0.0, math.inf)
    response: Literal["predict", "predict_proba", "decision_function"] = "predict"

    def __post_init__(self) -> None:
        if not callable(self.function) or not isinstance(self.name, str) or not self.name:
            raise InputError("Loss takes a function of (truth, predicted), and then a name.")
        check_choice("response", self.response, ("predict", *_READS))
        bounds = tuple(self.bounds) if isinstance(self.bounds, tuple | list) else ()
        if len(bounds) != 2 or not all(isinstance(bound, Real) for bound in bounds) or not bounds[0] < bounds[1]:
            raise InputError(f"`bounds` must be the least loss and then the most, such as (0, 1), not {self.bounds!r}.")
        object.__setattr__(self, "bounds", tuple(map(float, bounds)))

    def _metric(self, response: Response, classes: np.ndarray | None, positive: int) -> MeanLoss:
        least, most = self.bounds
        best = least if math.isfinite(least) else 0.0
        metric = unbounded(self.name, self.name, response, partial(self._losses, classes, positive, best))
        if math.isfinite(most - least):
            metric = MeanLoss(self.name, self.name, response, metric.loss, is_lopsided=True)
        return replace(metric, reads=_READS.get(self.response, response), bounds=(least - best, most - best), best=best)

    def _losses(
        self, classes: np.ndarray | None, positive: int, best: float, truth: np.ndarray, response: np.ndarray
    ) -> np.ndarray:
        if classes is None:
            truth, response = truth.copy(), response.copy()  # the function may write to them
        elif self.response == "predict":
            truth, response = classes[truth], classes[response]
        else:
            columns = response.shape[1]
            truth, response = (
                classes[truth],
                (response if columns > 2 else response[:, positive * (columns - 1)]).copy(),
            )
        losses = np.asarray(self.function(truth, response), np.float64)
        if losses.shape != truth.shape:
            raise InputError(
                f"The loss {self.name!r} gave shape {losses.shape} for {len(truth):,} rows; "
                "it must give each row's loss."
            )
        if (outside := ~(np.isfinite(losses) & (losses >= self.bounds[0]) & (losses <= self.bounds[1]))).any():
            raise InputError(
                f"The loss {self.name!r} gave {losses[outside][0]:g}, which is no finite number within its bounds "
                f"{self.bounds}; mend the function, or give the true `bounds`."
            )
        return losses - best
