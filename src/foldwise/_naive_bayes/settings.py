"""`BayesSettings`: a model's validated hyperparameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._data.columns import to_string_form, to_string_forms
from .._data.labels import LabelIndex
from .._data.schema import Kinds
from .._errors import InputError, format_list
from .kinds.base import Smoothing

_NO_PRIORS = np.empty(0)
_PRIOR_SUM_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class BayesSettings:
    # The parameters of `NaiveBayes`.
    alpha: float = 1.0
    variance_prior: float = 1.0
    priors: Any = None
    kinds: Kinds = None
    # These are changed only to reproduce scikit-learn's models. `Smoothing` describes them.
    variance_floor: float = 1e-9
    is_floor_from_max_variance: bool = False
    min_categories: int = 0

    def __post_init__(self) -> None:
        _check_non_negative("alpha", self.alpha)
        _check_non_negative("variance_prior", self.variance_prior)
        if hasattr(self.priors, "items"):  # a pandas Series is also matched by label
            object.__setattr__(self, "priors", dict(self.priors.items()))
        if self.priors is not None:
            priors = self._convert_priors()
            if priors.ndim != 1 or not (priors >= 0).all() or abs(priors.sum() - 1) > _PRIOR_SUM_TOLERANCE:
                raise InputError(f"`priors` must be non-negative probabilities that sum to 1, got {self.priors!r}.")

    def make_smoothing(self, classes: np.ndarray) -> Smoothing:
        """Return the settings as kernels read them. Raise `InputError` if `priors` does not match `classes`."""
        return Smoothing(
            alpha=float(self.alpha),
            variance_prior=float(self.variance_prior),
            variance_floor=float(self.variance_floor),
            is_floor_from_max_variance=self.is_floor_from_max_variance,
            min_categories=self.min_categories,
            priors=self._align_priors(classes),
        )

    def _convert_priors(self) -> np.ndarray:
        """Return the values of `priors` as floats, in the order in which they were given."""
        values = list(self.priors.values()) if isinstance(self.priors, Mapping) else self.priors
        try:
            return np.array(values, float)
        except (TypeError, ValueError) as error:
            raise InputError(f"`priors` must have one number per class, got {self.priors!r}.") from error

    def _align_priors(self, classes: np.ndarray) -> np.ndarray:
        """Return the prior of each of `classes`, or an empty array if `priors` is None."""
        if self.priors is None:
            return _NO_PRIORS
        priors = self._convert_priors()
        if isinstance(self.priors, Mapping):
            indices = LabelIndex([to_string_form(label) for label in self.priors]).find(to_string_forms(classes))
            if (indices < 0).any():
                raise InputError(f"`priors` has no value for {format_list(classes[indices < 0])}; give one per class.")
            return priors[indices]
        if len(priors) != len(classes):
            raise InputError(
                f"`priors` has {len(priors)} values, but the classes are {format_list(classes)}; give one per class."
            )
        return priors


def _check_non_negative(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"`{name}` must be a finite number of at least 0, got {value!r}.")
