"""`foldwise score`: metrics of logged predictions, and gates that set the exit status."""

from typing import TYPE_CHECKING, Any

import click

from ..._errors import InputError
from .. import options
from ..cluster import open_executor
from ..models import has_regression_metric
from ..output import OutputOptions, print_diagnostic

if TYPE_CHECKING:
    from ..._metrics.base import Metric
    from ..._scoring.result import Score

_EXIT_SUCCESS = 0
_EXIT_GATE_FAILED = 1


@click.command("score")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--truth", "y_true", metavar="COLUMN", help="Column of true labels.")
@options.string_list_option("--predicted", help="Columns of predictions, one per model.")
@options.string_list_option("--scores", help="Columns of scores for two classes, one per model.")
@click.option(
    "--class-scores", metavar="MODEL=A,B,C", multiple=True, help="A model's score columns, one per class. Repeatable."
)
@options.string_list_option("--correct", help="Columns that mark each answer as right or wrong, one per model.")
@click.option("--model", metavar="COLUMN", help="Column of model names, for a --correct log in long format.")
@click.option(
    "--threshold", default=0.5, show_default=True, help="Minimum score of a positive prediction, without --predicted."
)
@options.metrics
@options.positive
@options.weights
@options.by
@options.groups
@click.option("--missing", type=click.Choice(["wrong", "drop"]), help="How to treat a missing prediction.")
@options.regression
@options.margin
@click.option(
    "--fail-above",
    "max_error",
    type=float,
    metavar="RATE",
    help="Exit with status 1 if the upper bound of any model's error exceeds RATE.",
)
@options.against
@click.option(
    "--fail-if-worse",
    "gate_margin",
    type=float,
    metavar="MARGIN",
    help="Exit with status 1 unless the intervals show that each model is at most MARGIN worse than --against.",
)
@options.level
@options.scheduler
@options.jobs
@options.output_with_format
@options.file_format
def run_score(
    files: tuple[str, ...],
    y_true: str | None,
    predicted: list[str],
    scores: list[str],
    class_scores: tuple[str, ...],
    correct: list[str],
    metrics: Any,
    by: list[str],
    is_regression: bool,
    max_error: float | None,
    against: str | None,
    gate_margin: float | None,
    scheduler_address: str | None,
    output: OutputOptions,
    make_file: options.FileFactory,
    **forwarded_options: Any,
) -> int:
    """Estimate the error of logged predictions.

    The error can be broken down by segment and compared between models. Each FILE is a table, a glob pattern, a
    directory, or - for standard input. The files are streamed.
    """
    from ..._metrics.pointwise import get_default_metric
    from ..._scoring.score import score

    output.validate_options(input_paths=files)
    if not (predicted or scores or class_scores or correct):
        raise InputError("No prediction column is specified; pass --predicted, --scores, --class-scores or --correct.")
    if gate_margin is not None and against is None:
        raise InputError(f"--fail-if-worse {gate_margin:g} requires a reference model; set --against to its name.")
    error_metric = get_default_metric("number" if is_regression or has_regression_metric(metrics) else "class")
    if max_error is not None:
        _check_max_error(max_error, error_metric)

    with open_executor(scheduler_address) as executor:
        result = score(
            y_true,
            predicted or None,
            scores=_parse_score_columns(scores, class_scores) or None,
            correct=correct or None,
            metrics=metrics,
            data=[make_file(file) for file in files],
            by=by or None,
            loss="squared" if is_regression else None,
            against=against,
            executor=executor,
            **forwarded_options,
        )
    gate = None if gate_margin is None else result.gate(gate_margin)
    output.write_result(result, extra_results={} if gate is None else {"gate": gate})

    exit_status = _EXIT_SUCCESS
    if max_error is not None:
        for message in _list_max_error_failures(result, max_error, error_metric):
            print_diagnostic(message)
            exit_status = _EXIT_GATE_FAILED
    if gate is not None:
        for message in gate._lines():
            print_diagnostic(message)
        if not gate.passed:
            exit_status = _EXIT_GATE_FAILED
    return exit_status


def _check_max_error(max_error: float, error_metric: "Metric") -> None:
    minimum, maximum = error_metric.bounds
    if not minimum <= max_error <= maximum:
        raise InputError(
            f"--fail-above must be an error from {minimum:g} to {maximum:g}, such as 0.05 for 5%, got {max_error:g}."
        )


def _list_max_error_failures(result: "Score", max_error: float, error_metric: "Metric") -> list[str]:
    """Return a message for each model whose upper bound exceeds `max_error` or is NaN.

    The reference model of --against is exempt, since it is the one to be replaced.
    """
    messages = []
    for row in result.models:
        upper_bound = row["high"]
        if row["model"] == result.against or upper_bound <= max_error:
            continue
        excess = upper_bound - max_error  # `format` prints enough digits to resolve this difference
        bound_text = error_metric.format(upper_bound, excess)
        limit_text = error_metric.format(max_error, excess)
        messages.append(f"Failed: the interval of {row['model']} reaches {bound_text}, above {limit_text}.")
    return messages


def _parse_score_columns(scores: list[str], class_scores: tuple[str, ...]) -> dict[str, list[str]]:
    """Return the score columns of each model. A column of --scores is a model that has that column's name."""
    entries = [(column, [column]) for column in scores]
    entries += [_parse_class_scores(spec) for spec in class_scores]
    columns_by_model = {}
    for model_name, columns in entries:
        if model_name in columns_by_model:
            raise InputError(f"The model {model_name!r} is repeated in --scores or --class-scores; pass it once.")
        columns_by_model[model_name] = columns
    return columns_by_model


def _parse_class_scores(spec: str) -> tuple[str, list[str]]:
    """Parse "MODEL=A,B,C" to the model's name and its columns."""
    model_name, _, column_list = spec.partition("=")
    if not model_name.strip() or "," not in column_list:
        raise InputError(f"--class-scores must have the form MODEL=A,B,C, such as new=p_cat,p_dog, got {spec!r}.")
    return model_name.strip(), [column.strip() for column in column_list.split(",")]
