"""Columns to and from Arrow arrays. Arrow's own conversions import pandas, which takes longer than a small job."""

from uuid import UUID

import numpy as np
import pyarrow as pa

from .columns import Column, DictionaryColumn, Frame, concatenate


def arrow_numbers(array: pa.Array, dtype: type, missing: float) -> np.ndarray:
    """The numbers of an Arrow array, with `missing` for null."""
    if array.type != (wanted := pa.from_numpy_dtype(dtype)):
        array = array.cast(wanted, safe=False)
    validity, cells = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values: np.ndarray = np.frombuffer(cells or b"", dtype, rows.stop)[rows]
    if not array.null_count:
        return values
    present = np.unpackbits(np.frombuffer(validity, np.uint8), count=rows.stop, bitorder="little")
    return np.where(present[rows].view(bool), values, dtype(missing))


def arrow_coded(array: pa.Array | pa.ChunkedArray) -> DictionaryColumn:
    """Any Arrow array of single values, coded by Arrow's hash table unless it is a dictionary already."""
    if isinstance(array.type, pa.BaseExtensionType):
        stored = arrow_coded(array.cast(array.type.storage_type))
        if array.type.extension_name != "arrow.uuid":
            return stored
        return DictionaryColumn(np.array([str(UUID(bytes=value)) for value in stored.values], object), stored.codes)
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    if isinstance(coded, pa.ChunkedArray):
        # Arrow cannot unify dictionaries that hold a null, or whose levels together outgrow their codes' type.
        if pa.types.is_dictionary(array.type) and coded.num_chunks > 1:
            return concatenate(list(map(arrow_coded, coded.chunks)))  # type: ignore[return-value]
        coded = coded.unify_dictionaries().combine_chunks()
    values = coded.dictionary
    # A slice keeps the whole of its array's dictionary, which may be mostly unused.
    if values.null_count or len(values) > len(coded):
        return arrow_coded(coded.dictionary_decode())
    codes = arrow_numbers(coded.indices, np.int32, -1)
    if is_text(values.type) or pa.types.is_boolean(values.type):
        return DictionaryColumn(np.array(values.to_pylist(), object if is_text(values.type) else bool), codes)
    return DictionaryColumn(values.to_numpy(zero_copy_only=False), codes)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def arrow_integers(numbers: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(
        pa.int64(), len(numbers), [None, pa.py_buffer(np.ascontiguousarray(numbers, np.int64))]
    )


def arrow_table(frame: Frame) -> pa.Table:
    def array(column: Column) -> pa.Array:
        if not isinstance(column, DictionaryColumn):
            return pa.array(column, from_pandas=True)
        values = pa.array(column.values, None if len(column.values) else pa.string())
        return values.take(pa.array(column.codes, mask=column.codes < 0))

    return pa.table(list(map(array, frame.columns)), names=list(map(str, frame.names)))
