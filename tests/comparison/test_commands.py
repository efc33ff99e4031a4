import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import foldwise as fw
from foldwise._cli import main
from tests.tables import make_customers

FAST_OPTIONS = "--folds 3 --repeats 1 --jobs 1"


class CommandOutput(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command line in a directory with the files one.csv and two.csv."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    for name in "one", "two":
        columns = {"x": rng.normal(3 * y), "z": rng.normal(size=60), "label": np.array(["no", "yes"])[y]}
        pd.DataFrame(columns).to_csv(f"{name}.csv", index=False)

    def run(command_line):
        with pytest.raises(SystemExit) as exit_info:
            main(command_line.split())
        captured = capsys.readouterr()
        return CommandOutput(exit_info.value.code or 0, captured.out, captured.err)

    return run


def test_compare_matches_library(run_command, tmp_path):
    output = run_command(f"compare one.csv --models bayes,majority {FAST_OPTIONS} --json --plot pairs.svg")
    expected = fw.compare("one.csv", models=["bayes", "majority"], cv=fw.KFold(3, 1), rng=0)
    assert output.exit_status == 0
    assert json.loads(output.stdout) == expected.to_dict()
    assert " is better →" in (tmp_path / "pairs.svg").read_text()


def test_compare_regressors_on_test_file(run_command):
    output = run_command("compare one.csv --test two.csv --target x --regression --format csv")
    assert output.exit_status == 0
    second_pair = output.stdout.splitlines()[2]
    assert second_pair.split(",")[:2] == ["linear", "mean"]
    assert second_pair.endswith("paired-t,better,")


def test_benchmark_prints_ranks_and_writes_plots(run_command, tmp_path):
    output = run_command(f"benchmark one.csv two.csv --models bayes,majority {FAST_OPTIONS} --plots figures")
    assert output.exit_status == 0
    assert "bayes          1.00" in output.stdout
    assert sorted(path.name for path in (tmp_path / "figures").iterdir()) == ["errors.png", "ranks.png"]


def test_repeated_file_is_two_datasets(run_command):
    output = run_command("benchmark one.csv ./one.csv --models bayes --format csv --table scalability")
    assert {line.split(",")[0] for line in output.stdout.splitlines()} == {"dataset", "one", "one 2"}


@pytest.mark.parametrize(
    "command_line",
    [
        "compare one.csv --models bayes",
        "compare one.csv --models bayes,tree --regression",
        "compare one.csv --cv bootstrap",
        "compare one.csv --json --format csv",
        "benchmark one.csv absent.csv",
        "benchmark one.csv --target x",
        "benchmark one.csv --table rows",
        "benchmark one.csv --plots two.csv",
    ],
)
def test_invalid_input_prints_one_line(run_command, command_line):
    output = run_command(command_line)
    assert (output.exit_status, output.stdout, output.stderr.count("\n")) == (2, "", 1)


def test_numeric_target_fails_only_its_file(run_command):
    table = pd.DataFrame(make_customers(0, 60))
    table.to_csv("mixed.csv", index=False)
    table[["plan", "outcome"]].to_csv("text.csv", index=False)
    table[["bill", "spend"]].to_csv("numbers.csv", index=False)
    files = "mixed.csv text.csv numbers.csv"
    output = run_command(f"benchmark {files} --models bayes,logistic,tree,knn {FAST_OPTIONS} --json")
    assert [row["failure"] is None for row in json.loads(output.stdout)["rows"]] == [True] * 8 + [False] * 4
