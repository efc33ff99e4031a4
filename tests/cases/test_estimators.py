"""scikit-learn's objects do here what they do in scikit-learn."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn
from joblib.externals.loky import ProcessPoolExecutor
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_wine
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, PredefinedSplit, cross_validate
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import foldwise as fw
from tests.cases.common import FOLDS, evaluate, noise, said, signal

WINE = load_wine(return_X_y=True)


def refitted(model, X, y, result):
    return [(model.fit(X[train], y[train]).predict(X[test]) != y[test]).sum() for train, test in result.splits()]


def test_the_members_of_an_ensemble_get_different_seeds():
    model = VotingClassifier([(f"tree {i}", ExtraTreeClassifier()) for i in range(15)])
    assert evaluate(*WINE, model=model).error < 0.06


def test_a_model_whose_predict_appears_once_it_is_fitted():
    assert evaluate(*WINE, model=StackingClassifier([("bayes", GaussianNB())], cv=2)).error < 0.06


def test_a_shuffled_search_repeats():
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 3, 9]}, cv=KFold(2, shuffle=True))
    first, second = (evaluate(noise(), model=search).split_errors.tolist() for _ in range(2))
    assert first == second
    assert search.cv.random_state is None


@pytest.mark.parametrize("routing", [False, True])
def test_the_training_groups_reach_a_search(routing):
    groups, seen = np.arange(120) // 6, []

    class Watched(GroupKFold):
        def split(self, X, y=None, groups=None):
            seen.append(np.unique(groups, return_counts=True)[1].tolist())
            return super().split(X, y, groups)

    with sklearn.config_context(enable_metadata_routing=routing):
        result = evaluate(signal(), model=GridSearchCV(GaussianNB(), {}, cv=Watched(3)), groups=groups)
    assert all([6] * (len(train) // 6) in seen for train, _ in result.splits())


@pytest.mark.parametrize("plan", [FOLDS, fw.Subsampling(2)], ids=repr)
def test_routed_groups_stay_whole_in_a_plan(plan):
    groups = np.arange(178) // 4
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(GaussianNB(), *WINE, cv=plan, params={"groups": groups}, return_indices=True)["indices"]
    assert not any(set(groups[a]) & set(groups[b]) for a, b in zip(found["train"], found["test"], strict=True))


@pytest.mark.parametrize("held_as", [np.array, sparse.csr_array])
def test_a_precomputed_kernel_loses_the_column_of_an_unlabelled_row(held_as):
    X, y = (part[:100] for part in load_diabetes(return_X_y=True))
    model, cv = KernelRidge(0.01, kernel="precomputed"), KFold(3)
    result = evaluate(held_as(X @ X.T + 1), np.append(np.nan, y[1:]), model=model, cv=cv)
    assert result.error == pytest.approx(evaluate(X[1:] @ X[1:].T + 1, y[1:], model=model, cv=cv).error)


def test_a_precomputed_kernel_in_a_study():
    X, y = (part[:100] for part in load_diabetes(return_X_y=True))
    options = {"cv": fw.KFold(3, 1), "methods": "default", "trials": 3, "rng": 0, "n_jobs": 1}
    (given,) = fw.coverage(fw.Population(X @ X.T, y), 30, model=KernelRidge(kernel="precomputed"), **options).rows
    (computed,) = fw.coverage(fw.Population(X, y), 30, model=KernelRidge(), **options).rows
    assert given == pytest.approx(computed)


def test_predefined_folds_count_an_unlabelled_row():
    table, folds = signal(), np.arange(120) % 3
    result = evaluate(table.assign(y=table.y.mask(table.index == 0)), cv=PredefinedSplit(folds))
    assert result.split_errors.tolist() == evaluate(table[1:], cv=PredefinedSplit(folds[1:])).split_errors.tolist()


def test_the_priors_of_gaussian_nb_go_by_position():
    table = signal(400).query("y == 'yes' or index < 60")
    X, y = table.drop(columns="y").to_numpy(), table.y.to_numpy()
    model = GaussianNB(priors=table.y.value_counts(normalize=True))
    result = evaluate(X, y, model=model)
    assert result.split_errors.tolist() == refitted(model, X, y, result)


def test_categorical_nb_is_said_to_fail_where_its_refit_would():
    X, y = np.arange(60)[:, None] % 3, np.arange(60) % 2
    assert not said(evaluate(X, y, model=CategoricalNB()), "CategoricalNB")
    X[7] = 3
    assert said(evaluate(X, y, model=CategoricalNB()), "CategoricalNB")
    assert not said(evaluate(X, y, model=CategoricalNB(min_categories=4)), "CategoricalNB")


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "in a pipeline"])
def test_a_frozen_model_is_tested_but_not_resampled(wrap):
    model = wrap(FrozenEstimator(DecisionTreeClassifier(random_state=0).fit(noise().drop(columns="y"), noise().y)))
    with pytest.raises(fw.InputError, match=r"test=|score"):
        evaluate(noise(), model=model)
    assert evaluate(noise(), model=model, test=noise(seed=1)).error > 0.35


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_workers_get_the_settings_of_scikit_learn(pool):
    model = make_pipeline(StandardScaler(), make_column_transformer(("passthrough", ["heat"])), GaussianNB())
    options = {"cv": fw.KFold(2, 1), "rng": 0, "n_jobs": 1}

    def results(executor):
        study = fw.coverage(fw.Population(signal(), "y"), 30, model=model, trials=2, executor=executor, **options)
        suite = fw.benchmark({"table": (signal(), "y")}, {"mine": model}, executor=executor, **options)
        return study.to_dict()["rows"], suite.rows[0]["error"], suite.rows[0]["failure"]

    with sklearn.config_context(transform_output="pandas"), pool(1) as executor:
        assert results(executor) == results(None)
