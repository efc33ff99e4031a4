"""Checkpoints that a release wrote load and resume, and still reject other jobs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import foldwise as fw
from foldwise._runtime import checkpoint
from tests.pinned.test_pinned import to_approximate
from tests.stored import jobs
from tests.tables import make_gaussian_table

FIXTURES = Path(__file__).parent
MANIFEST_NAME = "foldwise-checkpoint.json"

# Release 0.1.0 used other interval formulas, so resuming these recomputes some rows.
OUTDATED_STUDIES = {
    "version-1/study_of_arrays": jobs.run_array_study,
    "version-1/study_of_a_frame": jobs.run_frame_study,
    "version-1/study_of_a_sparse_matrix": jobs.run_sparse_study,
}
OUTDATED_BENCHMARKS = {
    "version-1/benchmark_of_classifiers": jobs.run_classifier_benchmark,
    "version-1/benchmark_of_regressors": jobs.run_regressor_benchmark,
}
CURRENT_JOBS = {
    "every_kind_study": jobs.run_every_kind_study,
    "pipeline_study": jobs.run_pipeline_study,
    "every_kind_benchmark": jobs.run_every_kind_benchmark,
}


def read_files(directory, pattern="*"):
    return {path.name: path.read_bytes() for path in directory.glob(pattern)}


def read_expected(name):
    return to_approximate(json.loads((FIXTURES / f"{name}.expected.json").read_text()))


def copy_fixture(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / "checkpoint")


@pytest.mark.parametrize(
    "name", [*OUTDATED_STUDIES, "release-38a6dca/every_kind_study", "release-38a6dca/pipeline_study"]
)
def test_study_loads_without_writing(name):
    original_files = read_files(FIXTURES / name)
    study = fw.Study.load(FIXTURES / name)
    assert study.to_dict()["rows"] == read_expected(name)["rows"]
    assert (study.seed, study.level) == (7, 0.95)
    assert "Coverage" in str(study)
    assert read_files(FIXTURES / name) == original_files


@pytest.mark.parametrize("name", CURRENT_JOBS)
def test_version_1_is_migrated_once_and_keeps_its_parts(name, tmp_path, monkeypatch):
    directory = copy_fixture(f"release-38a6dca/{name}", tmp_path)
    original_parts = read_files(directory, "part-*")
    expected = read_expected(f"release-38a6dca/{name}")
    assert CURRENT_JOBS[name](checkpoint=directory).to_dict() == expected
    assert read_files(directory, "part-*") == original_parts
    assert json.loads((directory / MANIFEST_NAME).read_text())["version"] == 2

    monkeypatch.delattr(checkpoint.Checkpoint, "verify")
    assert CURRENT_JOBS[name](checkpoint=directory).to_dict() == expected


@pytest.mark.parametrize("name", CURRENT_JOBS)
def test_version_2_resumes_without_new_parts(name, tmp_path):
    directory = copy_fixture(f"version-2/{name}", tmp_path)
    original_parts = read_files(directory, "part-*")
    assert CURRENT_JOBS[name](checkpoint=directory).to_dict() == read_expected(f"version-2/{name}")
    assert read_files(directory, "part-*") == original_parts


def test_migrated_study_extends_to_more_trials(tmp_path):
    directory = copy_fixture("release-38a6dca/every_kind_study", tmp_path)
    resumed = jobs.run_every_kind_study(checkpoint=directory, trials=12)
    assert resumed.to_dict() == to_approximate(jobs.run_every_kind_study(rng=7, trials=12).to_dict())
    (directory / MANIFEST_NAME).write_text("{")  # the parts of both versions restore it
    assert fw.Study.load(directory).rows == resumed.rows


def make_relabeled_table(seed, row_count):
    table = jobs.make_table_with_every_kind(seed, row_count)
    table.loc[:9, "y"] = (table.y[:10] + 1) % 3
    return table


def make_benchmark_datasets(second_table):
    return {"datasets": {"first": (jobs.make_table_with_every_kind(0), "y"), "second": (second_table, "y")}}


def make_benchmark_models(**replacements):
    models = {
        "bayes": jobs.make_model_with_every_kind(),
        "tree": "tree",
        "majority": "majority",
        "bad": jobs.GaussianNB(),
    }
    return {"models": models | replacements}


CHANGED_JOBS = {
    "study labels": ("every_kind_study", {"population": fw.Population(make_relabeled_table(0, 400), "y")}),
    "study model": ("every_kind_study", {"model": jobs.make_model_with_every_kind().set_params(alpha=2)}),
    "study splitter": ("every_kind_study", {"cv": fw.KFold(3, 3)}),
    "study interval": ("every_kind_study", {"methods": {"default": "default", "fixed": lambda *_: (0.0, 1.0)}}),
    "study sizes": ("every_kind_study", {"n": [30, 41]}),
    "study seed": ("every_kind_study", {"rng": 8}),
    "pipeline": ("pipeline_study", {"model": fw.encoded(LogisticRegression(C=0.1))}),
    "costs": ("pipeline_study", {"metric": fw.Cost({("left", "stayed"): 4, ("stayed", "left"): 1})}),
    "benchmark labels": ("every_kind_benchmark", make_benchmark_datasets(make_relabeled_table(1, 90))),
    "benchmark features": (
        "every_kind_benchmark",
        make_benchmark_datasets(jobs.make_table_with_every_kind(1).drop(columns="gaussian").assign(gaussian=0.0)),
    ),
    "benchmark model": ("every_kind_benchmark", make_benchmark_models(tree="knn")),
    "failed model": ("every_kind_benchmark", make_benchmark_models(bad="tree")),
    "benchmark weights": ("every_kind_benchmark", {"sample_weight": {"second": 1 + np.arange(90) % 4}}),
}


@pytest.mark.parametrize("change", CHANGED_JOBS)
def test_version_1_rejects_another_job_without_writing(change, tmp_path):
    name, options = CHANGED_JOBS[change]
    directory = copy_fixture(f"release-38a6dca/{name}", tmp_path)
    original_files = read_files(directory)
    with pytest.raises(fw.InputError, match="differs in"):
        CURRENT_JOBS[name](checkpoint=directory, **options)
    assert read_files(directory) == original_files


def list_stored_formulas(directory):
    """Return the formula versions in the keys of a study's chunks, such as "2.0" if only the first method is in one."""
    keys = checkpoint.read_checkpoint(directory)[1]
    return {key.split("/")[2] for key in keys if key.count("/") == 2}


@pytest.mark.parametrize(
    ("name", "expected_masks"), list(zip(OUTDATED_STUDIES, [{(True, False)}, {(True,) * 4}, set()], strict=True))
)
def test_resumed_study_recomputes_only_methods_with_new_formulas(name, expected_masks, tmp_path):
    run_study = OUTDATED_STUDIES[name]
    directory = copy_fixture(name, tmp_path)
    resumed = run_study(checkpoint=directory)
    masks = {tuple(version != "0" for version in formulas.split(".")) for formulas in list_stored_formulas(directory)}
    assert masks == expected_masks
    assert resumed.to_dict()["rows"] == to_approximate(run_study(rng=7).to_dict()["rows"])
    assert read_files(directory).items() >= read_files(FIXTURES / name, "part-*").items()
    assert fw.Study.load(directory).rows == resumed.rows
    assert fw.Study.load(directory, original=True).to_dict()["rows"] == read_expected(name)["rows"]

    resumed_files = read_files(directory)
    assert run_study(checkpoint=directory).rows == resumed.rows
    assert read_files(directory) == resumed_files


def test_study_resumed_with_fewer_trials_still_loads_all(tmp_path):
    directory = copy_fixture("version-1/study_of_arrays", tmp_path)
    options = {"n": [20, 30], "methods": ["default", "nested-cv"], "trials": 10, "checkpoint": directory}
    fw.coverage(fw.Population(*make_gaussian_table(0)), **options)
    loaded = fw.Study.load(directory)
    assert loaded.to_dict()["rows"] == read_expected("version-1/study_of_arrays")["rows"]
    assert "2 rows by an earlier formula" in loaded.warnings[-1]
    with pytest.raises(fw.InputError, match="differs in replace"):
        fw.coverage(fw.Population(*make_gaussian_table(0), replace=False), **options)


@pytest.mark.parametrize("name", OUTDATED_BENCHMARKS)
def test_resumed_benchmark_recomputes_only_intervals(name, tmp_path):
    run_benchmark = OUTDATED_BENCHMARKS[name]
    directory = copy_fixture(name, tmp_path)
    actual = run_benchmark(checkpoint=directory).to_dict()
    expected = read_expected(name)
    recomputed = run_benchmark(rng=7, guess=False).to_dict()
    for expected_row, recomputed_row in zip(expected["rows"], recomputed["rows"], strict=True):
        assert expected_row["high"] != recomputed_row["high"]
        expected_row.update(low=recomputed_row["low"], high=recomputed_row["high"])
    for result in actual, expected:
        (result.get("ranking") or {}).pop("p_value", None)  # derived from the stored results, by a newer test
    assert actual == expected | {"warnings": recomputed["warnings"]}
    assert read_files(directory, "part-*").items() > read_files(FIXTURES / name, "part-*").items()
