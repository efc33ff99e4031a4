"""`foldwise coverage`"""

import json

import pandas as pd
import pytest

import foldwise as fw
from tests.tables import make_customers


def test_command_reports_on_builtin_population(run_command):
    assert "Built-in population" in run_command("--trials", 20).stdout
    assert "ridge" in run_command("--trials", 2, "--model", "logistic", "--regression", "--cv", "holdout").stdout


def test_command_on_file_equals_function(run_command, tmp_path):
    path = tmp_path / "customers.csv"
    plot_path = tmp_path / "coverage.png"
    pd.DataFrame(make_customers(0, 300)).to_csv(path, index=False)
    options = ["--target", "plan", "--n", "30,60", "--trials", 50, "--methods", "Wald,default"]
    result = run_command(path, *options, "--json", "--plot", plot_path)
    expected = fw.coverage(fw.Population(path, "plan"), [30, 60], methods=["wald", "default"], trials=50, rng=0)
    assert json.loads(result.stdout) == expected.to_dict()
    assert plot_path.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("flags", "expected_sizes"), [([], [50, 100]), (["--replace"], [50, 200])])
def test_default_sizes_fit_table(run_command, noise_table, tmp_path, flags, expected_sizes):
    X, y = noise_table
    path = tmp_path / "noise.csv"
    pd.DataFrame({"x": X[:, 1], "y": y}).to_csv(path, index=False)
    result = run_command(path, "--model", "tree", "--cv", "holdout", "--trials", 2, "--json", *flags)
    assert sorted({row["n"] for row in json.loads(result.stdout)["rows"]}) == expected_sizes


@pytest.mark.parametrize("arguments", [("--n", "ten"), ("--n", "1"), ("--methods", "best"), ("--groups", "user")])
def test_invalid_option_prints_one_line(run_command, arguments):
    result = run_command(*arguments)
    assert result.returncode == 2
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
