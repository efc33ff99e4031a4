"""Print the tables of docs/metrics-record.md: the coverage and false alarm rates of the named metrics.

    python -m benchmarks.metric_coverage TABLE [--trials N]

A scenario, which the tables call a cell, is one population at one sample size. The "normal" interval, for comparison
with each metric's default, is the estimate plus or minus z standard errors.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge

import foldwise as fw
from foldwise._coverage.experiment import Experiment, InvalidSampleError
from foldwise._inference.bounds import Bounds
from foldwise._inference.differences import ModelLosses, pair_on_splits
from foldwise._inference.methods import compute_bounds, find_default_method
from foldwise._inference.paired import ComparisonFamily, pair_on_test_set
from foldwise._learners.base import Learner
from foldwise._learners.task import LearningTask
from foldwise._metrics.base import Metric, MetricInput
from foldwise._metrics.catalogue import MetricRequest, bind
from foldwise._metrics.influences import Influences
from foldwise._metrics.loss_statistics import LossStatistics
from foldwise._metrics.predictions import Scores
from foldwise._metrics.tables import CaseTable, View
from foldwise._models import make_learner

from . import coverage_populations as populations
from . import false_alarms
from .formatting import format_markdown_table

_CLASSIFICATION_METRICS = [
    "balanced_accuracy",
    "precision",
    "recall",
    "specificity",
    "f1",
    "f1_macro",
    "mcc",
    "kappa",
    fw.Cost({(1, 0): 5, (0, 1): 1}),
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier",
]
_REGRESSION_METRICS = ["mae", "r2"]
_SEED = 2027
_LEVEL = 0.95
_NORMAL_METHOD = "clt"
_MODEL_NAMES = ("first", "second")  # of a paired test
_POPULATION_ROW_COUNT = 1_000_000  # the rows on which a simulated model's true values are measured
_BOOTSTRAP_RESAMPLE_COUNT = 200


# Simulated models, which draw a test set's predictions without any fit


class SimulatedPredictions(NamedTuple):
    """A model's test rows. To simulate many trials at once, their test sets are concatenated."""

    y_true: np.ndarray
    y_pred: np.ndarray
    scores: Scores | None  # None for regression

    def get_response(self, metric: Metric) -> np.ndarray:
        """Return what `metric` reads: the predictions, the probabilities or the ranking scores."""
        return metric.response(self.y_pred, self.scores)


@dataclass(frozen=True)
class SimulatedClassifier:
    """A classifier that observes one normal variable per class, whose mean is higher for the true class."""

    positive_fraction: float  # the prior of the last class; the other classes have equal priors
    separation: float  # the distance between two classes' means, in standard deviations
    class_count: int = 2
    rounding_step: float | None = None  # rounding the variables creates tied scores
    overconfidence: float = 1.0  # multiplies the log likelihoods

    def __call__(
        self, rng: np.random.Generator, row_count: int, y_true: np.ndarray | None = None
    ) -> SimulatedPredictions:
        """Draw predictions. Passing the `y_true` of another draw simulates a second model on the same rows."""
        priors = np.full(self.class_count, (1 - self.positive_fraction) / (self.class_count - 1))
        priors[-1] = self.positive_fraction
        if y_true is None:
            y_true = rng.choice(self.class_count, row_count, p=priors)
        is_true_class = y_true[:, None] == np.arange(self.class_count)
        evidence = rng.normal(size=(row_count, self.class_count)) + self.separation / 2**0.5 * is_true_class
        if self.rounding_step is not None:
            evidence = np.round(evidence / self.rounding_step) * self.rounding_step
        logits = self.overconfidence * self.separation / 2**0.5 * evidence + np.log(priors) / 2
        probabilities = np.exp(log_softmax(logits, axis=1))
        return SimulatedPredictions(y_true, logits.argmax(1), Scores(probabilities, "probability"))


@dataclass(frozen=True)
class SimulatedRegressor:
    """A regressor that predicts the signal exactly. The true values are the signal plus independent noise."""

    draw_noise: Callable[[np.random.Generator, int], np.ndarray]  # takes a generator and a row count
    noise_scale: float
    draw_signal: Callable[..., np.ndarray] = np.random.Generator.standard_normal  # takes a generator and `size=`

    def __call__(self, rng: np.random.Generator, row_count: int) -> SimulatedPredictions:
        y_pred = self.draw_signal(rng, size=row_count)
        y_true = y_pred + self.noise_scale * self.draw_noise(rng, row_count)
        return SimulatedPredictions(y_true, y_pred, None)


SimulatedModel = SimulatedClassifier | SimulatedRegressor


def _draw_normal_noise(rng: np.random.Generator, row_count: int) -> np.ndarray:
    return rng.normal(size=row_count)


def _bind_regression_metric(name: str) -> Metric:
    return bind(name, "number", classes=None, positive=0, weighted=False)


def list_metrics(model: SimulatedModel) -> list[Metric]:
    """Return the record's metrics that apply to `model`. A classifier's last class is the positive one."""
    if isinstance(model, SimulatedRegressor):
        return [_bind_regression_metric(name) for name in _REGRESSION_METRICS]
    classes = np.arange(model.class_count)
    return [bind(spec, "class", classes, positive=len(classes) - 1, weighted=False) for spec in _CLASSIFICATION_METRICS]


# Summaries of intervals


class IntervalComparison(NamedTuple):
    """One metric's default and normal intervals, over the trials of one scenario."""

    default_coverage: float
    normal_coverage: float
    width_ratio: float  # the default interval's mean width, divided by the normal interval's


class ScenarioCoverage(NamedTuple):
    name: str
    intervals: IntervalComparison
    bootstrap_coverage: float | None = None


def _compute_coverage(
    low: np.ndarray, high: np.ndarray, true_values: float | np.ndarray, is_defined: np.ndarray
) -> float:
    """Return the fraction of intervals that contain the true value, among the trials where the metric is defined."""
    is_covered = (low <= true_values) & (true_values <= high)
    return np.mean(is_covered[is_defined])


def _compute_width_ratio(default: Bounds, normal: Bounds) -> float:
    return np.nanmean(default.high - default.low) / np.nanmean(normal.high - normal.low)


def _compute_default_bounds(statistics: LossStatistics) -> Bounds:
    return compute_bounds(statistics, find_default_method(statistics), _LEVEL)


def _compute_normal_bounds(statistics: LossStatistics) -> Bounds:
    return compute_bounds(statistics, _NORMAL_METHOD, _LEVEL)


def _format_mean_and_min(coverages: list[float]) -> str:
    return f"{np.mean(coverages):.1%}, {np.min(coverages):.1%}"


def _format_summary(scenarios_by_metric: dict[str, list[ScenarioCoverage]], has_bootstrap: bool = False) -> str:
    """Format a row for each metric, with each interval's mean and minimum coverage over the scenarios."""
    rows = []
    for title, scenarios in scenarios_by_metric.items():
        default_coverages = [scenario.intervals.default_coverage for scenario in scenarios]
        coverages = [default_coverages, [scenario.intervals.normal_coverage for scenario in scenarios]]
        if has_bootstrap:
            coverages.append([scenario.bootstrap_coverage for scenario in scenarios])
        width_ratios = np.array([scenario.intervals.width_ratio for scenario in scenarios])
        geometric_mean_ratio = np.exp(np.log(width_ratios[np.isfinite(width_ratios)]).mean())
        worst = scenarios[np.argmin(default_coverages)]
        rows.append(
            [title, len(scenarios), *map(_format_mean_and_min, coverages), f"{geometric_mean_ratio:.2f}", worst.name]
        )
    other_methods = ["Normal", "Bootstrap"] if has_bootstrap else ["Normal"]
    header = ["Metric", "Cells", "Default: mean, worst", *other_methods, "Width / normal", "The worst cell"]
    return format_markdown_table(header, rows)


# Intervals on one test set


class SimulatedScenario(NamedTuple):
    name: str
    sample_size: int
    model: SimulatedModel


def _iter_simulated_scenarios() -> Iterator[SimulatedScenario]:
    """Yield the test set scenarios. The rarest class has at least 8 rows on average."""
    binary_designs = [(30, 0.5), (80, 0.1), (100, 0.3), (400, 0.05), (500, 0.5), (2000, 0.02)]
    for (sample_size, positive_fraction), separation in product(binary_designs, (0.7, 1.8, 3.5)):
        name = f"{positive_fraction:.0%} positive, {separation} apart"
        yield SimulatedScenario(name, sample_size, SimulatedClassifier(positive_fraction, separation))
        model_with_ties = SimulatedClassifier(positive_fraction, separation, rounding_step=1.0, overconfidence=1.5)
        yield SimulatedScenario(f"{name}, ties", sample_size, model_with_ties)

    for (sample_size, positive_fraction), separation in product([(60, 0.25), (300, 0.05)], (1.0, 3.0)):
        multiclass_model = SimulatedClassifier(positive_fraction, separation, class_count=4)
        yield SimulatedScenario(f"4 classes, {separation} apart", sample_size, multiclass_model)

    noise_samplers = {
        "normal": _draw_normal_noise,
        "t, 5 degrees": lambda rng, row_count: rng.standard_t(5, row_count),
        "exponential": lambda rng, row_count: rng.exponential(size=row_count) - 1,
    }
    sample_sizes = (20, 100, 1000)
    for (name, draw_noise), noise_scale, sample_size in product(noise_samplers.items(), (0.3, 2.0), sample_sizes):
        yield SimulatedScenario(
            f"{name} noise of {noise_scale}", sample_size, SimulatedRegressor(draw_noise, noise_scale)
        )
    skewed_model = SimulatedRegressor(_draw_normal_noise, 0.5, draw_signal=np.random.Generator.exponential)
    for sample_size in sample_sizes:
        yield SimulatedScenario("a skewed target", sample_size, skewed_model)


def measure_test_sets(metric: Metric, trial_count: int, *predictions: SimulatedPredictions) -> Influences:
    """Measure one or more models on the same rows, which are `trial_count` consecutive test sets of equal size."""
    y_true = predictions[0].y_true
    trial_indices = np.arange(trial_count)
    trial_of_row = trial_indices.repeat(len(y_true) // trial_count)
    responses = [model_predictions.get_response(metric) for model_predictions in predictions]
    return CaseTable.of(trial_of_row, y_true, responses).influences(metric, View(trial_indices, trial_indices))


def compare_intervals(statistics: LossStatistics, true_value: float) -> IntervalComparison:
    """Compare the default interval with the normal one. `statistics` has a leading axis of trials."""
    default = _compute_default_bounds(statistics)
    normal = _compute_normal_bounds(statistics)
    is_defined = ~np.isnan(default.estimate)
    return IntervalComparison(
        default_coverage=_compute_coverage(default.low, default.high, true_value, is_defined),
        normal_coverage=_compute_coverage(normal.low, normal.high, true_value, is_defined),
        width_ratio=_compute_width_ratio(default, normal),
    )


def _compute_bootstrap_bounds(
    metric: Metric, predictions: SimulatedPredictions, sample_size: int, trial_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the percentile bootstrap's bounds for the first `trial_count` test sets, of shape (2, trial_count)."""
    trial_offsets = sample_size * np.arange(trial_count)[:, None, None]
    rows = (
        rng.integers(sample_size, size=(trial_count, _BOOTSTRAP_RESAMPLE_COUNT, sample_size)) + trial_offsets
    ).ravel()
    resamples = MetricInput(
        predictions.y_true[rows],
        predictions.get_response(metric)[rows],
        sets=np.arange(len(rows)) // sample_size,
        set_count=trial_count * _BOOTSTRAP_RESAMPLE_COUNT,
    )
    values = metric.measure(resamples).value.reshape(trial_count, _BOOTSTRAP_RESAMPLE_COUNT)
    return np.nanquantile(values, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2], axis=1)


def measure_test_set_coverage(trial_count: int = 2000) -> str:
    """Tabulate the coverage of the default, normal and bootstrap intervals. Larger samples get fewer trials."""
    rng = np.random.default_rng(_SEED)
    scenarios_by_metric = defaultdict(list)
    for name, sample_size, model in _iter_simulated_scenarios():
        scenario_trial_count = trial_count // (1 + sample_size // 500)
        bootstrap_trial_count = min(scenario_trial_count, 20_000 // sample_size + 40)
        population = model(rng, _POPULATION_ROW_COUNT)
        samples = model(rng, sample_size * scenario_trial_count)
        for metric in list_metrics(model):
            true_value = metric.value(population.y_true, population.get_response(metric))
            statistics = measure_test_sets(metric, scenario_trial_count, samples).tally()
            low, high = _compute_bootstrap_bounds(metric, samples, sample_size, bootstrap_trial_count, rng)
            is_defined = ~np.isnan(statistics.value[:bootstrap_trial_count])
            scenarios_by_metric[metric.title].append(
                ScenarioCoverage(
                    f"{name}, n = {sample_size:,}",
                    compare_intervals(statistics, true_value),
                    bootstrap_coverage=_compute_coverage(low, high, true_value, is_defined),
                )
            )
    return _format_summary(scenarios_by_metric, has_bootstrap=True)


def measure_test_set_widths(trial_count: int = 200) -> str:
    """Tabulate the default interval's width on 2,000 rows, as a multiple of the normal interval's."""
    models: dict[str, SimulatedModel] = {
        "Equal classes, 20% error": SimulatedClassifier(positive_fraction=0.5, separation=1.7),
        "Equal classes, 5% error": SimulatedClassifier(positive_fraction=0.5, separation=3.3),
        "A 5% class": SimulatedClassifier(positive_fraction=0.05, separation=1.5),
        "Normal noise": SimulatedRegressor(_draw_normal_noise, noise_scale=1.0),
    }
    rng = np.random.default_rng(_SEED)
    ratios_by_metric: dict[str, dict[str, str]] = defaultdict(dict)
    for name, model in models.items():
        samples = model(rng, 2000 * trial_count)
        metrics = list_metrics(model)
        if isinstance(model, SimulatedRegressor):
            metrics.append(_bind_regression_metric("mse"))
        for metric in metrics:
            statistics = measure_test_sets(metric, trial_count, samples).tally()
            width_ratio = compare_intervals(statistics, true_value=0).width_ratio  # the same for any true value
            ratios_by_metric[metric.title][name] = f"{width_ratio:.2f}"
    rows = [[title, *(ratios.get(name, "") for name in models)] for title, ratios in ratios_by_metric.items()]
    return format_markdown_table(["Metric", *models], rows)


# Intervals under the default splitter


class ResamplingScenario(NamedTuple):
    model_name: str
    learner: Learner
    population_name: str
    population: fw.Population
    sample_size: int


class MetricTrial(NamedTuple):
    statistics: LossStatistics  # from resampling the sample
    true_value: float  # on the population, of the model that is fitted to the sample


def _iter_resampling_scenarios() -> Iterator[ResamplingScenario]:
    # The positional arguments are the seed, the column count, the class count and the Bayes error.
    logistic_populations = {
        "10 Gaussian columns": populations.make_gaussian_population(201, 10, 2, 0.2),
        "2 weak columns": populations.make_gaussian_population(202, 2, 2, 0.4),
        "noise": populations.make_gaussian_population(203, 5, 2, 0.5),
        "easy": populations.make_gaussian_population(204, 5, 2, 0.03),
        "a 20% class": populations.make_gaussian_population(205, 6, 2, 0.12, priors=[0.8, 0.2]),
        "20 useless columns": populations.make_gaussian_population(206, 3, 2, 0.15, useless=20),
    }
    bayes_populations = logistic_populations | {
        "correlation 0.8": populations.make_gaussian_population(207, 8, 2, 0.1, correlation=0.8),
        "t tails, 4 degrees": populations.make_gaussian_population(208, 5, 2, 0.2, tails=4),
        "4 classes": populations.make_gaussian_population(209, 5, 4, 0.3),
        "8 categorical columns": populations.make_categorical_population(210, 8, 2, 0.2),
        "1 weak column of 8 levels": populations.make_categorical_population(211, 1, 2, 0.4, levels=8),
        "breast cancer": populations.load_sklearn_dataset("breast_cancer"),
    }
    ridge_populations = list(populations.make_regression_populations().items())[::2]

    for (name, population), sample_size in product(bayes_populations.items(), (50, 200, 1000)):
        yield ResamplingScenario("naive Bayes", make_learner(None), name, population, sample_size)
    for (name, population), sample_size in product(logistic_populations.items(), (50, 200)):
        yield ResamplingScenario(
            "logistic regression", make_learner(LogisticRegression()), name, population, sample_size
        )
    for (name, population), sample_size in product(ridge_populations, (50, 200)):
        yield ResamplingScenario("ridge", make_learner(Ridge()), name, population, sample_size)


def _run_resampling_trials(scenario: ResamplingScenario, trial_count: int) -> dict[str, list[MetricTrial]]:
    """Return the trials by metric title, without those whose sample is invalid. One resampling serves all metrics."""
    if scenario.learner.response == "number":
        request = MetricRequest.from_arguments(_REGRESSION_METRICS)
    else:
        request = MetricRequest.from_arguments(_CLASSIFICATION_METRICS, positive=1)
    experiment = Experiment("", scenario.population, scenario.learner, request, _SEED)
    population_task = experiment.population_task
    learner = experiment.with_resolved_learner(scenario.sample_size, trial_count).learner

    trials_by_metric = defaultdict(list)
    for trial_index in range(trial_count):
        try:
            task, _ = experiment.draw_task(scenario.sample_size, trial_index)
        except InvalidSampleError:
            continue
        result = learner.resample(task, experiment.make_splits(task, None, scenario.sample_size, trial_index))
        predictor = learner.fit(task)
        y_pred = predictor.predict(population_task.data)
        scores = predictor.predict_metric_scores(population_task.recorded_metrics, population_task.data)
        for metric in _get_requested_metrics(population_task):
            true_value = metric.value(population_task.y_true, metric.response(y_pred, scores))
            statistics = result.measurements[metric.key].loss_statistics
            trials_by_metric[metric.title].append(MetricTrial(statistics, true_value))
    return trials_by_metric


def _get_requested_metrics(task: LearningTask) -> Sequence[Metric]:
    """Return the task's metrics except the first, which is always the error rate or the squared error."""
    return task.recorded_metrics[1:]


def _stack_bounds(trial_bounds: list[Bounds]) -> Bounds:
    """Convert the scalar bounds of each trial to bounds whose fields are arrays of shape (trial_count,)."""
    return Bounds(*np.array(trial_bounds).T)


def _compare_resampling_intervals(trials: list[MetricTrial]) -> IntervalComparison:
    true_values = np.array([trial.true_value for trial in trials])
    default = _stack_bounds([_compute_default_bounds(trial.statistics) for trial in trials])
    normal = _stack_bounds([_compute_normal_bounds(trial.statistics) for trial in trials])

    def compute_coverage(bounds: Bounds) -> float:
        is_defined = ~np.isnan(bounds.estimate) & ~np.isnan(true_values)
        return _compute_coverage(bounds.low, bounds.high, true_values, is_defined)

    return IntervalComparison(
        compute_coverage(default), compute_coverage(normal), _compute_width_ratio(default, normal)
    )


def measure_resampling_coverage(trial_count: int = 400) -> str:
    """Tabulate, for each model, the coverage of the default and normal intervals."""
    scenarios_by_model: dict[str, dict[str, list[ScenarioCoverage]]] = defaultdict(lambda: defaultdict(list))
    for scenario in _iter_resampling_scenarios():
        name = f"{scenario.population_name}, n = {scenario.sample_size:,}"
        for title, trials in _run_resampling_trials(scenario, trial_count).items():
            scenarios_by_model[scenario.model_name][title].append(
                ScenarioCoverage(name, _compare_resampling_intervals(trials))
            )
    return "\n\n".join(
        f"{model_name}\n\n{_format_summary(scenarios_by_metric)}"
        for model_name, scenarios_by_metric in scenarios_by_model.items()
    )


# Paired tests


def _simulate_test_set_rejections(
    model: SimulatedClassifier, sample_size: int, trial_count: int, rng: np.random.Generator
) -> dict[str, list[bool]]:
    """Return, by metric title, whether each trial finds a significant difference between two draws of `model`."""
    first = model(rng, sample_size * trial_count)
    second = model(rng, sample_size * trial_count, first.y_true)
    rejections = {}
    for metric in list_metrics(model):
        family = ComparisonFamily(metric, _LEVEL)
        differences = measure_test_sets(metric, trial_count, first, second).differences(0, 1)
        pairs = [pair_on_test_set(_MODEL_NAMES, difference, family) for difference in differences]
        rejections[metric.title] = [pair["p_value"] < 1 - _LEVEL for pair in pairs]
    return rejections


def find_resampled_alarms(
    draw_tables: false_alarms.TablePairSampler, sample_size: int, trial_count: int, rng: np.random.Generator
) -> dict[str, list[bool]]:
    """Return, by metric title, whether each trial finds a significant difference between naive Bayes on two tables."""
    request = MetricRequest.from_arguments(_CLASSIFICATION_METRICS, positive=1)
    rejections = defaultdict(list)
    for trial_index in range(trial_count):
        y = rng.integers(2, size=sample_size)
        tasks = [task.with_metrics(request) for task in false_alarms.make_tasks(draw_tables(y, rng), y, trial_index)]
        results = [make_learner(None).resample(task, tasks[0].make_splits(None)) for task in tasks]
        for metric in _get_requested_metrics(tasks[0]):
            measurements = [result.measurements[metric.key] for result in results]
            first, second = (ModelLosses(measured.loss_statistics, measured.by_row) for measured in measurements)
            pair = pair_on_splits(_MODEL_NAMES, first, second, ComparisonFamily(metric, _LEVEL), "corrected-t", None)
            rejections[metric.title].append(pair["p_value"] < 1 - _LEVEL)
    return rejections


def _format_mean_and_max(rates: list[float]) -> str:
    return f"{np.mean(rates):.1%}, {np.max(rates):.1%}"


def measure_false_alarms(trial_count: int = 2000) -> str:
    """Tabulate how often two equal models differ significantly: the mean and the maximum over the scenarios."""
    rng = np.random.default_rng(_SEED)

    test_set_rates = defaultdict(list)
    for _, sample_size, model in _iter_simulated_scenarios():
        if isinstance(model, SimulatedClassifier) and model.rounding_step is None and sample_size <= 500:
            for title, rejections in _simulate_test_set_rejections(model, sample_size, trial_count, rng).items():
                test_set_rates[title].append(np.mean(rejections))

    resampling_rates = defaultdict(list)
    equal_scenarios = [sampler for name, sampler in false_alarms.SCENARIOS.items() if name.startswith("Equal")]
    for draw_tables, sample_size in product(equal_scenarios, (50, 200)):
        for title, rejections in find_resampled_alarms(draw_tables, sample_size, trial_count // 4, rng).items():
            resampling_rates[title].append(np.mean(rejections))

    rows = [
        [title, _format_mean_and_max(rates), _format_mean_and_max(resampling_rates[title])]
        for title, rates in test_set_rates.items()
    ]
    return format_markdown_table(["Metric", "On a test set: mean, worst", "Under the default plan"], rows)


_TABLES: dict[str, Callable[..., str]] = {
    "one_test_set": measure_test_set_coverage,
    "widths": measure_test_set_widths,
    "resampled": measure_resampling_coverage,
    "paired": measure_false_alarms,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=_TABLES)
    parser.add_argument("--trials", type=int, help="the number of trials per scenario")
    arguments = parser.parse_args()
    measure_table = _TABLES[arguments.table]
    print(measure_table(arguments.trials) if arguments.trials else measure_table())


if __name__ == "__main__":
    main()
