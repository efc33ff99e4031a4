"""Convert a user's model to a `Learner`, and choose the fastest equivalent of it for a task.

The command line imports this module at start-up, so large libraries are imported only inside functions.
"""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._errors import InputError, check_choice

if TYPE_CHECKING:
    from ._learners.base import Learner
    from ._learners.task import LearningTask

# The presets, with their names in reports.
_CLASSIFIER_TITLES = {
    "bayes": "naive Bayes",
    "bayes-kernel": "naive Bayes with kernel densities",
    "logistic": "logistic regression",
    "lda": "a linear discriminant",
    "tree": "a decision tree",
    "forest": "a random forest",
    "boosting": "gradient boosting",
    "knn": "5 nearest neighbours",
    "majority": "the majority class",
}
_REGRESSOR_TITLES = {
    "linear": "ridge regression",
    "tree": "a regression tree",
    "forest": "a random forest",
    "boosting": "gradient boosting",
    "knn": "5 nearest neighbours",
    "mean": "the mean",
}
_REGRESSION_EQUIVALENTS = {"logistic": "linear", "majority": "mean"}
# The values of `Learner.name` for which a linear shortcut may exist: presets' titles, and estimators' class names.
_LINEAR_MODEL_NAMES = {
    _CLASSIFIER_TITLES["logistic"],
    _CLASSIFIER_TITLES["lda"],
    _REGRESSOR_TITLES["linear"],
    "Ridge",
    "LinearRegression",
    "LogisticRegression",
    "LinearDiscriminantAnalysis",
}

PRESETS = tuple(_CLASSIFIER_TITLES)
REGRESSION_PRESETS = tuple(_REGRESSOR_TITLES)
DEFAULT_PRESETS = ("bayes", "logistic", "tree", "majority")
BASELINE_MODEL_NAMES = (_CLASSIFIER_TITLES["majority"], _REGRESSOR_TITLES["mean"])


def make_learner(model: Any, is_regression: bool = False) -> "Learner":
    """Convert an estimator, a preset's name, or None for the default naive Bayes, to a `Learner`.

    `is_regression` selects the regression form of a preset. Any estimator but `NaiveBayes` itself gives a learner that
    refits it, which `resolve_learner` may replace once the data is known.
    """
    from ._learners.base import Learner

    if isinstance(model, Learner):
        return model
    if isinstance(model, str):
        return make_preset_learner(model, is_regression)
    estimator_module = sys.modules.get("foldwise._naive_bayes.estimator")  # without it, no `NaiveBayes` exists
    if model is None or (estimator_module is not None and type(model) is estimator_module.NaiveBayes):
        from ._naive_bayes.learner import BayesLearner

        return BayesLearner.from_estimator(model)
    if isinstance(model, type) or not (hasattr(model, "fit") and _can_predict_after_fit(model)):
        hint = f"; write {model.__name__}()" if isinstance(model, type) else ""
        raise InputError(f"`model` must be a scikit-learn classifier or regressor, got {model!r}{hint}.")

    from sklearn.base import is_regressor

    from ._learners.refit import RefitLearner

    final_step = model.steps[-1][1] if hasattr(model, "steps") else model
    predicts_numbers = hasattr(model, "__sklearn_tags__") and is_regressor(model)
    return RefitLearner(model, type(final_step).__name__, "number" if predicts_numbers else "class")


def make_preset_learner(name: str, is_regression: bool = False) -> "Learner":
    """Return the learner of a preset. If `is_regression`, "logistic" means "linear" and "majority" means "mean"."""
    check_choice("model", name, _CLASSIFIER_TITLES | _REGRESSOR_TITLES)
    regressor_name = _REGRESSION_EQUIVALENTS.get(name, name)
    if is_regression and regressor_name not in _REGRESSOR_TITLES:
        raise InputError(f"{name} predicts classes, not numbers; use one of {', '.join(REGRESSION_PRESETS)}.")
    if name in ("bayes", "bayes-kernel"):
        from ._naive_bayes.learner import BayesLearner
        from ._naive_bayes.settings import BayesSettings

        return BayesLearner(BayesSettings(kinds="kernel" if name == "bayes-kernel" else None))

    from ._learners.presets import PresetClassifier, PresetRegressor
    from ._learners.refit import RefitLearner

    if is_regression or name not in _CLASSIFIER_TITLES:
        return RefitLearner(PresetRegressor(regressor_name), _REGRESSOR_TITLES[regressor_name], "number")
    return RefitLearner(PresetClassifier(name), _CLASSIFIER_TITLES[name], "class")


def resolve_learner(model: Any, task: "LearningTask", split_count: int) -> "Learner":
    """Return the fastest learner that gives the predictions of `model` on `task`, for `split_count` splits in total.

    This is the one place where a shortcut is chosen and verified. The result also serves similar tasks, such as the
    samples of a study or the permutations of a test.
    """
    learner = make_learner(model, task.classes is None)
    make_shortcut = _find_shortcut_factory(learner)
    if make_shortcut is None:
        return learner
    return make_shortcut(learner, task, split_count) or learner


def has_possible_shortcut(learner: "Learner") -> bool:
    """Return whether `resolve_learner` could replace `learner`, for some task."""
    return _find_shortcut_factory(learner) is not None


def _find_shortcut_factory(learner: "Learner") -> "Callable[..., Learner | None] | None":
    """Select by name alone, so that no shortcut's module is imported in vain. The factory checks the exact types."""
    from ._learners.refit import RefitLearner

    if type(learner) is not RefitLearner:
        return None
    if type(learner.estimator).__module__ == "sklearn.naive_bayes":
        from ._naive_bayes.sklearn_models import make_bayes_shortcut

        return make_bayes_shortcut
    if learner.name in _LINEAR_MODEL_NAMES:
        from ._linear.learner import make_linear_shortcut

        return make_linear_shortcut
    return None


def _can_predict_after_fit(model: Any) -> bool:
    """Return whether `model` has `predict`, or is one of the ensembles that only have it once fitted."""
    if hasattr(model, "predict"):
        return True
    return hasattr(model, "_get_param_names") and model.__sklearn_tags__().estimator_type in ("classifier", "regressor")
