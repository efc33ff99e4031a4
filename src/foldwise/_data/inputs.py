"""The one way to open an input: `open_table` for named columns, and on top of it `open_data` for `X, y`."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from .._errors import InputError, check_bool
from .columns import Column, DictionaryColumn, Frame, match_names
from .containers import (
    as_features,
    check_same_order,
    count_rows,
    dated_index,
    has_declared_levels,
    index_columns,
    is_lazy,
    is_sparse,
    is_table,
    with_columns,
    without_columns,
)
from .dataset import (
    ROLE_ARGUMENTS,
    AnyDataset,
    DataOrigin,
    Dataset,
    Roles,
    as_values,
    check_distinct,
    is_name,
    labelled_rows,
    with_length,
)
from .files.file import as_file, is_file
from .guesses import as_times, date_forms, find_texts, guess_compact_dates, guess_text
from .reading import NO_GUESSES, ColumnConversions, read_like, scan_of_frame
from .respelling import LabelNormalizer
from .schema import GAUSSIAN, TEXT, Kinds, Layout, Schema, align, are_spelled, column_names, override_kinds
from .segments import by_columns, check_segment_count, crossed
from .table import MemoryTable, Table
from .totals import MOST_CHECKED_COLUMNS, count_totals_rows, may_end_in_totals, totals_note

_GUESSED = ColumnConversions(guess=True)
_OF_ARRAYS = DataOrigin(reading=_GUESSED)


def open_table(source: Any, *, allow_no_rows: bool = False) -> Table:
    """A frame's or a file's columns. A file is checked, and its length and its columns' types are learnt."""
    if is_file(source):
        from .files.formats import open_file

        return open_file(as_file(source), allow_no_rows=allow_no_rows)
    if not is_table(source):
        raise InputError(f"data must be a frame, a path or a list of paths, not a {type(source).__name__}.")
    return MemoryTable(source)


def open_data(X: Any, roles: Roles, kinds: Kinds = None, guess: bool = True, for_fit: bool = False) -> AnyDataset:
    """`kinds` lets categorical columns keep their spelling. A file's default target is its last column.

    Data that is `for_fit` takes a file's own weights, and keeps every row and label that is given as a value.
    """
    if isinstance(X, AnyDataset):
        return X
    if not is_file(X):
        return _open_in_memory(X, roles, kinds, check_bool("guess", guess), for_fit)
    from .file_inputs import open_training_file

    return open_training_file(as_file(X, guess), roles, kinds, for_fit)


def open_training(X: Any, roles: Roles, kinds: Kinds, cv: Any, test: Any, guess: bool = True) -> AnyDataset:
    """The rows to resample by `cv`, or to train on for `test`, to which an array of groups or times then belongs."""
    if test is not None and cv is not None:
        raise InputError("`cv` and `test` are two ways to choose test rows; give one of them.")
    if test is not None:
        roles = Roles(roles.target, *(role if is_name(role) else None for role in roles[1:]))
    return open_data(X, roles, kinds, guess)


def open_test(test: Any, training: AnyDataset, schema: Schema | None, roles: Roles) -> AnyDataset:
    """`test` is (X, y), or a file or frame that has the training rows' target column."""
    if isinstance(test, AnyDataset):
        return test
    if isinstance(test, Real):
        raise InputError(f"test is a separate test set; to hold out a share of the rows, use cv=HoldOut({test}).")
    origin = training.origin
    X, y = test if isinstance(test, tuple | list) and len(test) == 2 else (test, origin.target)
    if y is None:
        raise InputError("test must be a pair (X_test, y_test), unless y names a column that it has too.")
    if schema is None:
        return open_data(X, roles._replace(target=y), guess=origin.reading.guess)
    if is_file(X):
        from .file_inputs import open_like

        return open_like(X, schema, origin.layout, origin.reading, roles._replace(target=y))
    return _open_in_memory(X, roles._replace(target=y), None, origin.reading.guess, False, (schema, origin))


def with_segments(source: AnyDataset, X: Any, by: Any) -> AnyDataset:
    """`X` is what `source` was opened from. A column that `by` names stays a feature."""
    rows = source.input_row_count if isinstance(source, Dataset) else source.table.rows
    by_name = isinstance(by, list | tuple) and all(map(is_name, by)) and len(by) != rows
    if not (given := by_columns(by, by_name)):
        return source
    columns, merger = [], LabelNormalizer()
    for column in given:
        name = column if is_name(column) else "by"
        if not is_name(column):
            check_same_order([("X", X), ("by", column)])
            values = with_length("X", rows, as_values(column), "by")
        elif isinstance(source, Dataset):
            X = X.X if isinstance(X, Dataset) else X
            table = open_table(X if is_table(X) else _with_positions_for_names(X))
            values = table.read([table.find(column)]).columns[0]
        else:
            found = source.table.find(column)
            as_text = source.table.columns_with_words is not None and found in source.table.text_columns
            text = [found] if as_text or found in source.table.time_columns else []
            values = source.table.read([found], text).columns[0]
        columns.append(merger.merge(name, values) if source.origin.reading.guess else values)
    segments = crossed(columns)
    check_segment_count(len(segments.values))
    # A missing cell's code, -1, becomes that of a last segment, None.
    segments = DictionaryColumn(np.append(segments.values, None), segments.codes % (len(segments.values) + 1))  # type: ignore[call-overload]
    return source.with_segments(segments) if isinstance(source, Dataset) else replace(source, segments=segments)


def open_new(X: Any, roles: Roles, schema: Schema, origin: DataOrigin) -> AnyDataset:
    """More rows for a fitted model to learn from."""
    if not is_file(X):
        return _open_in_memory(X, roles, None, origin.reading.guess, True, (schema, origin))
    from .file_inputs import open_like

    target = roles.target if roles.target is not None else origin.layout.target if origin.layout else "last"
    return open_like(X, schema, origin.layout, origin.reading, roles._replace(target=target), for_fit=True)


def _open_in_memory(
    X: Any, roles: Roles, kinds: Kinds, guess: bool, for_fit: bool, like: tuple[Schema, DataOrigin] | None = None
) -> Dataset:
    if roles.target is None:
        raise InputError("This requires y to be passed, but the target y is None. Give labels or a column's name.")
    is_ours = isinstance(X, Frame)  # and so has been read already
    check_same_order(zip(("X", *ROLE_ARGUMENTS), (X, *roles), strict=True))
    index_times = dated_index(X) if guess and not for_fit and hasattr(X, "shape") and is_table(X) else None
    X, columns, origin = _with_roles_apart(X, roles)
    if like is not None and like[0].names is not None and is_table(X) and not for_fit:
        X = _in_order_of(X, like[0].names, like[1].layout)
    if columns.time is not None:
        columns = columns._replace(time=as_times(columns.time))
    if not guess or is_ours:
        return labelled_rows(X, columns, origin)

    if for_fit and like is None and origin.target is None and type(X) is np.ndarray and X.dtype.kind in "fiu":
        return labelled_rows(X, columns, _OF_ARRAYS)  # there is nothing to guess, and a small fit is quick

    merger, features, totals_rows = LabelNormalizer(), None, 0
    with suppress(InputError, TypeError):  # only a user's own model can read it
        features = as_features(X)
    if not for_fit or origin.target is not None:
        totals_rows = _count_totals_rows(features, columns.target)
        columns = columns._replace(target=merger.merge(origin.target or "y", columns.target))
    reading = _GUESSED
    warnings: list[str] = [totals_note(totals_rows)] if totals_rows else []
    if like is not None and features is not None:
        reading = like[1].reading
        features = read_like(align(features, like[0], like[1].layout), like[0], reading)
        if for_fit and isinstance(features, Frame):
            features = merger.merge_all(features)
    elif isinstance(features, Frame) and features.matrix is None:
        reading, doubts = _guess_reading(X, features.take(slice(len(features) - totals_rows)), kinds)
        features = merger.merge_all(reading.converted(features))
        warnings += [*reading.notes(), *doubts]
    origin = origin._replace(warnings=(*warnings, *merger.notes()), reading=reading)
    data = labelled_rows(X, columns, origin, features, totals_rows)
    return data if index_times is None else replace(data, index_times=index_times)


def guessed_features(X: Any) -> tuple[Any, ColumnConversions]:
    """Features with no target, and how they were read."""
    if isinstance(X, Frame):
        return X, NO_GUESSES
    data = _open_in_memory(X, Roles(np.zeros(())), None, True, True)
    return data.features, data.origin.reading


def _guess_reading(X: Any, features: Frame, kinds: Kinds) -> tuple[ColumnConversions, list[str]]:
    chosen = override_kinds(np.full(len(features.names), GAUSSIAN), column_names(features), kinds)
    levels = {features.names[j] for j in np.flatnonzero(are_spelled(chosen)).tolist()}

    def is_open(name: Hashable) -> bool:
        return name not in levels and not has_declared_levels(X, name)

    numbers, dates = guess_text(features, scan_of_frame(features), is_open, is_open)
    forms, doubts = date_forms(dates)
    forms |= guess_compact_dates(features, scan_of_frame(features), is_open)
    texts = find_texts(features, lambda name: name not in forms and is_open(name)).union(
        features.names[j] for j in np.flatnonzero(chosen == TEXT).tolist()
    )
    return ColumnConversions(True, numbers, forms, texts=texts), doubts


def _count_totals_rows(features: Any, target: Column) -> int:
    if features is None or is_sparse(features) or count_rows(features) != len(target) or not may_end_in_totals(target):
        return 0
    columns = features.columns if isinstance(features, Frame) else features.T
    return count_totals_rows(dict(enumerate([target, *islice(columns, MOST_CHECKED_COLUMNS)])))


def _in_order_of(X: Any, names: tuple[Hashable, ...], layout: Layout | None) -> Any:
    """A test set's columns as the training rows had them, which a scikit-learn model insists on."""
    table = open_table(X)
    if table.names == names or (layout is not None and not layout.has_header):
        return X
    return with_columns(X, match_names(table.names, names))


def _with_roles_apart(X: Any, roles: Roles) -> tuple[Any, Roles, DataOrigin]:
    """The features in their own container, and the values of each role."""
    X = X.tocsr() if is_sparse(X) else X
    X = X.collect() if is_lazy(X) else X
    if not hasattr(X, "shape") and hasattr(X, "__array__"):
        X = np.asarray(X)
    by_name = [role is not None and _names_a_column(role, X) for role in roles]
    hidden = list(index_columns(X)) if type(X) is not np.ndarray and is_table(X) else []
    if not any(by_name):
        return without_columns(X, hidden) if hidden else X, Roles(*map(as_values, roles)), DataOrigin()

    X = X if is_table(X) else _with_positions_for_names(X)
    table = open_table(X)
    names = [table.find(role) if named else None for role, named in zip(roles, by_name, strict=True)]
    check_distinct(names)
    columns = (as_values(r) if n is None else table.read([n]).columns[0] for r, n in zip(roles, names, strict=True))
    target, real = Roles(*names).target, tuple(name for name in table.names if name not in table.index_names)
    origin = DataOrigin(target=target, layout=None if target is None else Layout(real, target, True))
    used = list(dict.fromkeys(name for name in [*names, *hidden] if name is not None))
    return without_columns(X, used), Roles(*columns), origin


def _names_a_column(role: Any, X: Any) -> bool:
    """In pandas, a tuple may be a name."""
    return is_name(role) or (isinstance(role, tuple) and is_table(X) and role in open_table(X).names)


def _with_positions_for_names(X: Any) -> Frame:
    """An array's columns can be named too: first, last or a position from 1."""
    if is_sparse(features := as_features(X)):
        raise InputError("A sparse matrix has no named columns; pass the labels themselves as y.")
    columns = features.columns if isinstance(features, Frame) else tuple(features.T)
    return Frame(range(1, len(columns) + 1), columns)
