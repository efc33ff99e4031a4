"""`Document`, the base class of the results that export to CSV, Markdown, LaTeX and a web page."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

from .._errors import check_choice
from .markup import render_latex, render_markdown
from .page import PlotFunction, render_page
from .report import Result


class Document(Result):
    """A result that can be exported for publication."""

    _TITLE: ClassVar[str]  # the heading of the web page
    _TABLES: ClassVar[tuple[str, ...]]  # the attributes that `to_csv` exports, each a list of rows; the default first

    def to_csv(self, table: str | None = None) -> str:
        """Return the main table, or the one named `table`, as CSV text in which a spreadsheet runs no formula."""
        return self._render_csv(table)

    def to_markdown(self) -> str:
        """Return the report as GitHub-flavoured Markdown. Names are escaped, so they render as plain text."""
        return render_markdown(self._build_report())

    def to_latex(self) -> str:
        """Return the report as LaTeX for `\\input`. Names are escaped, and tables need the booktabs package."""
        return render_latex(self._build_report())

    def to_html(self) -> str:
        """Return a self-contained web page with the report, its figures and a sentence for a methods section."""
        return self._render_page()

    @abstractmethod
    def _describe_method(self) -> str:
        """Return a description of the analysis for the methods section of a paper."""

    def _iter_plot_functions(self, **view_options: Any) -> Iterator[PlotFunction]:
        """Yield a function for each figure of the web page. By default, that is the subclass's `plot` method."""
        yield partial(self.plot, **view_options)  # type: ignore[attr-defined]

    def _render_csv(self, table: str | None, for_terminal: bool = False, reword: Callable[[Any], Any] = list) -> str:
        """Implement `to_csv`. The command line passes `reword` to replace parameters with options in the rows."""
        from .._data.files.write import csv_text

        rows = getattr(self, check_choice("table", table or self._TABLES[0], self._TABLES))
        return csv_text(reword(rows or []), for_terminal)

    def _render_page(self, reword: Callable[[Any], Any] = list, **view_options: Any) -> str:
        """Implement `to_html`. The command line passes `reword` to transform the list of report blocks.

        `view_options`, such as an evaluation's `level`, are forwarded to the report, the plots and the description.
        """
        return render_page(
            self._TITLE,
            reword(self._build_report(**view_options)),
            self._iter_plot_functions(**view_options),
            self._describe_method(**view_options),
        )
