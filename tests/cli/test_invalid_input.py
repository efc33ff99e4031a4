"""Invalid input gives exit status 2 and a one-line message that names the cause."""

import sys
from pathlib import Path

import pytest

FILE_COMMANDS = ["evaluate", "coverage", "compare", "fit --out model.json"]
# The content of each file, and text that its error message must contain.
INVALID_TABLES = {
    "no rows": ("x,y\n", "no rows"),
    "infinite value": ("size,y\n" + "1,a\n2,b\n" * 10 + "inf,a\n", "'size'"),
    "continuous target": ("x,y\n" + "".join(f"{i},{i / 7}\n" for i in range(40)), "regress"),
    "ragged row": ("x,y\n" + "1,a\n2,b\n" * 10 + "3,a,4\n", "22"),
}


@pytest.mark.parametrize("command", FILE_COMMANDS)
@pytest.mark.parametrize("case", INVALID_TABLES)
def test_invalid_table(run, command, case):
    content, expected_text = INVALID_TABLES[case]
    Path("invalid.csv").write_text(content)
    assert expected_text in run(f"{command} invalid.csv").error_message
    assert not Path("model.json").exists()


@pytest.mark.parametrize("command", FILE_COMMANDS)
def test_unknown_column_or_file(run, command):
    message = run(f"{command} pets.csv --target colour").error_message
    assert "'colour'" in message
    assert "'coat'" in message
    assert "absent.csv" in run(f"{command} absent.csv").error_message


@pytest.mark.parametrize("command", ["evaluate", "coverage", "compare"])
def test_single_class_target(run, pets, command):
    pets.assign(pet="cat").to_csv("cats.csv", index=False)
    assert "one class" in run(f"{command} cats.csv").error_message


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("evaluate pets.csv --folds 91", "at most 90 folds"),
        ("evaluate pets.csv --folds ten", "--folds"),
        ("evaluate pets.csv --cv loo --repeats 2", "--repeats does not apply"),
        ("evaluate pets.csv --cv loo --test pets.csv", "give one"),
        ("evaluate pets.csv --level 95", "0.95"),
        ("evaluate pets.csv --method guess", "wilson"),
        ("evaluate pets.csv --method nested-cv", "does not suit"),
        ("evaluate pets.csv --jobs 0", "jobs"),
        ("evaluate pets.csv --plot figure.txt", ".png"),
        ("evaluate pets.csv --plot absent/figure.png", "directory"),
        ("evaluate --drop bill", "pass FILE"),
        ("evaluate --colour", "--help"),
        ("coverage --n few", "expected integers"),
        ("coverage --trials 0", "trials"),
        ("interval 41 40", "41"),
        ("interval -1 40", "-1"),
        ("predict pets.csv pets.csv", "not a foldwise model"),
        ("guess", "--help"),
    ],
)
def test_invalid_argument(run, command, expected_text):
    assert expected_text in run(command).error_message


@pytest.mark.parametrize(
    ("command", "package", "extra"),
    [
        ("interval 1 9 --plot figure.png", "matplotlib", "plot"),
        ("coverage --scheduler tcp://127.0.0.1:1", "distributed", "dask"),
    ],
)
def test_missing_extra_is_named(run, monkeypatch, command, package, extra):
    submodule_names = [name for name in sys.modules if name.startswith(f"{package}.")]
    for name in package, *submodule_names:
        monkeypatch.setitem(sys.modules, name, None)  # makes its import raise ImportError
    assert f"[{extra}]" in run(command).error_message
