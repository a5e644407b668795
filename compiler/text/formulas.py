"""A formula: one expression or one equation, which can be written in five ways.

.python    w_adjoint = x.T @ np.sum(g, axis=0, keepdims=True)
.text      w_adjoint = x.T @ sum(g, axis=0)
.unicode, .latex, .mathml
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import ops
from ..ir.cached import cached
from ..ir.nodes import Var
from ..ops.keys import TAKE, whole
from .expressions import ELLIPSIS, Expr, apply
from .idioms import idiomatic
from .infix import Infix, Names
from .notations import LaTeX, MathML, Unicode
from .spelling import Globals
from .typeset import Typesetter

SIGNS: dict[Any, str] = {ops.add: "+=", ops.subtract: "-="}


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """`left sign expr`. Each item of `left` is a variable, or a part of one."""

    expr: Expr
    names: Names
    left: tuple[Expr, ...] = ()
    sign: str = "="
    repeats: bool = False  # whether it may name a place twice, and then adds to it twice

    @property
    def targets(self) -> tuple[Var, ...]:
        return tuple(next(x.atom for x in place.walk() if x.op is None) for place in self.left)

    @property
    def reads(self) -> tuple[Var, ...]:
        return tuple(x for x in self.expr.reads() if isinstance(x, Var))

    @property
    def mentions(self) -> list[str]:
        """The names of its variables, and of the module's functions that it calls."""
        callees = (x.attrs["callee"] for x in self.expr.walk() if x.op is ops.call)
        return [*map(self.names, (*self.targets, *self.expr.reads())), *callees]

    @property
    def right(self) -> Formula:
        return Formula(self.expr, self.names)

    def renamed(self, names: Callable[[Any], str | None]) -> Formula:
        """With other texts, such as numbers, for the variables that `names` has one for."""
        return dataclasses.replace(self, names=lambda var: names(var) or self.names(var))

    @cached
    def _idiomatic(self) -> Expr:
        return idiomatic(self.expr)

    def written_by(self, infix: Infix, expr: Expr | None = None) -> str:
        left = ", ".join(infix(idiomatic(x)) for x in self.left)
        right = infix(expr or self._idiomatic)
        if not self.repeats:
            return f"{left} {self.sign} {right}" if left else right
        (x, *indices), entries = self.left[0].operands, self.left[0].attrs["key"]
        key, np = left[len(infix(x)) + 1 : -1], "" if infix.terse else "np."
        if entries != (*[TAKE] * len(indices), *map(whole, x.shape[len(indices) :])):
            key = f"{np}s_[{key}]"
        elif len(indices) > 1:
            key = f"({key})"
        return f"{np}{'add' if self.sign == '+=' else 'subtract'}.at({infix(x)}, {key}, {right})"

    @cached
    def python(self) -> str:
        return self.written_by(Infix(self.names, Globals(())))

    @cached
    def text(self) -> str:
        return self.written_by(Infix(self.names, Globals(()), terse=True))

    @cached
    def written_out(self) -> str:
        """The text, with every `keepdims`: for a line that a reader might run."""
        infix = Infix(self.names, Globals(()), terse=True)
        infix.spells_keepdims = True
        return self.written_by(infix)

    def cut(self, width: int) -> str:
        """The text, with an ellipsis for as many inner parts as it takes to fit."""
        text, infix = self.text, Infix(self.names, Globals(()), terse=True)
        for depth in (5, 4, 3, 2, 1):
            if len(text) > width:
                text = self.written_by(infix, self._idiomatic.pruned(depth))
        return shorten(text, width)

    def sides(self, notation: Unicode) -> tuple[str, str, str]:
        """The left side, the sign and the right side, typeset."""
        write = Typesetter(self.names, notation)
        if not self.left:
            return "", "", write(self._idiomatic)
        left = write.listed([write(x) for x in self.left])
        return left, notation.sign(self.sign.replace("-", "−")), write(self._idiomatic)

    @cached
    def unicode(self) -> str:
        return "".join(self.sides(Unicode()))

    @cached
    def latex(self) -> str:
        return "".join(self.sides(LaTeX()))

    @cached
    def mathml(self) -> str:
        return f"<math>{''.join(self.sides(MathML()))}</math>"

    def __repr__(self) -> str:
        return self.python

    def _repr_html_(self) -> str:
        return self.mathml


def written_part(target: Expr, write: Expr, names: Names) -> Formula:
    """`target[key] = v` or `target[key] += v`: what a write does once `target` holds its array."""
    base, items, *indices = write.operands
    left, old = (apply(ops.index, x, *indices, **write.attrs) for x in (target, base))
    sign = "+=" if write.op is ops.add_at else "="
    if sign == "=" and items.op in SIGNS and items.operands[0] == old and items.type == old.type:
        sign, items = SIGNS[items.op], items.operands[1]
    return Formula(items, names, (left,), sign, write.op is ops.add_at and _may_repeat(indices))


def _may_repeat(indices: Sequence[Expr]) -> bool:
    arrays = [i for i in indices if i.ndim]
    if len(arrays) == 1 and arrays[0].op is ops.constant:
        data = arrays[0].attrs["data"].array
        return data.min(initial=0) < 0 or len(set(data.flat)) < data.size
    is_counting = any(i.op is ops.iota for i in arrays) and len({i.shape for i in arrays}) == 1
    return bool(arrays) and not is_counting


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 1, 0)] + ELLIPSIS
