"""Vectors of `LANES` numbers inside numba code, with +, - and * (a scalar operand fills all lanes).

LLVM vectorises plain loops too, but gives each one overlap tests, a scalar remainder and masked stores,
which cost several times the arithmetic on short rows. Loads and stores check their bounds only
under NUMBA_BOUNDSCHECK=1.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

LANES = 16
CACHE_LINE = 64  # bytes
intrinsic: Callable[..., Any] = extending.intrinsic  # callers do not pass its first argument


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> NDArray:
    """An array of zeros that begins on a cache line, so that no vector straddles two."""
    raw: NDArray = np.zeros(prod(shape) + CACHE_LINE, dtype)
    first = -raw.ctypes.data % CACHE_LINE // raw.itemsize
    return raw[first : first + prod(shape)].reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _as_vector(context: Any, builder: Any, value: Any, given: types.Type, kind: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    blank, first = ir.Constant(context.get_value_type(kind), None), ir.Constant(ir.IntType(32), 0)
    one = builder.insert_element(blank, context.cast(builder, value, given, kind.dtype), first)
    return builder.shuffle_vector(one, blank, ir.Constant(ir.VectorType(first.type, LANES), None))


def _address(context: Any, builder: Any, array_type: types.Array, array: Any, index: Any) -> Any:
    array = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, builder.add(index, index.type(LANES - 1)), array.nitems)
    element = builder.gep(array.data, [index])
    return builder.bitcast(element, context.get_value_type(Vector(array_type.dtype)).as_pointer())


@intrinsic
def load(typer: Any, array: Any, index: Any) -> Any:
    """The vector at flat position `index` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=1)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def broadcast(typer: Any, array: Any, index: Any) -> Any:
    """The number at flat position `index` of a contiguous array, in all lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        number = builder.load(builder.gep(data, [args[1]]))
        return _as_vector(context, builder, number, array.dtype, signature.return_type)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def store(typer: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or a scalar in all lanes, at flat position `index`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = _as_vector(context, builder, args[2], value, Vector(array.dtype))
        builder.store(vector, _address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, value), generate


@intrinsic
def if_less(typer: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then` where left < right, and `otherwise` elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = _as_vector(context, builder, args[2], then, otherwise)
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), chosen, args[3])

    return otherwise(left, right, then, otherwise), generate


@intrinsic
def minimum(typer: Any, left: Any, right: Any) -> Any:
    """The lesser of two vectors without NaN. Unlike `if_less`, it never becomes a slow masked store."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = args[0].type, f"llvm.minnum.v{LANES}f{left.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind, kind]), name)
        return builder.call(function, args, fastmath=("nnan", "nsz"))

    return left(left, right), generate


def _define(function: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typer: Any, left: Any, right: Any) -> Any:
        kind = left if isinstance(left, Vector) else right

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = (
                _as_vector(context, builder, *each, kind) for each in zip(args, signature.args, strict=True)
            )
            return getattr(builder, instruction)(*operands, flags=["contract"])

        return kind(left, right), generate

    @overload(function)
    def on_vectors(left, right):  # type: ignore[no-untyped-def]  # numba compares it with the lambda
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)


for _function, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define(_function, _instruction)
