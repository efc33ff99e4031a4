"""`foldwise permutation-test`: test a model against the hypothesis that the target is independent of the features."""

from typing import Any

import click

from .. import options
from ..models import resolve_model
from ..output import OutputOptions


@click.command("permutation-test")
@click.argument("file")
@options.target
@options.model
@options.regression
@click.option("--permutations", default=999, show_default=True, help="Number of permutations of the target.")
@options.metric
@options.positive
@options.weights
@options.groups
@options.time
@options.duplicates
@options.splitter
@options.seed
@options.jobs
@options.output_with_report
@options.file_format_and_features
def run_permutation_test(
    file: str,
    target: str,
    model: str | None,
    is_regression: bool,
    metric: Any,
    output: OutputOptions,
    make_file: options.FileFactory,
    **forwarded_options: Any,
) -> None:
    """Test whether a model is better than chance on FILE.

    The model's estimate is compared with its estimates on permuted targets. By default, each estimate is from one
    10-fold cross-validation.
    """
    from ..._evaluation.permutation import permutation_test

    output.validate_options(input_paths=[file])
    input_file = make_file(file)
    result = permutation_test(
        input_file,
        target,
        model=resolve_model(model, is_regression, metric),
        metric=metric,
        guess=input_file.guess,
        **forwarded_options,
    )
    output.write_result(result)
