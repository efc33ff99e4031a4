"""The arguments that `evaluate`, `compare`, `learning_curve` and `permutation_test` share, checked once."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, Self

from .._data.dataset import AnyDataset, Roles
from .._data.inputs import open_training
from .._data.schema import Kinds
from .._leakage.options import LeakageOptions, apply_leakage_options
from .._learners.base import Learner
from .._learners.task import LearningTask
from .._metrics.catalogue import MetricRequest
from .._metrics.pointwise import MeanLoss, get_default_metric
from .._runtime.parallel import check_n_jobs
from .._runtime.seeds import Rng, resolve_seed


class EvaluationArguments(NamedTuple):
    source: AnyDataset  # the rows to resample, or to train on for a test set
    roles: Roles
    metric_request: MetricRequest
    primary_metric: MeanLoss
    leakage_options: LeakageOptions
    seed: int
    n_jobs: int | None

    @classmethod
    def from_arguments(
        cls,
        X: Any,
        roles: Roles,
        learners: Collection[Learner],
        wanted: MetricRequest,
        cv: Any,
        test: Any,
        duplicates: str | None,
        guess: bool,
        rng: Rng,
        n_jobs: int | None,
    ) -> Self:
        response, seed, n_jobs = next(iter(learners)).response, resolve_seed(rng), check_n_jobs(n_jobs)
        safeguards = LeakageOptions.from_arguments(guess, duplicates, X, learners)
        wanted.check(response)
        source = open_training(X, roles, get_shared_kinds(learners), cv, test, guess)
        return cls(source, roles, wanted, get_default_metric(response), safeguards, seed, n_jobs)

    def make_task(self, cv: Any) -> LearningTask:
        """The rows in memory, ready to be split by `cv`."""
        task = LearningTask.from_data(self.source.load(), self.primary_metric, self.seed, self.n_jobs)
        return apply_leakage_options(task, cv, self.leakage_options).with_metrics(self.metric_request)


def get_shared_kinds(learners: Iterable[Learner]) -> Kinds:
    """A file is read once, so a model's `kinds` can guide the reading only if every model has the same."""
    first, *rest = (learner.kinds for learner in learners)
    return first if all(kinds == first for kinds in rest) else None
