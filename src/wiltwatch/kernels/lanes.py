"""A Numba type for `LANES` floats that are worked on at once.

Numba's own vectoriser gives up on a loop as soon as arrays might overlap or it calls `exp`. These
values are LLVM vectors from the start, so they become AVX-512, AVX2 or NEON on any machine.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 32
LOG2_E = 1.4426950408889634
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_ROUNDER = 1.5 * 2**23 + 127
"""Adding this to a float leaves the nearest whole number, as a biased exponent, in its low bits."""

intrinsic: Any = extending.intrinsic
"""Makes a function from the code that it emits. Callers leave out its first argument."""
inlined: Any = njit(forceinline=True, error_model="numpy")
"""Compiles a helper that melts into its caller."""


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="wiltwatch.lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Return a vector as it is, and a number copied into every lane."""
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at the element that the first two arguments, an array and a flat index, name."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), _FLOATS.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args, **options)


@intrinsic
def fill(typing: Any, number: Any) -> Any:
    """Put one number in every lane."""
    return _lanes(number), lambda context, builder, _, args: _spread(
        context, builder, number, *args
    )


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Read lanes from a flat index of a contiguous float32 array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write lanes where `load` reads them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def repeat(typing: Any, array: Any, index: Any) -> Any:
    """Read the one number at a flat index into every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.bitcast(_address(context, builder, signature, args), _FLOAT.as_pointer())
        return _spread(context, builder, types.float32, builder.load(place))

    return _lanes(array, types.intp), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring the cache line at a flat index near. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.intp), emit


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """Sum the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call(builder, name, _FLOAT, _FLOAT(-0.0), args[0], fastmath=("reassoc",))

    return types.float32(_lanes), emit


@intrinsic
def swap_float_mode(typing: Any, mode: Any) -> Any:
    """Set this thread's x86 floating-point mode and return the old one; elsewhere do nothing."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not context.codegen().magic_tuple()[0].startswith("x86"):
            return args[0]
        slot = cgutils.alloca_once(builder, _INT)
        place = builder.bitcast(slot, cgutils.voidptr_t)
        _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), place)
        before = builder.load(slot)
        builder.store(args[0], slot)
        _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), place)
        return before

    return types.int32(types.int32), emit


NO_SUBNORMALS = 0x9FC0
"""The mode that flushes tiny numbers to 0. Decaying states pass through them, which is slow."""


def _lanewise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """Make a function of two arguments, each lanes or a number, from the code that it emits."""

    @intrinsic
    def function(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            left, right = (
                _spread(context, builder, a, args[0]),
                _spread(context, builder, b, args[1]),
            )
            return operation(builder, left, right)

        return _lanes(a, b), emit

    return function


def _define(instruction: str, *symbols: Any) -> None:
    function = _lanewise(
        lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])
    )

    def choose(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return function(a, b)

        return apply if _lanes in (a, b) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)

at_least = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
"""The greater of two values; a NaN in the first is kept."""
_times_power = _lanewise(
    lambda builder, a, rounded: builder.fmul(
        a, builder.bitcast(builder.shl(builder.bitcast(rounded, _INTS), _INTS(23)), _FLOATS)
    )
)


@inlined
def accumulate(array: Any, index: int, value: Any) -> None:
    """Add lanes to those at a flat index."""
    store(array, index, load(array, index) + value)


@inlined
def exp2(x: Any) -> Any:
    """Return 2 to a power below 128, to a few parts in ten million."""
    x = at_least(x, -126.0)
    rounded = x + _ROUNDER
    f = x - (rounded - _ROUNDER)
    rest = (((0.00133909 * f + 0.00966637) * f + 0.05550357) * f + 0.24022349) * f + 0.69314718
    return _times_power(rest * f + 1.0, rounded)


@inlined
def softplus(source: Any, target: Any, rows: int) -> None:
    """Write log(1 + exp(x)) for so many rows of lanes, by the series of the inverse tanh.

    Three short loops let the processor overlap more rows than one long loop does.
    """
    for at in range(0, rows * LANES, LANES):
        x = load(source, at) * LOG2_E
        store(target, at, exp2(x - 2.0 * at_least(x, 0.0)))
    for at in range(0, rows * LANES, LANES):
        store(target, at, load(target, at) / (load(target, at) + 2.0))
    for at in range(0, rows * LANES, LANES):
        s = load(target, at)
        q = s * s
        series = ((((2 / 11 * q + 2 / 9) * q + 2 / 7) * q + 2 / 5) * q + 2 / 3) * q + 2.0
        store(target, at, at_least(load(source, at), 0.0) + s * series)
