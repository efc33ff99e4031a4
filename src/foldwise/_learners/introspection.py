"""Inspect the objects nested in a scikit-learn estimator, seed them, and pass groups to its splitters."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.seeds import FIT_STREAM, make_stream_key


def list_components(estimator: Any) -> list[Any]:
    """Return `estimator` and the value of each of its parameters, at any depth, including a search's candidates."""
    parameters = _get_parameters(estimator)
    components = [estimator, *parameters.values()]
    for candidate in _iter_search_candidates(parameters):
        components += list_components(candidate)
    return components


def _get_parameters(estimator: Any) -> dict[str, Any]:
    """Return the nested parameters of an estimator instance, and none for any other value."""
    if hasattr(estimator, "get_params") and not isinstance(estimator, type):
        return estimator.get_params()
    return {}


def _iter_search_candidates(parameters: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the values listed in the grids of hyperparameter searches, which `get_params` does not expand."""
    for name, value in parameters.items():
        if not name.endswith(("param_grid", "param_distributions")):
            continue
        grids = [value] if isinstance(value, Mapping) else value
        for grid in grids:
            for candidates in grid.values():
                if isinstance(candidates, list | tuple):
                    yield from candidates


def _is_splitter(value: Any) -> bool:
    return hasattr(value, "get_n_splits") and not isinstance(value, type)


def clone_with_seeds(estimator: Any, seed: int, split_index: int) -> Any:
    """Clone `estimator`, and give each `random_state` that is None a different seed.

    Runs are then reproducible, and the members of an ensemble still differ.
    """
    from sklearn.base import clone

    model = clone(estimator, safe=False)
    if type(model).__name__ != "FrozenEstimator":  # cloning one returns the user's own object
        _set_random_states(model, _generate_seeds(seed, split_index))
    return model


def _generate_seeds(seed: int, split_index: int) -> Iterator[int]:
    """Yield an unlimited sequence of 32-bit seeds for one fit."""
    fit_index = split_index + 1  # 0 for FULL_FIT
    yield int(make_stream_key(seed, FIT_STREAM, fit_index)) % 2**32
    for position in itertools.count(1):
        yield int(make_stream_key(seed, FIT_STREAM, fit_index, position)) % 2**32


def _set_random_states(estimator: Any, seeds: Iterator[int]) -> None:
    parameters = _get_parameters(estimator)
    for name, value in parameters.items():
        if name.endswith("random_state") and value is None:
            estimator.set_params(**{name: next(seeds)})
        elif _is_splitter(value) and getattr(value, "random_state", 0) is None:
            value.random_state = next(seeds)  # cloning copied the splitter, so the user's is unchanged
    for candidate in _iter_search_candidates(parameters):
        _set_random_states(candidate, seeds)


def enable_routing() -> AbstractContextManager[None]:
    """Return a context in which scikit-learn routes metadata, such as `groups`, to nested objects."""
    from sklearn import config_context

    return config_context(enable_metadata_routing=True)


def needs_groups(component: Any, method: str) -> bool:
    """Return whether `method` of an estimator or a splitter requests `groups` through metadata routing."""
    from sklearn.utils.metadata_routing import get_routing_for_object

    with enable_routing(), suppress(NotImplementedError):
        return bool(get_routing_for_object(component).consumes(method, ["groups"]))
    return False


@dataclass(frozen=True, eq=False)
class _GroupBoundSplitter:
    """A splitter that always uses the stored `groups`, whatever its caller passes."""

    splitter: Any
    groups: np.ndarray

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        return self.splitter.split(X, y, self.groups)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.splitter.get_n_splits(X, y, self.groups)


def attach_groups(model: Any, groups: np.ndarray) -> None:
    """Bind `groups` in place to each splitter of `model` that needs them, for models that cannot route metadata."""
    for name, value in _get_parameters(model).items():
        if _is_splitter(value) and needs_groups(value, "split"):
            model.set_params(**{name: _GroupBoundSplitter(value, groups)})
