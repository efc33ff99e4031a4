"""Rendering of a report as Markdown or LaTeX. All text is escaped, so a user's names are never parsed as markup."""

import re
from collections.abc import Sequence

from .._formatting import escape_control_characters
from .report import ReportBlock, ReportTable, escape_lines

# A character that can start emphasis, code, a link, a tag, an entity, a table cell, a formula, a mention or an emoji.
_MARKDOWN_INLINE_SYNTAX = re.compile(r"[\\`*_\[\]<>&|~$#@{}]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
# The start of a line that would be a list item, a horizontal rule or the underline of a heading.
_MARKDOWN_LINE_SYNTAX = re.compile(r"^(?P<digits>\d*)(?P<punctuation>(?<=\d)[.)]|(?<!\d)[-+=])")
# Not every dialect of Markdown lets a backslash escape these.
_MARKDOWN_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_MARKDOWN_ALIGNMENTS = {"l": ":--", "r": "--:"}
_MARKDOWN_LINE_BREAK = "  \n"

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        # Without braces, a preceding row end or rule would parse these as its argument.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "`": r"\textasciigrave{}",
        "²": r"\textsuperscript{2}",
    }
)


def render_markdown(blocks: Sequence[ReportBlock]) -> str:
    return "\n\n".join(_render_markdown_block(block) for block in blocks if block) + "\n"


def _render_markdown_block(block: ReportBlock) -> str:
    if not isinstance(block, ReportTable):
        return _MARKDOWN_LINE_BREAK.join(map(_escape_markdown_line, escape_lines(block)))
    header = block.header or [""] * len(block.rows[0])  # Markdown has no table without a header
    rows = [
        [_escape_markdown(value) for value in header],
        [_MARKDOWN_ALIGNMENTS[alignment] for alignment in block.column_alignments],
    ]
    rows += [[_escape_markdown(value) for value in row] for row in block.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _escape_markdown(text: str) -> str:
    """Escape the characters that are special anywhere in a line."""

    def escape_match(match: re.Match[str]) -> str:
        return _MARKDOWN_ENTITIES.get(match[0], "\\" + match[0])

    return _MARKDOWN_INLINE_SYNTAX.sub(escape_match, escape_control_characters(text))


def _escape_markdown_line(line: str) -> str:
    """Escape a line of a paragraph, including the characters that are special only at its start."""
    return _MARKDOWN_LINE_SYNTAX.sub(r"\g<digits>\\\g<punctuation>", _escape_markdown(line).strip())


def render_latex(blocks: Sequence[ReportBlock]) -> str:
    return "\n\n".join(_render_latex_block(block) for block in blocks if block) + "\n"


def _render_latex_block(block: ReportBlock) -> str:
    if not isinstance(block, ReportTable):
        return "\n".join(map(_escape_latex, escape_lines(block)))
    lines = [r"\begin{tabular}{" + block.column_alignments + "}", r"\toprule"]
    if block.header:
        lines += [_render_latex_row(block.header), r"\midrule"]
    lines += map(_render_latex_row, block.rows)
    lines += [r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines)


def _render_latex_row(values: Sequence[str]) -> str:
    return " & ".join(map(_escape_latex, values)) + r" \\"


def _escape_latex(text: str) -> str:
    escaped = escape_control_characters(text).translate(_LATEX_ESCAPES)
    escaped = re.sub("-(?=-)", "-{}", escaped)  # consecutive hyphens would be typeset as a dash
    return re.sub(r"(?<!\S)-(?=\d)", r"\\textminus{}", escaped)  # the sign of a negative number
