"""Which interval suits which plan, and the one way from a tally to its interval."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, get_args

import numpy as np

from .._errors import InputError, check_choice, check_fraction
from .._formatting import as_float_or_read_only
from .._metrics.base import Family, Metric
from .._metrics.design import Scheme
from .._metrics.loss_statistics import LossStatistics
from . import resampled
from .beta import beta
from .binomial import COUNT_METHODS, WALD_METHODS, wald_warnings
from .bounds import Bounds, critical_value
from .estimates import effective_rows
from .gamma import gamma, uneven_loss_warnings
from .inflated import inflated_beta, inflated_gamma, inflated_wilson
from .interval import TESTED_MODEL, Interval

DEFAULT_METHOD = "default"


class _Method(NamedTuple):
    bounds: Callable[[LossStatistics, float], Bounds]
    schemes: tuple[Scheme, ...]  # the first is the one it runs when the plan at hand does not suit it
    families: tuple[Family, ...] = get_args(Family)  # of the losses that it suits
    formula: int = 1  # see `formula_of`


_PARTITIONS: tuple[Scheme, ...] = ("kfold", "loo", "nested")
_RESAMPLED: tuple[Scheme, ...] = (*_PARTITIONS, "subsampling", "paired", "external", "bootstrap")
_RATE: tuple[Family, ...] = ("binary",)
_EVERY: tuple[Scheme, ...] = ("kfold", *get_args(Scheme))

_METHODS = {
    **{name: _Method(partial(resampled.from_count, method=name), _EVERY, _RATE) for name in COUNT_METHODS},
    "fold-t": _Method(resampled.fold_t, _PARTITIONS),
    "clt": _Method(resampled.clt, (*_PARTITIONS, "holdout", "subsampling", "paired", "external")),
    "corrected-t": _Method(resampled.corrected_t, _RESAMPLED),
    "conservative-z": _Method(resampled.conservative_z, ("paired",), formula=2),
    "nested-cv": _Method(resampled.nested_cv, ("nested",)),
    "nested-wilson": _Method(resampled.nested_wilson, ("nested",), _RATE, formula=2),
    "inflated-wilson": _Method(inflated_wilson, _RESAMPLED, _RATE, formula=2),
    "inflated-gamma": _Method(inflated_gamma, _RESAMPLED, ("positive",), formula=2),
    "gamma": _Method(gamma, ("holdout",), ("positive",), formula=2),
    "inflated-beta": _Method(inflated_beta, _RESAMPLED, ("bounded",), formula=2),
    "beta": _Method(beta, ("holdout", "time"), ("bounded",), formula=2),
    "t": _Method(resampled.student_t, ("holdout", "time"), ("bounded", "positive", "any")),
    "batch-means": _Method(resampled.batch_means, ("time",), ("binary", "positive")),
}
METHODS = tuple(_METHODS)

# A scheme's default is the first of these that suits the metric.
_DEFAULTS = {
    "holdout": ("wilson", "beta", "gamma", "t"),
    "time": ("batch-means", "beta", "t"),
}
_OTHER_DEFAULTS = "inflated-wilson", "inflated-beta", "inflated-gamma", "corrected-t"
_OWN_DEFAULTS = {"nested": "nested-wilson", "paired": "conservative-z"}  # for an error rate
_OF_SPLITS = "fold-t", "corrected-t"
_CLUSTERING_FORMULA = 2
_PLANS = {
    "holdout": "`HoldOut()` or `test=`",
    "kfold": "`KFold()`",
    "nested": "`NestedCV()`",
    "paired": "`PairedSubsampling()`",
    "time": "`TimeSplit()`",
}


def get_default_method(scheme: Scheme, metric: Metric) -> str:
    if metric.binary and scheme in _OWN_DEFAULTS:
        return _OWN_DEFAULTS[scheme]
    return next(name for name in _DEFAULTS.get(scheme, _OTHER_DEFAULTS) if is_method_supported(name, scheme, metric))


def find_default_method(tally: LossStatistics) -> str:
    return get_default_method(_scheme_of(tally), tally.metric)


def resolve_method(method: str | None, scheme: Scheme, metric: Metric) -> str:
    return get_default_method(scheme, metric) if method is None or method == DEFAULT_METHOD else method


def get_formula_version(method: str, scheme: Scheme, metric: Metric, grouped: bool) -> int:
    """The number of the last change to this interval's figures, by which a checkpoint tells old ones from new.

    Changes are numbered in one series. Give the next number to a method that changes or becomes a default.
    """
    own = _entry(resolve_method(method, scheme, metric)).formula
    return max(own, _CLUSTERING_FORMULA) if grouped or scheme == "time" else own


def is_method_supported(method: str, scheme: Scheme, metric: Metric) -> bool:
    entry = _entry(method)
    # Only the plain errors are counted on inner splits.
    needs_inner, has_inner = entry.schemes[0] in _OWN_DEFAULTS, metric.binary or metric.key == "mse"
    return scheme in entry.schemes and metric.family in entry.families and (has_inner or not needs_inner)


def get_required_scheme(method: str) -> Scheme:
    """What a study runs for a method that cannot use the study's plan."""
    return _entry(method).schemes[0]


def check_method(method: str, metric: Metric, scheme: Scheme = "kfold") -> None:
    """Refuse a method that is unknown, or that no plan could make suit this metric."""
    if not is_method_supported(method, get_required_scheme(method), metric):
        default = get_default_method(scheme, metric)
        noun = "a weighted error" if metric.key == "error" and not metric.binary else metric.noun
        meant = "is for an error rate, not" if _entry(method).families == _RATE else "does not suit"
        raise InputError(f"The {method} interval {meant} {noun}; use {default}.")


def compute_bounds(tally: LossStatistics, method: str, level: float) -> Bounds:
    """One interval a trial for the metric's loss, within its range. Both bounds are NaN where it fails."""
    if tally.like is not None and method in _OF_SPLITS:
        raise InputError(
            f"The {method} interval needs each split's {tally.metric.noun}, which was not kept; use the default."
        )
    if not is_method_supported(method, scheme := _scheme_of(tally), tally.metric):
        check_method(method, tally.metric, scheme)
        plan, default = _PLANS[get_required_scheme(method)], get_default_method(scheme, tally.metric)
        raise InputError(f"The {method} interval does not suit this plan; evaluate with {plan}, or use {default}.")
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        centre, standard_error, low, high = _METHODS[method].bounds(tally, level)
        failure = 0 * (high - low)  # NaN unless both bounds are finite
    least, most = tally.metric.bounds
    return Bounds(centre, standard_error, np.maximum(low, least) + failure, np.minimum(high, most) + failure)


def to_reported_bounds(found: Bounds, metric: Metric) -> Bounds:
    standard_error = found.standard_error * np.abs(metric.slope(found.estimate, found.estimate))
    return Bounds(
        metric.to_reported_scale(found.estimate), standard_error, *metric.to_reported_range(found.low, found.high)
    )


def default_loss_bounds(tally: LossStatistics, level: float) -> Bounds:
    """With too little data they are the metric's whole range."""
    return _whole_range_where_failed(compute_bounds(tally, find_default_method(tally), level), tally.metric)


def default_bounds(tally: LossStatistics, level: float) -> Bounds:
    return to_reported_bounds(default_loss_bounds(tally, level), tally.metric)


@np.errstate(divide="ignore", invalid="ignore")
def curve_bounds(tally: LossStatistics, level: float) -> Bounds:
    """For a point of a curve: the default interval, but for the splits' models, and widened for the splits' luck."""
    found = compute_bounds(replace(tally, probes=None), find_default_method(tally), level)
    losses = (tally.outer.loss / tally.outer.size)[tally.outer.size > 0]
    if not tally.is_time_ordered and len(losses) > 1:
        luck = critical_value(level, len(losses) - 1) * losses.std(ddof=1) / math.sqrt(len(losses))
        below, above = (np.hypot(limit - found.estimate, luck) for limit in (found.low, found.high))
        found = found._replace(low=found.estimate - below, high=found.estimate + above)
    return _whole_range_where_failed(found, tally.metric)


def _whole_range_where_failed(found: Bounds, metric: Metric) -> Bounds:
    return found._replace(low=np.fmax(found.low, metric.bounds[0]), high=np.fmin(found.high, metric.bounds[1]))


def interval_of(tally: LossStatistics, level: float = 0.95, method: str | None = None) -> Interval:
    """The interval of one evaluation. With too little data it is the metric's whole range, and says so."""
    level = check_fraction("level", level)
    method = resolve_method(method, _scheme_of(tally), tally.metric)
    found = compute_bounds(tally, method, level)
    warnings: tuple[str, ...] = ()
    if math.isnan(found.low):
        found = _whole_range_where_failed(found, tally.metric)
        warnings = (
            describe_undefined_metric(tally.metric)
            if math.isnan(found.estimate)
            else f"Too few rows, groups or splits were tested for a {method} interval; test more.",
        )
    elif method in WALD_METHODS or (method == "clt" and tally.metric.binary):
        warnings = wald_warnings(found.estimate, effective_rows(tally))
    elif found.low == found.high:
        warnings = (f"The {method} interval has no width, as the losses did not vary; do not rely on it.",)
    elif tally.metric.key == "mse":
        warnings = uneven_loss_warnings(tally)
    shown = to_reported_bounds(found, tally.metric)
    low, high = as_float_or_read_only(shown.low), as_float_or_read_only(shown.high)
    return Interval(low, high, level, method, _covers(tally), shown, warnings, _metric=tally.metric)


def describe_undefined_metric(metric: Metric) -> str:
    return f"{metric.title} is undefined here, as it needs {metric.needs}."


def _scheme_of(tally: LossStatistics) -> Scheme:
    """One test set in the order of time takes the methods of splits in time."""
    if tally.clusters == "time" and tally.inner is not None:
        return "time"
    return "holdout" if tally.is_time_ordered else tally.scheme


def _entry(method: str) -> _Method:
    return _METHODS[check_choice("method", method, METHODS)]


def _covers(tally: LossStatistics) -> str:
    scheme, whose = (tally.like or tally).scheme, tally.metric.subject
    if scheme == "holdout":
        covers = TESTED_MODEL.replace("error", whose)
    elif scheme == "time":
        return (
            f"the mean true {whose} of the splits' models on the rows that follow theirs, if the process does not drift"
        )
    else:
        rows = f"{int(tally.rows.tested):,}" if scheme in _PARTITIONS else "the"
        covers = f"the true {whose} of the model fitted to all {rows} rows, on new rows from the same source"
    return covers.replace("new rows", "new groups") if tally.groups and tally.clusters == "groups" else covers
