"""A write that fails partway keeps the existing file, leaves no temporary file, and prints a one-line error."""

from pathlib import Path

import pytest

from foldwise._cli import main

resource = pytest.importorskip("resource")


def run_command(command):
    """Run a foldwise command in this process, and return its exit status."""
    with pytest.raises(SystemExit) as exit_info:
        main(command.split())
    return exit_info.value.code or 0


def read_working_directory():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "fit table.csv --out model.json",
        "predict model.json table.csv --out predictions.csv",
        "predict model.json table.csv --out predictions.parquet",
        "interval 3 40 --plot figure.png",
    ],
)
def test_failed_write_keeps_existing_files(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # Python would leave a truncated .pyc file
    Path("table.csv").write_text("x,y\n" + "".join(f"{i % 17},{'ab'[i % 2]}\n" for i in range(200)))
    assert run_command("fit table.csv --out model.json") == 0
    assert run_command(command) == 0
    original_files = read_working_directory()
    capsys.readouterr()

    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, hard_limit))  # writes fail as they would on a full disk
    try:
        exit_status = run_command(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))

    (error_line,) = capsys.readouterr().err.splitlines()
    assert exit_status == 2
    assert error_line.startswith("Error: Cannot ")
    assert read_working_directory() == original_files
