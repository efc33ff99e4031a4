"""Each command imports only what it needs, since imports are most of a short run."""

import subprocess
import sys
from importlib.metadata import version

import pytest

COMMANDS = ["evaluate", "coverage", "interval", "score", "compare", "benchmark", "fit", "predict"]
LIST_IMPORTED_MODULES_SCRIPT = """
import atexit, sys
from foldwise._cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
SLOW_MODULES = {"sklearn", "scipy.stats", "pandas", "matplotlib"}


@pytest.mark.parametrize(
    ("command", "forbidden_modules"),
    [
        ("--help", {"numba", "numpy", *SLOW_MODULES}),
        ("interval 12 40", {"numba", *SLOW_MODULES}),
        ("evaluate", SLOW_MODULES),
        ("evaluate pets.csv", {"joblib", *SLOW_MODULES}),
        ("coverage --trials 20", SLOW_MODULES),
    ],
)
def test_unneeded_modules_are_not_imported(pets, command, forbidden_modules):
    arguments = [sys.executable, "-c", LIST_IMPORTED_MODULES_SCRIPT, *command.split()]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported_modules = set(process.stderr.split())
    assert "foldwise._cli" in imported_modules
    assert not imported_modules & forbidden_modules


def test_help_and_version(run):
    help_text = run("--help").out
    for command in COMMANDS:
        assert f"\n  {command} " in help_text
        assert "--json" in run(f"{command} --help").out
    assert version("foldwise") in run("--version").out
