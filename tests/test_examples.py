import runpy
from pathlib import Path

import pytest

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def list_output_names():
    return {path.name for path in Path().iterdir()}


def test_release_gate(capsys):
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(EXAMPLES_DIRECTORY / "release_gate.py"))
    assert "Passed: no model is more than 0.005 worse than old in ROC AUC." in capsys.readouterr().out
    assert "2026-03-14" in Path("gate.html").read_text()


def test_methods_study():
    rows = runpy.run_path(str(EXAMPLES_DIRECTORY / "methods_study.py"))["study"].rows
    proposed_rows = rows[::4]  # each population and sample size has a row for each of the four methods
    wald_rows = rows[1::4]
    assert all(proposed["width"] > wald["width"] for proposed, wald in zip(proposed_rows, wald_rows, strict=True))
    assert list_output_names() == {"trials", "coverage.tex", "coverage.pdf", "zip.pdf"}


def test_benchmark_paper():
    runpy.run_path(str(EXAMPLES_DIRECTORY / "benchmark_paper.py"))
    assert "Mean rank &" in Path("benchmark.tex").read_text()
    assert list_output_names() == {"benchmark.tex", "benchmark.html", "ranks.pdf", "learning.pdf"}
