"""Translate the Python parameters in the library's messages to command-line options.

The library writes each parameter between backticks, in Python syntax. For example:

    `groups="user"`                   ->  --groups user
    `guess=False`                     ->  --no-guess
    `File(path, missing=["?", "-"])`  ->  --na '?,-'
    `LeaveOneOut()`                   ->  --cv loo
"""

import ast
import re
import shlex
from typing import Any

from .splitters import SPLITTER_CHOICES

_RENAMED_OPTION_BY_PARAMETER = {
    "y": "--target",
    "y_true": "--truth",
    "y_pred": "--predicted",
    "sample_weight": "--weights",
    "executor": "--scheduler",
    "rng": "--seed",
    "n_jobs": "--jobs",
}
# Every other parameter of `File` has an option of the same name.
_RENAMED_OPTION_BY_FILE_PARAMETER = {"missing": "--na", "keep": "--not-na"}
_PARAMETERS_WITH_SAME_OPTION_NAME = {
    "against",
    "alpha",
    "by",
    "checkpoint",
    "correct",
    "criteria",
    "cv",
    "duplicates",
    "gap",
    "groups",
    "guess",
    "level",
    "margin",
    "method",
    "methods",
    "metric",
    "metrics",
    "missing",
    "model",
    "models",
    "n",
    "permutations",
    "positive",
    "repeats",
    "replace",
    "scores",
    "sizes",
    "skip",
    "stratify",
    "test",
    "threshold",
    "time",
    "trials",
    "value",
    "variance_prior",
    "weights",
    "width",
}
# Expressions that no general rule translates.
_OPTIONS_BY_EXPRESSION = {
    'loss="squared"': "--regression",
    "model=Ridge()": "--regression",
    'kinds="gaussian"': "--model logistic",
    "gate(margin)": "--fail-if-worse",
    "day_first=True": "--day-first",
    "day_first=False": "--month-first",
    "KFold(2, repeats=5)": "--folds 2 --repeats 5",
}
_CV_NAME_BY_CLASS_NAME = {choice.class_name: cv for cv, choice in SPLITTER_CHOICES.items()}

_ARGUMENT_PATTERN = re.compile(r"(?P<parameter>\w+)(?:=(?P<value>.*))?")
_FILE_CALL_PATTERN = re.compile(r"File\(path, (?P<argument>.*)\)")


def translate_message(message: str) -> str:
    """Replace each expression between backticks with its option. One that has no option is left unchanged."""
    return re.sub(r"`([^`]+)`", lambda match: _translate_expression(match[1]) or match[0], message)


def translate_json(content: Any) -> Any:
    """Return a result's JSON value with the messages under its "warnings" and "failure" keys translated."""
    if isinstance(content, list):
        # Lists are homogeneous, so a long list of numbers need not be traversed.
        is_list_of_objects = bool(content) and isinstance(content[0], dict)
        return [translate_json(item) for item in content] if is_list_of_objects else content
    if not isinstance(content, dict):
        return content
    translated = {key: translate_json(value) for key, value in content.items()}
    if isinstance(translated.get("warnings"), list):
        translated["warnings"] = [translate_message(warning) for warning in translated["warnings"]]
    if isinstance(translated.get("failure"), str):
        translated["failure"] = translate_message(translated["failure"])
    return translated


def translate_report(blocks: Any) -> Any:
    """Translate the notes, warnings and failures in a report's blocks, or in one block. Tables are unchanged."""
    if isinstance(blocks, list):
        return [translate_report(block) for block in blocks]
    if isinstance(blocks, str) and blocks.startswith(("Note: ", "Warning: ", "Failed: ")):
        return translate_message(blocks)
    return blocks


def _translate_expression(expression: str) -> str | None:
    """Return the command-line form of a Python expression, or None if it has none."""
    file_call = _FILE_CALL_PATTERN.fullmatch(expression)
    if file_call:
        expression = file_call["argument"]
    if expression in _OPTIONS_BY_EXPRESSION:
        return _OPTIONS_BY_EXPRESSION[expression]

    class_name = expression.removesuffix("()")
    if class_name in _CV_NAME_BY_CLASS_NAME:
        return f"--cv {_CV_NAME_BY_CLASS_NAME[class_name]}"

    argument = _ARGUMENT_PATTERN.fullmatch(expression)
    if argument is None:
        return None
    option = _find_option(argument["parameter"], is_file_parameter=file_call is not None)
    if option is None:
        return None
    return _format_option(option, argument["value"])


def _find_option(parameter: str, is_file_parameter: bool) -> str | None:
    same_name_option = f"--{parameter.replace('_', '-')}"
    if is_file_parameter:
        return _RENAMED_OPTION_BY_FILE_PARAMETER.get(parameter, same_name_option)
    if parameter in _PARAMETERS_WITH_SAME_OPTION_NAME:
        return same_name_option
    return _RENAMED_OPTION_BY_PARAMETER.get(parameter)


def _format_option(option: str, value_source: str | None) -> str:
    """Return `option` with the Python literal `value_source` in shell syntax.

    The value is omitted if it is absent, is not a literal, or is the placeholder `...` or `[...]`.
    """
    if not value_source:
        return option
    try:
        value = ast.literal_eval(value_source)
    except (ValueError, SyntaxError):
        return option
    if isinstance(value, bool):
        return option if value else f"--no-{option.removeprefix('--')}"
    if value in (..., [...]):
        return option
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return f"{option} {shlex.quote(text)}"
