"""`rvs` of SciPy's distributions of one number: SciPy draws, and the program moves and stretches.

norm.rvs(m, s, size=4)        m + s * z, where z is drawn by `norm.rvs(size=4)`
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.op import value
from compiler.ir.types import Tensor
from compiler.ir.value import run_composite
from compiler.ops.externals import call_external
from compiler.ops.externals.draws import draw_by_scipy

from ...arrays.arrays import wrap
from ...state.slots import force
from .. import attributes
from . import draws, generators


def version_of(callee: Any) -> Callable[..., Any] | None:
    stats, owner = sys.modules.get("scipy.stats"), getattr(callee, "__self__", None)
    if stats is None or getattr(callee, "__name__", "") != "rvs":
        return None
    family = getattr(owner, "dist", owner)
    if not isinstance(family, (stats.rv_continuous, stats.rv_discrete)):
        return None
    if type(getattr(stats, family.name, None)) is not type(family):
        return None
    return functools.partial(_rvs if family is owner else _frozen, owner)


def _frozen(frozen: Any, size: Any = None, random_state: Any = None) -> Any:
    family, args, kwargs = (
        force(attributes.get_attribute(frozen, name)) for name in ("dist", "args", "kwds")
    )
    return _rvs(family, *args, **kwargs, size=size, random_state=random_state)


def _rvs(family: Any, /, *args: Any, random_state: Any = None, **kwargs: Any) -> Any:
    is_discrete = isinstance(family, sys.modules["scipy.stats"].rv_discrete)
    own = (family.shapes or "").replace(",", " ").split()
    names = [*own, "loc", *["scale"] * (not is_discrete), "size"]
    given = {name: force(x) for name, x in (dict(zip(names, args)) | kwargs).items()}
    if len(given) < len(args) + len(kwargs) or not set(own) <= given.keys() <= set(names):
        raise TypeError(f"`{family.name}.rvs` takes ({', '.join(names)})")
    size = given.pop("size", None)
    shape, generator = draws.shape_for(size, given.values()), force(random_state)
    if generator is None:
        generator = force(attributes.get_attribute(family, "_random_state"))
    elif not generators.is_generator(generator):
        generator = generators.make("np.random.RandomState", np.random.RandomState, generator)

    def staged() -> Any:
        type_ = Tensor(shape, np.int64 if is_discrete else np.float64, is_discrete and not shape)
        moved = {} if is_discrete else {n: given.pop(n) for n in ("loc", "scale") if n in given}
        fixed = {name: draws.operand(x) for name, x in given.items()}
        source = generators.source_of(generator)
        if not draws.is_varied(moved):
            fixed |= {name: draws.operand(x) for name, x in moved.items()}
            moved = {}
        elif "scale" in moved:
            problem = "a scale must be above 0"
            ops.require(np.all(value(draws.operand(moved["scale"])) > 0), problem, error="value")
        (z,) = call_external(draw_by_scipy, [type_], source, family.name, **fixed, size=shape)
        return wrap(draws.stretched(z, moved.get("loc"), moved.get("scale")))

    return run_composite(f"scipy.stats.{family.name}.rvs", staged)
