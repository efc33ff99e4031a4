"""Models that a release saved load completely."""

import json
from pathlib import Path

import numpy as np

import foldwise as fw
from tests.pinned.test_pinned import to_approximate
from tests.stored import jobs

FIXTURES = Path(__file__).parent


def read_json(path):
    return json.loads(path.read_text())


def assert_stored_probabilities(model, X, directory):
    assert model.predict_proba(X).tolist() == to_approximate(read_json(directory / "model.expected.json"))


def drop_empty_statistics(saved_model):
    return {kind: statistics for kind, statistics in saved_model["statistics"].items() if statistics}


def assert_saves_identically(model, directory, tmp_path):
    model.save(tmp_path / "resaved.json")
    assert (tmp_path / "resaved.json").read_text() == (directory / "model.json").read_text()


def test_version_1_predicts_resaves_and_continues_training(tmp_path):
    directory = FIXTURES / "version-1"
    model = fw.NaiveBayes.load(directory / "model.json")
    assert_stored_probabilities(model, jobs.CUSTOMERS[:20], directory)

    model.save(tmp_path / "resaved.json")
    original = read_json(directory / "model.json")
    resaved = read_json(tmp_path / "resaved.json")
    assert resaved["version"] == 3
    assert resaved["model"]["reading"]["guess"] is False
    assert resaved["model"]["statistics"] == drop_empty_statistics(original["model"])
    assert_stored_probabilities(fw.NaiveBayes.load(tmp_path / "resaved.json"), jobs.CUSTOMERS[:20], directory)

    model.partial_fit(jobs.CUSTOMERS[:50], "outcome")
    reference = jobs.fit_customer_model().partial_fit(jobs.CUSTOMERS[:50], "outcome")
    np.testing.assert_allclose(model.predict_proba(jobs.CUSTOMERS), reference.predict_proba(jobs.CUSTOMERS))


def test_version_2_keeps_its_column_conversions(tmp_path):
    directory = FIXTURES / "version-2"
    model = fw.NaiveBayes.load(directory / "model.json")
    path = jobs.write_visits(tmp_path / "new.csv", slice(12))  # no day exceeds 12, so the dates alone are ambiguous
    assert_stored_probabilities(model, path, directory)

    model.save(tmp_path / "resaved.json")
    original = read_json(directory / "model.json")["model"]
    expected = original | {"statistics": drop_empty_statistics(original), "grids": [], "vocabularies": []}
    assert read_json(tmp_path / "resaved.json")["model"] == expected


def test_version_3_keeps_its_bin_edges_and_vocabulary(tmp_path):
    directory = FIXTURES / "version-3"
    model = fw.NaiveBayes.load(directory / "model.json")
    assert model.kinds_ == ["kernel", "poisson", "complement", "complement", "text"]
    assert_stored_probabilities(model, jobs.make_call_records(1)[:12], directory)
    assert_saves_identically(model, directory, tmp_path)


def test_model_with_every_column_kind(tmp_path):
    directory = FIXTURES / "release-38a6dca"
    model = fw.NaiveBayes.load(directory / "model.json")
    assert model.kinds_ == [*jobs.NUMERIC_KINDS, "text"]
    assert_stored_probabilities(model, jobs.make_table_with_every_kind(1)[:12], directory)
    assert_saves_identically(model, directory, tmp_path)
