"""What a learner hands to the metrics."""

from functools import reduce
from typing import Literal, NamedTuple, Self

import numpy as np

from .._errors import InputError

_ROUNDING = 0.01  # by which probabilities that were written with few digits may miss a sum of 1
_FEW_COLUMNS = 12
FULL_FIT = -1  # in place of a split: the model of all the rows, predicting those same rows


class Scores(NamedTuple):
    """A column for each class or, of two classes, one for the positive class alone."""

    values: np.ndarray
    form: Literal["probability", "decision", "log"]  # "log" is the logarithm of the probability, plus any constant

    def take(self, rows: np.ndarray | slice) -> Self:
        return self._replace(
            values=self.values[rows] if isinstance(rows, slice) or rows.dtype == bool else self.values.take(rows, 0)
        )

    def widened(self, places: np.ndarray, classes: int) -> Self:
        """With its columns at these `places` among so many, and no chance for the classes that it lacks."""
        if np.array_equal(places, np.arange(classes)):
            return self
        values = np.full((len(self.values), classes), 0.0 if self.form == "probability" else -np.inf)
        values[:, places] = self.values
        return self._replace(values=values)

    def probabilities(self, positive: int) -> np.ndarray:
        values = self.values
        if self.form == "log":
            odds = np.exp(values - row_maxima(values)[:, None])
            return np.divide(odds, (odds @ np.ones(odds.shape[1]))[:, None], out=odds)
        return values if values.shape[1] > 1 else np.hstack([1 - values, values][:: 1 if positive else -1])

    def ranks(self, positive: int) -> np.ndarray:
        """What orders the rows for each class or, of two, for the positive one. Log odds do not round to 0 or 1."""
        values, columns = self.values, self.values.shape[1]
        if self.form != "log":
            return values[:, positive : positive + 1] if columns == 2 else values
        if columns == 2:
            return (values[:, positive] - values[:, 1 - positive])[:, None]
        return _log_odds(np.array(values.T, order="C")).T


@np.errstate(divide="ignore", invalid="ignore")
def _log_odds(scores: np.ndarray) -> np.ndarray:
    """Of each class against all the others, from `scores` by class and row, which it overwrites."""
    scores -= scores.max(0)
    is_best = scores == 0
    ties, others = is_best.sum(0) - 1, np.where(is_best, -np.inf, scores)
    runner_up = np.where(ties > 0, 0, np.maximum(others.max(0), -np.finfo(float).max))
    odds = np.exp(np.subtract(others, runner_up, out=others), out=others)  # over the runner-up's, so none underflows
    rest = odds.sum(0) + ties
    scores -= np.log1p(np.multiply(np.subtract(rest, odds, out=odds), np.exp(runner_up), out=odds), out=odds)
    return np.where(is_best, -runner_up - np.log(rest), scores)


def row_maxima(values: np.ndarray) -> np.ndarray:
    """NumPy's own reduction is slow along short rows."""
    return reduce(np.maximum, values.T) if values.shape[1] <= _FEW_COLUMNS else values.max(1)


def check_probabilities(values: np.ndarray, whose: str) -> None:
    if values.size and not -1e-6 <= values.min() <= values.max() <= 1 + 1e-6:
        found = values.min() if values.min() < 0 else values.max()
        raise InputError(f"{whose} holds {found:g}, which is no probability; give probabilities, or use roc_auc.")
    if values.shape[1] > 1 and (off := np.abs(values @ np.ones(values.shape[1]) - 1) > _ROUNDING).any():
        raise InputError(
            f"{whose} has a row that sums to {values[off][0].sum():.4g}; a row's probabilities must sum to 1."
        )


class PredictionBatch(NamedTuple):
    """One batch of a model's answers. Every array has an item for each row."""

    y_true: np.ndarray
    y_pred: np.ndarray
    split_index: int | np.ndarray = 0  # its slot in the design; a batch has outer splits or inner ones, never both
    rows: np.ndarray | None = None  # where each row's loss is summed, for an accumulator that keeps rows apart
    counts: np.ndarray | None = None  # of the rows that each stands for
    train_size: int = 0  # of all the batch's splits together
    is_probe: bool = False  # whether the split's model was trained on these rows
    scores: Scores | None = None

    def take(self, chosen: np.ndarray | slice) -> Self:
        split = self.split_index[chosen] if isinstance(self.split_index, np.ndarray) else self.split_index
        rows, scores = None if self.rows is None else self.rows[chosen], self.scores and self.scores.take(chosen)
        return self._replace(
            y_true=self.y_true[chosen], y_pred=self.y_pred[chosen], split_index=split, rows=rows, scores=scores
        )


def concatenate_predictions(batches: list[PredictionBatch]) -> PredictionBatch:
    """With a split for each row."""
    first = batches[0]
    splits = [
        b.split_index if isinstance(b.split_index, np.ndarray) else np.full(len(b.y_true), b.split_index)
        for b in batches
    ]
    if len(batches) == 1:
        return first._replace(split_index=splits[0])
    truth, response, rows = (
        np.concatenate([getattr(b, name) for b in batches]) for name in ("y_true", "y_pred", "rows")
    )
    scores = first.scores and first.scores._replace(
        values=np.concatenate([b.scores.values for b in batches if b.scores])
    )
    return PredictionBatch(truth, response, np.concatenate(splits), rows, scores=scores)
