"""Resampling naive Bayes with row weights.

Sums of weights do not subtract exactly, so the fused loop does not apply. Each split's statistics are instead summed
from its training rows, but the features are converted to blocks only once.
"""

from dataclasses import dataclass

import numpy as np

from .._data.dataset import Dataset
from .._data.encoding import EncodedFeatures
from .._learners.base import Learner, Predictor
from .._learners.task import LearningTask
from .._metrics.predictions import FULL_FIT, Scores
from . import kernels
from .fitting import compute_statistics
from .kinds.base import Tile
from .model import BayesModel
from .settings import BayesSettings
from .spec import ModelSpec, PerKind


class WeightedBayesLearner(Learner):
    """A learner for one task only: the one whose features are `encoded`, and have been converted to `blocks`."""

    validates_input = True

    def __init__(
        self, name: str, settings: BayesSettings, spec: ModelSpec, encoded: EncodedFeatures, blocks: PerKind
    ) -> None:
        self.name = name
        self._settings = settings
        self._spec = spec
        self._encoded = encoded
        self._blocks = blocks

    def fit(self, task: LearningTask, rows: np.ndarray | None = None, split_index: int = FULL_FIT) -> Predictor:
        assert task.classes is not None
        assert task.weights is not None
        weights = task.weights
        if rows is not None:  # other rows get weight 0, and a row that repeats gets a multiple of its weight
            weights = weights * np.bincount(rows, minlength=len(task.y_true))
        statistics = compute_statistics(self._spec, self._encoded, task.y_true, weights, n_jobs=1, blocks=self._blocks)
        return _BlockPredictor(BayesModel(self._spec, task.classes, statistics, self._settings), self._blocks)


@dataclass(eq=False)
class _BlockPredictor(Predictor):
    """Predicts rows of `blocks`. The `data` that its methods receive must be the source of those blocks."""

    model: BayesModel
    blocks: PerKind

    def predict(self, data: Dataset, rows: np.ndarray | None = None) -> np.ndarray:
        spec = self.model.spec
        rows = _to_kernel_rows(rows, len(data))
        predicted = np.empty(len(rows), np.intp)
        tile = Tile.allocate(spec.class_count)
        spec.call_kernel(kernels.predict_classes, self.blocks, rows, self.model.parameters, tile, predicted)
        return predicted

    def predict_scores(self, data: Dataset, rows: np.ndarray | None = None, prefer_decision: bool = False) -> Scores:
        spec = self.model.spec
        rows = _to_kernel_rows(rows, len(data))
        scores = np.empty((len(rows), spec.class_count))
        tile = Tile.allocate(spec.class_count)
        spec.call_kernel(kernels.predict_scores, self.blocks, rows, self.model.parameters, tile, kernels.JOINT, scores)
        return Scores(scores, "log")


def _to_kernel_rows(rows: np.ndarray | None, row_count: int) -> np.ndarray:
    """Return `rows`, or all rows for None, as uint32."""
    return np.arange(row_count, dtype=np.uint32) if rows is None else rows.astype(np.uint32)
