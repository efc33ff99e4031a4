import io
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import foldwise as fw
from foldwise._metrics.pointwise import ERROR_RATE, SQUARED_ERROR
from foldwise._plots.comparisons import find_cliques, plot_critical_difference, plot_model_curves, plot_pair_differences
from foldwise._plots.coverage import plot_zip
from foldwise._plots.intervals import plot_interval
from foldwise._plots.models import plot_confusion
from tests.tables import make_gaussian_table

# Names that matplotlib would omit from a legend, parse as a formula, or draw with a missing glyph.
SPECIAL_NAMES = ["_hidden", r"$\bad{$", "a\x1b[0m", r"\$5"]
EXPECTED_LABELS = ["_hidden", r"$\bad{$", r"a\x1b[0m", r"\$5"]


@pytest.fixture
def ax():
    return Figure().subplots()


def render_text(ax):
    """Render the figure of `ax` as SVG, and return its text elements, one per line."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return "\n".join(node.text or "" for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text"))


def test_interval_draws_binomial_and_shades_bounds(ax):
    result = fw.interval(12, 40)
    assert result.plot(ax) is ax
    bars = ax.containers[0]
    counts = np.round([40 * bar.get_center()[0] for bar in bars])
    assert_allclose(bars.datavalues / 40, stats.binom.pmf(counts, 40, 0.3), atol=1e-12)
    shaded_range = ax.patches[0].get_bbox().intervalx
    assert_allclose(shaded_range, [result.low, result.high])


@pytest.mark.parametrize(
    "arguments",
    [(0, 20), (1, 1), (0, 9, 0.95, "wald"), (3 * 10**6, 4 * 10**9), (3, 50, 0.9, "wilson", "lower")],
)
def test_extreme_interval_shows_entire_distribution(ax, arguments):
    bars = fw.interval(*arguments).plot(ax).containers[0]
    assert len(bars) < 200
    total_area = sum(bar.get_height() * bar.get_width() for bar in bars)
    assert total_area == pytest.approx(0.85, abs=0.01)  # each bar fills 85% of its bin
    assert "Binomial" in render_text(ax)


def test_interval_array_draws_one_line_each(ax):
    result = fw.interval([1, 5], 20)
    segments = np.array(result.plot(ax).collections[0].get_segments())  # (interval, endpoint, x or y)
    assert_allclose(segments[..., 1].T, [result.low, result.high])


@pytest.mark.parametrize(("standard_error", "low", "high"), [(200, 2600, 3400), (np.nan, 0, np.inf)])
def test_squared_error_is_not_formatted_as_percent(ax, standard_error, low, high):
    text = render_text(plot_interval(3000, standard_error, low, high, metric=SQUARED_ERROR, ax=ax))
    assert "Mean squared error" in text
    assert "%" not in text


@pytest.mark.parametrize(("n", "p", "x_label"), [([30, 10, 20], 0.2, "Test rows"), (40, [0.3, 0.1, 0.2], "True error")])
def test_exact_coverage_puts_varying_parameter_on_x_axis(ax, n, p, x_label):
    result = fw.exact_coverage(n, p)
    assert result.plot(ax).get_xlabel().startswith(x_label)
    assert_allclose(ax.lines[0].get_ydata(), result.coverage[[1, 2, 0]])


def test_coverage_labels_populations_and_methods_and_plots_widths(ax):
    populations = {name: fw.Population.gaussian(rows=500, rng=seed) for seed, name in enumerate(["north", "south"])}
    study = fw.coverage(populations, 30, methods=["default", "wald"], trials=40, rng=0)
    study.plot(ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        "north",
        "inflated-wilson",
        "wald",
        "south",
        "inflated-wilson",
        "wald",
    ]
    for panel, key in (ax, "coverage"), (ax.figure.axes[1], "width"):
        expected = [[row[key], y] for row, y in zip(study.rows, [1, 2, 4, 5], strict=True)]
        assert_allclose(panel.lines[0].get_xydata(), expected)
    limits = stats.binomtest(round(40 * study.rows[1]["coverage"]), 40).proportion_ci(method="wilson")
    assert_allclose(ax.collections[0].get_segments()[1][:, 0], limits)
    assert ax.lines[-1].get_xdata()[0] == 0.95


def test_zip_puts_misses_above_covers_and_counts_failures(ax):
    plot_zip([0.3, 0.1, np.nan, 0.15], [0.4, 0.3, np.nan, 0.4], 0.2, 0.95, metric=ERROR_RATE, ax=ax)
    misses, covers = (np.array(lines.get_segments()) for lines in ax.collections)
    assert_allclose(misses[0, :, 0], [0.1, 0.2])
    assert misses[..., 1].min() > covers[..., 1].max()
    assert all(label in render_text(ax) for label in ("Covers: 50.0%", "Misses: 25.0%", "Failed: 25.0%"))


@pytest.mark.parametrize("metrics", [None, ["log_loss", "recall"]])
def test_evaluation_draws_estimates_intervals_and_baselines(ax, metrics):
    result = fw.evaluate(*make_gaussian_table(0, class_count=2), metrics=metrics, rng=0)
    panels = result.plot(ax).child_axes or [ax]
    lines = [line for panel in panels for line in panel.lines]
    expected = [row[key] for row in result.metrics for key in ("estimate", "low", "high", "baseline")]
    assert_allclose(np.concatenate([line.get_xdata() for line in lines]), expected)
    assert ax.get_title("left") == "Naive Bayes on 200 rows"


@pytest.mark.parametrize(("metric", "left_model"), [("error", "new"), ("accuracy", "old")])
def test_comparison_labels_better_side(ax, metric, left_model):
    fw.score([0, 1] * 30, {"old": [0, 0] * 30, "new": [0, 1] * 30}, metrics=metric, against="old").plot(ax)
    assert [text.get_text() for text in ax.texts if text.get_position()[0] < 0] == [f"← {left_model} is better"]
    assert (ax.lines[1].get_xdata()[0] < 0) == (left_model == "new")


def test_benchmark_learning_curve_has_interval_band(ax):
    result = fw.benchmark({"blobs": make_gaussian_table(0)}, ["bayes"], cv=2, criteria="scalability", rng=0)
    assert all(0 <= row["low"] < row["error"] < row["high"] < 1 for row in result.scalability)
    (band,) = result.plot(ax, "learning").collections
    assert band.get_paths()[0].vertices[:, 1].max() == max(row["high"] for row in result.scalability)


def test_confusion_colors_are_row_fractions(ax):
    plot_confusion([[3, 1], [0, 0]], ["a", "b"], ax)
    assert ax.images[0].get_array().tolist() == [[0.75, 0.25], [0, 0]]
    assert ax.images[0].norm(0.25) == 0.25
    assert [(text.get_position(), text.get_text()) for text in ax.texts] == [((0, 0), "3"), ((1, 0), "1")]


def test_large_confusion_matrix_keeps_isolated_entry(ax):
    counts = np.eye(1000, dtype=int)
    counts[0, 999] = 1
    assert plot_confusion(counts, range(1000), ax).images[0].get_array()[0, -1] == 0.5
    assert len(ax.get_xticks()) <= 40


def test_cliques_are_maximal():
    assert find_cliques(np.array([1, 1.5, 2, 2.9, 5]), 1.0) == [(0, 2), (2, 3)]


@pytest.mark.parametrize(
    "plot_function",
    [
        lambda ax: plot_confusion(np.eye(4), SPECIAL_NAMES, ax),
        lambda ax: plot_critical_difference([1, 2, 3, 4], SPECIAL_NAMES, 1.5, ax),
        lambda ax: plot_model_curves(
            [{"model": name, "rows": 5, "error": 0.1} for name in SPECIAL_NAMES],
            "rows",
            title="",
            x_label="",
            y_label="",
            ax=ax,
        ),
        lambda ax: plot_pair_differences(
            [
                {
                    "first": name,
                    "second": name,
                    "difference": 0,
                    "low": None,
                    "high": None,
                    "verdict": "worse",
                }
                for name in SPECIAL_NAMES
            ],
            0.01,
            ERROR_RATE,
            ax=ax,
        ),
    ],
)
def test_special_names_are_drawn_verbatim(ax, plot_function):
    text = render_text(plot_function(ax))
    assert all(label in text for label in EXPECTED_LABELS)


def test_plot_without_axes_creates_figure():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    ax = fw.rank([[1, 2], [2, 1], [1, 3]], ["a", "b"]).plot()
    pyplot.close(ax.figure)
    assert "a (1.33)" in render_text(ax)


def test_missing_matplotlib_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(fw.InputError, match=r'pip install "\.\[plot\]"'):
        fw.interval(1, 9).plot()
