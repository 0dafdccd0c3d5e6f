"""Eight floats that compiled code treats as one, so that eight filters run for the price of one.

Numba vectorises long loops only. This type maps straight to LLVM's vectors, which LLVM splits as
the processor requires. It has +, −, * and /, also with a float on the right.
"""

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class Lanes(types.Type):
    """Numba's name for the vector."""


_LANES = Lanes("Lanes")
_OPERANDS = (_LANES, types.float64)
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    rows = cgutils.unpack_tuple(builder, array.shape)[1]
    start = builder.add(builder.mul(arguments[1], rows), arguments[2])
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [start])


@intrinsic
def load(typing: Any, array: Any, group: Any, index: Any) -> Any:
    """``array[group, index]`` of a contiguous array whose last axis holds the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _LANES(array, types.intp, types.intp), build


@intrinsic
def store(typing: Any, array: Any, group: Any, index: Any, value: Any) -> Any:
    """``array[group, index] = value``."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, types.intp, _LANES), build


@intrinsic
def lane(typing: Any, array: Any, index: Any) -> Any:
    """``array.flat[index]`` of a contiguous array, as a float."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.load(builder.gep(data, [arguments[1]]))

    return types.float64(array, types.intp), build


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """One float in every lane."""
    return _LANES(types.float64), lambda _, builder, __, arguments: _spread(builder, arguments[0])


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    """Each lane's square root."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{WIDTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return value(value), build


@intrinsic
def clip(typing: Any, value: Any, low: Any, high: Any) -> Any:
    """Each lane between its limits, which are lanes too. NaN stays NaN."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = arguments[0]
        for beyond, limit in zip("<>", arguments[1:], strict=True):
            result = builder.select(builder.fcmp_ordered(beyond, result, limit), limit, result)
        return result

    return value(value, value, value), build


def _arithmetic(typing: Any) -> Any:
    return lambda left, right: _LANES if left == _LANES and right in _OPERANDS else None


def _lower(instruction: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    right = arguments[1] if signature.args[1] == _LANES else _spread(builder, arguments[1])
    return getattr(builder, instruction)(arguments[0], right, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    type_callable(getattr(operator, _name))(_arithmetic)
    for _right in _OPERANDS:
        lower_builtin(getattr(operator, _name), _LANES, _right)(partial(_lower, _instruction))
