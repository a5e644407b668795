"""Elementary functions on whole vectors.

LLVM has `llvm.exp`, but it takes a vector apart and calls the C library for each lane. Ours are
branch-free arithmetic on all lanes at once, and about ten times quicker:

    exp = routine("exp", np.float32, 8, host())
    prelude([exp]) + f"... %y = call <8 x float> {exp.name}(<8 x float> %x) ..."

A lane's result never depends on its neighbours or on how many there are, so a value that is
computed again in another loop comes out the same. docs/speed.md has each function's error.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import DTypeLike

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

__all__ = ["NAMES", "ROUNDINGS", "routine", "standalone"]

ROUNDINGS = ("floor", "ceil", "rint", "trunc")  # one instruction each


@dataclass(frozen=True)
class _Recipe:
    write: Callable[..., Register]
    operands: int = 1
    inline: bool = False  # short and common; the others are compiled once and called
    calls: str | None = None  # the C function that it needs
    reach: Callable[[Register], float] | None = None  # larger arguments go to the C library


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
    "sin": _Recipe(trigonometric.sin, inline=True, calls="sin", reach=trigonometric.reach),
    "cos": _Recipe(trigonometric.cos, inline=True, calls="cos", reach=trigonometric.reach),
    "tan": _Recipe(trigonometric.tan, calls="tan", reach=trigonometric.reach),
    "arcsin": _Recipe(angles.arcsin),
    "arccos": _Recipe(angles.arccos),
    "arctan": _Recipe(angles.arctan),
    "arctan2": _Recipe(angles.arctan2, 2),
    "sinh": _Recipe(hyperbolic.sinh),
    "cosh": _Recipe(hyperbolic.cosh),
    "arcsinh": _Recipe(hyperbolic.arcsinh),
    "arccosh": _Recipe(hyperbolic.arccosh),
    "arctanh": _Recipe(hyperbolic.arctanh),
    "cbrt": _Recipe(roots.cbrt),
    "hypot": _Recipe(roots.hypot, 2),
    "remainder": _Recipe(lanewise.remainder, 2, calls="fmod"),
    "floor_divide": _Recipe(lanewise.floor_divide, 2, calls="fmod"),
    "fmod": _Recipe(lanewise.fmod, 2, calls="fmod"),
    **{name: _Recipe(functools.partial(intrinsic, name), inline=True) for name in ROUNDINGS},
}
NAMES = frozenset(_RECIPES)


def routine(name: str, dtype: DTypeLike, lanes: int, target: Target) -> Routine:
    """The function that NumPy calls `name`, on vectors of float32 or float64."""
    return _routine(name, _RECIPES[name], float_type(dtype).times(lanes), target)


@functools.cache
def standalone(name: str, type: Type) -> Routine:
    """The same function for a GPU's thread, with the definition of all that it calls."""
    recipe = _RECIPES[name]
    f, needs = _write(name, recipe, type, True, f"_f{type.bits}")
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
