"""`Scenario`: an experiment at one sample size, with the splitter that each interval method uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._errors import InputError
from .._inference.methods import DEFAULT_METHOD, get_formula_version, get_required_scheme, is_method_supported
from .._inference.tested import IntervalFunction
from .._metrics.design import Design, Scheme
from .._resampling.splitters import HoldOut, NestedCV, PairedSubsampling, Splitter, TimeSplit, resolve_splitter
from .experiment import Experiment, InvalidSampleError

IntervalMethod = str | IntervalFunction  # the name of a built-in method, or a user's function

# For methods that do not support the study's `cv`. Any other scheme gets the default splitter, which is k-fold.
_FALLBACK_SPLITTERS: dict[Scheme, Splitter] = {
    "holdout": HoldOut(),
    "nested": NestedCV(),
    "paired": PairedSubsampling(),
    "time": TimeSplit(),
}
_MAX_SPLIT_ATTEMPTS = 20  # samples on which an external splitter is tried
_INTERVAL_FUNCTION_NANOSECONDS = 50_000


class SplitterRun(NamedTuple):
    """A splitter that runs once per trial, and the methods that compute an interval from its loss statistics."""

    cv: Any
    design: Design
    description: str
    methods: dict[int, IntervalMethod]  # by index among the study's methods


class Scenario(NamedTuple):
    experiment: Experiment
    n: int
    runs: list[SplitterRun]  # `main_run`, then those of the fallback splitters
    method_count: int
    level: float
    is_compiled: bool  # whether the experiment's `trial_runner` runs the trials
    warnings: list[str]

    @property
    def main_run(self) -> SplitterRun:
        """The run of the study's `cv`. It exists even if no method uses it."""
        return self.runs[0]

    @property
    def interval_function_count(self) -> int:
        return sum(callable(method) for method in self.main_run.methods.values())

    @property
    def trial_nanoseconds(self) -> float:
        """The estimated duration of one trial. It is at least 1, even if no method can run."""
        function_nanoseconds = _INTERVAL_FUNCTION_NANOSECONDS * self.interval_function_count
        resampling_nanoseconds = sum(
            self.experiment.estimate_trial_nanoseconds(run.design, self.is_compiled) for run in self.runs if run.methods
        )
        return 1 + function_nanoseconds + resampling_nanoseconds

    @property
    def holds_gil(self) -> bool:
        return not self.is_compiled or self.interval_function_count > 0

    @property
    def formula_versions(self) -> np.ndarray:
        """Each method's formula version, int (method_count,). It is 1 for a function or a method that cannot run."""
        experiment = self.experiment
        versions = np.ones(self.method_count, int)
        for run in self.runs:
            for method_index, method in run.methods.items():
                if isinstance(method, str):
                    versions[method_index] = get_formula_version(
                        method, run.design.scheme, experiment.metric, experiment.has_groups
                    )
        return versions


def make_splitter_run(experiment: Experiment, cv: Any, n: int) -> SplitterRun:
    """Make a run with no methods. Raise `InputError` if `cv` cannot split samples of size `n`."""
    splitter = resolve_splitter(cv, n)
    if splitter is not None:
        has_classes = experiment.population_task.classes is not None
        design = splitter._make_design(n, "groups" if experiment.has_groups else "rows")
        description = splitter._describe_splits(has_classes, "groups" if experiment.has_groups else None)
        return SplitterRun(splitter, design, description, methods={})

    # The design of an external splitter is inferred from its splits of the first sample that it accepts.
    for trial in range(_MAX_SPLIT_ATTEMPTS):
        try:
            task, _ = experiment.draw_task(n, trial)
            splits = experiment.make_splits(task, cv, n, trial)
            return SplitterRun(cv, splits.design, splits.description, methods={})
        except InvalidSampleError as error:
            reason = error.reason.rstrip(".")
    raise InputError(f"{reason}. Use a larger `n` than {n:,}, or another `cv`.")


def make_scenario(experiment: Experiment, n: int, cv: Any, methods: Sequence[IntervalMethod], level: float) -> Scenario:
    """Assign each method to `cv` or, if it does not support `cv`, to the fallback splitter of its required scheme.

    If `n` is too small for that splitter, the method is in no run, so all its trials fail, and a warning says why.
    """
    main_run = make_splitter_run(experiment, cv, n)
    fallback_runs: dict[Scheme, SplitterRun] = {}
    warnings = []
    for method_index, method in enumerate(methods):
        if (
            callable(method)
            or method == DEFAULT_METHOD
            or is_method_supported(method, main_run.design.scheme, experiment.metric)
        ):
            main_run.methods[method_index] = method
            continue
        scheme = get_required_scheme(method)
        if scheme not in fallback_runs:
            try:
                fallback_runs[scheme] = make_splitter_run(experiment, _FALLBACK_SPLITTERS.get(scheme), n)
            except InputError as error:
                cause, _, _remedy = str(error).partition(";")
                warnings.append(f"Every {method} trial at n = {n:,} failed. {cause}.")
                continue
        fallback_runs[scheme].methods[method_index] = method

    runs = [main_run, *fallback_runs.values()]
    is_compiled = experiment.trial_runner is not None and all(
        isinstance(run.cv, Splitter) and not run.design.is_time_ordered for run in runs
    )
    return Scenario(experiment, n, runs, len(methods), level, is_compiled, warnings)
