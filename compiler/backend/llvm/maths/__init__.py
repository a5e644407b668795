"""Elementary functions on whole vectors.

LLVM has `llvm.exp`, but it takes a vector apart and calls the C library for each lane. Ours are
branch-free arithmetic on all lanes at once, and about ten times quicker:

    exp = routine(ops.exp, np.float32, 8, host())
    prelude([exp]) + f"... %y = call <8 x float> {exp.name}(<8 x float> %x) ..."

A lane's result never depends on its neighbours or on how many there are, so a value that is
computed again in another loop comes out the same. docs/speed.md has each function's error.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import DTypeLike

from compiler import ops
from compiler.backend.llvm.builder import (
    LLVMFunction,
    Register,
    Type,
    float_type,
    intrinsic,
    select,
)
from compiler.backend.llvm.engine import Routine, shared
from compiler.backend.target import Target
from compiler.ir.op import Op

from . import (
    angles,
    exponential,
    freestanding,
    hyperbolic,
    lanewise,
    logarithm,
    roots,
    trigonometric,
)

__all__ = ["RECIPES", "ROUNDINGS", "routine", "standalone"]

ROUNDINGS = (ops.floor, ops.ceil, ops.rint, ops.trunc)  # one instruction each


@dataclass(frozen=True)
class _Recipe:
    write: Callable[..., Register]
    operands: int = 1
    inline: bool = False  # short and common; the others are compiled once and called
    calls: str | None = None  # the C function that it needs
    reach: Callable[[Register], float] | None = None  # larger arguments go to the C library


RECIPES = {
    ops.exp: _Recipe(exponential.exp, inline=True),
    ops.exp2: _Recipe(exponential.exp2, inline=True),
    ops.expm1: _Recipe(exponential.expm1, inline=True),
    ops.tanh: _Recipe(exponential.tanh, inline=True),
    ops.erf: _Recipe(exponential.erf),
    ops.log: _Recipe(logarithm.log, inline=True),
    ops.log1p: _Recipe(logarithm.log1p, inline=True),
    ops.log2: _Recipe(logarithm.log2),
    ops.log10: _Recipe(logarithm.log10),
    ops.power: _Recipe(logarithm.power, 2),
    ops.logaddexp: _Recipe(logarithm.logaddexp, 2),
    ops.sin: _Recipe(trigonometric.sin, inline=True, calls="sin", reach=trigonometric.reach),
    ops.cos: _Recipe(trigonometric.cos, inline=True, calls="cos", reach=trigonometric.reach),
    ops.tan: _Recipe(trigonometric.tan, calls="tan", reach=trigonometric.reach),
    ops.arcsin: _Recipe(angles.arcsin),
    ops.arccos: _Recipe(angles.arccos),
    ops.arctan: _Recipe(angles.arctan),
    ops.arctan2: _Recipe(angles.arctan2, 2),
    ops.sinh: _Recipe(hyperbolic.sinh),
    ops.cosh: _Recipe(hyperbolic.cosh),
    ops.arcsinh: _Recipe(hyperbolic.arcsinh),
    ops.arccosh: _Recipe(hyperbolic.arccosh),
    ops.arctanh: _Recipe(hyperbolic.arctanh),
    ops.cbrt: _Recipe(roots.cbrt),
    ops.hypot: _Recipe(roots.hypot, 2),
    ops.remainder: _Recipe(lanewise.remainder, 2, calls="fmod"),
    ops.floor_divide: _Recipe(lanewise.floor_divide, 2, calls="fmod"),
    ops.fmod: _Recipe(lanewise.fmod, 2, calls="fmod"),
    **{op: _Recipe(functools.partial(intrinsic, op.name), inline=True) for op in ROUNDINGS},
}


def routine(op: Op, dtype: DTypeLike, lanes: int, target: Target) -> Routine:
    """The function that computes an op, on vectors of float32 or float64."""
    return _routine(op.name, RECIPES[op], float_type(dtype).times(lanes), target)


@functools.cache
def standalone(op: Op, type: Type) -> Routine:
    """The same function for a GPU's thread, with the definition of all that it calls."""
    recipe = RECIPES[op]
    f, needs = _write(op.name, recipe, type, True, f"_f{type.bits}")
    if recipe.calls:
        needs += freestanding.definitions(recipe.calls)
    return Routine(f.name, (*needs, f.text("internal")))


@functools.cache
def _routine(name: str, recipe: _Recipe, type: Type, target: Target) -> Routine:
    f, needs = _write(name, recipe, type, target.has_fma, f".v{type.lanes}f{type.bits}")
    if recipe.calls:
        needs.append(lanewise.declaration(recipe.calls, recipe.operands))
    if recipe.inline:
        return Routine(f.name, (*needs, f.text("internal", "alwaysinline")))
    return shared(f.name, f.declaration(), lambda: "\n".join([*needs, f.text()]))


def _write(
    name: str, recipe: _Recipe, type: Type, has_fma: bool, suffix: str
) -> tuple[LLVMFunction, list[str]]:
    """The function, and the text of its slow path if it has one."""
    f = LLVMFunction(name + suffix, type, has_fma, **dict.fromkeys("xy"[: recipe.operands], type))
    result, needs = recipe.write(*f.parameters), []
    if recipe.reach:
        [x] = f.parameters
        far = abs(x) > recipe.reach(x)
        slow = LLVMFunction(f"{name}_far{suffix}", type, x=type)
        slow.ret(lanewise.libm(name, *slow.parameters))
        # With `optnone`, LLVM spends next to no time on code that next to never runs.
        needs.append(slow.text("internal", "cold noinline optnone"))
        with f.when(far.any(), rarely=True):
            f.ret(select(far, f.call(type, slow.name, x), result))
    f.ret(result)
    return f, needs
