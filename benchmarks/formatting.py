"""The number and table formats that the scripts share."""

from collections.abc import Iterable, Sequence

import numpy as np


def format_number(value: float, suffix: str = "") -> str:
    """Format `value` to three significant digits, or as an integer from 100 up. NaN and infinity give no text."""
    if not np.isfinite(value):
        return ""
    if value >= 100:
        return f"{value:,.0f}{suffix}"
    return np.format_float_positional(value, precision=3, unique=False, fractional=False, trim="-") + suffix


def format_markdown_row(values: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, values))} |"


def format_markdown_table(header: Sequence[str], rows: Iterable[Iterable[object]], align_right: bool = False) -> str:
    """Format a table. `align_right` applies to every column but the first."""
    delimiter = "--:" if align_right else "---"
    delimiter_row = ["---"] + [delimiter] * (len(header) - 1)
    return "\n".join(map(format_markdown_row, [header, delimiter_row, *rows]))
