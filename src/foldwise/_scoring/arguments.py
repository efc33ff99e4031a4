"""From the arguments of `score` to the columns that it reads."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .._data.columns import DictionaryColumn, Frame, to_string_form
from .._data.containers import as_frame, check_same_order, is_table
from .._data.segments import by_columns
from .._errors import InputError, format_list
from .answers import widened
from .logs import NO_ROWS, Logs


def open_logs(
    y_true: Any, y_pred: Any, scores: Any, by: Any, weights: Any, groups: Any, data: Any, guess: bool
) -> tuple[Logs, tuple[str, ...], list[list[Hashable]], int]:
    """The logs, the models, the names of each one's columns of scores, and how many columns make the segments."""
    last = [(name, key) for name, key in (("sample_weight", weights), ("groups", groups)) if key is not None]
    segments = by_columns(by, data is not None)
    if data is None:
        given = [*_labelled("y_pred", y_pred), *_labelled("scores", scores), *(("by", own) for own in segments), *last]
        check_same_order([("y_true", y_true), *given])
        if y_pred is None:
            models = Frame((), ())
        else:
            models = as_frame(y_pred) if is_table(y_pred) else Frame(("y_pred",), (y_pred,))
        predicted = list(models.names)
        scored = _matched(predicted, {} if scores is None else _score_columns(scores, y_true))
        columns = [
            ("y_true", y_true),
            *models.items(),
            *(("by", column) for column in segments),
            *((model or "scores", column) for model, own in scored.items() for column in own.values()),
        ]
        logs = Logs.of_values([*columns, *last], guess)
    else:
        predicted = [] if y_pred is None else _as_list(y_pred)
        scored = _matched(predicted, {} if scores is None else _score_names(scores))
        score_names = [name for own in scored.values() for name in own]
        logs = Logs.of_columns([y_true, *predicted, *segments, *score_names, *(key for _, key in last)], data, guess)
        predicted = logs.names[1 : 1 + len(predicted)]
    found = tuple(map(str, predicted)) or tuple(model or "scores" for model in scored)
    if not found or (y_pred is not None and not predicted) or not all(scored.values()):
        raise InputError("There are no columns of predictions or scores; give at least one model's.")
    if len(set(found)) < len(found):
        raise InputError(f"A model is named twice in {format_list(found)}; name each once.")
    return logs, found, [list(own) for own in scored.values()], len(segments)


def open_answers(
    correct: Any, model: Any, by: Any, weights: Any, groups: Any, data: Any, guess: bool
) -> tuple[Logs, tuple[str, ...], int, Logs]:
    """The logs, the models, how many columns make the segments, and the logs that were read, which may be long."""
    if model is None:  # any column can hold the truth's place, since `as_predictions` replaces it
        if data is None:
            correct = correct if is_table(correct) else {"correct": correct}
            any_column: Any = next(iter(as_frame(correct).columns), [])
        else:
            correct = _as_list(correct)
            any_column = next(iter(correct), "first")
        logs, models, _, segments = open_logs(any_column, correct, None, by, weights, groups, data, guess)
        return logs, models, segments, logs
    marks = _as_list(correct)
    if data is None or groups is None or len(marks) != 1:
        raise InputError(
            "With `model`, give data with one column of `correct`, and name the questions as `groups`, to pair by."
        )
    keys = by_columns(by, True)
    long = Logs.of_columns([model, *marks, *keys, *[weights] * (weights is not None), groups], data, guess)
    rows = long.whole(text=[0, *range(2, 2 + len(keys)), len(long.names) - 1])  # the model, segments and question
    if not len(rows):
        raise InputError(NO_ROWS)
    wide, models = widened(rows, len(keys))
    table = Frame(range(len(wide.names) + 1), (wide.columns[0], *wide.columns))
    return Logs([table], None, long.guess), models, len(keys), long


def _as_list(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple) else [names]


def _labelled(name: str, given: Any) -> list[tuple[Any, Any]]:
    return list(given.items()) if isinstance(given, Mapping) else [(name, given)]


def _matched(predicted: list[Any], scored: dict[str, Any]) -> dict[str, Any]:
    """Scores go with the predictions of the same name, or else in their order."""
    if predicted and scored and len(predicted) != len(scored):
        raise InputError(
            f"There are predictions of {len(predicted)} models but scores of {len(scored)}; give both for each."
        )
    return {str(name): scored[str(name)] for name in predicted} if set(map(str, predicted)) == set(scored) else scored


def _score_columns(scores: Any, y_true: Any) -> dict[str, dict[Hashable, Any]]:
    """Each model's columns of values, by name. The model of one array has no name."""
    if isinstance(scores, Mapping):
        return {str(model): _columns(own) for model, own in scores.items()}
    if is_table(scores) and not _is_by_class(frame := as_frame(scores), y_true):
        return {str(name): {name: column} for name, column in frame.items()}
    return {"": _columns(scores)}


def _columns(given: Any) -> dict[Hashable, Any]:
    if is_table(given):
        frame = as_frame(given)
        return dict(frame.items())
    return dict(enumerate(np.asarray(given).T)) if np.ndim(given) == 2 else {0: given}


def _is_by_class(frame: Frame, y_true: Any) -> bool:
    if isinstance(frame.names, range) or any(isinstance(column, DictionaryColumn) for column in frame.columns):
        return True
    totals = np.nansum(np.array(frame.take(slice(100)).columns), axis=0)
    return to_string_form(next(iter(y_true), None)) in map(to_string_form, frame.names) or np.allclose(
        totals, 1, atol=0.01
    )


def _score_names(scores: Any) -> dict[str, list[Hashable]]:
    """Each model's columns in a table: a list names one a model, and a dict may name one a class."""
    if isinstance(scores, Mapping):
        return {str(model): _as_list(own) for model, own in scores.items()}
    names = _as_list(scores)
    if not all(isinstance(name, Hashable) for name in names) or len(set(map(str, names))) < len(names):
        raise InputError(
            "With data, `scores` names one column for each model, or is a dict from a model to its classes' columns."
        )
    return {str(name): [name] for name in names}
