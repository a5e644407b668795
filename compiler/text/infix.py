"""An expression as Python, with brackets only where a reader needs them.

Each op's own `show` gives its text. This adds precedence, and the forms that have no op.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from .. import ops
from ..ir.effects import effect
from ..ir.nodes import Const, Var
from ..ir.op import Op
from ..ir.polynomials import Poly, is_tight, show_size
from ..ir.structured import call, if_
from ..ir.types import StaticType
from ..kernels.ops import COMPUTE
from ..ops.elementwise import SYMBOLS
from ..ops.externals import external
from ..ops.externals.spelling import as_python
from ..ops.reductions import show_axes
from .effects import as_written
from .expressions import COPY, ELLIPSIS, SIZE, Expr, size_leaf
from .idioms import FILLS
from .spelling import Globals, Operand, Speller, show_number

Names = Callable[[Any], str]  # of a variable or a symbol


class Binds(IntEnum):
    """Python's precedence, from the loosest."""

    CONDITIONAL = 0
    COMPARISON = 1
    OR = 2
    XOR = 3
    AND = 4
    SHIFT = 5
    SUM = 6
    PRODUCT = 7
    SIGN = 8
    POWER = 9
    ATOM = 10


_LEVELS = {
    Binds.COMPARISON: "< <= > >= == !=",
    Binds.OR: "|",
    Binds.XOR: "^",
    Binds.AND: "&",
    Binds.SHIFT: "<< >>",
    Binds.SUM: "+ -",
    Binds.PRODUCT: "* / // % @",
    Binds.POWER: "**",
}
BINDS = {symbol: level for level, symbols in _LEVELS.items() for symbol in symbols.split()}
Text = tuple[str, int]  # and how tightly it binds


def symbol_of(e: Expr) -> str:
    """Python's operator for it, if it has one."""
    symbol = "@" if e.op is ops.matmul else SYMBOLS.get(e.op, "")  # type: ignore[arg-type]
    return "" if symbol == "abs" else symbol


@functools.lru_cache(maxsize=1024)
def binding_of(name: str) -> int:
    """How tightly a name binds. It may be a number, or say what a temporary computes."""
    outside = name
    while (shorter := re.sub(r"\([^()]*\)|\[[^][]*\]|⟦[^⟦⟧]*⟧", "", outside)) != outside:
        outside = shorter
    if " " in outside or name.startswith("-"):
        return Binds.CONDITIONAL
    return Binds.POWER if "**" in outside else Binds.ATOM


def needs_brackets(e: Expr, position: int, binds: int) -> bool:
    """Whether an operand of a binary operator does, given how tightly it binds."""
    level, inner = BINDS[symbol_of(e)], e.operands[position]
    if level == Binds.POWER:
        return binds <= level if position == 0 else binds < Binds.SIGN
    if level < Binds.SUM:  # few readers know how these rank
        return binds < Binds.SUM and not (position == 0 and inner.op is e.op and level > 1)
    if binds == level == Binds.PRODUCT and position == 0:
        mixes = (e.op is ops.matmul) != (inner.op is ops.matmul)
        return mixes and e.op is not ops.divide
    return binds < level + position


class Infix:
    """With `terse`, it leaves out what a label can do without: `np.` and casts."""

    writes_calls_out = True  # `rng.random()`, and not the stored `external("draw", ...)`
    spells_keepdims = False  # even if it is terse

    def __init__(self, names: Names, globals_: Globals, terse: bool = False) -> None:
        self.names, self.terse = names, terse
        self.show = Speller(globals_, lambda size: show_size(size, self.name))
        self.show.counts_from_the_end = True

    def name(self, var: Any) -> str:
        return self.within(Binds.ATOM, (name := self.names(var), binding_of(name)))

    def refer(self, thing: Any, hint: str) -> str:
        """The name of an object from outside."""
        return self.show.globals.constant(thing, hint)

    def __call__(self, e: Expr) -> str:
        return self.text(e)[0]

    @staticmethod
    def within(level: int, text: Text) -> str:
        return text[0] if text[1] >= level else f"({text[0]})"

    def text(self, e: Expr) -> Text:
        if e.op is None:
            return self.leaf(e)
        if e.op is ops.astype and self.terse:
            return self.text(e.operands[0])
        return self.applied(e, [self.text(x) for x in e.operands])

    def leaf(self, e: Expr) -> Text:
        if isinstance(e.atom, Poly):
            return self.show.size(e.atom), Binds.ATOM if is_tight(e.atom) else Binds.SUM
        if isinstance(e.atom, Var):
            return (name := self.names(e.atom)), binding_of(name)
        assert isinstance(e.atom, Const)
        x = e.atom.value
        if self.terse and not isinstance(e.type, StaticType):
            text = f"{x:.6g}" if e.type.is_float else show_number(x)
        else:
            text = self.show(x.item() if isinstance(x, np.bool_) and not e.shape else x)
        return text, Binds.SIGN if text.startswith("-") else Binds.ATOM

    def applied(self, e: Expr, operands: list[Text]) -> Text:
        """The op of `e` on operands that are already text."""
        symbol = symbol_of(e)
        if symbol and len(operands) == 2:
            a, b = (
                f"({text})" if needs_brackets(e, k, binds) else text
                for k, (text, binds) in enumerate(operands)
            )
            is_compact = symbol == "**" and re.fullmatch(r"[\w.-]+", a + b)
            return (f"{a}**{b}" if is_compact else f"{a} {symbol} {b}"), BINDS[symbol]
        if symbol == "~" and not e.shape and e.type.dtype == bool:  # Python's `~True` is -2
            return f"{'np.' * (not self.terse)}logical_not({operands[0][0]})", Binds.ATOM
        if symbol:
            return symbol + self.within(Binds.POWER, operands[0]), Binds.SIGN
        if e.op is if_:
            test, then, otherwise = (self.within(Binds.COMPARISON, x) for x in operands)
            return f"{then} if {test} else {otherwise}", Binds.CONDITIONAL
        if e.op == SIZE:
            return self.size(e, operands)
        texts = [text for text, _ in operands]
        if e.op == ",":
            return ", ".join(texts), Binds.CONDITIONAL
        text = self.called(e, texts)
        if operands and operands[0][1] < Binds.ATOM and text.startswith(texts[0]):  # `x.T`, `x[i]`
            text = self.called(e, [f"({texts[0]})", *texts[1:]])
        if self.terse:
            axes = e.attrs.get("axis") if e.attrs.get("keepdims") else ()
            are_first = axes == tuple(range(len(axes or ())))  # then it changes no broadcast
            kept = "" if are_first else ", keepdims"
            text = text.removeprefix("np.")
            text = text if self.spells_keepdims else re.sub(r", keepdims=True(?=\)$)", kept, text)
        return text, Binds.ATOM if operands else binding_of(text)

    def size(self, e: Expr, operands: list[Text]) -> Text:
        if not operands or (self.terse and isinstance(e.attrs["count"], int)):
            return self.leaf(size_leaf(e.attrs["count"]))
        x, axes = self.within(Binds.ATOM, operands[0]), e.attrs["axes"]
        if len(axes) == e.operands[0].ndim and isinstance(e.attrs["count"], int):
            return f"{x}.size", Binds.ATOM
        sizes = [f"{x}.shape[{k}]" for k in axes]
        return " * ".join(sizes), Binds.PRODUCT if len(sizes) > 1 else Binds.ATOM

    def called(self, e: Expr, texts: list[str]) -> str:
        op, attrs, show = e.op, e.attrs, self.show
        if op == COPY:
            return f"{texts[0]}.copy()" if e.ndim else f"np.array({texts[0]})"
        if getattr(op, "name", None) == "unpack":  # its types say nothing to a reader
            return f"unpack({texts[0]})"
        if op == ELLIPSIS:
            return ELLIPSIS
        if op is COMPUTE:
            loops = zip(attrs["indices"], attrs["shape"])
            over = "".join(f" for {self.name(i)} in range({show.size(n)})" for i, n in loops)
            combine = attrs["combine"]
            return f"{combine}({texts[0]}{over})" if combine else f"[{texts[0]}{over}]"
        if op in ("np.mean", "np.any"):
            return f"{op}({texts[0]}{show_axes(e.operands[0].type, **attrs)})"
        if op == "np.flatnonzero":
            return f"{op}({texts[0]})"
        if op in FILLS:
            shape, dtype = attrs["shape"], e.type.dtype
            shows_dtype = dtype != np.float64 and not self.terse
            rest = texts if op == "np.full" else [show(dtype)] * shows_dtype
            return f"{op}({', '.join([show(shape[0] if len(shape) == 1 else shape), *rest])})"
        if op is ops.constant and self.terse and attrs["data"].array.size:
            numbers = [f"{x:.3g}" for x in attrs["data"].array.flat[:5]]
            return f"[{', '.join(numbers if len(numbers) < 5 else [*numbers[:2], ELLIPSIS])}]"
        if op == "np.stack":
            axis = f", axis={attrs['axis']}" if attrs["axis"] else ""
            return f"np.{'stack' if e.ndim > 1 else 'array'}([{', '.join(texts)}]{axis})"
        if op is ops.reshape and e.operands[0].ndim and e.ndim:
            return f"{texts[0]}.reshape({', '.join(map(show, attrs['shape']))})"
        if op is ops.astype and not e.shape and not e.type.weak:
            return f"{show(e.type.dtype)}({texts[0]})"
        if op is ops.index and not e.operands[0].shape:  # it may be one of Python's numbers
            texts = [f"np.asarray({texts[0]})", *texts[1:]]
        if op is ops.transpose and attrs["axes"] == last_two_swapped(e.ndim) and e.ndim > 2:
            return f"{texts[0]}.mT"
        if op is effect:
            return as_written(attrs["statement"], texts)
        if op is external and self.writes_calls_out:
            return as_python(show, self.refer, texts, attrs["callee"], attrs["arguments"])
        if isinstance(op, Op) and op.show:
            operands = [Operand(text, x.constant is not None) for text, x in zip(texts, e.operands)]
            return op.show(show, [x.type for x in e.operands], *operands, **attrs)
        if op is call:
            return f"{attrs['callee']}({', '.join(texts)})"
        keywords = [f"{name}={show(item)}" for name, item in attrs.items()]
        function = f"np.{op.name}" if isinstance(op, Op) else op
        return f"{function}({', '.join([*texts, *keywords])})"


def last_two_swapped(ndim: int) -> tuple[int, ...]:
    return (*range(ndim - 2), ndim - 1, ndim - 2)
