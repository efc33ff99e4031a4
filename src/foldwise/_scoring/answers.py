"""Logs of right and wrong answers. They are scored as predictions of a truth that is always 1."""

import numpy as np

from .._data.cells import as_text, is_placeholder
from .._data.columns import Column, DictionaryColumn, Frame, factorize, is_missing, to_string_forms
from .._data.numerals import parse_number
from .._data.segments import crossed
from .._data.weights import as_weights
from .._errors import InputError, format_list
from .._formatting import Note

_RIGHT = "true", "yes", "y", "t", "right", "correct", "c", "pass", "passed"
_WRONG = "false", "no", "n", "f", "wrong", "incorrect", "i", "fail", "failed"
_WORDS = dict.fromkeys(_RIGHT, 1.0) | dict.fromkeys(_WRONG, 0.0)
_MOST_MODELS = 200
UNEQUAL_SAMPLES = Note(
    "The models have different numbers of samples of a question. So each question counts once, by each model's mean, "
    "and the rows are weighted pairs of samples."
)


def as_predictions(frame: Frame, models: int) -> Frame:
    """The first column becomes the truth, and each model's after it 1, 0 or NaN."""
    marks = map(_marks, frame.names[1 : 1 + models], frame.columns[1 : 1 + models])
    return Frame(frame.names, (np.ones(len(frame), np.int8), *marks, *frame.columns[1 + models :]))


def _marks(name: object, column: Column) -> np.ndarray:
    if isinstance(column, DictionaryColumn):
        column = as_text(column)
        texts = column.values.tolist()
        marks = np.array([_WORDS.get(text.lower(), parse_number(text)) for text in texts])
        others = [
            text for text, mark in zip(texts, marks, strict=True) if mark not in (0, 1) and not is_placeholder(text)
        ]
        column = column.lookup(marks, np.nan)
    else:
        others = to_string_forms(np.unique(column[(column != 0) & (column != 1) & (column == column)]))
    if others:
        raise InputError(
            f"{name!r} holds {format_list(others)}, but `correct` takes 1 and 0, true and false, or right and wrong. "
            "Mend those cells, or score partial credit with a `Loss`."
        )
    return column


def widened(long: Frame, segments: int) -> tuple[Frame, tuple[str, ...]]:
    """From a row for each answer, to a column for each model, and the models. Samples pair up in their order.

    The columns given are the model, the mark, any segments and weights, and the question. Those returned are one for
    each model, the segments, any weights and the question.

    A model's k samples of a question each cover 1 / k of it, and a row is a stretch of the question in which no
    model's sample changes. Where the models' k differ, its length is its weight.
    """
    model, marks, *rest = long.columns
    for name, column in (long.names[0], model), (long.names[-1], rest[-1]):
        if is_missing(column).any():
            raise InputError(f"Some rows have nothing in {name!r}, so they cannot be paired; fill it in.")
    models, key = as_text(model), factorize(rest[-1]).codes.astype(np.int64)
    if len(models.values) > _MOST_MODELS:
        raise InputError(f"{long.names[0]!r} names over {_MOST_MODELS} models, the limit; check `model`.")
    if segments:
        codes = crossed(rest[:segments]).codes.astype(np.int64) + 1
        key = factorize(key * (int(codes.max()) + 1) + codes).codes.astype(np.int64)
    width = len(models.values)
    cell = key * width + models.codes
    order, sizes = cell.argsort(kind="stable"), np.bincount(cell, minlength=(key.max() + 1) * width)
    firsts = sizes.cumsum() - sizes
    starts = (np.arange(len(cell)) - firsts[cell[order]]) / sizes[cell[order]]
    (question, start), example = np.unique([key[order], starts], axis=1, return_index=True)
    by_appearance = np.unique(models.codes, return_index=True)[1].argsort()
    cells = question.astype(np.intp) * width + by_appearance[:, None]
    counts = sizes[cells]  # (models, rows): the samples that the model has of the row's question
    samples = np.minimum(firsts[cells] + (start * counts + 1e-9).astype(np.intp), len(cell) - 1)
    wide = np.where(counts > 0, _marks(long.names[1], marks)[order][samples], np.nan)
    rest = [column[order[example]] for column in rest]
    if ((counts > 0) & (counts < counts.max(0))).any():
        lengths = np.where(np.diff(question, append=-1) == 0, np.roll(start, -1), 1) - start
        given = [as_weights(column, "sample_weight") for column in rest[segments:-1]]
        rest[segments:-1] = [lengths * (given[0] if given else 1)]
    return Frame(range(width + len(rest)), (*wide, *rest)), tuple(models.values[by_appearance].tolist())
