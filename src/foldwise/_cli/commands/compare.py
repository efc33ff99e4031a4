"""`foldwise compare`: paired comparisons of models on one table."""

from typing import Any

import click

from .. import options
from ..models import normalize_model_name, resolve_models
from ..output import OutputOptions


@click.command("compare")
@click.argument("file")
@options.target
@options.models
@options.regression
@options.against
@options.margin
@options.test
@options.metric
@options.positive
@options.weights
@options.groups
@options.time
@options.duplicates
@options.splitter
@click.option("--method", metavar="NAME", help="Statistical test, such as 5x2cv.  [default: set by the splitter]")
@options.level
@options.seed
@options.jobs
@options.output_with_format
@options.file_format_and_features
def run_compare(
    file: str,
    target: str,
    models: list[str],
    is_regression: bool,
    against: str | None,
    test_path: str | None,
    metric: Any,
    method: str | None,
    output: OutputOptions,
    make_file: options.FileFactory,
    **forwarded_options: Any,
) -> None:
    """Test whether one model is better than another on FILE.

    All models use the same splits. Each pair gets a difference, a confidence interval and a verdict.
    """
    from ..._comparison.compare import compare

    output.validate_options(input_paths=[file, test_path])
    input_file = make_file(file)
    result = compare(
        input_file,
        target,
        resolve_models(models, is_regression, metric),
        metric=metric,
        guess=input_file.guess,
        test=None if test_path is None else make_file(test_path),
        against=None if against is None else normalize_model_name(against),
        method=None if method is None else method.lower(),
        **forwarded_options,
    )
    output.write_result(result)
