import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from foldwise._cli import main


class CommandResult(NamedTuple):
    """The exit status, standard output and standard error of one command."""

    status: int
    out: str
    err: str

    @property
    def json(self):
        """The parsed standard output. Asserts that the command succeeded."""
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error_message(self):
        """The error message. Asserts that the exit status is 2, and that this one line is the only output."""
        assert (self.status, self.out) == (2, "")
        (line,) = self.err.splitlines()
        assert line.startswith("Error: ")
        return line


@pytest.fixture
def pets(tmp_path, monkeypatch):
    """A table of mixed column types, saved as pets.csv in an otherwise empty working directory."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    is_dog = np.arange(90) % 3 == 0
    table = pd.DataFrame(
        {
            "weight": rng.normal(5 + 3 * is_dog, 1.5).round(2),
            "legs": rng.integers(3, 5, 90),
            "coat": np.where(rng.random(90) < 0.3 + 0.4 * is_dog, "rough", "smooth"),
            "pet": np.where(is_dog, "dog", "cat"),
        }
    )
    table.loc[7, "weight"] = np.nan
    table.to_csv("pets.csv", index=False)
    return table


@pytest.fixture
def run(pets, capsys):
    """A function that runs a command line in this process, in the directory of pets.csv."""

    def run_command(command):
        with pytest.raises(SystemExit) as exit_info:
            main(command.split())
        captured = capsys.readouterr()
        return CommandResult(exit_info.value.code or 0, captured.out, captured.err)

    return run_command
