"""`foldwise benchmark`: measure and rank models on several tables."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..._errors import InputError
from .. import options
from ..cluster import open_executor
from ..models import resolve_models
from ..output import OutputOptions, check_figure_output, save_plot

if TYPE_CHECKING:
    from ..._comparison.benchmark_result import Benchmark

_MAX_FILE_STEM_LENGTH = 50


@click.command("benchmark")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@options.target
@options.models
@options.regression
@options.string_list_option("--criteria", help="Additional, slower criteria: robustness, scalability or all.")
@options.metric
@options.positive
@options.weights
@options.groups
@options.time
@options.duplicates
@options.splitter
@options.checkpoint
@options.scheduler
@options.level
@options.seed
@options.jobs
@options.output_with_format
@click.option("--plots", "plot_directory", metavar="DIR", help="Save every plot in this directory.")
@click.option(
    "--table",
    "table_name",
    type=click.Choice(["rows", "robustness", "scalability"]),
    help="Table to print with --format csv.",
)
@options.file_format_and_features
def run_benchmark(
    files: tuple[str, ...],
    target: str,
    models: list[str],
    is_regression: bool,
    criteria: list[str],
    metric: Any,
    groups: str | None,
    scheduler_address: str | None,
    output: OutputOptions,
    plot_directory: str | None,
    table_name: str | None,
    make_file: options.FileFactory,
    **forwarded_options: Any,
) -> None:
    """Measure models on several files, and rank them.

    Error, speed and size are always measured. If a model fails on one FILE, the failure is recorded and the benchmark
    continues.
    """
    from ..._comparison.benchmark import benchmark

    if table_name is not None and output.format_name != "csv":
        raise InputError(f"--table {table_name} requires --format csv, got --format {output.format_name}.")
    output.validate_options(input_paths=files)
    if plot_directory is not None:
        Path(plot_directory).mkdir(parents=True, exist_ok=True)
        check_figure_output("--plots", str(Path(plot_directory, "errors.png")), files)  # every benchmark has this plot

    criteria = [name.lower() for name in criteria]
    if table_name in ("robustness", "scalability"):  # these tables are empty unless their criterion is measured
        criteria.append(table_name)

    with open_executor(scheduler_address) as executor:
        input_files = [make_file(file) for file in files]
        result = benchmark(
            [(input_file, target, groups) for input_file in input_files],
            resolve_models(models, is_regression, metric),
            metric=metric,
            guess=input_files[0].guess,
            criteria=criteria,
            executor=executor,
            **forwarded_options,
        )
    output.write_result(result, table_name)
    if plot_directory is not None:
        _save_all_plots(result, Path(plot_directory))


def _save_all_plots(result: "Benchmark", directory: Path) -> None:
    from matplotlib import pyplot

    from ..._comparison.models import deduplicate_names

    figure_keys = result.figures()
    # Sanitizing can make two names equal, so it comes before deduplication.
    file_stems = deduplicate_names(_make_file_stem(figure, dataset) for figure, dataset in figure_keys)
    for (figure, dataset), file_stem in zip(figure_keys, file_stems, strict=True):
        save_plot(partial(result.plot, figure=figure, dataset=dataset), str(directory / f"{file_stem}.png"))
        pyplot.close()


def _make_file_stem(figure: str, dataset: str | None) -> str:
    """Return a portable file name without a suffix. It is in lower case, since some file systems ignore case."""
    name = figure if dataset is None else f"{figure}-{dataset}"
    return re.sub(r"[^\w.-]", "_", name.lower())[:_MAX_FILE_STEM_LENGTH]
