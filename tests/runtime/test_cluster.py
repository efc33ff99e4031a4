"""Scoring and fitting many files on a real, local Dask cluster."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import foldwise as fw
from foldwise._cli import main


@pytest.fixture
def log_directory(client, tmp_path, monkeypatch):
    """The relative path of CSV files that differ in delimiter, empty rows, letter case, categories and classes."""
    monkeypatch.chdir(tmp_path)
    for day in range(12):
        rng = np.random.default_rng(day)
        class_count = 3 if day == 7 else 2
        sentinel_fraction = 0.05 if day > 5 else 0
        y = rng.integers(class_count, size=300)
        labels = np.array(["Sound", "FAULTY"] if day == 0 else ["sound", "faulty", "lost"])
        table = pd.DataFrame(
            {
                "heat": np.where(rng.random(300) < sentinel_fraction, -999, rng.gamma(2 + y).round(2)),
                "site": rng.choice(["north", "South" if day < 2 else "south", f"camp{day}"], 300),
                "user": rng.integers(50, size=300),
                "risk": rng.random(300).round(3),
                "guess": labels[np.where(rng.random(300) < 0.2, 0, y)],
                "state": labels[y],
            }
        )
        text = table.to_csv(index=False, sep=";" if day == 3 else ",")
        if day == 4:
            text = text.replace("\n", "\n,,,,,\n", 2)  # two rows of empty fields
        partition = Path(f"logs/day={day}")
        partition.mkdir(parents=True)
        (partition / "log.csv").write_text(text)
    return "logs"


@pytest.mark.parametrize(
    "arguments",
    [
        {"y_true": "state", "y_pred": ["guess", "state"], "by": ["day", "site"], "groups": "user", "metrics": "kappa"},
        {"y_true": "heat", "y_pred": "risk", "metrics": ["mae", "r2"], "sample_weight": "user"},
        {"y_true": "state", "scores": "risk", "positive": "faulty", "metrics": "roc_auc", "data": "logs/day=1*/*"},
    ],
)
def test_distributed_score_equals_local_score(client, log_directory, arguments):
    arguments = {"data": log_directory} | arguments
    assert fw.score(**arguments, executor=client.get_executor()).to_dict() == fw.score(**arguments).to_dict()


@pytest.mark.parametrize("kinds", [None, "kernel"])
def test_distributed_fit_equals_local_fit(client, log_directory, kinds):
    local_model = fw.NaiveBayes(kinds=kinds).fit(log_directory, "state")
    distributed_model = fw.NaiveBayes(kinds=kinds).fit(log_directory, "state", executor=client.get_executor())
    assert distributed_model.classes_.tolist() == local_model.classes_.tolist() == ["faulty", "lost", "sound"]
    table = fw.read(log_directory)
    actual = distributed_model.predict_joint_log_proba(table)
    np.testing.assert_allclose(actual, local_model.predict_joint_log_proba(table), rtol=1e-10)


def run_command(arguments, capsys):
    """Run a foldwise command in this process, and return its exit status and its standard output."""
    with pytest.raises(SystemExit) as exit_info:
        main(arguments)
    return exit_info.value.code or 0, capsys.readouterr().out


@pytest.mark.parametrize(
    "command", ["score logs --truth state --predicted guess --by day", "fit logs --target state --out m.json"]
)
def test_command_survives_killed_worker(client, log_directory, command, capsys, kill_a_worker):
    client.wait_for_workers(2)
    pids_to_kill = kill_a_worker(client)
    _, expected_output = run_command(command.split(), capsys)
    exit_status, actual_output = run_command([*command.split(), "--scheduler", client.scheduler.address], capsys)
    assert exit_status == 0
    assert actual_output == expected_output
    assert not pids_to_kill


def test_executor_rejects_in_memory_table(client):
    table = pd.DataFrame({"y": [0, 1], "x": [0, 1]})
    with pytest.raises(fw.InputError, match="scores files"):
        fw.score("y", "x", data=table, executor=client.get_executor())
    with pytest.raises(fw.InputError, match="fits to files"):
        fw.NaiveBayes().fit(table, "y", executor=client.get_executor())
