"""How `compare` and `benchmark` record the outcome of one model: its estimates, its warnings or its failure."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._errors import InputError
from .._evaluation.result import Evaluation
from .._inference.rows import ResultRow
from .._models import BASELINE_MODEL_NAMES

_MAX_FAILURE_LENGTH = 300  # characters


def summarize_evaluation(evaluation: Evaluation, level: float) -> ResultRow:
    """Return the `error` and its interval, from `low` to `high`.

    If the call named a metric, the row also has that `metric` and its `estimate`, and the interval is the metric's.
    """
    metric_specs = evaluation._measures.config.request.specs
    interval = evaluation.interval(level, metric=metric_specs[0] if metric_specs else None)
    row: ResultRow = {"error": evaluation.error, "low": interval.low, "high": interval.high}
    if metric_specs:
        row["metric"] = interval._metric.name
        row["estimate"] = interval.estimate
    return row


def get_ranked_estimate(row: ResultRow) -> Any:
    """Return the value that models are ranked by: the named metric's estimate, or else the error. None if it failed."""
    return row.get("estimate", row["error"])


def list_evaluation_warnings(evaluation: Evaluation, level: float) -> list[str]:
    """Return the warnings of an evaluation and its interval. A baseline is not warned that it only ties itself."""
    warnings = [*evaluation.warnings, *evaluation.interval(level).warnings]
    if evaluation._procedure.model in BASELINE_MODEL_NAMES:
        return [warning for warning in warnings if evaluation._baseline.text not in warning]
    return warnings


def describe_failure(error: Exception) -> str:
    """Return the first line of the message, preceded by the exception's type unless that is `InputError`."""
    lines = str(error).strip().splitlines()
    message = lines[0][:_MAX_FAILURE_LENGTH] if lines else ""
    if isinstance(error, InputError):
        return message
    return f"{type(error).__name__}: {message}"


@contextmanager
def add_note_on_error(subject: str) -> Iterator[None]:
    """Add a note that names `subject`, such as "the model 'tree'", to any exception that the block raises."""
    try:
        yield
    except Exception as error:
        error.add_note(f"Raised while processing {subject}.")
        raise
