"""Write results to standard output, diagnostics to standard error, and plots and HTML reports to files."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import click

from .._errors import InputError
from .translation import translate_json, translate_message, translate_report

if TYPE_CHECKING:
    from .._results.document import Document
    from .._results.report import ReportBlock, Result

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_HTML_SUFFIXES = (".html", ".htm")
_PLOT_DPI = 150


class OutputOptions(NamedTuple):
    """The values of --json, --plot, --report and --format."""

    as_json: bool = False
    plot_path: str | None = None
    report_path: str | None = None
    format_name: str = "text"

    def validate_options(self, input_paths: Iterable[str | None]) -> None:
        """Raise `InputError` if an output could not be written, or would overwrite one of `input_paths`.

        Commands call this first, so that they fail before the computation.
        """
        if self.as_json and self.format_name != "text":
            raise InputError(f"--json and --format {self.format_name} are mutually exclusive; remove one of them.")
        if self.plot_path is not None:
            check_figure_output("--plot", self.plot_path, input_paths)
        if self.report_path is not None:
            check_figure_output("--report", self.report_path, input_paths, _HTML_SUFFIXES)

    def write_result(
        self,
        result: Any,
        table_name: str | None = None,
        extra_results: Mapping[str, "Result"] = {},
        **view_options: Any,
    ) -> None:
        """Print `result`, and save its plot and its HTML report if they were requested.

        `table_name` selects the table for CSV. `extra_results` are added to the JSON under their keys, and to the
        start of the HTML report. `view_options`, such as `level`, are passed to the result's rendering methods.
        """
        if self.as_json:
            extra_content = {key: extra_result.to_dict() for key, extra_result in extra_results.items()}
            print_json(result.to_dict(**view_options) | extra_content)
        elif self.format_name == "text":
            print_report(result._build_report(**view_options))
        else:
            text = _render_document(result, self.format_name, table_name, view_options)
            _print_text(text.removesuffix("\n"))
        if self.plot_path is not None:
            save_plot(lambda: result.plot(**view_options), self.plot_path)
        if self.report_path is not None:
            _save_html_report(result, extra_results.values(), view_options, self.report_path)


def check_figure_output(
    option: str, path: str, input_paths: Iterable[str | None], suffixes: tuple[str, ...] = _IMAGE_SUFFIXES
) -> None:
    """Raise `InputError` unless `path` is a valid output with one of `suffixes`, and matplotlib is installed."""
    from .._plots.axes import get_axes
    from .._runtime.atomic import check_output_path

    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"{option} must end with one of {', '.join(suffixes)}, got {path!r}.")
    check_output_path(path, [input_path for input_path in input_paths if input_path is not None])
    get_axes(None)  # without matplotlib, this raises an error that names the extra to install


def save_plot(draw_plot: Callable[[], Any], path: str) -> None:
    """Call `draw_plot`, which returns matplotlib axes, and save their figure atomically."""
    from .._runtime.atomic import replace_atomically

    with replace_atomically(path) as temporary_path:
        draw_plot().figure.savefig(temporary_path, dpi=_PLOT_DPI)


def print_json(content: Any) -> None:
    _print_text(json.dumps(translate_json(content), indent=2, allow_nan=False))


def print_report(blocks: list["ReportBlock"]) -> None:
    from .._results.report import render_text

    _print_text(render_text(translate_report(blocks)))


def print_diagnostic(message: str) -> None:
    """Print a message that is not part of the result to standard error."""
    from .._formatting import escape_control_characters

    _print_text(escape_control_characters(translate_message(message)), to_stderr=True)


def redirect_to_devnull(stream: TextIO) -> None:
    """Discard further writes to a broken pipe, which would otherwise fail again when Python flushes it at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print_text(text: str, to_stderr: bool = False) -> None:
    """Print `text`. A closed pipe, as after `| head`, affects neither the other outputs nor the exit status."""
    try:
        click.echo(text, err=to_stderr)
    except BrokenPipeError:
        redirect_to_devnull(sys.stderr if to_stderr else sys.stdout)


def _render_document(result: "Document", format_name: str, table_name: str | None, view_options: dict[str, Any]) -> str:
    """Render `result` as "csv", "latex" or "markdown"."""
    from .._results.markup import render_latex, render_markdown

    if format_name == "csv":
        return result._render_csv(table_name, for_terminal=sys.stdout.isatty(), reword=translate_json)
    blocks = translate_report(result._build_report(**view_options))
    return render_latex(blocks) if format_name == "latex" else render_markdown(blocks)


def _save_html_report(
    result: "Document", extra_results: Iterable["Result"], view_options: dict[str, Any], path: str
) -> None:
    from .._runtime.atomic import replace_atomically

    with replace_atomically(path) as temporary_path:
        extra_blocks = [block for extra_result in extra_results for block in extra_result._build_report()]
        html = result._render_page(lambda blocks: translate_report(extra_blocks + blocks), **view_options)
        temporary_path.write_text(html, "utf-8")
