"""The base of learners that give a scikit-learn estimator's predictions without refitting it."""

from abc import abstractmethod
from typing import NamedTuple

from .._metrics.predictions import PredictionBatch
from .._resampling.splits import Splits
from .base import Learner, ResamplingResult
from .refit import RefitLearner
from .task import LearningTask


class Delegate(NamedTuple):
    """A learner and the task to give it, which together reproduce an estimator's predictions on the original task."""

    learner: Learner
    task: LearningTask


class ShortcutLearner(RefitLearner):
    """Resamples each task with a faster equivalent of `estimator`, or by refitting if that task has none.

    `resolve_learner` creates one after it has verified the equivalent on one task.
    """

    def __init__(self, refit_learner: Learner) -> None:
        super().__init__(refit_learner.estimator, refit_learner.name, refit_learner.response)
        self.refit_learner = refit_learner
        self._prepared: tuple[LearningTask, Delegate] | None = None

    @abstractmethod
    def make_delegate(self, task: LearningTask) -> Delegate | None:
        """Return the faster equivalent for `task`, or None if its data needs the estimator itself."""

    def cache_delegate(self, task: LearningTask, delegate: Delegate) -> None:
        """Keep the delegate that was built to verify the shortcut, until the first call on the same `task`."""
        self._prepared = task, delegate

    def get_delegate(self, task: LearningTask) -> Delegate:
        prepared = self._prepared
        if prepared is not None and prepared[0] is task:
            self._prepared = None  # it may hold a copy of the features, which a result must not keep alive
            return prepared[1]
        return self.make_delegate(task) or Delegate(self.refit_learner, task)

    def resample(self, task: LearningTask, splits: Splits, progress: bool | None = False) -> ResamplingResult:
        delegate = self.get_delegate(task)
        return delegate.learner.resample(delegate.task, splits, progress)

    def predict_first_repeat(self, task: LearningTask, splits: Splits) -> PredictionBatch:
        delegate = self.get_delegate(task)
        return delegate.learner.predict_first_repeat(delegate.task, splits)
