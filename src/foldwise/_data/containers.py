"""Lists, arrays, sparse matrices and pandas, polars or Arrow data, as columns and frames, and back."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from importlib.util import find_spec
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._errors import InputError, format_list
from .columns import Column, DictionaryColumn, Frame, from_objects, has_inexact
from .limits import MAX_COLUMNS, MAX_SPARSE_COLUMNS

# A two-dimensional array of numbers, a SciPy CSR matrix, or a Frame.
Features = Any

UNNAMED_INDEX = "__index_level_"  # starts the name of the column in which Arrow keeps an unnamed pandas index
_WORTH_A_VIEW = 4000  # with fewer rows, copying a polars column is quicker than making a view of it
_WORTH_ARROW = 100_000  # Arrow codes text three times as fast as Python, which from here on repays its import


def is_sparse(X: object) -> bool:
    if type(X) is np.ndarray:  # the usual case, which SciPy takes a while to rule out
        return False
    scipy_sparse = sys.modules.get("scipy.sparse")  # if it was never imported, X is not one
    return scipy_sparse is not None and scipy_sparse.issparse(X)


def is_table(X: object) -> bool:
    return (isinstance(X, Frame | Mapping) and not is_sparse(X)) or hasattr(type(X), "columns")


def is_lazy(X: object) -> bool:
    return hasattr(X, "collect_schema") and hasattr(X, "collect")


def as_features(X: Any) -> Features:
    """`X` in a form that can be encoded, sharing its memory where it can."""
    if type(X) is not np.ndarray:
        if is_table(X):
            return as_frame(X)
        if not is_sparse(X):
            X = _as_array(X, "X")
    if X.ndim != 2:
        raise InputError(
            f"X must be a table of rows and columns, but its shape is {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    _refuse_complex(X)
    if type(X) is not np.ndarray:
        check_sparse_width(X.shape[1])
        return X.tocsr()
    _check_width(X.shape[1])
    if X.dtype.kind in "fiu":
        return X
    return Frame(range(X.shape[1]), tuple(as_column(column) for column in X.T))


def as_frame(X: Any) -> Frame:
    """Any table of named columns, or a dict of columns."""
    if isinstance(X, Frame):
        return X
    if not is_table(X):
        raise InputError(f"Columns can be named only in a frame or a file, not in a {type(X).__name__}.")
    matrix = None
    if isinstance(X, Mapping):
        check_same_order(X.items())
        names, columns = tuple(X), [as_column(values) for values in X.values()]
    elif (matrix := _one_matrix(X)) is not None:
        names, columns = tuple(X.columns.tolist() if hasattr(X, "iloc") else X.columns), list(matrix.T)
    elif hasattr(X, "iloc"):
        names, columns = tuple(X.columns.tolist()), [_pandas_column(series) for _, series in X.items()]
    else:
        names, columns = _columnar(X)
    _check_width(len(names))
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"Several columns are named {format_list(repeated)}; give each its own name.")
    if len(lengths := {len(column) for column in columns}) > 1:
        raise InputError(f"The columns have different lengths, {format_list(sorted(lengths))}; make them equal.")
    return Frame(names, tuple(columns), matrix)


def matrix_of(features: Features) -> Any:
    """The features as one dense or sparse matrix of numbers, or None if they are separate columns."""
    return features.matrix if isinstance(features, Frame) else features


def as_column(values: Any) -> Column:
    """One column: numbers as an array, and text, booleans, dates and categories as `DictionaryColumn`."""
    if isinstance(values, DictionaryColumn):
        return values
    if is_table(values) and len(columns := as_frame(values).columns) == 1:
        return columns[0]
    if hasattr(values, "factorize"):
        return _pandas_column(values)
    if type(values).__module__.startswith(("polars", "pyarrow")) and not is_table(values):
        return _columnar_column(values)
    array = _as_array(values, "A column")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"Expected one value a row (a 1d array), not shape {array.shape}; give one column.")
    if array.dtype.kind in "fiu":
        return array
    _refuse_complex(array)
    if array.dtype.kind == "b":
        return DictionaryColumn(np.array([False, True]), array.astype(np.int8))
    if array.dtype.kind in "mM":
        distinct, codes = np.unique(array, return_inverse=True)
        return DictionaryColumn(distinct[~np.isnat(distinct)], np.where(np.isnat(array), -1, codes))
    if array.dtype.kind == "U" and len(array) > _WORTH_ARROW:
        import pyarrow as pa

        coded: Any = _arrow_column(pa.array(array))
        return DictionaryColumn(coded.values.astype(array.dtype), coded.codes)
    try:
        return _numbers_if_all_are(from_objects(array.tolist(), array.dtype))
    except TypeError as error:  # scikit-learn's checks expect these words
        raise TypeError(f"Each cell's argument must be a string or a number: {error}.") from error


def _refuse_complex(array: Any) -> None:
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Give the real and imaginary parts as columns.")


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{columns:,} columns are past the limit of {MAX_COLUMNS:,}; use a sparse matrix.")


def check_sparse_width(columns: int) -> None:
    if columns > MAX_SPARSE_COLUMNS:
        raise InputError(
            f"{columns:,} sparse columns are past the limit of {MAX_SPARSE_COLUMNS:,}; "
            "drop the empty ones, or hash into fewer."
        )


def check_same_order(named: Iterable[tuple[Hashable, Any]]) -> None:
    """Rows are paired by position, where pandas would pair them by index."""
    indexes = [(name, values.index) for name, values in named if hasattr(values, "iloc")]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all() and first.isin(index).all():
            raise InputError(
                f"{first_name} and {name} have the same index in different orders. Pair them by index with "
                ".loc or .reindex, or by position with .to_numpy() or .reset_index(drop=True)."
            )


def index_columns(table: Any) -> tuple[str, ...]:
    """The columns in which Arrow, or a frame or schema that came by way of it, keeps a pandas index."""
    if hasattr(table, "iloc") or isinstance(table, Frame | Mapping):
        return ()
    schema = table.collect_schema() if hasattr(table, "collect_schema") else getattr(table, "schema", table)
    if hasattr(schema, "pandas_metadata"):  # Arrow's
        names, marked = schema.names, (schema.pandas_metadata or {}).get("index_columns", ())
    else:
        names, marked = schema if isinstance(schema, Mapping) else (), ()
    return tuple(name for name in names if name in marked or str(name).startswith(UNNAMED_INDEX))


def dated_index(table: Any) -> np.ndarray | None:
    """The first level of a pandas index that holds dates, as numbers in their order."""
    if hasattr(table, "iloc"):
        levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
        dated = (level for level in levels if level.dtype.kind == "M" or level.dtype.name.startswith("period"))
        return next((np.where(level.isna(), np.nan, level.asi8) for level in dated), None)
    for name in index_columns(table):
        if isinstance(column := as_column(table[name]), DictionaryColumn) and column.values.dtype.kind == "M":
            return column.lookup(column.values.astype(np.int64).astype(np.float64), np.nan)
    return None


def has_declared_levels(table: Any, name: Hashable) -> bool:
    """Whether the user has made this column a category."""
    if not is_table(table) or isinstance(table, Frame):
        return False
    kind = getattr(column := table[name], "dtype", None) or getattr(column, "type", "")
    return str(kind).lower().startswith(("categor", "enum", "dictionary"))


def _holds_text(values: Any) -> bool:
    if not isinstance(values, list | tuple) or not values:
        return False
    cells = chain.from_iterable(values) if set(map(type, values)) <= {list, tuple} else values
    return any(issubclass(kind, str | bytes) for kind in set(map(type, cells)))


def _as_array(values: Any, what: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan if values.dtype.kind in "fiu" else None, values.data)  # type: ignore[arg-type]
    try:
        # NumPy would turn numbers and NaNs beside text into text, and pad every text to the longest.
        array = np.asarray(values, object if (is_text := _holds_text(values)) else None)
        if is_text and array.ndim == 1 and isinstance(array[0], list | tuple):
            raise ValueError
    except ValueError as error:
        raise InputError(f"{what} has rows of different lengths; fill the gaps with None.") from error
    return array


def _numbers_if_all_are(column: DictionaryColumn) -> Column:
    """Python objects that are all numbers are a numeric column."""
    if not all(isinstance(value, Real | Decimal) and not isinstance(value, bool) for value in column.values):
        return column
    numbers = np.array(column.values.tolist())
    if numbers.dtype.kind in "iu" and not (column.codes < 0).any():
        return numbers[column.codes]
    if all(isinstance(value, Integral) for value in column.values) and has_inexact(numbers):
        return column  # long identifiers, which floats would merge
    return column.lookup(numbers.astype(np.float64), np.nan)


def _columnar(X: Any) -> tuple[tuple[str, ...], list[Column]]:
    if not hasattr(X, "get_columns") and not hasattr(X, "column_names"):
        import narwhals

        frame = narwhals.from_native(X)
        X = (frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame).to_arrow()
    # Polars and Arrow are asked directly, since a wrapper for each of many columns takes longer than the work.
    names, columns = (X.columns, X.get_columns()) if hasattr(X, "get_columns") else (X.column_names, X.columns)
    hidden = () if hasattr(X, "get_columns") else index_columns(X)
    kept = [j for j, name in enumerate(names) if name not in hidden and not name.startswith(UNNAMED_INDEX)]
    return tuple(names[j] for j in kept), [_columnar_column(columns[j]) for j in kept]


def _columnar_column(values: Any) -> Column:
    if not hasattr(values, "to_arrow"):
        return _arrow_column(values)
    if str(values.dtype) in ("Int128", "UInt128", "Object"):  # Arrow has no such types
        return _numbers_if_all_are(from_objects(values.to_list()))
    plain = values.dtype.is_float() or (values.dtype.is_integer() and not values.null_count())
    return values.to_numpy() if plain else _arrow_column(values.to_arrow())


def _one_matrix(frame: Any) -> np.ndarray | None:
    """A frame of one numeric type as an array: a view for pandas, and worth a copy for a short, wide polars one."""
    if hasattr(frame, "iloc"):
        dtypes = set(frame.dtypes.tolist())
        alike = len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "fiu"
    else:
        short = hasattr(frame, "get_columns") and frame.height < _WORTH_A_VIEW and frame.width > 100
        alike = short and len(dtypes := set(frame.dtypes)) == 1 and dtypes.pop().is_float()
    return frame.to_numpy() if alike else None


def _pandas_column(series: Any) -> Column:
    if series.dtype.name == "category":
        categorical = getattr(series, "array", series)
        return DictionaryColumn(np.asarray(categorical.categories), np.asarray(categorical.codes))
    if series.dtype.kind in "fiu":
        if isinstance(series.dtype, np.dtype):
            return series.to_numpy()
        if not series.isna().any():
            return np.array(series.to_numpy(getattr(series.dtype, "numpy_dtype", None)))
        numbers = series.to_numpy(np.float64, na_value=np.nan)
        if series.dtype.kind == "f" or not has_inexact(numbers):
            return numbers
    codes, distinct = series.factorize()
    column = DictionaryColumn(np.asarray(distinct), codes)
    return _numbers_if_all_are(column) if series.dtype.kind == "O" else column


def _arrow_column(array: Any) -> Column:
    import pyarrow as pa

    from .arrow import arrow_coded

    kind = array.type
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return array.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        numbers = array.to_numpy(zero_copy_only=False)
        # Nulls turn whole numbers into floats, which would merge long identifiers.
        if pa.types.is_floating(kind) or not array.null_count or not has_inexact(numbers):
            return numbers
    if pa.types.is_nested(kind):
        raise InputError(f"A column of {kind} has several values a cell; spread them over columns.")
    return arrow_coded(array)


def count_rows(X: Any) -> int:
    if isinstance(X, dict) and not is_sparse(X):
        return len(next(iter(X.values()), ()))
    try:
        return X.shape[0] if hasattr(X, "shape") else len(X)
    except (TypeError, IndexError):
        raise InputError(f"X must be an array, a frame or the path of a file, not {type(X).__name__}.") from None


def count_columns(features: Features) -> int:
    return len(features.names) if isinstance(features, Frame) else features.shape[1]


def take_rows(X: Any, rows: Any) -> Any:
    """Those rows, in the same kind of container."""
    if isinstance(X, np.ndarray) or is_sparse(X):
        return X[rows]
    if isinstance(X, Frame) or hasattr(X, "take"):  # pandas and Arrow
        return X.take(rows)
    return [X[row] for row in rows.tolist()] if isinstance(X, list | tuple) else X[rows]


def with_columns(table: Any, names: Sequence[Hashable]) -> Any:
    """Just those columns, in that order, in the same kind of container."""
    if isinstance(table, Mapping):
        return {name: table[name] for name in names}
    return table[list(names)] if hasattr(table, "iloc") else table.select(list(names))


def without_columns(table: Any, names: list[Any]) -> Any:
    """The other columns, in the same kind of container."""
    if isinstance(table, Frame):
        return table.without(*names)
    if isinstance(table, Mapping):
        return {name: column for name, column in table.items() if name not in names}
    if hasattr(table, "drop_columns"):
        return table.drop_columns(names)
    if hasattr(table, "iloc"):
        return table.drop(columns=names, errors="ignore")
    import narwhals

    return narwhals.from_native(table).drop(names).to_native()


def to_native_frame(X: Any) -> Any:
    """Columns from a file or a dict, as a pandas frame or, where pandas is not installed, an Arrow table."""
    from .arrow import arrow_table

    table = arrow_table(as_frame(X))
    return table.to_pandas() if find_spec("pandas") else table
