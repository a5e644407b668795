"""A formula: one expression or one equation, which can be written in five ways.

.python    w_adjoint = x.T @ np.sum(g, axis=0, keepdims=True)
.text      w_adjoint = x.T @ sum(g, axis=0)
.unicode, .latex, .mathml
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..ir.cached import cached
from ..ir.nodes import Var
from .expressions import ELLIPSIS, Expr
from .idioms import idiomatic
from .infix import Infix, Names
from .notations import LaTeX, MathML, Unicode
from .spelling import Globals
from .typeset import Typesetter


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """`left sign expr`. Each item of `left` is a variable, or a part of one."""

    expr: Expr
    names: Names
    left: tuple[Expr, ...] = ()
    sign: str = "="

    @property
    def targets(self) -> tuple[Var, ...]:
        return tuple(next(x.atom for x in place.walk() if x.op is None) for place in self.left)

    @property
    def reads(self) -> tuple[Var, ...]:
        return tuple(x for x in self.expr.reads() if isinstance(x, Var))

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
        left = f"{', '.join(map(infix, self.left))} {self.sign} " if self.left else ""
        return left + infix(expr or self._idiomatic)

    @cached
    def python(self) -> str:
        return self.written_by(Infix(self.names, Globals(())))

    @cached
    def text(self) -> str:
        return self.written_by(Infix(self.names, Globals(()), terse=True))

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


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 1, 0)] + ELLIPSIS
