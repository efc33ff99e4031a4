"""Build a splitter from --cv and the options that configure it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import click

from .._errors import InputError

if TYPE_CHECKING:
    from .._resampling.splitters import Splitter


class SplitterChoice(NamedTuple):
    """One value of --cv."""

    class_name: str  # a name, so that listing the choices imports no splitter
    parameter_by_option: dict[str, str]  # the constructor's parameter for each option that applies


SPLITTER_CHOICES = {
    "kfold": SplitterChoice("KFold", {"folds": "k", "repeats": "repeats", "stratify": "stratify"}),
    "holdout": SplitterChoice("HoldOut", {"test_share": "test", "stratify": "stratify"}),
    "subsampling": SplitterChoice("Subsampling", {"repeats": "repeats", "test_share": "test", "stratify": "stratify"}),
    "loo": SplitterChoice("LeaveOneOut", {}),
    "bootstrap": SplitterChoice("Bootstrap", {"repeats": "repeats"}),
    "nested": SplitterChoice("NestedCV", {"folds": "k", "repeats": "repeats"}),
    "paired": SplitterChoice("PairedSubsampling", {"repeats": "repeats", "test_share": "test"}),
    "time": SplitterChoice("TimeSplit", {"folds": "k", "gap": "gap"}),
}


def make_splitter(cv: str | None, **option_values: Any) -> "Splitter | None":
    """Return the splitter that the options describe, or None for the library's default if none of them is set.

    Without --cv, the choice is "time" if --time or --gap is set, and otherwise "kfold".
    """
    from .._resampling import splitters

    set_options = {option: value for option, value in option_values.items() if value is not None}
    if cv is None:
        if not set_options:
            return None
        time_column = click.get_current_context().params.get("time")
        cv = "time" if time_column or "gap" in set_options else "kfold"

    choice = SPLITTER_CHOICES[cv]
    arguments = {}
    for option, value in set_options.items():
        if option not in choice.parameter_by_option:
            raise _make_unsupported_option_error(option, cv)
        arguments[choice.parameter_by_option[option]] = value
    splitter_class = getattr(splitters, choice.class_name)
    return splitter_class(**arguments)


def _make_unsupported_option_error(option: str, cv: str) -> InputError:
    supporting_names = [name for name, choice in SPLITTER_CHOICES.items() if option in choice.parameter_by_option]
    return InputError(
        f"--{option.replace('_', '-')} does not apply to --cv {cv}; remove it, or set --cv to one of "
        f"{', '.join(supporting_names)}."
    )
