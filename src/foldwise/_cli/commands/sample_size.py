"""`foldwise sample-size`: the test set size that gives an interval of a chosen width."""

import click

from .. import options
from ..output import print_json, print_report


@click.command("sample-size")
@click.argument("error", type=float)
@click.argument("half_width", type=float)
@options.binomial_method
@options.level
@options.as_json
def run_sample_size(error: float, half_width: float, method: str, level: float, as_json: bool) -> None:
    """Compute the required number of test rows.

    That is the number that estimates an error rate near ERROR, such as 0.1, to within HALF_WIDTH, such as 0.02.
    """
    from ..._formatting import format_count, format_level
    from ..._inference.interval import sample_size

    method = method.lower()
    row_count = int(sample_size(error, half_width, level, method))
    if as_json:
        print_json({"n": row_count, "error": error, "half_width": half_width, "level": level, "method": method})
    else:
        interval_text = f"a {format_level(level)} {method} interval of ±{format_level(half_width)}"
        rows_text = format_count(row_count, "test row")
        print_report([f"For an error near {format_level(error)}, {interval_text} takes {rows_text}."])
