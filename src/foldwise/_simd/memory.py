"""Instructions that access C-contiguous arrays from kernels, and the allocation of aligned arrays for them.

The docstring of each instruction starts with its signature in a kernel, which passes no `context` or `builder`.
`*index` is one non-negative integer per axis. Vectors are loaded from and stored to float64 arrays, along the last
axis. Bounds are checked only if NUMBA_BOUNDSCHECK is set.
"""

import ctypes
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from .intrinsics import INT32, INT64, Context, Operand, emit_broadcast, emit_llvm_call, emit_shuffle, instruction
from .lanes import HAS_AVX, LANE_COUNT, LANES_TYPE

MIN_PREFETCH_SIZE = 100_000  # prefetching pays off in a matrix with more elements than this

_Shape = tuple[int, ...]

_FLOAT64 = np.dtype(np.float64)
_FLOAT64_BYTES = 8
_CACHE_LINE_BYTES = 64


def pad_to_lanes(size: int) -> int:
    """Round `size` up to a multiple of `LANE_COUNT`."""
    return -(-size // LANE_COUNT) * LANE_COUNT


def allocate_aligned(*shapes: _Shape) -> list[np.ndarray]:
    """Return a float64 array of zeros for each shape. They share one buffer, and each starts on a cache line."""
    shapes_and_offsets, byte_count = _compute_layout(shapes)
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer))  # type: ignore[arg-type]
    padding = -address % _CACHE_LINE_BYTES
    return [np.ndarray(shape, _FLOAT64, buffer, padding + offset) for shape, offset in shapes_and_offsets]


@lru_cache(64)
def _compute_layout(shapes: tuple[_Shape, ...]) -> tuple[list[tuple[_Shape, int]], int]:
    """Return each shape with its byte offset, and the total bytes, for arrays that are padded to full cache lines."""
    shapes_and_offsets = []
    offset = 0
    for shape in shapes:
        shapes_and_offsets.append((shape, offset))
        byte_count = _FLOAT64_BYTES * math.prod(shape)
        offset += byte_count + -byte_count % _CACHE_LINE_BYTES
    return shapes_and_offsets, offset


def _emit_indices(context: Context, builder: ir.IRBuilder, operands: Sequence[Operand]) -> list[ir.Value]:
    """Cast integer operands to intp."""
    return [context.cast(builder, operand.value, operand.numba_type, types.intp) for operand in operands]


def _emit_array_struct(context: Context, builder: ir.IRBuilder, array: Operand) -> Any:
    """Return numba's view of an array's fields, such as `data`, `shape`, `nitems` and `itemsize`."""
    return context.make_array(array.numba_type)(context, builder, array.value)


def _emit_item_pointer(
    context: Context, builder: ir.IRBuilder, array: Operand, index: list[ir.Value], checked_count: int
) -> ir.Value:
    """Return a pointer to array[index]. Bounds checks, if enabled, cover `checked_count` items along the last axis."""
    struct = _emit_array_struct(context, builder, array)
    if context.enable_boundscheck and checked_count:
        last_index = [*index[:-1], builder.add(index[-1], INT64(checked_count - 1))]
        for checked_index in index, last_index:
            cgutils.get_item_pointer(context, builder, array.numba_type, struct, checked_index, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, array.numba_type, struct, index)


def _emit_vector_pointer(
    context: Context, builder: ir.IRBuilder, array: Operand, index: list[ir.Value], vector_type: ir.VectorType
) -> ir.Value:
    """Return a pointer to the vector that starts at array[index]."""
    pointer = _emit_item_pointer(context, builder, array, index, checked_count=vector_type.count)
    return builder.bitcast(pointer, vector_type.as_pointer())


def _emit_load(
    context: Context, builder: ir.IRBuilder, array: Operand, index: list[ir.Value], vector_type: ir.VectorType
) -> ir.Value:
    return builder.load(_emit_vector_pointer(context, builder, array, index, vector_type), align=_FLOAT64_BYTES)


def _emit_store(
    context: Context, builder: ir.IRBuilder, vector: ir.Value, array: Operand, index: list[ir.Value]
) -> None:
    builder.store(vector, _emit_vector_pointer(context, builder, array, index, vector.type), align=_FLOAT64_BYTES)


@instruction(lambda array, *index: LANES_TYPE)
def load(context: Context, builder: ir.IRBuilder, array: Operand, *index: Operand) -> ir.Value:
    """load(array, *index) -> Lanes

    Return the `LANE_COUNT` items that start at array[index]: load(a, i, j) is a[i, j : j + LANE_COUNT].
    """
    return _emit_load(context, builder, array, _emit_indices(context, builder, index), LANES_TYPE.llvm_type)


@instruction(lambda prototype, array, *index: prototype)
def load_like(context: Context, builder: ir.IRBuilder, prototype: Operand, array: Operand, *index: Operand) -> ir.Value:
    """load_like(prototype, array, *index) -> Lanes

    Return the items that start at array[index], in a vector as wide as `prototype`, whose values are ignored.
    """
    return _emit_load(context, builder, array, _emit_indices(context, builder, index), prototype.value.type)


@instruction(lambda prototype, array, *index: prototype)
def load_repeated(
    context: Context, builder: ir.IRBuilder, prototype: Operand, array: Operand, *index: Operand
) -> ir.Value:
    """load_repeated(prototype, array, *index) -> Lanes

    Return array[index], repeated to fill a vector as wide as `prototype`, whose values are ignored. array[index] is
    either one item or, if `index` omits the last axis, the first `LANE_COUNT` items along that axis.
    """
    width = prototype.numba_type.width
    indices = _emit_indices(context, builder, index)
    if len(indices) == array.numba_type.ndim:
        item = builder.load(_emit_item_pointer(context, builder, array, indices, checked_count=1))
        return emit_broadcast(builder, item, width)
    vector = _emit_load(context, builder, array, [*indices, INT64(0)], LANES_TYPE.llvm_type)
    return emit_shuffle(builder, vector, vector, [lane % LANE_COUNT for lane in range(width)])


@instruction(lambda lanes, array, *index: types.none)
def store(context: Context, builder: ir.IRBuilder, lanes: Operand, array: Operand, *index: Operand) -> None:
    """store(lanes, array, *index) -> None

    Write a vector of any width to the items that start at array[index]: store(v, a, i, j) sets a[i, j : j + width].
    """
    _emit_store(context, builder, lanes.value, array, _emit_indices(context, builder, index))


@instruction(lambda array, *index: types.none)
def prefetch(context: Context, builder: ir.IRBuilder, array: Operand, *index: Operand) -> None:
    """prefetch(array, *index) -> None

    Hint that the cache line of array[index] will be read soon. `array` has any dtype. `index` may be out of bounds.
    """
    pointer = _emit_item_pointer(context, builder, array, _emit_indices(context, builder, index), checked_count=0)
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    for_reading = INT32(0)
    max_locality = INT32(3)
    data_cache = INT32(1)
    emit_llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, for_reading, max_locality, data_cache])


@instruction(lambda prototype, matrix, row, column: prototype)
def load_row(
    context: Context, builder: ir.IRBuilder, prototype: Operand, matrix: Operand, row: Operand, column: Operand
) -> ir.Value:
    """load_row(prototype, matrix, row, column) -> Lanes

    Return matrix[row, column : column + width], for the width of `prototype`, whose values are ignored. Lanes past the
    end of the row are 0 and read no memory, so a user's matrix needs no padding.
    """
    row_index, column_index = _emit_indices(context, builder, [row, column])
    (vector,) = _emit_row_loads(context, builder, matrix, [row_index], column_index, prototype.value.type)
    return vector


def _emit_row_loads(
    context: Context,
    builder: ir.IRBuilder,
    matrix: Operand,
    rows: list[ir.Value],
    column: ir.Value,
    vector_type: ir.VectorType,
) -> list[ir.Value]:
    """Return the vector that starts at matrix[row, column] for each of `rows`, with 0 past the end of the row."""
    width = vector_type.count
    column_count = builder.extract_value(_emit_array_struct(context, builder, matrix).shape, 1)
    valid_lane_count = _emit_minimum(builder, builder.sub(column_count, column), INT64(width))
    lane_indices = ir.Constant(ir.VectorType(INT32, width), list(range(width)))
    lane_limits = emit_broadcast(builder, builder.trunc(valid_lane_count, INT32), width)
    mask = builder.icmp_signed("<", lane_indices, lane_limits)
    pointers = []
    for row in rows:
        item_pointer = _emit_item_pointer(context, builder, matrix, [row, column], checked_count=1)
        pointers.append(builder.bitcast(item_pointer, vector_type.as_pointer()))

    if HAS_AVX:
        return [_emit_masked_load(builder, pointer, mask, vector_type) for pointer in pointers]

    # Without AVX a masked load reads one lane at a time, so it is used only at the end of a row.
    variables = [cgutils.alloca_once(builder, vector_type) for _ in rows]
    is_full = builder.icmp_signed("==", valid_lane_count, INT64(width))
    with builder.if_else(is_full) as (if_full, if_partial):
        with if_full:
            for pointer, variable in zip(pointers, variables, strict=True):
                builder.store(builder.load(pointer, align=_FLOAT64_BYTES), variable)
        with if_partial:
            for pointer, variable in zip(pointers, variables, strict=True):
                builder.store(_emit_masked_load(builder, pointer, mask, vector_type), variable)
    return [builder.load(variable) for variable in variables]


def _emit_masked_load(builder: ir.IRBuilder, pointer: ir.Value, mask: ir.Value, vector_type: ir.VectorType) -> ir.Value:
    """Load the lanes in which `mask` is True, and set the others to 0."""
    zeros = ir.Constant(vector_type, None)
    if binding.llvm_version_info < (22,):
        arguments = [pointer, INT32(_FLOAT64_BYTES), mask, zeros]
    else:  # LLVM 22 dropped the alignment argument
        arguments = [pointer, mask, zeros]
    return emit_llvm_call(builder, f"llvm.masked.load.v{vector_type.count}f64.p0", vector_type, arguments)


def _emit_minimum(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    """Return the smaller of two int64 values."""
    return emit_llvm_call(builder, "llvm.smin.i64", INT64, [first, second])


@instruction(lambda matrix, rows, start, column, shift, out, out_row, out_column: LANES_TYPE)
def transpose(
    context: Context,
    builder: ir.IRBuilder,
    matrix: Operand,
    rows: Operand,
    start: Operand,
    column: Operand,
    shift: Operand,
    out: Operand,
    out_row: Operand,
    out_column: Operand,
) -> ir.Value:
    """transpose(matrix, rows, start, column, shift, out, out_row, out_column) -> Lanes

    Gather a square block of `matrix`, subtract the vector `shift` from each of its rows, and write its transpose to
    the matrix `out`. `rows` is a 1-D integer array. For i and j below `LANE_COUNT`:

        out[out_row + j, out_column + i] = matrix[rows[start + i], column + j] - shift[j]

    Past the end of `rows` its last item repeats, and past its last column `matrix` reads as 0. Lane j of the result
    is the sum over i of the values written, so it is NaN if one of them is.
    """
    start_index, column_index = _emit_indices(context, builder, [start, column])
    out_row_index, out_column_index = _emit_indices(context, builder, [out_row, out_column])
    row_indices = _emit_clamped_items(context, builder, rows, start_index)
    block = _emit_row_loads(context, builder, matrix, row_indices, column_index, LANES_TYPE.llvm_type)
    block = [builder.fsub(vector, shift.value) for vector in block]
    column_sums = _emit_pairwise_sum(builder, block)
    for j, vector in enumerate(_emit_block_transpose(builder, block)):
        _emit_store(context, builder, vector, out, [builder.add(out_row_index, INT64(j)), out_column_index])
    return column_sums


def _emit_clamped_items(context: Context, builder: ir.IRBuilder, array: Operand, start: ir.Value) -> list[ir.Value]:
    """Return array[min(start + i, len(array) - 1)] as intp, for each i below `LANE_COUNT`."""
    last_index = builder.sub(_emit_array_struct(context, builder, array).nitems, INT64(1))
    items = []
    for i in range(LANE_COUNT):
        index = _emit_minimum(builder, builder.add(start, INT64(i)), last_index)
        item = builder.load(_emit_item_pointer(context, builder, array, [index], checked_count=1))
        items.append(context.cast(builder, item, array.numba_type.dtype, types.intp))
    return items


def _emit_pairwise_sum(builder: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """Return the lane-wise sum of `vectors`, whose number is a power of two."""
    while len(vectors) > 1:
        vectors = [builder.fadd(first, second) for first, second in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]


def _emit_block_transpose(builder: ir.IRBuilder, block: list[ir.Value]) -> list[ir.Value]:
    """Transpose a square block of `LANE_COUNT` row vectors in registers.

    Each pass divides the block into squares of side 2 * size, and swaps the two off-diagonal quadrants of each. So it
    shuffles every pair of rows whose indices differ only in the bit `size`.
    """
    for size in 1, 2, 4:
        upper_row_lanes = [lane + LANE_COUNT - size if lane & size else lane for lane in range(LANE_COUNT)]
        lower_row_lanes = [lane + size for lane in upper_row_lanes]
        block = [
            emit_shuffle(builder, block[i & ~size], block[i | size], lower_row_lanes if i & size else upper_row_lanes)
            for i in range(LANE_COUNT)
        ]
    return block


def _emit_byte_range(context: Context, builder: ir.IRBuilder, array: Operand) -> tuple[ir.Value, ir.Value]:
    """Return the pointer to an array's data, and its size in bytes."""
    struct = _emit_array_struct(context, builder, array)
    return struct.data, builder.mul(struct.nitems, struct.itemsize)


@instruction(lambda array: types.none)
def clear(context: Context, builder: ir.IRBuilder, array: Operand) -> None:
    """clear(array) -> None

    Set every byte of `array`, which has any dtype and shape, to 0.
    """
    pointer, byte_count = _emit_byte_range(context, builder, array)
    cgutils.memset(builder, pointer, byte_count, 0)


@instruction(lambda source, out: types.none if source.dtype == out.dtype else None)
def copy(context: Context, builder: ir.IRBuilder, source: Operand, out: Operand) -> None:
    """copy(source, out) -> None

    Set out.flat[: source.size] to source.flat. The arrays may overlap. If their dtypes differ, compilation fails.
    """
    source_pointer, byte_count = _emit_byte_range(context, builder, source)
    out_pointer, capacity = _emit_byte_range(context, builder, out)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, byte_count, builder.add(capacity, INT64(1)))
    cgutils.raw_memmove(builder, out_pointer, source_pointer, byte_count, itemsize=1)
