"""When `resolve_learner` chooses a shortcut, and how often it fits the real estimator to verify one."""

from functools import wraps

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import foldwise as fw
from foldwise._data.dataset import Roles
from foldwise._data.inputs import open_data
from foldwise._learners.refit import RefitLearner
from foldwise._learners.shortcut import ShortcutLearner
from foldwise._learners.task import LearningTask
from foldwise._metrics.pointwise import get_default_metric
from foldwise._models import resolve_learner
from tests.tables import make_gaussian_table

X, LABELS = make_gaussian_table(0)
REGRESSION_TARGET = X[:, 0] + np.random.default_rng(1).normal(size=len(X))
X_WITH_NAN = np.where(np.eye(*X.shape, dtype=bool), np.nan, X)

LINEAR_CLASSES = [Ridge, LogisticRegression]
SHORTCUT_CLASSES = [*LINEAR_CLASSES, GaussianNB]


def get_target(estimator):
    return REGRESSION_TARGET if is_regressor(estimator) else LABELS


def resolve_estimator(estimator, features=X, split_count=100):
    metric = get_default_metric("number" if is_regressor(estimator) else "class")
    task = LearningTask.from_data(open_data(features, Roles(get_target(estimator))), metric)
    return resolve_learner(estimator, task, split_count)


def assert_refits(learner, estimator):
    assert type(learner) is RefitLearner  # not isinstance, since a shortcut is a subclass
    assert learner.estimator is estimator


def record_fit_sizes(monkeypatch, estimator_class):
    """Patch `estimator_class.fit`, and return a list to which each call appends its number of rows."""
    fit_sizes = []
    original_fit = estimator_class.fit

    @wraps(original_fit)
    def record_and_fit(self, features, *args, **kwargs):
        fit_sizes.append(len(features))
        return original_fit(self, features, *args, **kwargs)

    monkeypatch.setattr(estimator_class, "fit", record_and_fit)
    return fit_sizes


@pytest.mark.parametrize("estimator_class", SHORTCUT_CLASSES)
def test_supported_estimator_gets_shortcut(estimator_class):
    estimator = estimator_class()
    learner = resolve_estimator(estimator)
    assert isinstance(learner, ShortcutLearner)
    assert learner.estimator is estimator


def test_tree_is_refitted():
    tree = DecisionTreeClassifier()
    assert_refits(resolve_estimator(tree), tree)


@pytest.mark.parametrize("estimator_class", SHORTCUT_CLASSES)
def test_subclass_is_refitted(estimator_class):
    """A subclass may override any method, so it gets no shortcut even if it has the name of its base class."""
    subclass = type(estimator_class.__name__, (estimator_class,), {})
    estimator = subclass()
    assert_refits(resolve_estimator(estimator), estimator)


@pytest.mark.parametrize("estimator_class", LINEAR_CLASSES)
def test_linear_shortcut_needs_four_splits(estimator_class):
    estimator = estimator_class()
    one_column = X[:, :1]  # the logistic shortcut needs more splits for more coefficients
    assert_refits(resolve_estimator(estimator, one_column, split_count=3), estimator)
    assert isinstance(resolve_estimator(estimator, one_column, split_count=4), ShortcutLearner)


def test_bayes_shortcut_needs_only_one_split():
    assert isinstance(resolve_estimator(GaussianNB(), split_count=1), ShortcutLearner)


@pytest.mark.parametrize("features", [sparse.csr_array(X), X_WITH_NAN], ids=["sparse", "missing values"])
@pytest.mark.parametrize("estimator_class", SHORTCUT_CLASSES)
def test_unsupported_data_is_refitted(estimator_class, features):
    estimator = estimator_class()
    assert_refits(resolve_estimator(estimator, features), estimator)


@pytest.mark.parametrize("estimator_class", LINEAR_CLASSES)
def test_linear_shortcut_is_verified_by_one_fit(estimator_class, monkeypatch):
    fit_sizes = record_fit_sizes(monkeypatch, estimator_class)
    estimator = estimator_class()
    result = fw.evaluate(X, get_target(estimator), model=estimator, cv=fw.KFold(5, repeats=4), rng=0, n_jobs=1)
    assert fit_sizes == [len(X)]
    assert len(result.predictions()["row"]) == len(X)
    assert fit_sizes == [len(X)]
