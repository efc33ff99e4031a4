"""`coverage`: check the arguments, set up the scenarios, and run their trials."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple

from .._data.limits import MAX_INTERVALS, MAX_SAMPLE_ROWS, MAX_TRIALS
from .._errors import InputError, check_count, check_fraction, check_signature, format_list
from .._inference.methods import DEFAULT_METHOD, check_method, get_default_method, is_method_supported
from .._inference.tested import get_function_name
from .._metrics.catalogue import MetricRequest
from .._models import make_learner
from .._runtime.atomic import PathLike
from .._runtime.checkpoint import Checkpoint
from .._runtime.jobs import check_executor
from .._runtime.parallel import check_n_jobs
from .._runtime.seeds import Rng, resolve_seed
from .checkpoint_format import SETUP_KEY, StudySetup, encode_setup
from .checkpointing import AbsentSettings, make_study_settings, verify_stored_trials
from .experiment import Experiment
from .population import Population
from .result import Study
from .sampling_mode import choose_default_sizes, should_use_replacement
from .scenarios import IntervalMethod, Scenario, make_scenario, make_splitter_run
from .trial_store import TrialStore

# The common methods that are studied beside the default one if `methods` is None.
_PRIMARY_METRIC_BASELINES = ("wald", "wilson", "fold-t", "corrected-t")
_OTHER_METRIC_BASELINES = ("clt", "corrected-t")
# The number of splits for which a learner's shortcut is chosen. It is fixed so that `trials` cannot change a result.
_NOMINAL_SPLIT_COUNT = 50


def coverage(
    population: Population | Mapping[str, Population],
    n: int | Iterable[int] | None = None,
    *,
    model: Any = None,
    cv: Any = None,
    metric: Any = None,
    positive: Any = None,
    methods: IntervalMethod | Iterable[IntervalMethod] | Mapping[str, IntervalMethod] | None = None,
    level: float = 0.95,
    trials: int = 2000,
    executor: Executor | None = None,
    checkpoint: PathLike | None = None,
    rng: Rng = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
) -> Study:
    """Draw many samples, compute intervals on each, and count how often they contain the true error.

    Every method is computed on the same samples. A result row depends only on the seed and on its own population,
    sample size and method.

    Parameters
    ----------
    population
        A `Population`, or a dict that maps names to populations.
    n
        One or several sample sizes, in rows, or in groups if the population has groups. The default is 50 and 200,
        reduced if the table is too small for those.
    model, cv
        As for `evaluate`. Naive Bayes on dense columns runs whole trials in compiled code.
    metric, positive
        The metric whose intervals are studied instead of the error's, given as one item of `evaluate`'s `metrics`,
        and its positive class.
    methods
        Names of interval methods, where "default" is the splitter's default method. A method that does not support
        `cv` uses the splitter that it requires. A custom method is a `function(evaluation, level)` that receives each
        sample's `Evaluation` and returns `low, high`. The keys of a dict label the result rows. If omitted, the
        methods are "default" and those of wald, wilson, fold-t and corrected-t that support the splitter; for another
        metric, those of clt and corrected-t.
    level
        The confidence level of the intervals.
    trials
        The number of samples for each population and size. 2,000 trials measure a coverage near 95% to within one
        percentage point.
    executor
        Any `concurrent.futures.Executor`, such as Dask's `client.get_executor()`, to use instead of `n_jobs`.
    checkpoint
        A directory that stores finished trials. The same call resumes from it, with any number of `trials`.
    rng, n_jobs, progress
        As for `evaluate`. With `rng=None`, a resumed study uses its checkpoint's seed.
    """
    metric_request = MetricRequest.from_arguments(metric, positive, "metric")
    populations = _parse_populations(population)
    learner = make_learner(model, metric_request.is_regression)
    absent_settings = AbsentSettings.from_checkpoint(checkpoint)
    populations = {name: absent_settings.restore_defaults(table) for name, table in populations.items()}
    metric_request.check(learner.response)
    sample_sizes = None if n is None else _parse_sample_sizes(n)
    level = check_fraction("level", level)
    trial_count = check_count("trials", trials, maximum=MAX_TRIALS)
    methods_by_label = None if methods is None else _parse_methods(methods)
    n_jobs = check_n_jobs(n_jobs)
    if isinstance(cv, Iterator):
        cv = list(cv)  # every trial reads the splits again
    check_executor(executor)

    seed = resolve_seed(rng)
    experiments = [
        Experiment(name, table, learner, metric_request, seed, trial_count=trial_count)
        for name, table in populations.items()
    ]
    grid = _make_grid(experiments, sample_sizes, cv, methods_by_label, level)
    scenarios = grid.make_scenarios(experiments)
    interval_count = trial_count * len(grid.methods) * len(scenarios)
    check_count("`trials` times the number of result rows", interval_count, maximum=MAX_INTERVALS)

    # The checkpoint is created after all checks. Otherwise an invalid call would leave one that rejects its correction.
    opened_checkpoint = None
    if checkpoint is not None:
        settings = make_study_settings(scenarios, grid.sample_sizes, grid.methods, level, absent_settings)
        opened_checkpoint = Checkpoint(checkpoint, settings, None if rng is None else seed)
        if opened_checkpoint.seed != seed:
            seed = opened_checkpoint.seed
            scenarios = grid.make_scenarios([replace(experiment, seed=seed) for experiment in experiments])
        if opened_checkpoint.needs_verification:
            verify_stored_trials(
                opened_checkpoint, scenarios, grid.method_labels, n_jobs=n_jobs, progress=progress, executor=executor
            )
    return _run_study(
        grid, scenarios, trial_count, opened_checkpoint, n_jobs=n_jobs, progress=progress, executor=executor
    )


class _StudyGrid(NamedTuple):
    """The sample sizes and methods that each experiment runs with. Nothing here depends on the seed."""

    sample_sizes: list[int]
    uses_replacement: dict[tuple[str, int], bool]  # by population name and sample size
    cv: Any
    methods: dict[str, IntervalMethod]  # by label
    level: float

    @property
    def method_labels(self) -> list[str]:
        return list(self.methods)

    def make_scenarios(self, experiments: list[Experiment]) -> list[Scenario]:
        """Return each experiment at each sample size, with the sizes varying fastest."""
        methods = list(self.methods.values())
        scenarios = []
        for experiment in experiments:
            # Sizes with the same sampling and kind of learner share one experiment, whose trial runner holds a copy of
            # the population.
            variants: dict[tuple[bool, type], Experiment] = {}
            for n in self.sample_sizes:
                uses_replacement = self.uses_replacement[experiment.name, n]
                variant = experiment if uses_replacement else replace(experiment, uses_replacement=False)
                variant = variant.with_resolved_learner(n, _NOMINAL_SPLIT_COUNT)
                variant = variants.setdefault((uses_replacement, type(variant.learner)), variant)
                scenarios.append(make_scenario(variant, n, self.cv, methods, self.level))
        return scenarios


def _make_grid(
    experiments: list[Experiment],
    sample_sizes: list[int] | None,
    cv: Any,
    methods: dict[str, IntervalMethod] | None,
    level: float,
) -> _StudyGrid:
    """Check `sample_sizes` and `methods` against the experiments, and choose the default of each that is None."""
    if methods is not None:
        for method in methods.values():
            if isinstance(method, str) and method != DEFAULT_METHOD:
                check_method(method, experiments[0].metric)
    if sample_sizes is None:
        sample_sizes = choose_default_sizes(experiments)
    for experiment in experiments:
        experiment.population._check_sample_size(max(sample_sizes))
    uses_replacement = {
        (experiment.name, n): should_use_replacement(experiment, n) for experiment in experiments for n in sample_sizes
    }
    if methods is None:
        methods = {name: name for name in _choose_default_methods(experiments[0], cv, sample_sizes[0])}
    return _StudyGrid(sample_sizes, uses_replacement, cv, methods, level)


def _choose_default_methods(experiment: Experiment, cv: Any, n: int) -> list[str]:
    scheme = make_splitter_run(experiment, cv, n).design.scheme
    metric = experiment.metric
    baselines = _PRIMARY_METRIC_BASELINES if metric.key in ("error", "mse") else _OTHER_METRIC_BASELINES
    return [DEFAULT_METHOD, *(name for name in baselines if is_method_supported(name, scheme, metric))]


def _run_study(
    grid: _StudyGrid,
    scenarios: list[Scenario],
    trial_count: int,
    checkpoint: Checkpoint | None,
    *,
    n_jobs: int,
    progress: bool | None,
    executor: Executor | None,
) -> Study:
    """Compute the trials that are not in `checkpoint`, and return the result of all trials."""
    setup = _make_setup(grid, scenarios)
    experiments = [scenario.experiment for scenario in scenarios[:: len(grid.sample_sizes)]]  # one per population
    warnings = [warning for experiment in experiments for warning in experiment.population._data.origin.warnings]
    warnings += [warning for scenario in scenarios for warning in scenario.warnings]

    store = TrialStore(scenarios, trial_count, checkpoint)
    # A checkpoint's chunk boundaries must not depend on `n_jobs`, and an executor has its own workers.
    should_balance_chunks = checkpoint is None and executor is None
    chunks = store.list_missing_chunks(n_jobs if should_balance_chunks else None)
    if checkpoint is not None and chunks:
        checkpoint.add(SETUP_KEY, encode_setup(setup, warnings))
    store.run_chunks(chunks, n_jobs=n_jobs, progress=progress, executor=executor)

    unique_warnings = tuple(dict.fromkeys(warnings + store.warnings))
    return Study(grid.level, experiments[0].seed, unique_warnings, setup, store.get_values_by_row(grid.method_labels))


def _make_setup(grid: _StudyGrid, scenarios: Sequence[Scenario]) -> StudySetup:
    """Describe the study for its report. The splitters are described as they run at the largest sample size."""
    population_descriptions = {}
    sizes_without_replacement = defaultdict(list)
    for scenario in scenarios:
        experiment = scenario.experiment
        population_descriptions[experiment.name] = experiment.population._describe_table()
        if not experiment.uses_replacement:
            sizes_without_replacement[experiment.name].append(scenario.n)

    largest_scenario = max(scenarios, key=lambda scenario: scenario.n)
    main_run, *fallback_runs = largest_scenario.runs
    metric = largest_scenario.experiment.metric
    labels = grid.method_labels
    return StudySetup(
        population_descriptions=population_descriptions,
        sample_sizes=tuple(grid.sample_sizes),
        method_labels=tuple(labels),
        model_name=scenarios[0].experiment.learner.name,
        splitter_description=main_run.description,
        metric=metric,
        default_method=get_default_method(main_run.design.scheme, metric),
        is_holdout=main_run.design.is_holdout,
        fallback_splitter_descriptions={
            labels[method_index]: run.description for run in fallback_runs for method_index in run.methods
        },
        sizes_without_replacement=dict(sizes_without_replacement),
        is_time_ordered=main_run.design.is_time_ordered,
    )


def _parse_populations(population: Any) -> dict[str, Population]:
    """Convert the argument `population` to a dict by name."""
    populations = population if isinstance(population, Mapping) else {getattr(population, "name", ""): population}
    for value in populations.values():
        if not isinstance(value, Population):
            raise InputError(
                f"`population` must be a Population or a dict of them, got {type(value).__name__}; "
                "pass Population(X, y)."
            )
    names = [str(name) for name in populations]
    _check_non_empty_and_unique("population", names)
    return dict(zip(names, populations.values(), strict=True))


def _parse_sample_sizes(n: Any) -> list[int]:
    sample_sizes = [check_count("n", size, minimum=2, maximum=MAX_SAMPLE_ROWS) for size in _as_list(n)]
    _check_non_empty_and_unique("n", sample_sizes)
    return sample_sizes


def _parse_methods(methods: Any) -> dict[str, IntervalMethod]:
    """Convert the argument `methods` to a dict by label. Without a dict, each method is labelled with its name."""
    method_list = list(methods.values()) if isinstance(methods, Mapping) else _as_list(methods)
    for method in method_list:
        if not (isinstance(method, str) or callable(method)):
            raise InputError(f"Each of `methods` must be a name or a function(evaluation, level), got {method!r}.")
    for function in filter(callable, method_list):
        check_signature(function, "A function in `methods`", "evaluation", "level")

    if isinstance(methods, Mapping):
        labels = [str(label) for label in methods]
    else:
        labels = [str(get_function_name(method) if callable(method) else method) for method in method_list]
    lambda_count = labels.count("<lambda>")
    if lambda_count > 1:
        raise InputError(f"`methods` has {lambda_count} unnamed functions; pass a dict that maps a label to each.")
    _check_non_empty_and_unique("methods", labels)
    return dict(zip(labels, method_list, strict=True))


def _as_list(value: Any) -> list[Any]:
    """Return the items of an iterable other than a string, and otherwise `[value]`."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _check_non_empty_and_unique(parameter: str, values: list[Any]) -> None:
    if not values:
        raise InputError(f"`{parameter}` is empty; pass at least one value.")
    duplicates = [value for index, value in enumerate(values) if value in values[:index]]
    if duplicates:
        raise InputError(f"`{parameter}` contains {format_list(duplicates)} more than once; remove the duplicates.")
