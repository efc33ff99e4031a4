"""One model, table and metric, for the calls that evaluate them many times over."""

from dataclasses import dataclass, replace
from typing import Any, Self

from .._data.dataset import Roles
from .._learners.base import Learner
from .._learners.task import LearningTask
from .._metrics.base import Metric
from .._metrics.catalogue import MetricRequest
from .._metrics.loss_statistics import LossStatistics
from .._metrics.pointwise import get_default_metric
from .._models import make_learner, resolve_learner
from .._resampling.splits import Splits
from .._runtime.seeds import Rng
from .call import EvaluationArguments


@dataclass(frozen=True, eq=False)
class OneMetric:
    learner: Learner
    task: LearningTask
    metric: Metric

    @classmethod
    def of(
        cls,
        X: Any,
        roles: Roles,
        model: Any,
        cv: Any,
        metric: Any,
        positive: Any,
        duplicates: Any,
        guess: bool,
        rng: Rng,
        n_jobs: int | None,
    ) -> Self:
        """For a regressor, "error" is the squared error."""
        wanted = MetricRequest.from_arguments(metric, positive, "metric")
        learner = make_learner(model, wanted.is_regression)
        if wanted.specs in ((), ("error",)):
            wanted = wanted._replace(specs=(get_default_metric(learner.response).name,))
        task = EvaluationArguments.from_arguments(
            X, roles, [learner], wanted, cv, None, duplicates, guess, rng, n_jobs
        ).make_task(cv)
        (measured,) = wanted.bind(learner.response, task.classes, task.positive, task.weights is not None)
        return cls(learner, task, measured)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.task.describe().warnings)

    def for_many(self, splits: int) -> Self:
        """Ready for so many splits in all."""
        return replace(self, learner=resolve_learner(self.learner, self.task, splits))

    def tally(self, splits: Splits) -> LossStatistics:
        outcome = self.learner.resample(self.task, splits)
        return (
            outcome.measurements[self.metric.key].loss_statistics if outcome.measurements else outcome.loss_statistics
        )
