"""Four floats in one vector register, for kernels that treat several objectives alike.

Numba does not vectorise across a short fixed dimension by itself. In a kernel, `load` gives a
value that adds and multiplies like a small array, in single instructions. Without compilation
these are plain numpy functions, which also say what each one means.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from hullrl._arrays import Floats

WIDTH = 4

Lanes = Any  # `[WIDTH]` floats.


def load(array: Floats, row: Any) -> Lanes:
    """Return one row of a C-ordered `[n, WIDTH]` array."""
    return array[row].copy()


def store(array: Floats, row: Any, lanes: Lanes) -> None:
    """Overwrite one row of a C-ordered `[n, WIDTH]` array."""
    array[row] = lanes


def spread(number: float) -> Lanes:
    """Return `number` in every lane."""
    return np.full(WIDTH, number)


def total(lanes: Lanes) -> float:
    """Return the sum of the lanes."""
    return float(lanes.sum())


def larger(sizes: Lanes, lanes: Lanes) -> Lanes:
    """Return `sizes`, raised to the absolute value of `lanes`. A NaN in `lanes` gives NaN."""
    return np.maximum(sizes, np.abs(lanes))


def ratio(above: Lanes, below: Lanes) -> Lanes:
    """Return `above / below`, and 0 in the lanes where `below` is 0."""
    return np.divide(above, below, out=np.zeros(WIDTH), where=below != 0)


def within(lanes: Lanes, limits: Lanes) -> bool:
    """Return whether no lane exceeds its limit."""
    return bool((lanes <= limits).all())


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_ZERO = ir.Constant(_VECTOR, [0.0] * WIDTH)
_FUSED = ("contract",)  # Lets a product and a sum become one instruction.


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        models.PrimitiveModel.__init__(self, manager, kind, _VECTOR)


def _compile(function: Any, result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> None:
    """Teach numba `function` for arguments of these `kinds`; `emit` writes its instructions."""

    def accept(*given: Any) -> Any:
        fits = len(given) == len(kinds) and all(map(isinstance, given, kinds, strict=False))
        packed = all(getattr(kind, "layout", "C") == "C" for kind in given)
        return result if fits and packed else None

    typers = (lambda a: accept(a), lambda a, b: accept(a, b), lambda a, b, c: accept(a, b, c))
    type_callable(function)(lambda _: typers[len(kinds) - 1])

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = list(arguments)
        if kinds[0] is types.Array:
            data = context.make_array(signature.args[0])(context, builder, values[0]).data
            row = context.cast(builder, values[1], signature.args[1], types.intp)
            values[:2] = [builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])]
        emitted = emit(builder, *values)
        return context.get_dummy_value() if result is types.none else emitted

    lower_builtin(function, *kinds)(lower)


def _lane(index: int) -> Any:
    return ir.Constant(ir.IntType(32), index)


def _spread(builder: Any, number: Any) -> Any:
    lanes = _ZERO
    for index in range(WIDTH):
        lanes = builder.insert_element(lanes, number, _lane(index))
    return lanes


def _total(builder: Any, lanes: Any) -> Any:
    a, b, c, d = (builder.extract_element(lanes, _lane(index)) for index in range(WIDTH))
    return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))


def _larger(builder: Any, sizes: Any, lanes: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    fabs = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{WIDTH}f64")
    absolute = builder.call(fabs, [lanes])
    return builder.select(builder.fcmp_ordered(">", sizes, absolute), sizes, absolute)


def _ratio(builder: Any, above: Any, below: Any) -> Any:
    return builder.select(
        builder.fcmp_ordered("==", below, _ZERO), _ZERO, builder.fdiv(above, below)
    )


def _within(builder: Any, lanes: Any, limits: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<=", lanes, limits), ir.IntType(WIDTH))
    return builder.icmp_unsigned("==", bits, ir.Constant(bits.type, 2**WIDTH - 1))


_ROW, _PAIR = (types.Array, types.Integer), (_LanesType, _LanesType)
_compile(load, _LANES, _ROW, lambda b, address: b.load(address, align=8))
_compile(store, types.none, (*_ROW, _LanesType), lambda b, address, x: b.store(x, address, align=8))
_compile(spread, _LANES, (types.Float,), _spread)
_compile(total, types.float64, (_LanesType,), _total)
_compile(larger, _LANES, _PAIR, _larger)
_compile(ratio, _LANES, _PAIR, _ratio)
_compile(within, types.boolean, _PAIR, _within)
for _operator in (operator.add, operator.iadd):
    _compile(_operator, _LANES, _PAIR, lambda b, x, y: b.fadd(x, y, flags=_FUSED))
_compile(operator.sub, _LANES, _PAIR, lambda b, x, y: b.fsub(x, y, flags=_FUSED))
_compile(operator.mul, _LANES, _PAIR, lambda b, x, y: b.fmul(x, y, flags=_FUSED))
_compile(
    operator.mul,
    _LANES,
    (types.Float, _LanesType),
    lambda b, number, x: b.fmul(_spread(b, number), x, flags=_FUSED),
)
