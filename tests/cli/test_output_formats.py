"""HTML, CSV, Markdown and LaTeX output, and the precision of numbers in reports."""

import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import foldwise as fw

NAME_WITH_MARKUP = r"<script>x</script> & $a_b^2$ 5% \input{x}"


class ParsedPage(HTMLParser):
    """The tag names, text and linked URLs of an HTML page."""

    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.text = ""
        self.urls = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(
    ("command", "plot_count"),
    [
        ("evaluate markup.csv --by coat", 3),
        ("score markup.csv --truth pet --predicted pet", 2),
        ("compare markup.csv --models bayes,majority", 1),
        ("benchmark markup.csv pets.csv --models bayes,majority --folds 2 --repeats 1", 2),
        ("coverage markup.csv --n 20 --trials 20", 1),
        ("permutation-test markup.csv --permutations 19", 1),
        ("learning-curve markup.csv --repeats 3", 1),
    ],
)
def test_html_report_embeds_plots_and_has_no_scripts(run, pets, command, plot_count):
    pets.replace({"dog": NAME_WITH_MARKUP, "rough": NAME_WITH_MARKUP}).to_csv("markup.csv", index=False)
    assert run(f"{command} --report page.html").status == 0
    page = ParsedPage(Path("page.html").read_text())
    assert "script" not in page.tags
    assert len(page.urls) == plot_count
    assert re.search(r"Methods\s+We .*foldwise \d", page.text)
    assert (NAME_WITH_MARKUP in page.text) == command.startswith(("evaluate", "score"))
    for url in page.urls:
        svg = ElementTree.fromstring(base64.b64decode(url.removeprefix("data:image/svg+xml;base64,")))
        assert not any("script" in element.tag for element in svg.iter())


def test_html_report_cannot_overwrite_input(run):
    assert ".html" in run("evaluate pets.csv --report pets.csv").error_message


def test_study_as_csv_markdown_and_latex(run):
    command = "coverage --n 30 --trials 30 --methods default,wald --format"
    assert run(f"{command} csv").out.startswith("population,n,method,trials,")
    assert "| 30 | default |" in run(f"{command} markdown").out
    assert re.search(r"\\midrule\n30 & default & \d+\.\d\\% & ", run(f"{command} latex").out)


def test_latex_escapes_names():
    latex = fw.score([0, 1, 1], {NAME_WITH_MARKUP: [0, 1, 0], "[b]--": [0, 1, 1]}).to_latex()
    escaped_name = (
        r"\textless{}script\textgreater{}x\textless{}/script\textgreater{} \& \$a\_b\textasciicircum{}2\$ 5\% "
        r"\textbackslash{}input\{x\}"
    )
    assert f"{escaped_name} &" in latex
    assert "\n{[}b{]}-{}- &" in latex


def test_full_coverage_is_reported_with_interval():
    study = fw.coverage(fw.Population.gaussian(rng=0), 30, methods=lambda *_: (0, 1), trials=30, rng=0)
    assert "100.0%  88.6 to 100.0" in str(study)


@pytest.mark.parametrize("scale", [1e-3, 0.03, 1, 12, 1e4])
def test_interval_bounds_have_equal_precision(scale):
    rng = np.random.default_rng(0)
    for row_count in 12, 150, 4000:
        y, a, b = rng.normal(size=(3, row_count)) * scale
        regression_report = str(fw.score(y, {"a": a, "b": b}, loss="squared"))
        classification_report = str(fw.score(y > 0, {"a": a > 0, "b": y > -scale / 99}))
        for report in regression_report, classification_report:
            assert not re.search(r"\de[-+]\d", report)
            for low, high in re.findall(r"(\S+) to (\S+\d%?)\s", report):
                assert len(low.partition(".")[2]) == len(high.partition(".")[2])
