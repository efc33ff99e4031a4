"""Convert the `models` argument of `compare` and `benchmark` to learners with unique names."""

from collections.abc import Iterable, Mapping
from typing import Any

from .._errors import InputError, format_list
from .._learners.base import Learner
from .._metrics.catalogue import MetricRequest
from .._models import PRESETS, REGRESSION_PRESETS, make_learner

_REGRESSION_ONLY_PRESETS = set(REGRESSION_PRESETS) - set(PRESETS)


def make_named_learners(models: Any, request: MetricRequest, min_count: int) -> dict[str, Learner]:
    """Convert a dict or a list of estimators and preset names to learners, by name.

    If any model is a regressor, or `request` names a regression metric, every preset takes its regression form.
    """
    if isinstance(models, str) or not isinstance(models, Iterable) or hasattr(models, "fit"):
        raise InputError(
            f"`models` must be a dict from name to model, or a list such as ['bayes', 'tree'], got {models!r}."
        )
    model_list = list(models.values() if isinstance(models, Mapping) else models)
    if len(model_list) < min_count:
        raise InputError(
            f"`models` must contain {min_count} or more models, got {len(model_list)}; "
            "add one, such as the baseline 'majority'."
        )
    is_regression = request.is_regression or any(map(_is_regressor, model_list))
    learners = [make_learner(model, is_regression) for model in model_list]

    if isinstance(models, Mapping):
        names = [str(key) for key in models]
    else:
        names = [
            model if isinstance(model, str) else learner.name
            for model, learner in zip(model_list, learners, strict=True)
        ]
    learners_by_name = dict(zip(deduplicate_names(names), learners, strict=True))
    _check_same_response(learners_by_name)
    return learners_by_name


def _is_regressor(model: Any) -> bool:
    if isinstance(model, str):
        return model in _REGRESSION_ONLY_PRESETS
    return make_learner(model).response == "number"


def _check_same_response(learners: Mapping[str, Learner]) -> None:
    classifier_names = [name for name, learner in learners.items() if learner.response != "number"]
    if 0 < len(classifier_names) < len(learners):
        raise InputError(
            f"`models` mixes classifiers ({format_list(classifier_names)}) with regressors; "
            "pass only classifiers or only regressors."
        )


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Append a number to each repeated name, so that ["a", "a"] becomes ["a", "a 2"]."""
    unique_names: dict[str, None] = {}  # an ordered set
    for name in names:
        candidate = name
        suffix = 1
        while candidate in unique_names:
            suffix += 1
            candidate = f"{name} {suffix}"
        unique_names[candidate] = None
    return list(unique_names)
