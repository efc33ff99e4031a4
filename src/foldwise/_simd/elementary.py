"""Vectorised `log` and `exp` of `LANE_COUNT` lanes, accurate to a few ulps. Numba provides only scalar versions.

The polynomials are evaluated by Estrin's scheme, whose terms are independent and so run in parallel.
"""

import math

import numpy as np
from llvmlite import ir

from .intrinsics import INT32, INT64, Context, Operand, instruction
from .jit import inline_kernel
from .lanes import LANE_COUNT, Lanes, where

_INT64_VECTOR = ir.VectorType(INT64, LANE_COUNT)
_INT32_VECTOR = ir.VectorType(INT32, LANE_COUNT)
_MANTISSA_BIT_COUNT = ir.Constant(_INT64_VECTOR, [52] * LANE_COUNT)
_SQRT_HALF_BITS = ir.Constant(_INT64_VECTOR, [int(np.float64(math.sqrt(0.5)).view(np.int64))] * LANE_COUNT)

_LOG_2 = math.log(2)
# log(2) as a sum of two terms. The first has few significant bits, so its integer multiples are exact.
_LOG_2_HIGH = 0.693145751953125
_LOG_2_LOW = 1.4286068203094172e-06
_ROUNDING_OFFSET = 1.5 * 2**52  # adding it to a float rounds that to an integer, held in the sum's low bits
_MIN_EXP_ARGUMENT = -708.0  # exp(x) is subnormal just below it


def _emit_exponent(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Return the int64 vector e for which x / 2^e is in [sqrt(1/2), sqrt(2))."""
    bits = builder.bitcast(x, _INT64_VECTOR)
    return builder.ashr(builder.sub(bits, _SQRT_HALF_BITS), _MANTISSA_BIT_COUNT)


@instruction(lambda x: x)
def _extract_exponent(context: Context, builder: ir.IRBuilder, x: Operand) -> ir.Value:
    """_extract_exponent(x) -> Lanes

    Return the integer e, as a float, for which x / 2^e is in [sqrt(1/2), sqrt(2)).
    """
    exponent = builder.trunc(_emit_exponent(builder, x.value), _INT32_VECTOR)
    return builder.sitofp(exponent, x.value.type)


@instruction(lambda x: x)
def _extract_mantissa(context: Context, builder: ir.IRBuilder, x: Operand) -> ir.Value:
    """_extract_mantissa(x) -> Lanes

    Return x / 2^e, for the e of `_extract_exponent`.
    """
    exponent_field = builder.shl(_emit_exponent(builder, x.value), _MANTISSA_BIT_COUNT)
    bits = builder.bitcast(x.value, _INT64_VECTOR)
    return builder.bitcast(builder.sub(bits, exponent_field), x.value.type)


@instruction(lambda x, offset_exponent: x)
def _scale_by_power_of_two(context: Context, builder: ir.IRBuilder, x: Operand, offset_exponent: Operand) -> ir.Value:
    """_scale_by_power_of_two(x, offset_exponent) -> Lanes

    Return x * 2^k, where `offset_exponent` is k + `_ROUNDING_OFFSET`. The result must be a normal number.
    """
    bits = builder.bitcast(x.value, _INT64_VECTOR)
    exponent_field = builder.shl(builder.bitcast(offset_exponent.value, _INT64_VECTOR), _MANTISSA_BIT_COUNT)
    return builder.bitcast(builder.add(bits, exponent_field), x.value.type)


@inline_kernel
def log(x: Lanes) -> Lanes:
    """Return the natural logarithm of each finite lane, and -inf where `x` is zero, negative or NaN.

    With x = m * 2^e and s = (m - 1) / (m + 1), log(x) = e log(2) + 2 atanh(s). The series of 2 atanh(s) is
    s (2 + 2/3 s² + 2/5 s⁴ + ...), summed up to s¹⁹.
    """
    mantissa = _extract_mantissa(x)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    s8 = s4 * s4
    low_terms = (2.0 + s2 * (2 / 3)) + s4 * (2 / 5 + s2 * (2 / 7))
    middle_terms = (2 / 9 + s2 * (2 / 11)) + s4 * (2 / 13 + s2 * (2 / 15))
    series = low_terms + s8 * (middle_terms + s8 * (2 / 17 + s2 * (2 / 19)))
    return where(x > 0.0, _extract_exponent(x) * _LOG_2 + s * series, -math.inf)


@inline_kernel
def exp(x: Lanes) -> Lanes:
    """Return the exponential of each lane, for x <= 0. The result is 0 for NaN, and where it would be subnormal.

    With k = round(x / log(2)) and r = x - k log(2), exp(x) = 2^k exp(r). The Taylor series of exp(r) is summed up
    to r¹².
    """
    offset_exponent = x * (1 / _LOG_2) + _ROUNDING_OFFSET
    k = offset_exponent - _ROUNDING_OFFSET
    r = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    r2 = r * r
    r4 = r2 * r2
    low_terms = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle_terms = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high_terms = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600)
    series = 1.0 + (r + r2 * (low_terms + r4 * (middle_terms + r4 * high_terms)))
    return where(x > _MIN_EXP_ARGUMENT, _scale_by_power_of_two(series, offset_exponent), 0.0)
