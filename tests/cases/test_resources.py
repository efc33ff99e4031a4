"""Files that change, sizes that do not fit, signals, and options that could be lost."""

import os
import signal as signals
import subprocess
import sys
import time
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse

import foldwise as fw
from foldwise._data import dataset
from tests.cases.common import evaluate, noise, peak_bytes, saved, signal

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's signals and limits")
COMMAND = [sys.executable, "-m", "foldwise"]
CHANGES = {
    "new labels": lambda text: text + "".join(f"1,2,3,new {i}\n" for i in range(50)),
    "more rows": lambda text: text + "1,2,3,no\n" * 500,
    "cut": lambda text: text[: text.index("\n", len(text) // 2) + 1],
    "edited": lambda text: text.replace("5", "7"),
}


@pytest.fixture
def little_memory():
    """A gigabyte to spare, so that a call which wants more fails at once."""
    import resource

    evaluate(sparse.csr_array(np.eye(20)), [0, 1] * 10)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize(("before_pass", "stratify"), [(0, True), (2, False)])
@pytest.mark.parametrize("has_room", [True, False])
def test_a_file_that_changes_between_passes_is_never_mixed(
    streamed, monkeypatch, change, before_pass, stratify, has_room
):
    path, frames, passes = Path(saved(signal())), dataset.FileDataset._read, count()
    unchanged = evaluate(path, cv=fw.KFold(3, 1, stratify))
    os.utime(path, (1e9, 1e9))

    def changing(*arguments, **options):
        if next(passes) == before_pass:
            path.write_text(change(path.read_text()))
        return frames(*arguments, **options)

    monkeypatch.setattr(dataset.FileDataset, "_read", changing)
    monkeypatch.setattr("foldwise._data.files.text._HELD_CELLS", 0)  # or so small a file stays in memory
    if has_room:
        assert evaluate(path, cv=fw.KFold(3, 1, stratify)).to_dict() == unchanged.to_dict()
        return
    monkeypatch.setattr("foldwise._data.files.spill._SHARE_OF_FREE_SPACE", 0)
    with pytest.raises(fw.InputError, match="changed"):
        evaluate(path, cv=fw.KFold(3, 1, stratify))


def test_predicting_many_classes_never_holds_every_probability(run):
    x = np.arange(2000) // 2
    fw.NaiveBayes().fit({"a": x, "b": -x}, [f"c{i}" for i in x]).save("model.json")
    path = saved(pd.DataFrame({"a": np.resize(x, 20_000), "b": -np.resize(x, 20_000)}))
    assert peak_bytes(lambda: run(f"predict model.json {path} --out out.parquet --jobs 1")) < 20_000 * 1000 * 8
    assert len(pd.read_parquet("out.parquet", columns=["predicted"])) == 20_000


@linux_only
@pytest.mark.parametrize("call", [evaluate, fw.NaiveBayes().fit], ids=["evaluate", "fit"])
def test_a_huge_model_runs_or_is_refused_at_once(little_memory, call):
    wide = sparse.csr_array((np.ones(20), np.arange(20) * 2**25, np.arange(21)), (20, 2**30))
    with suppress(fw.InputError):
        call(wide, [0, 1] * 10)
    with suppress(fw.InputError):
        call({"code": [f"v{i}" for i in range(100_000)]}, [f"c{i % 2000}" for i in range(100_000)])


@linux_only
def test_a_huge_study_starts_or_is_refused_at_once(little_memory):
    class Stopping(Executor):
        def submit(self, *arguments):
            raise InterruptedError

    with pytest.raises((fw.InputError, InterruptedError)):
        fw.coverage(fw.Population(signal(), "y"), 30, trials=10**8, executor=Stopping())


def test_a_late_partial_fit_takes_no_more_memory_than_an_early_one():
    model, y = fw.NaiveBayes(), ["a", "b"] * 100
    batches = ({"code": [f"v{call}x{i}" for i in range(200)]} for call in range(50))
    peaks = [peak_bytes(partial(model.partial_fit, batch, y)) for batch in batches]
    assert np.median(peaks[-5:]) < 3 * np.median(peaks[1:6])


@linux_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_workers_end_with_the_command(tmp_path, name):
    (scratch := tmp_path / "scratch").mkdir()
    path = saved(noise().to_csv(index=False, sep=" "), "table.txt")  # such a file is read from a temporary copy
    arguments = f"evaluate {path} --model forest --repeats 1000 --jobs 2".split()
    command, workers = psutil.Popen([*COMMAND, *arguments], env={**os.environ, "TMPDIR": str(scratch)}), []
    try:
        wait_for(lambda: sum(child.cpu_times().user > 0.5 for child in command.children()) >= 2)
        workers = command.children(recursive=True)
        command.send_signal(getattr(signals, name))
        status = command.wait(60)
        wait_for(lambda: not any(map(is_alive, workers)))
    finally:
        for process in filter(is_alive, [command, *workers]):
            process.kill()
    if name == "SIGTERM":
        assert (status, [path for path in scratch.rglob("*") if path.is_file()]) == (143, [])


@pytest.mark.parametrize("labels", [("$$", "$"), ("$10%-$20%", r"$\frac$")])
def test_dollar_signs_are_drawn_as_text(labels):
    table = signal().replace({"no": labels[0], "yes": labels[1]})
    model = fw.NaiveBayes().fit(table, "y")
    for result in model.summary(), model.explain(table[:1]):
        result.plot().figure.canvas.draw()


@pytest.mark.parametrize(
    "command", ["predict model.json pets.csv", "benchmark \x1b[2J.csv --models bayes --format csv"]
)
def test_escape_codes_do_not_reach_a_terminal(run, pets, monkeypatch, command):
    fw.NaiveBayes().fit(pets.replace({"dog": "\x1b]0;dog\x07"}), "pet").save("model.json")
    saved(pets, "\x1b[2J.csv")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    ended = run(command)
    assert ended.status == 0
    assert "\x1b" not in ended.out


@linux_only
@pytest.mark.parametrize(("limit", "fails"), [("0.5", False), ("0.01", True)])
def test_with_a_closed_pipe_status_1_still_means_a_failed_gate(limit, fails):
    arguments = ["score", saved("y,p\n" + "a,a\nb,b\n" * 50), "--truth", "y", "--predicted", "p", "--fail-above", limit]
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        ended = subprocess.run([*COMMAND, *arguments], stdout=pipe, stderr=subprocess.PIPE, text=True, timeout=60)
    assert (ended.returncode == 1) == fails
    assert "Traceback" not in ended.stderr


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("score pets.csv --truth pet --predicted pet --groups coat --groups legs", "--groups"),
        ("evaluate pets.csv --target coat --target pet", "--target"),
    ],
)
def test_an_option_of_one_value_given_twice_is_refused(run, command, option):
    assert option in run(command).error_message
