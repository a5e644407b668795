"""A new elementwise op on floats, in one statement and from anywhere.

    softsign = primitive("softsign", lambda g, z, x: g / (1 + abs(x)) ** 2,
                         expand=lambda x: x / (1 + abs(x)))

It stays one binding, with its own derivative, until Legalize expands it into ops that have code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import ArgumentError, UnsupportedError
from ..ir.op import OPS, Op, value
from ..ir.types import Tensor
from ..ir.value import Value, implements, overridable
from .casts import cast
from .checks import broadcast_shapes
from .elementwise import POSITIVE, SIGNED, Rule, declare
from .operators import apply
from .shapes import expand as broadcast


def primitive(
    name: str,
    *vjp: Rule,
    expand: Callable[..., Any],
    sample: Sequence[Any] = (),
    **facts: Any,
) -> Callable[..., Any]:
    """Declares the op, and gives a function that applies it to staged values or plain ones."""
    if not name.isidentifier() or (name in OPS and not _is_declared(name)):
        raise ArgumentError(f"`primitive` takes a name that no op has, not {name!r}")

    def emit(*operands: Any) -> Value:
        if len(operands) != len(vjp):
            problem = f"`{name}` was declared with {len(vjp)} rule(s), for {len(operands)} operands"
            raise ArgumentError(problem, "It takes one operand for each rule.")
        return apply(op, *operands)

    def dtypes(*types: Tensor) -> tuple[np.dtype, ...]:
        single = np.result_type(1.0, *[t.dtype for t in types if not t.weak]) == np.float32
        return (np.dtype(np.float32 if single else np.float64),) * (len(vjp) + 1)

    def expanded(*operands: Value) -> Value:
        dtype = dtypes(*[x.type for x in operands])[-1]
        result = cast(value(expand(*[cast(x, dtype) for x in operands])), dtype)
        return broadcast(result, broadcast_shapes(*[x.shape for x in operands]))

    def plain(*operands: Any) -> Any:
        return expand(*operands)

    plain.__name__, expanded.__doc__ = name, f"{name}  →  its formula"
    function: Any = overridable(plain)
    op = function.op = declare(
        name,
        expand,
        dtypes,
        show=lambda show, _, *xs: f"{show.helper('declared')}({name!r}, {', '.join(xs)})",
        vjp=vjp,
        expand=expanded,
        samples=[(lambda *xs: function(*xs), *(sample or (SIGNED, *[POSITIVE] * len(vjp[1:]))))],
        **facts,
    )
    implements(function)(emit)
    return function


def _is_declared(name: str) -> bool:
    """A cell that runs again may replace such an op, but never one of ours."""
    return name in OPS and getattr(OPS[name].expand, "__module__", None) == __name__


def _find(name: str) -> Op:
    if not _is_declared(name):
        advice = "Run the code that declares it first."
        raise UnsupportedError(f"no primitive has been declared as {name!r:.60}", advice)
    return OPS[name]


@overridable
def declared(name: str, *operands: Any) -> Any:
    """How a module's text calls such an op."""
    return _find(name).evaluate(*operands)  # type: ignore[misc]


@implements(declared)
def _declared(name: str, *operands: Any) -> Value:
    return apply(_find(name), *operands)
