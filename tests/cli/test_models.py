"""Presets and import paths as values of --model and --models."""

import sys
from pathlib import Path

import pytest

import foldwise as fw

FAST_OPTIONS = "--folds 3 --repeats 1 --jobs 1 --json"


@pytest.fixture
def user_module(pets, monkeypatch):
    """Write the module PetModels to the working directory. Its upper-case letters test that case is preserved."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("PetModels.py").write_text(
        "import foldwise as fw\n"
        "from sklearn.svm import SVC\n"
        "Svm = fw.encoded(SVC(C=3))\n"
        "def make_svm(): return Svm\n"
        "number = 3\n"
    )
    yield
    sys.modules.pop("PetModels", None)


@pytest.mark.usefixtures("user_module")
def test_estimator_or_factory_from_working_directory(run):
    estimator_error = run(f"evaluate pets.csv --model PetModels:Svm {FAST_OPTIONS}").json["error"]
    factory_error = run(f"evaluate pets.csv --model PetModels:make_svm {FAST_OPTIONS}").json["error"]
    expected = fw.evaluate("pets.csv", model=sys.modules["PetModels"].Svm, cv=fw.KFold(3, 1), rng=0)
    assert estimator_error == factory_error == expected.error

    pairs = run(f"compare pets.csv --models Bayes,PetModels:Svm --against PetModels:Svm {FAST_OPTIONS}").json["pairs"]
    assert [(row["first"], row["second"]) for row in pairs] == [("bayes", "PetModels:Svm")]


def test_estimator_class_is_instantiated(run):
    error = run(f"evaluate pets.csv --model sklearn.dummy:DummyClassifier {FAST_OPTIONS}").json["error"]
    assert error == pytest.approx(1 / 3)


@pytest.mark.usefixtures("user_module")
@pytest.mark.parametrize(
    ("model", "expected_text"),
    [
        ("nowhere:model", "No module named"),
        ("PetModels:svm", "no attribute"),
        ("PetModels:number", "no fit method"),
        ("sklearn.pipeline:Pipeline", "steps"),
        ("PetModels:Svm --regression", "use a regressor"),
        ("lda --regression", "predicts classes"),
        ("bosting", "boosting"),
    ],
)
def test_invalid_model_is_rejected(run, model, expected_text):
    assert expected_text in run(f"evaluate pets.csv --model {model}").error_message


@pytest.mark.parametrize("preset", ["boosting", "lda"])
def test_preset_matches_library(run, preset):
    error = run(f"evaluate pets.csv --model {preset} {FAST_OPTIONS}").json["error"]
    assert error == fw.evaluate("pets.csv", model=preset, cv=fw.KFold(3, 1), rng=0).error
    assert error < 0.3


def test_regression_metric_selects_regressor_preset(run):
    actual = run(f"evaluate pets.csv --target weight --model tree --metrics mae {FAST_OPTIONS}").json
    expected = fw.evaluate("pets.csv", "weight", model="tree", metrics="mae", cv=fw.KFold(3, 1), rng=0)
    assert actual["metrics"] == expected.metrics
