"""Rendering of a report and its figures as one web page, which runs no script and loads no external resource."""

import base64
import html
import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .report import ReportBlock, render_html

# Draws on the given matplotlib axes, or on new axes for None, and returns them.
PlotFunction = Callable[[Any], Any]

_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLESHEET = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.7rem } th { border-bottom: 1px solid #222 } tr:nth-child(even) { background: #f4f4f4 }
img { display: block; max-width: 100%; margin: 1.5rem 0 }
"""


def render_page(
    title: str, blocks: Sequence[ReportBlock], plot_functions: Iterable[PlotFunction], method_description: str
) -> str:
    """Return an HTML document with the report, the figures and a methods section. `title` is not escaped."""
    from importlib.metadata import version

    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLESHEET}</style>\n</head>\n<body>\n<h1>{title}</h1>",
        render_html(blocks),
        "<h2>Figures</h2>",
        *map(_render_figure, plot_functions),
        "<h2>Methods</h2>",
        render_html([f"{method_description} The analysis used foldwise {version('foldwise')}."]),
        "</body>\n</html>\n",
    ]
    return "\n".join(parts)


def _render_figure(plot_function: PlotFunction) -> str:
    """Draw a figure, and return it as an <img> element with embedded SVG."""
    ax = plot_function(None)
    from matplotlib import pyplot  # after the call, which raises a helpful error if matplotlib is missing

    svg = io.BytesIO()
    ax.figure.savefig(svg, format="svg", metadata={"Date": None})
    pyplot.close(ax.figure)
    title = ax.get_title("left").replace(r"\$", "$")  # undo the escaping for matplotlib
    encoded_svg = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{html.escape(title)}" src="data:image/svg+xml;base64,{encoded_svg}">'
