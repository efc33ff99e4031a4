"""`permutation_test`: whether a model does better than it would on a target that the features say nothing about."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._data.dataset import Roles
from .._errors import InputError, check_count
from .._formatting import as_read_only, format_warnings
from .._inference.estimates import compute_estimate
from .._inference.methods import describe_undefined_metric
from .._metrics.base import Metric
from .._resampling.permutations import PermutationScheme
from .._resampling.splits import RandomSplits, Splits
from .._resampling.splitters import KFold
from .._results.document import Document
from .._results.report import ReportBlock
from .._runtime.parallel import map_in_processes_if_slow, map_on_threads, split_range
from .._runtime.progress import Progress
from .._runtime.seeds import SAMPLE_SPLIT_STREAM, SAMPLE_STREAM, Rng, make_stream_key, resolve_seed
from .one_metric import OneMetric

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PERMUTATIONS = 10_000_000
_CHUNK_NANOSECONDS = 5_000_000
_ROUNDING = 1e-12  # figures that agree this closely are tied


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Document):
    """A model's `estimate` of a `metric`, beside the `null` figures that it got on shuffled targets.

    `p_value` is the share of all those, its own among them, that are at least as good as the estimate.
    """

    metric: str
    estimate: float
    p_value: float
    null: np.ndarray
    seed: int
    warnings: tuple[str, ...]
    _metric: Metric
    _procedure: tuple[str, ...]

    _TITLE, _TABLES = "Permutation test", ("_null_rows",)

    @property
    def _null_rows(self) -> list[dict[str, float]]:
        return [{self.metric: value} for value in self.null.tolist()]

    def _describe_method(self) -> str:
        figure = f"{self._metric.title} was {self._metric.format(self.estimate)}"
        return f"We ran a permutation test on {'. '.join(self._procedure)} {figure}, p = {self.p_value:.3g}."

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the estimate beside a histogram of the null figures."""
        from .._plots.curves import plot_null_distribution

        return plot_null_distribution(self.null, self.estimate, self.p_value, self._metric, ax)

    def _build_report(self) -> list[ReportBlock]:
        low, middle, high = map(self._metric.format, np.nanquantile(self.null, [0.025, 0.5, 0.975]))
        figures = [
            f"{self._metric.title}: {self._metric.format(self.estimate)}",
            f"On shuffled targets: {middle}, and 95% of them from {low} to {high}",
            f"p = {self.p_value:.3g}, the chance of doing so well if the features say nothing about the target.",
        ]
        return [list(self._procedure), format_warnings(self.warnings), figures]


def permutation_test(
    X: Any,
    y: Any = None,
    model: Any = None,
    cv: Any = None,
    metric: Any = "error",
    permutations: int = 999,
    *,
    positive: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    duplicates: Literal["group", "ignore"] | None = None,
    guess: bool = True,
    rng: Rng = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> PermutationTest:
    """Test whether a model has learnt anything, by evaluating it again on shuffled targets.

    Parameters
    ----------
    cv
        As for `evaluate`, but the default is one 10-fold.
    metric
        One metric. For a regressor, "error" is the squared error.
    permutations
        How many shuffled targets. The p-value cannot be under 1 / (permutations + 1).
    X, y, model, positive, sample_weight, groups, time, duplicates, guess, rng, n_jobs, progress
        As for `evaluate`. A shuffled target keeps the likeness within groups, or between neighbours in time.
    """
    permutations = check_count("permutations", permutations, maximum=_MOST_PERMUTATIONS)
    roles = Roles(y, groups, sample_weight, time)
    job = OneMetric.of(X, roles, model, cv, metric, positive, duplicates, guess, rng, n_jobs)
    task, measured = job.task, job.metric
    if cv is None and task.data.time is None:
        cv = KFold(max(2, min(KFold.k, task.data.group_count or len(task.y_true))), repeats=1)
    cv = list(cv) if isinstance(cv, Iterator) else cv  # each permutation reads the splits again
    splits = task.make_splits(cv)
    job = job.for_many(permutations * splits.design.split_count)
    if np.isnan(observed := _loss(job, splits)):
        raise InputError(f"{describe_undefined_metric(measured)} Choose another `metric`.")

    shuffling = PermutationScheme.from_structure(
        task.y_true, task.data.group_codes, task.data.time, splits.design.is_time_ordered
    )
    found = []
    with Progress("Shuffling", permutations, progress) as bar:
        for losses in _null_losses(job, cv, splits, shuffling, permutations):
            found.append(losses)
            bar.advance(len(losses))
    null = np.concatenate(found)
    as_good = null <= observed * (1 + _ROUNDING * np.sign(observed))
    p_value = (1 + np.sum(as_good)) / (1 + np.sum(~np.isnan(null)))
    procedure = (
        f"{len(task.y_true):,} rows, with {job.learner.name}, by {splits.description}, seed {task.seed}",
        f"The target was {shuffling.description}{'' if shuffling.is_unrestricted else ','} {permutations:,} times.",
    )
    warnings = (*job.warnings, *splits.warnings)
    figures = (
        float(measured.to_reported_scale(observed)),
        float(p_value),
        as_read_only(measured.to_reported_scale(null)),
    )
    return PermutationTest(measured.name, *figures, task.seed, warnings, measured, procedure)


@np.errstate(divide="ignore", invalid="ignore")
def _loss(job: OneMetric, splits: Splits) -> float:
    return float(compute_estimate(job.tally(splits)))


def _null_losses(
    job: OneMetric, cv: Any, splits: Splits, shuffling: PermutationScheme, count: int
) -> Iterator[np.ndarray]:
    """Each permutation draws its own splits, as the real target did."""
    task, is_plain = job.task, isinstance(splits, RandomSplits) and shuffling.is_unrestricted
    if not (runner := job.learner.make_trial_runner(task, np.empty(0), count) if is_plain else None):
        work = partial(_shuffled_loss, job, cv, shuffling)
        return map_in_processes_if_slow(work, range(count), count, task.n_jobs)
    keys = make_stream_key(task.seed, SAMPLE_STREAM), make_stream_key(task.seed, SAMPLE_SPLIT_STREAM)

    @np.errstate(divide="ignore", invalid="ignore")
    def run(trials: range) -> np.ndarray:
        return compute_estimate(
            runner.run(splits.design, splits.is_stratified, keys, trials, False, permute_labels=True)[0]
        )

    runner.run(
        splits.design, splits.is_stratified, keys, range(1), False
    )  # compiles here, where Ctrl-C can interrupt it
    chunk = max(1, int(_CHUNK_NANOSECONDS / runner.estimate_nanoseconds(splits.design)))
    return map_on_threads(run, split_range(count, chunk), task.n_jobs)


def _shuffled_loss(job: OneMetric, cv: Any, shuffling: PermutationScheme, number: int) -> np.ndarray:
    generator = np.random.default_rng(make_stream_key(job.task.seed, SAMPLE_STREAM, number))
    task = replace(
        job.task, y_true=job.task.y_true[shuffling.draw_source_rows(generator)], seed=resolve_seed(generator), n_jobs=1
    )
    return np.array([_loss(replace(job, task=task), task.make_splits(cv))])
