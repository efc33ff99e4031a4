"""`foldwise coverage`: a simulation study of the coverage of interval methods."""

from typing import TYPE_CHECKING, Any

import click

from ..._errors import InputError
from .. import options
from ..cluster import open_executor
from ..models import resolve_model
from ..output import OutputOptions

if TYPE_CHECKING:
    from ..._coverage.population import Population


@click.command("coverage")
@click.argument("file", required=False)
@options.target
@options.integer_list_option("--n", "sample_sizes", help="Sample sizes.  [default: 50,200, if the table allows]")
@click.option("--trials", default=2000, show_default=True, help="Number of samples per size.")
@options.string_list_option("--methods", help="Interval methods.  [default: default, and commonly used ones]")
@options.model
@options.regression
@options.metric
@options.positive
@options.groups
@click.option("--weights", metavar="COLUMN", help="Column of relative sampling probabilities.")
@click.option(
    "--replace/--no-replace",
    default=None,
    help="Sample with replacement to study this table, or without it to study the table's source.  "
    "[default: set by the model]",
)
@options.splitter
@options.checkpoint
@options.scheduler
@options.level
@options.seed
@options.jobs
@options.output_with_format
@options.file_format_and_features
def run_coverage(
    file: str | None,
    target: str,
    sample_sizes: list[int],
    methods: list[str],
    model: str | None,
    is_regression: bool,
    metric: Any,
    groups: str | None,
    weights: str | None,
    replace: bool | None,
    scheduler_address: str | None,
    output: OutputOptions,
    make_file: options.FileFactory,
    **forwarded_options: Any,
) -> None:
    """Measure how often intervals contain the true error.

    FILE is the table that serves as the population. Without FILE, a built-in population is used.
    With --groups, entire groups are sampled and --n counts groups.
    """
    from ..._coverage.population import Population
    from ..._coverage.study import coverage

    output.validate_options(input_paths=[file])
    learner = resolve_model(model, is_regression, metric)
    if file is None:
        has_feature_options = "drop" in make_file.keywords or "categorical" in make_file.keywords
        if target != "last" or groups or weights or has_feature_options:
            raise InputError(
                "--target, --groups, --weights, --drop and --categorical do not apply to the built-in population; "
                "pass FILE, or remove them."
            )
        population = _make_built_in_population(is_regression=learner.response == "number", replace=replace)
    else:
        population = Population(make_file(file), target, weights, groups, replace=replace)

    with open_executor(scheduler_address) as executor:
        study = coverage(
            population,
            sample_sizes or None,
            model=learner,
            metric=metric,
            methods=[method.lower() for method in methods] or None,
            executor=executor,
            **forwarded_options,
        )
    output.write_result(study)


def _make_built_in_population(is_regression: bool, replace: bool | None) -> "Population":
    from ..._coverage.population import Population

    if is_regression:
        population = Population.regression(replace=replace, rng=0)
        population.name = "Built-in population (a linear signal in 10 columns)"
    else:
        population = Population.gaussian(replace=replace, rng=0)
        population.name = "Built-in population (2 Gaussian classes in 10 columns)"
    return population
