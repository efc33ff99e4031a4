"""`foldwise evaluate`: a model's error and other metrics, with confidence intervals."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from ..._errors import InputError, check_choice
from .. import options
from ..models import resolve_model
from ..output import OutputOptions

if TYPE_CHECKING:
    from ..._data.dataset import Dataset, Roles
    from ..._data.files.file import File

_BUILT_IN_ROW_COUNT = 600


@click.command("evaluate")
@click.argument("file", required=False)
@options.target
@options.model
@options.regression
@options.test
@options.metrics
@options.positive
@options.weights
@options.by
@options.groups
@options.time
@options.duplicates
@options.splitter
@click.option("--method", metavar="NAME", help="Interval method.  [default: set by the splitter]")
@options.level
@options.seed
@options.jobs
@options.output_with_report
@options.file_format_and_features
def run_evaluate(
    file: str | None,
    target: str,
    model: str | None,
    is_regression: bool,
    test_path: str | None,
    metrics: Any,
    sample_weight: str | None,
    by: list[str],
    groups: str | None,
    time: str | None,
    method: str | None,
    level: float,
    output: OutputOptions,
    make_file: options.FileFactory,
    **forwarded_options: Any,
) -> None:
    """Estimate a model's error, with a confidence interval.

    FILE is a table, a directory of tables, or - for standard input. Without FILE, built-in data is used.
    """
    from ..._data.dataset import Roles
    from ..._evaluation.evaluate import evaluate
    from ..._inference.methods import DEFAULT_METHOD, METHODS

    output.validate_options(input_paths=[file, test_path])
    if method is not None:  # only the output uses it, so check it before the computation
        method = check_choice("method", method.lower(), (DEFAULT_METHOD, *METHODS))

    input_file = make_file(file or "")  # without FILE, it only holds the reading options
    data: File | Dataset = input_file
    if file is None:
        if input_file.drop or input_file.categorical:
            raise InputError("--drop and --categorical do not apply to the built-in data; pass FILE, or remove them.")
        data = _make_built_in_dataset(Roles(target, groups, sample_weight, time))

    result = evaluate(
        data,
        target,
        model=resolve_model(model, is_regression, metrics),
        time=time,
        guess=input_file.guess,
        test=None if test_path is None else make_file(test_path),
        metrics=metrics,
        sample_weight=sample_weight,
        by=by or None,
        groups=groups,
        **forwarded_options,
    )
    output.write_result(result, level=level, method=method)


def _make_built_in_dataset(roles: "Roles") -> "Dataset":
    """Generate a synthetic table of customer churn, which is the same in every run."""
    import numpy as np

    from ..._data.inputs import open_data

    rng = np.random.default_rng(0)
    has_left = rng.random(_BUILT_IN_ROW_COUNT) < 0.35
    months = rng.gamma(4, np.where(has_left, 4, 8))
    is_bill_missing = rng.random(_BUILT_IN_ROW_COUNT) < 0.03
    bills = rng.normal(np.where(has_left, 72, 60), 15)
    call_counts = rng.poisson(np.where(has_left, 2.6, 1.3))
    plan_codes = rng.binomial(2, np.where(has_left, 0.2, 0.5))
    columns = {
        "months": np.round(months),
        "bill": np.where(is_bill_missing, np.nan, np.round(bills, 2)),
        "calls": call_counts,
        "plan": np.array(["monthly", "yearly", "two-yearly"])[plan_codes],
        "outcome": np.where(has_left, "left", "stayed"),
    }
    dataset = open_data(columns, roles).load()
    return replace(dataset, origin=dataset.origin._replace(name="Built-in data (made-up customers)"))
