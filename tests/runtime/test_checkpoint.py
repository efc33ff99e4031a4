import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from foldwise import InputError
from foldwise._runtime import checkpoint
from foldwise._runtime.checkpoint import Checkpoint
from tests.runtime.squares import compute_square, run_numbered_chunks

SETTINGS = {"job": "squares", "sizes": [1, 2]}
MANIFEST_NAME = "foldwise-checkpoint.json"


def resume_squares(directory, count, rng=0):
    """Run `count` chunks with a checkpoint, check their results, and return the numbers that had to be computed."""
    computed_numbers = []
    results = run_numbered_chunks(count, payload=computed_numbers, checkpoint=Checkpoint(directory, SETTINGS, rng))
    assert [arrays["square"][0] for arrays in results] == [number**2 for number in range(count)]
    assert json.loads(str(results[-1]["text"])) == {"number": count - 1}
    return computed_numbers


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_only_missing_chunks_are_computed_and_fast_chunks_share_a_file(tmp_path):
    assert resume_squares(tmp_path, 50) == list(range(50))
    assert len(list(tmp_path.glob("part-*"))) < 10
    assert resume_squares(tmp_path, 20) == []
    assert resume_squares(tmp_path, 52) == [50, 51]


def test_version_1_resumes(tmp_path):
    directory = shutil.copytree(Path(__file__).parent / "checkpoint-v1", tmp_path / "old")
    assert Checkpoint(directory, SETTINGS, None).seed == 7
    assert resume_squares(directory, 4, rng=None) == [3]


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:-9], lambda data: b"", lambda data: data[:200] + b"\xff" + data[201:]]
)
def test_corrupt_part_is_recomputed(tmp_path, corrupt):
    resume_squares(tmp_path, 1)
    (part,) = tmp_path.glob("part-*")
    resume_squares(tmp_path, 3)
    part.write_bytes(corrupt(part.read_bytes()))
    (tmp_path / ".0123456789abcdef.partial.npz").write_bytes(b"truncated")
    assert resume_squares(tmp_path, 3) == [0]
    assert resume_squares(tmp_path, 3) == []


def test_corrupt_manifest_is_recovered_from_parts(tmp_path):
    resume_squares(tmp_path, 3, rng=5)
    (tmp_path / MANIFEST_NAME).write_text('{"format": "fo')
    with pytest.raises(InputError, match="differs in job"):
        Checkpoint(tmp_path, {**SETTINGS, "job": "cubes"}, 5)
    assert resume_squares(tmp_path, 3, rng=None) == []


def test_other_job_directory_or_version_is_rejected_without_writing(tmp_path):
    resume_squares(tmp_path, 3)
    original_files = read_files(tmp_path)
    with pytest.raises(InputError, match="differs in sizes, seed;"):
        Checkpoint(tmp_path, {**SETTINGS, "sizes": [1]}, 1)
    with pytest.raises(InputError, match="Cannot use"):
        Checkpoint(tmp_path / MANIFEST_NAME, SETTINGS, 0)
    assert read_files(tmp_path) == original_files
    (tmp_path / MANIFEST_NAME).write_text('{"version": 3}')
    with pytest.raises(InputError, match="version 3"):
        Checkpoint(tmp_path, SETTINGS, 0)
    (tmp_path / MANIFEST_NAME).rename(tmp_path / "notes.txt")
    with pytest.raises(InputError, match="not a checkpoint"):
        Checkpoint(tmp_path, SETTINGS, 0)


def test_interrupt_saves_finished_chunks(tmp_path):
    def interrupt_at_3(computed_numbers, number):
        if number == 3:
            raise KeyboardInterrupt
        return compute_square(computed_numbers, number)

    with pytest.raises(KeyboardInterrupt):
        run_numbered_chunks(5, interrupt_at_3, checkpoint=Checkpoint(tmp_path, SETTINGS, 0))
    assert resume_squares(tmp_path, 5) == [3, 4]


@pytest.fixture
def unverified(tmp_path, monkeypatch):
    """A checkpoint with two chunks, reopened by another Python that computes another digest of the model."""
    run_numbered_chunks(2, checkpoint=Checkpoint(tmp_path, {"model": "a" * 32, "n": 1}, 0))
    with pytest.raises(InputError, match="differs in model"):
        Checkpoint(tmp_path, {"model": "b" * 32, "n": 1}, 0)
    monkeypatch.setattr(checkpoint, "_describe_environment", lambda: {"python": "3.99"})
    assert not Checkpoint(tmp_path, {"model": "a" * 32, "n": 1}, 0).needs_verification
    with pytest.raises(InputError, match="differs in n;"):
        Checkpoint(tmp_path, {"model": "b" * 32, "n": 2}, 0)
    reopened = Checkpoint(tmp_path, {"model": "b" * 32, "n": 1}, 0)
    assert reopened.needs_verification
    return reopened


@pytest.mark.parametrize("recomputed_values", [[1 + 1e-9], [2.0, 3.0]], ids=["equal", "nondeterministic"])
def test_verification_migrates_manifest(tmp_path, unverified, recomputed_values):
    values = iter(recomputed_values)
    unverified.verify({"a result": np.array([1.0, np.nan])}, lambda: {"a result": np.array([next(values), np.nan])})
    migrated = Checkpoint(tmp_path, {"model": "b" * 32, "n": 1}, 0)
    assert not migrated.needs_verification
    assert set(migrated.read_chunks()) == {"number/0", "number/1"}


def test_verification_rejects_reproducible_mismatch(tmp_path, unverified):
    original_files = read_files(tmp_path)
    with pytest.raises(InputError, match="for a result;"):
        unverified.verify({"a result": np.array([1.0])}, lambda: {"a result": np.array([1.001])})
    assert read_files(tmp_path) == original_files


def test_read_only_checkpoint_resumes_after_verification(unverified, monkeypatch):
    def deny_write(*arguments):
        raise PermissionError

    monkeypatch.setattr(Path, "write_bytes", deny_write)
    unverified.verify({"a result": np.array([1.0])}, lambda: {"a result": np.array([1.0])})
    computed_numbers = []
    assert len(run_numbered_chunks(2, payload=computed_numbers, checkpoint=unverified)) == 2
    assert computed_numbers == []
