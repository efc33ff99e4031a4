"""Decorators for the options that several commands share.

An option's value has the name of the library's parameter: --seed arrives as `rng`. So a command can collect the options
that it does not read in `**forwarded_options`, and pass them on unchanged.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from .._errors import check_fraction
from .._models import DEFAULT_PRESETS, PRESETS, REGRESSION_PRESETS
from .metrics import parse_metrics, parse_single_metric
from .output import OutputOptions
from .splitters import SPLITTER_CHOICES, make_splitter

if TYPE_CHECKING:
    from .._data.files.file import File

CommandFunction = Callable[..., Any]
OptionDecorator = Callable[[CommandFunction], CommandFunction]
FileFactory: TypeAlias = "functools.partial[File]"  # makes a `File` from a path, with the user's reading options


def _parse_strings(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    items = (item.strip() for value in values for item in value.split(","))
    return [item for item in items if item]


def _parse_integers(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[int]:
    items = _parse_strings(context, parameter, values)
    try:
        return [int(item) for item in items]
    except ValueError:
        raise click.BadParameter(f"expected integers, such as 50,200, got {','.join(items)!r}") from None


def _check_level(context: click.Context, parameter: click.Parameter, value: float) -> float:
    return check_fraction("level", value)


def _make_file_factory(na: list[str], **file_options: Any) -> FileFactory:
    from .._data.files.file import File

    file_options["missing"] = na  # the option is --na because `score` uses --missing for missing predictions
    # An empty list means that the option was not passed, so the default of `File` applies.
    return functools.partial(File, **{name: value for name, value in file_options.items() if value != []})


def _combine_options(
    argument_name: str, build_argument: Callable[..., Any], **decorators: OptionDecorator
) -> OptionDecorator:
    """Return a decorator that adds several options, and passes them to the command as the one `argument_name`.

    Each key of `decorators` is the name of its option's value. `build_argument` receives those values by keyword.
    """

    def add_options(command: CommandFunction) -> CommandFunction:
        @functools.wraps(command)  # this also copies the options that click has already attached to `command`
        def call_command(**arguments: Any) -> Any:
            option_values = {name: arguments.pop(name) for name in decorators}
            arguments[argument_name] = build_argument(**option_values)
            return command(**arguments)

        decorated: CommandFunction = call_command
        for decorator in reversed(decorators.values()):  # --help lists the last applied first
            decorated = decorator(decorated)
        return decorated

    return add_options


# Variants of `click.option` for a list, whose items may be comma-separated or passed by repeating the option.
string_list_option = functools.partial(click.option, metavar="A,B", multiple=True, callback=_parse_strings)
integer_list_option = functools.partial(string_list_option, callback=_parse_integers)

# Reading files

_FILE_FORMAT_OPTIONS = {
    "separator": click.option("--separator", metavar="CHAR", help="Field separator: a character, tab or space."),
    "decimal": click.option("--decimal", metavar="MARK", help="Decimal mark: . or ,"),
    "encoding": click.option("--encoding", metavar="NAME", help="Text encoding, such as utf-8 or cp1252."),
    "header": click.option("--header/--no-header", default=None, help="Whether the first row has the column names."),
    "names": string_list_option("--names", help="Column names, for a file with no header."),
    "skip": click.option("--skip", type=int, metavar="LINES", help="Number of lines to skip above the table."),
    "sheet": click.option("--sheet", metavar="NAME", help="Worksheet to read.  [default: the first with a table]"),
    "day_first": click.option(
        "--day-first/--month-first", default=None, help="Order of day and month in a date such as 01/03/2024."
    ),
    "guess": click.option(
        "--guess/--no-guess",
        default=True,
        help="Detect dates, variants of a label, the sentinel -999, totals rows and duplicates.",
    ),
    "na": string_list_option("--na", help="Additional strings that denote a missing value."),
    "keep": string_list_option("--not-na", "keep", help="Strings, such as NA, to read as values and not as missing."),
}
file_format = _combine_options("make_file", _make_file_factory, **_FILE_FORMAT_OPTIONS)
file_format_and_features = _combine_options(
    "make_file",
    _make_file_factory,
    drop=string_list_option("--drop", help="Columns to exclude."),
    categorical=string_list_option("--categorical", help="Numeric columns to treat as categorical."),
    **_FILE_FORMAT_OPTIONS,
)

# Columns with a role

target = click.option(
    "--target",
    metavar="COLUMN",
    default="last",
    show_default=True,
    help="Column to predict: a name, first, last or a 1-based position.",
)
weights = click.option("--weights", "sample_weight", metavar="COLUMN", help="Column of survey weights.")
by = string_list_option("--by", help="Columns whose combinations of values define segments, each with its estimates.")
groups = click.option("--groups", metavar="COLUMN", help="Column that identifies dependent rows, such as a user ID.")
time = click.option("--time", metavar="COLUMN", help="Time column: train on earlier rows and test on later ones.")

# Models

_ALL_PRESETS = dict.fromkeys(PRESETS + REGRESSION_PRESETS)
model = click.option(
    "--model",
    metavar="NAME",
    help=f"A preset ({', '.join(_ALL_PRESETS)}), or an estimator as MODULE:OBJECT.  "
    "[default: bayes, or linear with --regression]",
)
models = string_list_option(
    "--models",
    help=f"Presets ({', '.join(PRESETS)}; with --regression: {', '.join(REGRESSION_PRESETS)}), or estimators as "
    f"MODULE:OBJECT.  [default: {','.join(DEFAULT_PRESETS)}]",
)
regression = click.option(
    "--regression", "is_regression", is_flag=True, help="Treat the target as numeric, and measure squared error."
)

# Metrics

_COST_OPTION = click.option(
    "--cost",
    "cost_specs",
    metavar="TRUE:PREDICTED=5",
    multiple=True,
    help="Cost of predicting PREDICTED for the class TRUE. Repeatable.",
)
metrics = _combine_options(
    "metrics",
    parse_metrics,
    metric_names=string_list_option(
        "--metrics", "metric_names", help="Metrics to report, such as roc_auc, recall, f1, log_loss or mae."
    ),
    cost_specs=_COST_OPTION,
)
metric = _combine_options(
    "metric",
    parse_single_metric,
    metric_names=string_list_option(
        "--metric", "--metrics", "metric_names", metavar="NAME", help="Metric to use instead of the error."
    ),
    cost_specs=_COST_OPTION,
)
positive = click.option(
    "--positive", metavar="CLASS", help="Positive class.  [default: 1, true or yes, or else the rarest]"
)

# Resampling

splitter = _combine_options(
    "cv",
    make_splitter,
    cv=click.option(
        "--cv", type=click.Choice(list(SPLITTER_CHOICES), case_sensitive=False), help="Splitter.  [default: kfold]"
    ),
    folds=click.option("--folds", type=int, metavar="K", help="Number of folds.  [default: 10]"),
    repeats=click.option("--repeats", type=int, metavar="R", help="Number of repeats.  [default: set by the splitter]"),
    test_share=click.option(
        "--test-share", type=float, metavar="FRACTION", help="Fraction of the rows that a hold-out tests."
    ),
    gap=click.option(
        "--gap", type=int, metavar="ROWS", help="Number of rows before each time block to exclude from training."
    ),
    stratify=click.option("--stratify/--no-stratify", default=None, help="Preserve class proportions in each split."),
)
duplicates = click.option(
    "--duplicates",
    type=click.Choice(["group", "ignore"]),
    help="Whether duplicate rows stay on the same side of each split.  [default: group]",
)
test = click.option("--test", "test_path", metavar="FILE", help="Test on this file instead of resampling.")

# Intervals and comparisons

level = click.option("--level", default=0.95, show_default=True, callback=_check_level, help="Confidence level.")
binomial_method = click.option(
    "--method",
    metavar="NAME",
    default="wilson",
    show_default=True,
    help="Interval method, such as clopper-pearson or wald.",
)
margin = click.option(
    "--margin", type=float, help="Call two models equivalent if the interval of their difference is within this margin."
)
against = click.option("--against", metavar="MODEL", help="Reference model: compare each other model only with it.")

# Execution

seed = click.option("--seed", "rng", default=0, show_default=True, help="Random seed; the same seed reproduces a run.")
jobs = click.option(
    "--jobs", "n_jobs", default=-1, show_default=True, help="Number of threads or processes; -1 uses every core."
)
checkpoint = click.option("--checkpoint", metavar="DIR", help="Directory to save completed work to and resume from.")
scheduler = click.option(
    "--scheduler", "scheduler_address", metavar="ADDRESS", help="Run on the Dask cluster of this scheduler."
)

# Output

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the report.")
_PLOT_OPTION = click.option("--plot", "plot_path", metavar="FILE", help="Save a plot, as .png, .svg or .pdf.")
_REPORT_OPTION = click.option(
    "--report", "report_path", metavar="FILE.html", help="Save the report and its plots as one HTML page."
)
_FORMAT_OPTION = click.option(
    "--format",
    "format_name",
    type=click.Choice(["text", "csv", "markdown", "latex"]),
    default="text",
    help="Format of the printed result.",
)
# Each of these adds one option to the previous one.
output_with_plot = _combine_options("output", OutputOptions, plot_path=_PLOT_OPTION, as_json=as_json)
output_with_report = _combine_options(
    "output", OutputOptions, plot_path=_PLOT_OPTION, report_path=_REPORT_OPTION, as_json=as_json
)
output_with_format = _combine_options(
    "output",
    OutputOptions,
    plot_path=_PLOT_OPTION,
    report_path=_REPORT_OPTION,
    format_name=_FORMAT_OPTION,
    as_json=as_json,
)
