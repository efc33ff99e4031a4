"""`Result`, the base class of every result, and the rendering of its report as text or HTML."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._formatting import escape_control_characters, to_json_value

MAX_REPORT_ROWS = 20

_NO_MATHJAX = 'class="tex2jax_ignore mathjax_ignore"'  # otherwise notebooks typeset text between dollar signs
_TEXT_ALIGNMENTS = {"l": "left", "r": "right"}


class ReportTable(NamedTuple):
    """A table of formatted values."""

    header: Sequence[str] | None
    rows: Sequence[Sequence[str]]
    align: str = "lr"  # "l" or "r" for each column; the last letter applies to all remaining columns

    @property
    def column_alignments(self) -> str:
        """`align` with exactly one letter per column."""
        column_count = len(self.header or self.rows[0])
        return self.align.ljust(column_count, self.align[-1])[:column_count]


# A table, one line, or a paragraph of lines. Empty blocks are not rendered.
ReportBlock = ReportTable | str | list[str]


class Result(ABC):
    """An immutable result, which prints as a report and displays as HTML in a notebook."""

    @abstractmethod
    def _build_report(self) -> list[ReportBlock]: ...

    def to_dict(self) -> dict[str, Any]:
        """Return the result in JSON's types, as the command's `--json` prints it."""
        return to_json_value(self._get_public_fields())

    def _get_public_fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __repr__(self) -> str:
        return render_text(self._build_report())

    def _repr_html_(self) -> str:
        return render_html(self._build_report())


def truncate_rows(*columns: Any) -> tuple[list[tuple[float, ...]], str]:
    """Return the first `MAX_REPORT_ROWS` rows of the flattened `columns`, and a line that counts the omitted rows."""
    truncated_columns = (np.asarray(column).flat[:MAX_REPORT_ROWS].tolist() for column in columns)
    rows = list(zip(*truncated_columns, strict=True))
    omitted_count = np.size(columns[0]) - len(rows)
    return rows, f"and {omitted_count:,} more" if omitted_count else ""


def escape_lines(lines: str | Sequence[str]) -> list[str]:
    """Escape the control characters of one string or several, and return them as a list."""
    if isinstance(lines, str):
        lines = [lines]
    return [escape_control_characters(line) for line in lines]


def render_text(blocks: Sequence[ReportBlock]) -> str:
    return "\n\n".join(_render_text_block(block) for block in blocks if block)


def _render_text_block(block: ReportBlock) -> str:
    if not isinstance(block, ReportTable):
        return "\n".join(escape_lines(block))
    rows = [block.header, *block.rows] if block.header else block.rows
    rows = [escape_lines(row) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    justifiers = [str.ljust if alignment == "l" else str.rjust for alignment in block.column_alignments]
    lines = []
    for row in rows:
        padded = (justify(value, width) for value, width, justify in zip(row, widths, justifiers, strict=False))
        lines.append(("  " + "  ".join(padded)).rstrip())
    return "\n".join(lines)


def render_html(blocks: Sequence[ReportBlock]) -> str:
    return "\n".join(_render_html_block(block) for block in blocks if block)


def _render_html_block(block: ReportBlock) -> str:
    if not isinstance(block, ReportTable):
        paragraph = "<br>".join(map(html.escape, escape_lines(block)))
        return f"<p {_NO_MATHJAX}>{paragraph}</p>"
    alignments = block.column_alignments
    head = f"<thead>{_render_html_row(block.header, 'th', alignments)}</thead>" if block.header else ""
    body = "".join(_render_html_row(row, "td", alignments) for row in block.rows)
    return f"<table {_NO_MATHJAX}>{head}<tbody>{body}</tbody></table>"


def _render_html_row(values: Sequence[str], tag: str, alignments: str) -> str:
    elements = (
        f'<{tag} style="text-align:{_TEXT_ALIGNMENTS[alignment]}">{html.escape(value)}</{tag}>'
        for value, alignment in zip(escape_lines(values), alignments, strict=False)
    )
    return f"<tr>{''.join(elements)}</tr>"
