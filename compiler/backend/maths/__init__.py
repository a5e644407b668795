"""Elementary functions on whole vectors.

LLVM has `llvm.exp`, but it takes a vector apart and calls the C library for each lane. Ours are
branch-free arithmetic on all lanes at once, and about ten times quicker:

    exp = routine("exp", np.float32, 8, host())
    prelude([exp]) + f"... %y = call <8 x float> {exp.name}(<8 x float> %x) ..."

A lane's result never depends on its neighbours or on how many there are, so a value that is
computed again in another loop comes out the same. docs/maths.md has each function's error.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import DTypeLike

from compiler.backend.jit import Routine, shared
from compiler.backend.maths import exponential, lanewise, logarithm, trigonometric
from compiler.backend.ssa import Function, Type, Value, float_type, intrinsic, select
from compiler.backend.target import Target

__all__ = ["NAMES", "ROUNDINGS", "routine"]

ROUNDINGS = ("floor", "ceil", "rint", "trunc")  # one instruction each


@dataclass(frozen=True)
class _Recipe:
    write: Callable[..., Value]
    operands: int = 1
    inline: bool = False  # short and common; the others are compiled once and called
    calls: str | None = None  # the C function that it needs
    reach: Callable[[Value], float] | None = None  # larger arguments go to the C library


def _from_libm(name: str) -> _Recipe:
    operands = 2 if name in ("atan2", "hypot", "fmod") else 1
    return _Recipe(functools.partial(lanewise.libm, name), operands, calls=name)


_RECIPES = {
    "exp": _Recipe(exponential.exp, inline=True),
    "exp2": _Recipe(exponential.exp2, inline=True),
    "expm1": _Recipe(exponential.expm1, inline=True),
    "tanh": _Recipe(exponential.tanh, inline=True),
    "erf": _Recipe(exponential.erf),
    "log": _Recipe(logarithm.log, inline=True),
    "log1p": _Recipe(logarithm.log1p, inline=True),
    "log2": _Recipe(logarithm.log2),
    "log10": _Recipe(logarithm.log10),
    "power": _Recipe(logarithm.power, 2),
    "logaddexp": _Recipe(logarithm.logaddexp, 2),
    "logaddexp2": _Recipe(logarithm.logaddexp2, 2),
    "sin": _Recipe(trigonometric.sin, inline=True, reach=trigonometric.reach),
    "cos": _Recipe(trigonometric.cos, inline=True, reach=trigonometric.reach),
    "tan": _Recipe(trigonometric.tan, reach=trigonometric.reach),
    "remainder": _Recipe(lanewise.remainder, 2, calls="fmod"),
    "floor_divide": _Recipe(lanewise.floor_divide, 2, calls="fmod"),
    **{name: _from_libm(c_name) for name, c_name in lanewise.C_NAMES.items()},
    **{name: _Recipe(functools.partial(intrinsic, name), inline=True) for name in ROUNDINGS},
}
NAMES = frozenset(_RECIPES)


def routine(name: str, dtype: DTypeLike, lanes: int, target: Target) -> Routine:
    """The function that NumPy calls `name`, on vectors of float32 or float64."""
    return _routine(name, _RECIPES[name], float_type(dtype).times(lanes), target)


@functools.cache
def _routine(name: str, recipe: _Recipe, type: Type, target: Target) -> Routine:
    operands = dict.fromkeys("xy"[: recipe.operands], type)
    f = Function(f"{name}.v{type.lanes}f{type.bits}", type, target.has_fma, **operands)
    needs = [lanewise.declaration(recipe.calls, recipe.operands)] if recipe.calls else []
    result = recipe.write(*f.parameters)
    if recipe.reach:
        [x] = f.parameters
        far = abs(x) > recipe.reach(x)
        slow = _slow_path(name, type)
        needs += slow.definitions
        with f.when(far.any(), rarely=True):
            f.ret(select(far, f.call(type, slow.name, x), result))
    f.ret(result)
    if recipe.inline:
        return Routine(f.name, (*needs, f.text("internal", "alwaysinline")))
    return shared(f.name, f.declaration(), lambda: "\n".join([*needs, f.text()]))


def _slow_path(name: str, type: Type) -> Routine:
    f = Function(f"{name}.far.v{type.lanes}f{type.bits}", type, x=type)
    f.ret(lanewise.libm(name, *f.parameters))
    # With `optnone`, LLVM spends next to no time on code that next to never runs.
    text = f.text("internal", "cold noinline optnone")
    return Routine(f.name, (lanewise.declaration(name, 1), text))
