"""A benchmark's unit of work: one measurement of one model on one data set."""

from typing import Literal, NamedTuple

from .._evaluation.evaluate import evaluate_on_splits
from .._formatting import to_json_value
from .._inference.rows import ResultRow
from .._learners.base import Learner
from .._learners.task import LearningTask
from .._metrics.pointwise import get_default_metric
from .._models import resolve_learner
from .._resampling.splits import Splits
from .._runtime.checkpoint import NamedArrays, from_json_array, to_json_array
from .benchmark_datasets import SplitDataset
from .costs import measure_costs
from .curves import measure_robustness, measure_scalability
from .outcomes import describe_failure, list_evaluation_warnings, summarize_evaluation

# What a job measures. These names, and the keys of each result, are stored in checkpoints.
#   "error"                      the keys of `summarize_evaluation`, and "warnings"
#   "cost"                       the keys of `measure_costs`
#   "robustness", "scalability"  "points", a list of rows
# The result of a job that raised an exception has only the key "failure".
BenchmarkPart = Literal["error", "cost", "robustness", "scalability"]

_APPROXIMATE_FIT_COUNTS = {"cost": 5, "robustness": 100, "scalability": 20}


class BenchmarkJob(NamedTuple):
    dataset: str
    model: str
    part: BenchmarkPart

    def estimate_fit_count(self, splits: Splits) -> int:
        """Return about how many models the job fits, which is its weight in the progress bar."""
        return splits.design.split_count if self.part == "error" else _APPROXIMATE_FIT_COUNTS[self.part]


class BenchmarkInputs(NamedTuple):
    """What all jobs of a benchmark read. It is pickled for worker processes."""

    datasets: dict[str, SplitDataset]
    learners: dict[str, Learner]
    level: float
    seed: int


def run_benchmark_job(inputs: BenchmarkInputs, job: BenchmarkJob) -> NamedArrays:
    """Return the job's result or failure, in the form that a checkpoint stores and `decode_job_result` reads."""
    try:
        result = _measure_part(inputs, job)
    except Exception as error:
        result = {"failure": describe_failure(error)}
    return {"json": to_json_array(to_json_value(result))}


def decode_job_result(arrays: NamedArrays) -> ResultRow:
    return from_json_array(arrays["json"])


def _measure_part(inputs: BenchmarkInputs, job: BenchmarkJob) -> ResultRow:
    learner = inputs.learners[job.model]
    dataset = inputs.datasets[job.dataset]
    task = LearningTask.from_data(dataset.data, get_default_metric(learner.response), inputs.seed)
    match job.part:
        case "error":
            return _measure_error(learner, task.with_metrics(dataset.metric_request), dataset.splits, inputs.level)
        case "cost":
            return measure_costs(learner, task)
        case "robustness":
            return {"points": measure_robustness(learner, task, inputs.level)}
        case "scalability":
            return {"points": measure_scalability(learner, task, inputs.level)}


def _measure_error(learner: Learner, task: LearningTask, splits: Splits, level: float) -> ResultRow:
    evaluation, _ = evaluate_on_splits(resolve_learner(learner, task, splits.design.split_count), task, splits)
    warnings = list_evaluation_warnings(evaluation, level)
    if evaluation._weighted == ["metrics"]:
        warnings.append("The weights count in its metrics, but its fits take none.")
    return {**summarize_evaluation(evaluation, level), "warnings": warnings}
