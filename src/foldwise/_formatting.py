"""Format numbers, names and warnings as text, and convert values for use in results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np


def escape_control_characters(value: object) -> str:
    """Return `str(value)` with unprintable characters escaped, so that users' text cannot control a terminal."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def format_percent(fraction: float, digits: int = 1) -> str:
    """Format a percentage with `digits` decimals, or with more if it would otherwise round to 0% or 100%."""
    if math.isnan(fraction):
        return "-"
    distance_to_bound = min(abs(fraction), abs(1 - fraction))
    if 1e-12 < distance_to_bound < 0.001:
        digits = max(digits, -1 - math.floor(math.log10(distance_to_bound)))
    return f"{fraction:.{digits}%}"


def format_fixed(value: float, scale: float, digits: int = 3) -> str:
    """Format `value` with the decimals that give `scale` `digits` significant digits.

    Values that share a `scale` therefore align. An extreme `scale` gives scientific notation.
    """
    if math.isnan(value):
        return "-"
    if math.isinf(value):
        return str(value)
    exponent = math.floor(math.log10(scale)) if 0 < scale < math.inf else digits - 1
    if not -9 < exponent < 15:
        return f"{value:z.{digits}e}"
    decimals = max(digits - 1 - exponent, 0)
    return f"{value:z,.{decimals}f}"


def add_sign(number: str) -> str:
    """Prefix a formatted number with "+", unless it is negative or rounds to 0."""
    if number.startswith("-") or not number.strip("0.%"):
        return number
    return f"+{number}"


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Return "1 row" or "1,200 rows". `plural` replaces the default of `noun` + "s"."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{count:,} {noun}"


def format_level(level: float) -> str:
    """Format a confidence level: 0.95 gives "95%"."""
    return f"{100 * level:.12g}%"


def format_segment(name: object) -> str:
    """Format a segment's name, which is a tuple if several columns are crossed, and None for a missing value."""
    if isinstance(name, tuple):
        return " / ".join(map(format_segment, name))
    return "(missing)" if name is None else str(name)


class Note(str):
    """An informational warning: it reports what a default did, and requires no action."""


def format_warnings(warnings: Iterable[str]) -> list[str]:
    return [f"{'Note' if isinstance(warning, Note) else 'Warning'}: {warning}" for warning in warnings]


def add_warning_prefix(prefix: str, warning: str) -> str:
    """Return "prefix: warning". A `Note` stays a `Note`."""
    return type(warning)(f"{prefix}: {warning}")


def merge_warnings(warnings_by_model: Mapping[str, Sequence[str]]) -> list[str]:
    """List the warnings that all models share once, then each model's other warnings prefixed with its name."""
    first_warnings = next(iter(warnings_by_model.values()), ())
    common = [text for text in first_warnings if all(text in warnings for warnings in warnings_by_model.values())]
    merged = list(common)
    for model_name, warnings in warnings_by_model.items():
        merged += [add_warning_prefix(model_name, text) for text in warnings if text not in common]
    return merged


def to_json_value(value: Any) -> Any:
    """Convert `value` recursively to JSON's types. NaN and infinities become None, and unknown types strings."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    return str(value)


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view of `array`."""
    view = array.view()
    view.flags.writeable = False
    return view


def as_float_or_read_only(values: Any) -> Any:
    """Return a float for a scalar, and a read-only view for an array."""
    if isinstance(values, np.ndarray) and values.ndim:
        return as_read_only(values)
    return float(values)
