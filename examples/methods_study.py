"""A methods study: measure the coverage of a proposed interval, and compare it with built-in methods.

The script writes a LaTeX table, two figures and a checkpoint to the working directory.
"""

from pathlib import Path

import numpy as np
from scipy import stats

import foldwise as fw


def draw_skewed_sample(n, rng):
    """Return `X` and `y` for `n` rows: five lognormal columns, whose scale depends on the class."""
    y = rng.integers(2, size=n)
    return rng.lognormal(0.6 * y[:, None], size=(n, 5)), y


def compute_proposed_interval(evaluation, level):
    """Return the bounds of Wald's interval, widened by the variance between the repeats."""
    error = evaluation.error
    variance = error * (1 - error) / evaluation.rows + np.var(evaluation.errors, ddof=1)
    half_width = stats.norm.ppf((1 + level) / 2) * np.sqrt(variance)
    return error - half_width, error + half_width


populations = {
    "skewed": fw.Population(draw_skewed_sample),
    "weak column": fw.Population.categorical(features=1, levels=12, bayes_error=0.45, rng=0),
}
methods = {"proposed": compute_proposed_interval, "Wald": "wald", "Nadeau-Bengio": "corrected-t", "default": "default"}
study = fw.coverage(populations, n=[50, 200], methods=methods, trials=1000, checkpoint="trials", rng=0)
print(study)

Path("coverage.tex").write_text(study.to_latex(), encoding="utf-8")
study.plot().figure.savefig("coverage.pdf")
study.plot_zip("proposed", n=200, population="weak column").figure.savefig("zip.pdf")
