"""The best model of a comparison: its error, adjusted for selection bias, and the models that may be as good."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._errors import InputError
from .._inference.bounds import to_alpha
from .._inference.differences import ModelLosses
from .._inference.estimates import compute_estimate
from .._inference.methods import default_loss_bounds, describe_undefined_metric
from .._inference.rows import ResultRow
from .._inference.selection import adjust_for_selection, compute_residuals


def select_best_model(losses: Mapping[str, ModelLosses], clusters: np.ndarray | None, level: float) -> dict[str, Any]:
    """Return the `model` with the lowest loss, and its `estimate`, `low` and `high`, adjusted for selection bias.

    `losses` is by model name. `clusters` (row_count,) has each row's cluster code, or is None for independent rows.
    A model whose metric is undefined is not a candidate.
    """
    estimates = {name: compute_estimate(model.loss_statistics) for name, model in losses.items()}
    candidates = [name for name, estimate in estimates.items() if not math.isnan(estimate)]
    if not candidates:
        metric = next(iter(losses.values())).loss_statistics.metric
        raise InputError(f"{describe_undefined_metric(metric)} Choose another `metric`.")

    candidate_estimates = np.array([estimates[name] for name in candidates])
    residuals = np.array([compute_residuals(losses[name].by_row, clusters) for name in candidates])
    best_name = candidates[candidate_estimates.argmin()]
    best_statistics = losses[best_name].loss_statistics
    unadjusted_bounds = default_loss_bounds(best_statistics, level)
    adjusted = adjust_for_selection(best_statistics.metric, candidate_estimates, unadjusted_bounds, residuals, level)
    return {"model": best_name, **adjusted}


def list_contenders(
    losses: Mapping[str, ModelLosses], best_name: str, compare_pair: Callable[[str, str], ResultRow], level: float
) -> list[str]:
    """Return `best_name`, then the models that are not significantly worse, in order of increasing loss.

    `compare_pair` returns a row with the `p_value` of two models. It gets their names in the order of `losses`.
    """
    names = list(losses)
    other_names = sorted(
        (name for name in names if name != best_name),
        key=lambda name: np.nan_to_num(compute_estimate(losses[name].loss_statistics), nan=np.inf),
    )
    contenders = [best_name]
    for name in other_names:
        first, second = sorted((name, best_name), key=names.index)
        if compare_pair(first, second)["p_value"] >= to_alpha(level):
            contenders.append(name)
    return contenders
