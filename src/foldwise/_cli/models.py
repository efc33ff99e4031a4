"""Build learners from --model and --models. A model's name is a preset, or an import path as MODULE:OBJECT."""

import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import InputError
from .._models import DEFAULT_PRESETS, make_learner

if TYPE_CHECKING:
    from .._learners.base import Learner

_DEFAULT_REGRESSION_PRESETS = ("linear", "tree", "mean")


def normalize_model_name(name: str) -> str:
    """Convert a preset's name to lower case. An import path is case-sensitive, and is returned unchanged."""
    return name if _is_import_path(name) else name.lower()


def resolve_model(name: str | None, is_regression: bool, metrics: Any) -> "Learner":
    """Return the learner for --model. A regression metric in `metrics` implies `is_regression`."""
    is_regression = is_regression or has_regression_metric(metrics)
    default_name = "linear" if is_regression else "bayes"
    return _make_named_learner(normalize_model_name(name or default_name), is_regression)


def resolve_models(names: list[str], is_regression: bool, metrics: Any) -> dict[str, "Learner | str"]:
    """Return the models for --models, by unique name. A regression metric in `metrics` implies `is_regression`.

    Without regression, a preset is returned as its name, which the library resolves.
    """
    from .._comparison.models import deduplicate_names

    is_regression = is_regression or has_regression_metric(metrics)
    default_names = _DEFAULT_REGRESSION_PRESETS if is_regression else DEFAULT_PRESETS
    names = [normalize_model_name(name) for name in names or default_names]
    models: dict[str, Learner | str] = {}
    for unique_name, name in zip(deduplicate_names(names), names, strict=True):
        if is_regression or _is_import_path(name):
            models[unique_name] = _make_named_learner(name, is_regression)
        else:
            models[unique_name] = name
    return models


def has_regression_metric(metrics: Any) -> bool:
    """Return whether `metrics` (one metric, a list or None) require a numeric target."""
    from .._metrics.catalogue import MetricRequest

    return MetricRequest.from_arguments(metrics).is_regression


def _is_import_path(name: str) -> bool:
    return ":" in name


def _make_named_learner(name: str, is_regression: bool) -> "Learner":
    model = _import_estimator(name) if _is_import_path(name) else name
    learner = make_learner(model, is_regression)
    if is_regression and learner.response != "number":
        raise InputError(f"The model {name!r} is a classifier, but the task is regression; use a regressor.")
    return learner


def _import_estimator(import_path: str) -> Any:
    """Return the estimator at MODULE:OBJECT. A class or a factory function is called with no arguments."""
    working_directory = str(Path.cwd())
    if working_directory not in sys.path:
        sys.path.append(working_directory)  # last, so that a local file cannot shadow an installed library
    try:
        imported = pkgutil.resolve_name(import_path)
        is_factory = isinstance(imported, type) or (callable(imported) and not hasattr(imported, "fit"))
        estimator = imported() if is_factory else imported
    except Exception as error:
        raise InputError(
            f"Cannot load the model {import_path!r} ({type(error).__name__}: {error}). In MODULE:OBJECT, MODULE must "
            "be installed or in the working directory, and OBJECT must be an estimator, or a callable that returns "
            "one and takes no arguments."
        ) from error
    if not hasattr(estimator, "fit"):
        raise InputError(
            f"The model {import_path!r} is of type {type(estimator).__name__}, which has no fit method; "
            "use an estimator."
        )
    return estimator
