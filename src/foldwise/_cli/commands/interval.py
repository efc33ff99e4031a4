"""`foldwise interval`: a confidence interval from an error count."""

import click

from .. import options
from ..output import OutputOptions


# With `ignore_unknown_options`, "-1" is reported as an invalid count and not as an unknown option.
@click.command("interval", context_settings={"ignore_unknown_options": True})
@click.argument("errors", type=int)
@click.argument("n", type=int)
@options.binomial_method
@click.option(
    "--side",
    type=click.Choice(["both", "upper", "lower"]),
    default="both",
    show_default=True,
    help="Confidence bounds to compute.",
)
@options.level
@options.output_with_plot
def run_interval(errors: int, n: int, method: str, side: str, level: float, output: OutputOptions) -> None:
    """Compute an interval for ERRORS in N test rows."""
    from ..._inference.interval import interval

    output.validate_options(input_paths=[])
    result = interval(errors, n, level=level, method=method.lower(), side=side)
    output.write_result(result)
