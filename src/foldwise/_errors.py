"""`InputError`, and the argument checks that the public functions share.

A message puts a parameter between backticks, as in `groups="user"`. The command line replaces it with its option.
"""

from collections.abc import Callable, Collection, Iterable
from itertools import islice
from numbers import Integral, Real

MODEL_FAILURE_PREFIX = "The model"  # starts the note that is added to an exception raised by a user's model

_MAX_VALUE_LENGTH = 60  # characters of one value in a message


class InputError(ValueError):
    """Invalid input. The message is one line that names the cause and the remedy."""


def format_list(values: Collection[object], max_count: int = 5) -> str:
    """Quote the first `max_count` values and count the rest, as in "'a', 'b' and 3 more"."""
    text = ", ".join(repr(str(value)[:_MAX_VALUE_LENGTH]) for value in islice(values, max_count))
    if len(values) <= max_count:
        return text
    return f"{text} and {len(values) - max_count:,} more"


def _quote_parameter(name: str) -> str:
    """Put a parameter's name between backticks. A phrase, such as "The number of folds", is returned unchanged."""
    return f"`{name}`" if name.isidentifier() else name


def check_count(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    """Return `value` as an int. Raise `InputError` unless it is an integer from `minimum` to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{_quote_parameter(name)} must be an integer of at least {minimum}, got {value!r}.")
    if maximum is not None and int(value) > maximum:
        raise InputError(f"{_quote_parameter(name)} must be within the limit of {maximum:,}, got {int(value):,}.")
    return int(value)


def check_fraction(name: str, value: object) -> float:
    """Return `value` as a float. Raise `InputError` unless 0 < value < 1; for a percentage, suggest its fraction."""
    fraction = float(value) if isinstance(value, Real) else 0
    if 0 < fraction < 1:
        return fraction
    hint = f"; for {value}% use {fraction / 100:g}" if 1 < fraction < 100 else ""
    raise InputError(f"{_quote_parameter(name)} must be a fraction between 0 and 1, got {value!r}{hint}.")


def check_bool(name: str, value: object) -> bool:
    if value not in (True, False):
        raise InputError(f"{_quote_parameter(name)} must be True or False, got {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, choices: Iterable[str]) -> str:
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}; use one of {', '.join(choices)}.")
    return value


def check_signature(function: Callable[..., object], description: str, *parameters: str) -> None:
    """Raise `InputError` unless a user's `function` accepts `parameters` as positional arguments."""
    from inspect import signature

    try:
        signature(function).bind(*parameters)
    except TypeError:
        raise InputError(f"{description} must take ({', '.join(parameters)}), got {signature(function)}.") from None
    except ValueError:  # some built-in functions have no signature
        return
