import json
import subprocess
import sys
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, StratifiedShuffleSplit
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw
from foldwise._coverage import trial_store
from foldwise._coverage.experiment import Experiment
from foldwise._inference.methods import METHODS, get_required_scheme, is_method_supported
from foldwise._metrics.pointwise import ERROR_RATE
from foldwise._naive_bayes.learner import BayesLearner

FAST_CV = fw.KFold(3, repeats=2)
SPLITTERS = [
    fw.KFold(5, repeats=5),
    fw.KFold(3, repeats=1, stratify=False),
    fw.HoldOut(),
    fw.Subsampling(4),
    fw.LeaveOneOut(),
    fw.Bootstrap(5),
    fw.NestedCV(3, repeats=2),
    fw.PairedSubsampling(2, pairs=2),
]


class RefittedNaiveBayes(fw.NaiveBayes):
    """A subclass gets no shortcut, so it is cloned and refitted for each split."""


class RefittedGaussianNB(GaussianNB):
    pass


@pytest.fixture(scope="module")
def gaussian_population():
    return fw.Population.gaussian(4, rows=2000, rng=0)


@pytest.fixture(scope="module")
def mixed_population():
    """A population with a rare class, a categorical column, and a numeric one with a large offset and NaNs."""
    rng = np.random.default_rng(0)
    y = rng.choice(3, 400, p=[0.6, 0.37, 0.03])
    numbers = np.where(rng.random(400) < 0.1, np.nan, rng.normal(y) + 1e6)
    categories = rng.binomial(12, 0.3 + 0.1 * y).astype(str)
    return fw.Population(pd.DataFrame({"number": numbers, "category": categories}), y)


def assert_same_trials(actual, expected):
    np.testing.assert_allclose(list(actual._values_by_row.values()), list(expected._values_by_row.values()), rtol=1e-12)


@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
def test_compiled_trials_equal_refits(mixed_population, cv):
    run_study = partial(fw.coverage, mixed_population, 24, cv=cv, trials=3, rng=0)
    assert_same_trials(run_study(), run_study(model=RefittedNaiveBayes()))


@pytest.mark.parametrize("cv", SPLITTERS, ids=repr)
def test_compiled_trials_equal_single_trials_with_absent_classes(mixed_population, cv, monkeypatch):
    run_study = partial(fw.coverage, mixed_population, [6, 30], cv=cv, trials=25, rng=0)
    compiled = run_study()
    monkeypatch.setattr(Experiment, "trial_runner", None)
    assert_same_trials(compiled, run_study())


@pytest.mark.parametrize("cv", [fw.KFold(), fw.Subsampling(20), fw.LeaveOneOut()], ids=repr)
def test_vectorized_splits_equal_single_trials(cv, monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 400, p=[0.6, 0.37, 0.03])
    X = np.where(rng.random((400, 3)) < 0.1, np.nan, rng.normal(y[:, None], size=(400, 3)) + 1e6)
    X[7, 0] = 1e15
    run_study = partial(fw.coverage, fw.Population(X, y, replace=True), [12, 60], cv=cv, trials=25, rng=0)
    monkeypatch.setattr("foldwise._naive_bayes.fused.trials._MIN_SPLITS_FOR_LANES", 0)
    vectorized = run_study()
    monkeypatch.setattr(Experiment, "trial_runner", None)
    assert_same_trials(vectorized, run_study())


def test_compiled_gaussian_nb_uses_sklearn_smoothing(gaussian_population):
    run_study = partial(fw.coverage, gaussian_population, 30, cv=FAST_CV, trials=8, rng=0)
    compiled = run_study(model=GaussianNB())
    assert_same_trials(compiled, run_study(model=RefittedGaussianNB()))
    assert compiled.rows != run_study().rows


def test_true_value_is_error_of_sample_model(mixed_population):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    counts = rng.poisson(1 + y[:, None] * [1, 0, 0])
    cases = [
        (mixed_population, fw.NaiveBayes()),
        (fw.Population.categorical(3, rows=500, rng=0), fw.NaiveBayes()),
        (fw.Population(sparse.csr_array(counts), y), fw.NaiveBayes()),
        (fw.Population(counts, y, weights=1 + 3 * y), CategoricalNB(min_categories=12)),
        (fw.Population(counts, y, replace=True), DecisionTreeClassifier(random_state=0)),
        (fw.Population.regression(3, rows=200, rng=0), LinearRegression()),
    ]
    for population, model in cases:
        # In some samples a row's class scores tie exactly, and scikit-learn's rounding then decides the prediction.
        study = fw.coverage(population, 30, model=model, cv=FAST_CV, trials=3, rng=0)
        samples = [population.sample(30, study.seed, trial=trial) for trial in range(3)]
        expected = [population.true_error(model.fit(*sample)) for sample in samples]
        np.testing.assert_allclose(study.trials().truth, expected)


def test_holdout_coverage_matches_binomial_distribution(gaussian_population):
    methods = ["wald", "wilson", "clopper-pearson"]
    study = fw.coverage(gaussian_population, 90, cv=fw.HoldOut(stratify=False), methods=methods, trials=40_000, rng=0)
    test_size = 30
    error_counts = np.arange(test_size + 1)[:, None]
    true_errors, frequencies = np.unique(study.trials().truth, return_counts=True)
    probabilities = stats.binom.pmf(error_counts, test_size, true_errors)
    for row in study.rows:
        interval = fw.interval(error_counts, test_size, method=row["method"])
        is_covered = (interval.low <= true_errors) & (true_errors <= interval.high)
        expected = np.average((probabilities * is_covered).sum(axis=0), weights=frequencies)
        assert row["coverage"] == pytest.approx(expected, abs=3.5 * row["coverage_se"])
        assert abs(row["bias"]) < 3.5 * row["bias_se"]


def test_rows_summarize_trials_in_argument_order(gaussian_population, mixed_population):
    populations = {"b": gaussian_population, "a": mixed_population}
    study = fw.coverage(populations, [40, 20], methods=["wald", "default"], trials=300, rng=0)
    keys = [(row["population"], row["n"], row["method"]) for row in study.rows]
    assert keys == list(product(["b", "a"], [40, 20], ["wald", "default"]))

    estimate, low, high, truth = study.trials("wald", 20, "a")
    coverage = np.mean((low <= truth) & (truth <= high))
    assert study.rows[6] == pytest.approx(
        {
            "population": "a",
            "n": 20,
            "method": "wald",
            "trials": 300,
            "failed": 0,
            "coverage": coverage,
            "coverage_se": (coverage * (1 - coverage) / 300) ** 0.5,
            "coverage_expected": np.mean((low <= truth.mean()) & (truth.mean() <= high)),
            "too_low": np.mean(high < truth),
            "too_high": np.mean(low > truth),
            "width": np.mean(high - low),
            "true_error": truth.mean(),
            "bias": np.mean(estimate - truth),
            "bias_se": stats.sem(estimate - truth),
        }
    )
    study.rows[0]["coverage"] = -1  # this must change only a copy
    assert json.loads(json.dumps(study.to_dict()))["rows"] == study.rows
    assert not truth.flags.writeable


def test_row_is_independent_of_other_rows_and_chunk_size(gaussian_population, mixed_population, monkeypatch):
    methods = ["default"]
    methods += [method for method in METHODS if is_method_supported(method, get_required_scheme(method), ERROR_RATE)]
    populations = {"first": mixed_population, "gaussian": gaussian_population}
    combined = fw.coverage(populations, [20, 30], methods=methods, trials=20, rng=3, n_jobs=1)
    monkeypatch.setattr(trial_store, "_CHUNK_NANOSECONDS", 1)
    separate_rows = [
        fw.coverage(gaussian_population, 30, methods=method, trials=20, rng=3, n_jobs=2).rows[0] for method in methods
    ]
    assert combined.rows[-len(methods) :] == separate_rows


def test_fallback_splitter_uses_same_samples(gaussian_population):
    run_study = partial(fw.coverage, gaussian_population, 40, trials=30, rng=0)
    study = run_study(cv=fw.HoldOut(), methods=["default", "nested-cv"])
    holdout_row, fallback_row = study.rows
    (expected_row,) = run_study(cv=fw.NestedCV(), methods=["nested-cv"]).rows
    assert fallback_row == expected_row
    assert holdout_row["true_error"] != expected_row["true_error"]
    assert "nested-cv ran on 50 x nested" in repr(study)


def test_trials_fail_if_sample_is_too_small_for_fallback_splitter(gaussian_population):
    study = fw.coverage(gaussian_population, 5, methods=["default", "nested-cv"], trials=50, rng=0)
    assert [(row["failed"], row["coverage"] > 0) for row in study.rows] == [(0, True), (50, False)]
    assert "needs at least 20 rows" in repr(study)
    assert study.to_dict()["rows"][1]["width"] is None


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"model": LogisticRegression(), "cv": FAST_CV}, "one class"), ({"cv": StratifiedShuffleSplit(3)}, "splitter")],
)
def test_samples_with_absent_class_count_as_failed(options, reason):
    imbalanced_population = fw.Population.gaussian(2, priors=[0.9, 0.1], rows=500, rng=0)
    study = fw.coverage(imbalanced_population, 20, methods="wilson", trials=15, rng=0, **options)
    (row,) = study.rows
    assert 0 < row["failed"] < 15
    assert row["coverage"] + row["too_low"] + row["too_high"] + row["failed"] / 15 == pytest.approx(1)
    assert reason in study.warnings[0]


def test_model_exception_is_annotated_with_trial(gaussian_population):
    X_sample, _ = gaussian_population.sample(20, rng=0, trial=2)
    trigger_value = X_sample[0, 0]

    class FailingModel(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            if trigger_value in X:
                raise ValueError("bug in the model")

        def predict(self, X):
            return np.zeros(len(X), int)

    with pytest.raises(ValueError, match=r"(?s)bug in the model.*trial 2 of 'gaussian' at n = 20"):
        fw.coverage(gaussian_population, 20, model=FailingModel(), cv=FAST_CV, trials=5, rng=0)


def test_split_iterator_equals_its_splitter(gaussian_population):
    run_study = partial(fw.coverage, gaussian_population, 40, trials=5, rng=0)
    assert_same_trials(run_study(cv=KFold(4)), run_study(cv=KFold(4).split(np.zeros(40))))


def test_default_covers_on_clustered_rows_with_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(500), 8)
    y = rng.integers(2, size=500)[groups]
    X = y[:, None] + rng.normal(size=(500, 2))[groups] + 0.1 * rng.normal(size=(4000, 2))
    (row,) = fw.coverage(fw.Population(X, y, groups=groups), 40, cv=FAST_CV, methods="default", trials=300, rng=0).rows
    assert row["coverage"] > 0.93
    independent_rows_width = 2 * 1.96 * (0.25 * 0.75 / 320) ** 0.5  # Wald's, for 40 * 8 rows at an error of 0.25
    assert row["width"] > 2 * independent_rows_width


def test_biased_sampling_lowers_coverage(gaussian_population):
    data = gaussian_population._data
    biased_population = fw.Population(data.X, data.target, weights=1 + 9 * data.target)
    (row,) = fw.coverage(biased_population, 400, methods="default", trials=100, rng=0).rows
    assert row["too_low"] > 0.9


def test_plots_show_coverage_of_rows(gaussian_population):
    from matplotlib.figure import Figure

    study = fw.coverage(gaussian_population, [30, 60], methods=["default", "wald"], trials=100, rng=0)
    markers = study.plot(Figure().subplots()).lines[0]
    assert markers.get_xdata().tolist() == [row["coverage"] for row in study.rows[:2]]
    legend = study.plot_zip("wald", 60, ax=Figure().subplots()).get_legend()
    assert f"Covers: {study.rows[3]['coverage']:.1%}" in [text.get_text() for text in legend.texts]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"population": np.eye(3)}, "pass Population"),
        ({"population": {}}, "empty"),
        ({"population": fw.Population(np.eye(3), [1, 1, 1])}, "only one class"),
        ({"population": fw.Population(np.eye(3), [0.1, 0.2, 0.3])}, "regressor"),
        ({"population": fw.Population([[1.0], [np.inf]], [0, 1])}, "infinite"),
        ({"n": 1}, "`n` must"),
        ({"n": [20, 20]}, "more than once"),
        ({"n": 5, "cv": 10}, "at most 5 folds"),
        ({"n": 5, "cv": KFold(10)}, "larger `n`"),
        ({"methods": ["wilsen"]}, "Unknown method"),
        ({"methods": ["t"]}, "does not suit an error rate"),
        ({"level": 95}, "use 0.95"),
        ({"trials": 0}, "`trials` must"),
        ({"executor": "tcp://"}, "Executor"),
    ],
)
def test_invalid_arguments_create_no_checkpoint(gaussian_population, tmp_path, options, message):
    arguments = {"population": gaussian_population, "n": 20} | options
    with pytest.raises(fw.InputError, match=message):
        fw.coverage(**arguments, checkpoint=tmp_path / "study")
    assert not (tmp_path / "study").exists()


def test_default_study_imports_no_slow_library():
    script = (
        "import sys, foldwise as fw; fw.coverage(fw.Population.gaussian(rows=500), 30, trials=5);"
        "print({'sklearn', 'scipy.stats', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_time_split_report_describes_true_value(gaussian_population):
    study = fw.coverage(gaussian_population, 40, cv=fw.TimeSplit(3), trials=2)
    assert "of the models that each sample's splits tested" in str(study)


@pytest.mark.parametrize("model", [None, GaussianNB()], ids=["default", "GaussianNB"])
def test_sample_sizes_use_one_trial_runner(model, monkeypatch):
    runners = []
    make_runner = BayesLearner.make_trial_runner

    def record_runner(*arguments):
        runners.append(make_runner(*arguments))
        return runners[-1]

    monkeypatch.setattr(BayesLearner, "make_trial_runner", record_runner)
    fw.coverage(fw.Population.gaussian(rng=0), [20, 30, 40], model=model, trials=2, rng=0)
    assert len(runners) == 1
