"""Build the library's `metrics` or `metric` argument from --metrics and --cost."""

import re
from typing import Any

from .._errors import InputError

_NUMBER_PATTERN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_COST_ENTRY_PATTERN = rf"(?P<true_class>[^:]+):(?P<predicted_class>[^:]+)=\s*(?P<cost>{_NUMBER_PATTERN})"
# A class name may contain a comma, so a comma separates entries only between a digit and the next "TRUE:".
_COST_SEPARATOR_PATTERN = r"(?<=\d),(?=[^=]*:)"


def parse_metrics(metric_names: list[str], cost_specs: tuple[str, ...]) -> list[Any] | None:
    """Return the requested metrics, as names and at most one `Cost`, or None if there are none.

    `cost_specs` define the `Cost`. It replaces the name "cost" in `metric_names`, or is appended if that is absent.
    """
    names = [name.lower() for name in metric_names]
    if not cost_specs:
        if "cost" in names:
            raise InputError("The metric 'cost' requires --cost; pass each entry as --cost TRUE:PREDICTED=NUMBER.")
        return names or None

    from .._metrics.custom import Cost

    cost_metric = Cost(_parse_costs(cost_specs))
    unique_names = dict.fromkeys([*names, "cost"])
    return [cost_metric if name == "cost" else name for name in unique_names]


def parse_single_metric(metric_names: list[str], cost_specs: tuple[str, ...]) -> Any:
    """Return the only metric of `parse_metrics`, or None. Raise `InputError` if there are several."""
    metrics = parse_metrics(metric_names, cost_specs)
    if metrics is None:
        return None
    if len(metrics) > 1:
        raise InputError(
            f"This command takes one metric, got {len(metrics)} from --metric and --cost; run it once per metric."
        )
    return metrics[0]


def _parse_costs(cost_specs: tuple[str, ...]) -> dict[tuple[str, str], float]:
    """Parse values such as "bad:good=5,good:bad=1" to a cost for each (true class, predicted class)."""
    costs = {}
    for spec in cost_specs:
        for entry in re.split(_COST_SEPARATOR_PATTERN, spec):
            match = re.fullmatch(_COST_ENTRY_PATTERN, entry.strip())
            if match is None:
                raise InputError(f"--cost must have the form TRUE:PREDICTED=NUMBER, such as bad:good=5, got {entry!r}.")
            class_pair = match["true_class"].strip(), match["predicted_class"].strip()
            if class_pair in costs:
                raise InputError(f"--cost repeats a pair of classes in {entry!r}; pass each TRUE:PREDICTED pair once.")
            costs[class_pair] = float(match["cost"])
    return costs
