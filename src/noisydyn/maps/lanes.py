"""The square root and the limits of eight floats at once, beside ``filters.kalman_lanes``."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    """Each lane's square root."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        kind, name = ir.FunctionType(vector, [vector]), f"llvm.sqrt.v{vector.count}f64"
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
