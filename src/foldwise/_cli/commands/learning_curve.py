"""`foldwise learning-curve`: a metric as a function of the training set size."""

from typing import Any

import click

from .. import options
from ..models import resolve_model
from ..output import OutputOptions


@click.command("learning-curve")
@click.argument("file")
@options.target
@options.model
@options.regression
@options.integer_list_option("--sizes", help="Training set sizes, in rows.")
@click.option("--repeats", default=30, show_default=True, help="Number of random training sets per size.")
@click.option("--value", type=float, help="Estimate the number of rows at which the metric has this value.")
@click.option("--width", type=float, help="Estimate the number of rows at which its interval has this width.")
@options.metric
@options.positive
@options.weights
@options.groups
@options.time
@options.duplicates
@options.level
@options.seed
@options.jobs
@options.output_with_format
@options.file_format_and_features
def run_learning_curve(
    file: str,
    target: str,
    model: str | None,
    is_regression: bool,
    sizes: list[int],
    value: float | None,
    width: float | None,
    metric: Any,
    output: OutputOptions,
    make_file: options.FileFactory,
    **forwarded_options: Any,
) -> None:
    """Estimate whether more rows would improve a model.

    The model is trained on subsets of FILE of increasing size, and tested on the remaining rows.
    """
    from ..._evaluation.learning_curve import learning_curve

    output.validate_options(input_paths=[file])
    input_file = make_file(file)
    curve = learning_curve(
        input_file,
        target,
        model=resolve_model(model, is_regression, metric),
        sizes=sizes or None,
        metric=metric,
        guess=input_file.guess,
        **forwarded_options,
    )
    output.write_result(curve._with_goals(value=value, width=width))
