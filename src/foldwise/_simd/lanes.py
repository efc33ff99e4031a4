"""Explicit float64 SIMD vectors for kernels. LLVM splits them to fit the processor's registers.

A vector, annotated as `Lanes`, has `LANE_COUNT` lanes unless it derives from a `splat_*` of another width. These
operators work lane by lane, on two vectors of one width or on a vector and a scalar:

| Operators | Result |
|---|---|
| `+` `-` `*` `/` | a vector. LLVM may fuse a multiplication and an addition |
| `<` `>` `>=` `==` | a mask, which is False where an operand is NaN. So `x == x` is False only for NaN |
| `&`, `|` and `~`, on masks only | a mask |

The docstring of each instruction starts with its signature in a kernel, which passes no `context` or `builder`.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import registry
from numba.extending import lower_builtin, type_callable

from .intrinsics import (
    INT32,
    Context,
    LanesType,
    Operand,
    emit_as_vector,
    emit_llvm_call,
    emit_shuffle,
    emit_slice,
    instruction,
)

LANE_COUNT = 8
WIDE_LANE_COUNT = 4 * LANE_COUNT  # four independent dependency chains hide the latency of a multiply-add
LANES_TYPE = LanesType(LANE_COUNT)

_, _, _CPU_FEATURES = registry.cpu_target.target_context.codegen().magic_tuple()
HAS_AVX = "+avx" in _CPU_FEATURES
HAS_AVX512 = "+avx512dq" in _CPU_FEATURES

Lanes = Any  # for annotations: a vector or a mask, which exists only in compiled code

_ALLOW_FUSION = ("contract",)  # the only fast-math flag, so NaN and infinity keep their meaning


def _emit_add(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.fadd(left, right, flags=_ALLOW_FUSION)


def _emit_subtract(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.fsub(left, right, flags=_ALLOW_FUSION)


def _emit_multiply(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.fmul(left, right, flags=_ALLOW_FUSION)


def _emit_divide(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.fdiv(left, right, flags=_ALLOW_FUSION)


def _emit_comparison(symbol: str, builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.fcmp_ordered(symbol, left, right)


def _register_binary_operator(operation: Callable[..., Any], emit: Callable[..., ir.Value], returns_mask: bool) -> None:
    """Implement `operation` as `emit(builder, left, right)`, for two vectors or for a vector and a scalar."""

    def infer_return_type(left: Any, right: Any) -> LanesType | None:
        widths = {operand_type.width for operand_type in (left, right) if isinstance(operand_type, LanesType)}
        return LanesType(widths.pop(), returns_mask) if len(widths) == 1 else None

    def emit_operation(context: Context, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        operands = map(Operand, signature.args, values)
        left, right = (emit_as_vector(context, builder, operand, signature.return_type.width) for operand in operands)
        return emit(builder, left, right)

    type_callable(operation)(lambda typing_context: infer_return_type)
    for left_type, right_type in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(operation, left_type, right_type)(emit_operation)


_register_binary_operator(operator.add, _emit_add, returns_mask=False)
_register_binary_operator(operator.iadd, _emit_add, returns_mask=False)
_register_binary_operator(operator.sub, _emit_subtract, returns_mask=False)
_register_binary_operator(operator.isub, _emit_subtract, returns_mask=False)
_register_binary_operator(operator.mul, _emit_multiply, returns_mask=False)
_register_binary_operator(operator.imul, _emit_multiply, returns_mask=False)
_register_binary_operator(operator.truediv, _emit_divide, returns_mask=False)
_register_binary_operator(operator.lt, partial(_emit_comparison, "<"), returns_mask=True)
_register_binary_operator(operator.gt, partial(_emit_comparison, ">"), returns_mask=True)
_register_binary_operator(operator.ge, partial(_emit_comparison, ">="), returns_mask=True)
_register_binary_operator(operator.eq, partial(_emit_comparison, "=="), returns_mask=True)
_register_binary_operator(operator.and_, ir.IRBuilder.and_, returns_mask=True)
_register_binary_operator(operator.or_, ir.IRBuilder.or_, returns_mask=True)


@type_callable(operator.invert)
def _make_invert_typer(typing_context: Any) -> Callable[[Any], LanesType | None]:
    return lambda mask: mask if isinstance(mask, LanesType) else None


@lower_builtin(operator.invert, LanesType)
def _emit_invert(context: Context, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    (mask,) = values
    return builder.not_(mask)


@instruction(lambda scalar: LANES_TYPE)
def splat(context: Context, builder: ir.IRBuilder, scalar: Operand) -> ir.Value:
    """splat(scalar) -> Lanes

    Return a vector with `scalar` in each of `LANE_COUNT` lanes.
    """
    return emit_as_vector(context, builder, scalar, LANE_COUNT)


@instruction(lambda scalar: LanesType(LANE_COUNT // 2))
def splat_half(context: Context, builder: ir.IRBuilder, scalar: Operand) -> ir.Value:
    """splat_half(scalar) -> Lanes

    Return a vector with `scalar` in each of `LANE_COUNT // 2` lanes.
    """
    return emit_as_vector(context, builder, scalar, LANE_COUNT // 2)


@instruction(lambda scalar: LanesType(2 * LANE_COUNT))
def splat_double(context: Context, builder: ir.IRBuilder, scalar: Operand) -> ir.Value:
    """splat_double(scalar) -> Lanes

    Return a vector with `scalar` in each of `2 * LANE_COUNT` lanes.
    """
    return emit_as_vector(context, builder, scalar, 2 * LANE_COUNT)


@instruction(lambda scalar: LanesType(WIDE_LANE_COUNT))
def splat_wide(context: Context, builder: ir.IRBuilder, scalar: Operand) -> ir.Value:
    """splat_wide(scalar) -> Lanes

    Return a vector with `scalar` in each of `WIDE_LANE_COUNT` lanes.
    """
    return emit_as_vector(context, builder, scalar, WIDE_LANE_COUNT)


@instruction(lambda mask, if_true, if_false: LanesType(mask.width))
def where(context: Context, builder: ir.IRBuilder, mask: Operand, if_true: Operand, if_false: Operand) -> ir.Value:
    """where(mask, if_true, if_false) -> Lanes

    Return `if_true` in the lanes where `mask` is True, and `if_false` in the others. Each is a vector or a scalar.
    """
    width = mask.numba_type.width
    true_lanes = emit_as_vector(context, builder, if_true, width)
    false_lanes = emit_as_vector(context, builder, if_false, width)
    return builder.select(mask.value, true_lanes, false_lanes)


@instruction(lambda mask: types.boolean)
def reduce_any(context: Context, builder: ir.IRBuilder, mask: Operand) -> ir.Value:
    """reduce_any(mask) -> bool

    Return whether any lane of `mask` is True.
    """
    bitset_type = ir.IntType(mask.numba_type.width)
    return builder.icmp_unsigned("!=", builder.bitcast(mask.value, bitset_type), bitset_type(0))


@instruction(lambda lanes: types.float64)
def reduce_sum(context: Context, builder: ir.IRBuilder, lanes: Operand) -> ir.Value:
    """reduce_sum(lanes) -> float

    Return the sum of the lanes. The upper half is added to the lower half until one lane remains, so the rounding is
    the same on every processor.
    """
    sums = lanes.value
    width = lanes.numba_type.width
    while width > 1:
        width //= 2
        lower_half = emit_slice(builder, sums, 0, width)
        upper_half = emit_slice(builder, sums, width, width)
        sums = builder.fadd(lower_half, upper_half)
    return builder.extract_element(sums, INT32(0))


@instruction(lambda lanes: lanes)
def sqrt(context: Context, builder: ir.IRBuilder, lanes: Operand) -> ir.Value:
    """sqrt(lanes) -> Lanes

    Return the square root of each lane.
    """
    return emit_llvm_call(builder, f"llvm.sqrt.v{lanes.numba_type.width}f64", lanes.value.type, [lanes.value])


@instruction(lambda sums, x, scale, shift: sums)
def add_squared_residual(
    context: Context, builder: ir.IRBuilder, sums: Operand, x: Operand, scale: Operand, shift: Operand
) -> ir.Value:
    """add_squared_residual(sums, x, scale, shift) -> Lanes

    Return sums + (x * scale - shift)², for four vectors whose common width is `LANE_COUNT` times a power of two.
    It is computed `LANE_COUNT` lanes at a time, because four wide vectors do not fit in the registers of AVX2.
    """
    slices = []
    for start in range(0, sums.numba_type.width, LANE_COUNT):
        sums_slice = emit_slice(builder, sums.value, start, LANE_COUNT)
        x_slice = emit_slice(builder, x.value, start, LANE_COUNT)
        scale_slice = emit_slice(builder, scale.value, start, LANE_COUNT)
        shift_slice = emit_slice(builder, shift.value, start, LANE_COUNT)
        residual = _emit_subtract(builder, _emit_multiply(builder, x_slice, scale_slice), shift_slice)
        slices.append(_emit_add(builder, sums_slice, _emit_multiply(builder, residual, residual)))
    return _emit_concatenation(builder, slices)


def _emit_concatenation(builder: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """Concatenate `vectors` pairwise. They have one width, and their number is a power of two."""
    while len(vectors) > 1:
        all_lanes = range(2 * vectors[0].type.count)
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [emit_shuffle(builder, first, second, all_lanes) for first, second in pairs]
    return vectors[0]


@instruction(lambda counters, bits: counters)
def add_bit_counts(context: Context, builder: ir.IRBuilder, counters: Operand, bits: Operand) -> ir.Value:
    """add_bit_counts(counters, bits) -> Lanes

    Reinterpret the `LANE_COUNT` lanes of `counters` as 64 uint8 counters, and return them with bit i of the uint64
    `bits` added to counter i. A counter wraps around after 255.
    """
    flags_type = ir.VectorType(ir.IntType(1), 64)
    bytes_type = ir.VectorType(ir.IntType(8), 64)
    increments = builder.zext(builder.bitcast(bits.value, flags_type), bytes_type)
    incremented = builder.add(builder.bitcast(counters.value, bytes_type), increments)
    return builder.bitcast(incremented, counters.value.type)
