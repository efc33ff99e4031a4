"""Resuming a study from its checkpoint, and `Study.load`."""

import json
import subprocess
import sys
import time

import pytest
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw
from foldwise._coverage import trial_store

FAST_OPTIONS = {"cv": fw.KFold(3, 1), "rng": 0, "n_jobs": 1}


@pytest.fixture
def computed_trials(monkeypatch):
    """The indices of the trials that were computed rather than read from a checkpoint."""
    trials = []
    run_chunk = trial_store.run_chunk

    def record_and_run_chunk(scenarios, task):
        trials.extend(task.trials)
        return run_chunk(scenarios, task)

    monkeypatch.setattr(trial_store, "run_chunk", record_and_run_chunk)
    return trials


def test_resuming_with_other_trial_count_equals_fresh_run(default_population, tmp_path, computed_trials):
    seed = fw.coverage(default_population, 50, trials=1000, checkpoint=tmp_path).seed
    for trial_count, max_computed_count in (1000, 0), (1500, 900), (700, 0):
        computed_trials.clear()
        resumed = fw.coverage(default_population, 50, trials=trial_count, checkpoint=tmp_path)
        assert len(computed_trials) <= max_computed_count
        assert resumed.rows == fw.coverage(default_population, 50, trials=trial_count, rng=seed).rows


@pytest.mark.parametrize(
    ("parameter", "value", "setting"),
    [
        ("population", fw.Population.gaussian(rows=200, rng=1), "population"),
        ("n", 31, "n"),
        ("model", fw.NaiveBayes(variance_prior=2), "model"),
        ("model", DecisionTreeClassifier(), "model"),
        ("cv", fw.KFold(5), "cv"),
        ("methods", "wald", "methods"),
        ("level", 0.9, "level"),
        ("rng", 1, "seed"),
    ],
)
def test_checkpoint_of_other_study_is_rejected(tmp_path, parameter, value, setting):
    arguments = {"population": fw.Population.gaussian(rows=200, rng=0), "n": 30, "trials": 5, "rng": 0}
    fw.coverage(**arguments, checkpoint=tmp_path)
    arguments[parameter] = value
    with pytest.raises(fw.InputError, match=f"differs in {setting}"):
        fw.coverage(**arguments, checkpoint=tmp_path)


def test_killed_study_resumes(default_population, tmp_path, computed_trials):
    arguments = ["coverage", "--n", "50", "--trials", "5000000", "--jobs", "1", "--checkpoint", str(tmp_path)]
    process = subprocess.Popen([sys.executable, "-c", f"from foldwise._cli import main; main({arguments!r})"])
    try:
        while process.poll() is None and not list(tmp_path.glob("part-*")):
            time.sleep(0.02)
    finally:
        process.kill()
        process.wait()
    manifest = json.loads((tmp_path / "foldwise-checkpoint.json").read_text())
    name, _digest = manifest["settings"]["populations"][0]
    populations = {name: default_population}  # the command's built-in population
    resumed = fw.coverage(populations, 50, trials=20_000, checkpoint=tmp_path)
    assert len(computed_trials) < 19_950
    assert resumed.rows == fw.coverage(populations, 50, trials=20_000, rng=0).rows


def test_finished_study_loads_and_resumes(noise_table, tmp_path):
    arguments = FAST_OPTIONS | {
        "population": {"noise": fw.Population(*noise_table)},
        "n": [30, 90],
        "model": DecisionTreeClassifier(random_state=0),
    }
    study = fw.coverage(**arguments, trials=4, checkpoint=tmp_path)
    loaded = fw.Study.load(tmp_path)
    assert loaded.to_dict() == study.to_dict()
    assert str(loaded) == str(study)
    assert fw.coverage(**arguments, trials=6, checkpoint=tmp_path).rows == fw.coverage(**arguments, trials=6).rows


def test_interrupted_study_loads_finished_trials(default_population, tmp_path):
    large_fit_count = 0

    class InterruptingModel(fw.NaiveBayes):
        def fit(self, X, y=None):
            nonlocal large_fit_count
            if len(y) > 30:
                large_fit_count += 1
                if large_fit_count > 60:
                    raise KeyboardInterrupt
            return super().fit(X, y)

    with pytest.raises(KeyboardInterrupt):
        fw.coverage(
            default_population, [20, 60, 90], model=InterruptingModel(), trials=40, checkpoint=tmp_path, **FAST_OPTIONS
        )
    loaded = fw.Study.load(tmp_path)
    trial_counts = {row["n"]: row["trials"] for row in loaded.rows}
    assert list(trial_counts) == [20, 60]
    assert f"on {trial_counts[60]} to 40 samples" in str(loaded)
    with pytest.raises(fw.InputError, match="no `n` 90"):
        loaded.trials(n=90)


def test_load_rejects_directory_without_study(noise_table, tmp_path):
    fw.benchmark({"noise": noise_table}, ["bayes"], cv=3, checkpoint=tmp_path / "benchmark")
    for directory, message in (
        (tmp_path / "absent", "no checkpoint at"),
        (tmp_path, "contains other files"),
        (tmp_path / "benchmark", "not that of a coverage study"),
    ):
        with pytest.raises(fw.InputError, match=message):
            fw.Study.load(directory)
    assert not (tmp_path / "absent").exists()
