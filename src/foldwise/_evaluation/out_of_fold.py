"""The predictions of an evaluation's first repetition."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._data.columns import sort_order
from .._errors import InputError
from .._inference.curves import Scored
from .._metrics.loss_statistics import LossStatistics
from .._metrics.predictions import PredictionBatch, Scores
from .._metrics.tables import CaseTable


class OutOfFold(NamedTuple):
    """Each array has an item for each prediction, whose `rows` are places in the table as it was given."""

    predictions: PredictionBatch
    classes: np.ndarray | None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    def columns(self) -> dict[str, Any]:
        batch, classes = self.predictions, self.classes
        batch = batch.take(np.asarray(batch.rows).argsort(kind="stable"))
        truth, predicted, scores = batch.y_true, batch.y_pred, None
        if classes is not None:
            truth, predicted = classes[truth], classes[predicted]
            if batch.scores is not None:
                scores = _public_scores(batch.scores)[:, sort_order(classes)]
        return {"row": batch.rows, "split": batch.split_index, "truth": truth, "predicted": predicted, "scores": scores}

    def scored(self, positive: int, tally: LossStatistics) -> Scored:
        if (scores := self.predictions.scores) is None or self.classes is None:
            raise InputError(
                "That needs a classifier with predict_proba or decision_function; `plot()` shows any model."
            )
        column = _public_scores(scores, positive)[:, positive]
        table = CaseTable.of(np.arange(len(column)), self.predictions.y_true, [column], weights=self.weights)
        more: dict[str, Any] = {"like": tally if tally.targets_full_model else None}
        if self.groups is None:
            more |= {"groups": tally.groups, "design_effect": tally.design_effect}
        return Scored(table, self.classes, positive, self.groups, more, scores.form != "decision")


def _public_scores(scores: Scores, positive: int = 1) -> np.ndarray:
    return scores.values if scores.form == "decision" else scores.probabilities(positive)


class Replay:
    """Gives the first repetition, running it again on first use if it was not kept, as few callers ask for it."""

    def __init__(self, source: OutOfFold | Callable[[], OutOfFold], errors: float = 0, is_small: bool = True) -> None:
        """`errors` are the wrong answers that it had the first time. It `is_small` unless the rows were streamed."""
        self._source: OutOfFold | Callable[[], OutOfFold] | None = source
        self._errors, self._is_small = errors, is_small

    def __call__(self) -> OutOfFold:
        if self._source is None:
            raise InputError("This copy of the result has no predictions; evaluate again.")
        if not isinstance(self._source, OutOfFold):
            found = self._source()
            truth, response = found.predictions.y_true, found.predictions.y_pred
            if found.classes is not None and np.count_nonzero(truth != response) != self._errors:
                raise InputError(
                    "The data has changed since it was evaluated, or the model's fits do not repeat. "
                    "Evaluate again with `metrics=['roc_auc']`, which keeps the predictions."
                )
            self._source = found
        return self._source

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the predictions if they are few, and never the user's table and model."""
        with suppress(Exception):
            if self._is_small:
                self()
        return vars(self) | ({} if isinstance(self._source, OutOfFold) else {"_source": None})
