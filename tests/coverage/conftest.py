from subprocess import CompletedProcess

import numpy as np
import pytest

import foldwise as fw
from foldwise._cli import main


@pytest.fixture(scope="module")
def default_population():
    return fw.Population.gaussian(rng=0)


@pytest.fixture(scope="module")
def noise_table():
    """`X, y` with 300 rows and random labels. The first column is the row index."""
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(300), rng.normal(size=300)]
    return X, rng.integers(2, size=300)


@pytest.fixture
def run_command(capsys):
    """A function that runs `foldwise coverage` with its arguments, and returns a `CompletedProcess`."""

    def run(*arguments):
        command_line = ["coverage", *map(str, arguments)]
        with pytest.raises(SystemExit) as exit_info:
            main(command_line)
        output = capsys.readouterr()
        return CompletedProcess(command_line, exit_info.value.code or 0, output.out, output.err)

    return run
