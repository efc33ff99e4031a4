"""The numba type of a SIMD vector, and the means to define instructions: functions that expand to LLVM IR in a kernel.

A function whose name starts with `emit_` runs at compile time. It appends IR to `builder`, and returns IR values.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

Context = Any  # for annotations: numba's target context, which converts between its types and LLVM's

INT32 = ir.IntType(32)
INT64 = ir.IntType(64)


class LanesType(types.Type):
    """The numba type of a vector of `width` float64 values or, if `is_mask`, of `width` booleans."""

    def __init__(self, width: int, is_mask: bool = False) -> None:
        self.width = width
        self.is_mask = is_mask
        super().__init__(f"Mask{width}" if is_mask else f"Lanes{width}")

    @property
    def llvm_type(self) -> ir.VectorType:
        element_type = ir.IntType(1) if self.is_mask else ir.DoubleType()
        return ir.VectorType(element_type, self.width)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    """The data model by which numba represents a `LanesType` as one LLVM vector."""

    def __init__(self, manager: Any, lanes_type: LanesType) -> None:
        super().__init__(manager, lanes_type, lanes_type.llvm_type)


class Operand(NamedTuple):
    """An argument of an instruction, at compile time."""

    numba_type: Any
    value: ir.Value


def instruction(infer_return_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that turns `emit(context, builder, *operands)` into a function that kernels can call.

    A kernel passes only the operands, by position. `infer_return_type` receives their numba types. `emit` receives
    each as an `Operand`, and returns the IR value of the result, or None if the return type is `types.none`.
    """

    def define_intrinsic(emit: Callable[..., Any]) -> Any:
        def resolve_call(typing_context: Any, *argument_types: Any) -> Any:
            packed_type = types.StarArgTuple.from_types(argument_types)  # numba passes *args as one tuple
            return_type = infer_return_type(*packed_type.types)

            def emit_call(context: Context, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
                values = cgutils.unpack_tuple(builder, arguments[0])
                result = emit(context, builder, *map(Operand, packed_type.types, values))
                return context.get_dummy_value() if return_type == types.none else result

            return return_type(packed_type), emit_call

        resolve_call.__name__ = emit.__name__
        resolve_call.__doc__ = emit.__doc__
        return intrinsic(resolve_call)

    return define_intrinsic


def emit_shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lane_indices: Iterable[int]) -> ir.Value:
    """Return the vector of the lanes at `lane_indices` in the concatenation of `first` and `second`."""
    indices = list(lane_indices)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(indices)), indices))


def emit_slice(builder: ir.IRBuilder, vector: ir.Value, start: int, width: int) -> ir.Value:
    """Return vector[start : start + width]."""
    return emit_shuffle(builder, vector, vector, range(start, start + width))


def emit_broadcast(builder: ir.IRBuilder, scalar: ir.Value, width: int) -> ir.Value:
    """Return a vector of `width` copies of `scalar`."""
    zeros = ir.Constant(ir.VectorType(scalar.type, width), None)
    with_first_lane = builder.insert_element(zeros, scalar, INT32(0))
    return emit_shuffle(builder, with_first_lane, zeros, [0] * width)


def emit_as_vector(context: Context, builder: ir.IRBuilder, operand: Operand, width: int) -> ir.Value:
    """Return a vector operand unchanged. Cast a scalar to float64, and broadcast it to `width` lanes."""
    if isinstance(operand.numba_type, LanesType):
        return operand.value
    scalar = context.cast(builder, operand.value, operand.numba_type, types.float64)
    return emit_broadcast(builder, scalar, width)


def emit_llvm_call(builder: ir.IRBuilder, name: str, return_type: ir.Type, arguments: list[ir.Value]) -> ir.Value:
    """Call the LLVM intrinsic `name`, declaring it in the module if necessary."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)
