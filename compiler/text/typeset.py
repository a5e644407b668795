"""An expression as mathematics, in any of the notations.

    w1_adjoint = x.T @ (h_adjoint * (1 - h**2))            w̄₁ = xᵀ (h̄ ⊙ (1 − h²))

A bar marks an adjoint and a dot a tangent. What has no usual symbol is written as in Python.
"""

from __future__ import annotations

import re
import unicodedata

from .. import ops
from ..ir.nodes import Var
from ..ir.polynomials import Poly, is_tight, show_size
from ..kernels.ops import COMPUTE, LOAD
from ..ops.keys import TAKE, whole
from .expressions import COPY, Expr, leaf
from .idioms import FILLS
from .infix import BINDS, Binds, Infix, Names, Text, binding_of, last_two_swapped, symbol_of
from .notations import SPACE, Unicode
from .spelling import Globals

_SIGNS = {"-": "−", "<=": "≤", ">=": "≥", "==": "=", "!=": "≠", "&": "∧", "|": "∨", "%": "mod"}
_GREEK = {
    unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"): letter
    for letter in "αβγδεζηθκλμνξπρστφχψω"
}
_MARKS = {"adjoint": "bar", "tangent": "dot"}
_NUMBER = re.compile(r"(-?)(inf|nan|[\d.]+)(?:e\+?(-?)0*(\d+))?")


class Typesetter:
    def __init__(self, names: Names, notation: Unicode) -> None:
        self.names, self.n = names, notation
        self.python = Infix(names, Globals(()), terse=True)

    def __call__(self, e: Expr) -> str:
        return self.piece(e)[0]

    def within(self, level: int, e: Expr) -> str:
        piece, binds = self.piece(e)
        return piece if binds >= level else self.n.brackets(piece)

    def listed(self, pieces: list[str]) -> str:
        return self.n.row(*[x for piece in pieces for x in (self.n.sign(","), piece)][1:])

    def name(self, text: str) -> Text:
        n = self.n
        if found := _NUMBER.fullmatch(text):
            return self.number(*found.groups())
        if found := re.fullmatch("⟦(.*)⟧_(adjoint|tangent)", text):  # of a value with no name
            return n.accent(n.code(found[1]), _MARKS[found[2]]), Binds.ATOM
        if found := re.fullmatch(r"(\w+_(?:adjoint|tangent))([\[.]\S+)", text):  # of an item
            return n.row(self.name(found[1])[0], n.code(found[2])), Binds.ATOM
        if not text.isidentifier():
            return n.code(text), binding_of(text)
        stem, *words = text.split("_") if not text.startswith("_") else [text]
        marks = [_MARKS[word] for word in words if word in _MARKS]
        words = [word for word in words if word and word not in _MARKS]
        if numbered := re.fullmatch(r"(\D+)(\d+)", stem):
            stem, words = numbered[1], [numbered[2], *words]
        if len(stem) > 1 and stem not in _GREEK and words and not all(map(str.isdigit, words)):
            stem, words = re.sub("_adjoint|_tangent", "", text), []  # `batch_size` is one word
        piece = n.word(_GREEK.get(stem, stem))
        for mark in marks:
            piece = n.accent(piece, mark)
        index = [n.number(word) if word.isdigit() else n.word(word) for word in words]
        return (n.lowered(piece, self.listed(index)) if index else piece), Binds.ATOM

    def number(self, minus: str, digits: str, is_small: str, exponent: str | None) -> Text:
        n, binds = self.n, Binds.ATOM
        piece = n.number("∞" if digits == "inf" else digits)
        if exponent:
            scale = n.raised(n.number("10"), n.number("−" * bool(is_small) + exponent))
            piece = scale if digits == "1" else n.row(piece, n.sign("×"), scale)
            binds = Binds.POWER if digits == "1" else Binds.PRODUCT
        return (n.row(n.sign("−", False), piece), Binds.SUM) if minus else (piece, binds)

    def piece(self, e: Expr) -> Text:
        n, symbol = self.n, symbol_of(e)
        match e.definition:
            case (None,) if isinstance(e.atom, Poly) and not is_tight(e.atom):
                return n.code(show_size(e.atom, self.python.name)), Binds.SUM
            case (None,):
                return self.name(self.names(e.atom) if isinstance(e.atom, Var) else self.python(e))
            case ("size", *_) if isinstance(e.attrs["count"], int):
                return self.name(str(e.attrs["count"]))
            case (",", *items):
                return self.listed(list(map(self, items))), Binds.CONDITIONAL
            case (ops.astype, x) if x.type.dtype == bool and x.op is not None:
                return n.brackets(self(x), "[]"), Binds.ATOM  # Iverson's bracket
            case (op, x) if op in (ops.astype, COPY, *FILLS):
                return self.piece(x)
            case (ops.negative, x):
                return n.row(n.sign("−", False), self.within(Binds.PRODUCT, x)), Binds.SUM
            case (ops.multiply | ops.matmul, x, y):
                return self.product(e, x, y)
            case (ops.divide, x, y):
                return self.quotient(x, y)
            case (ops.power, x, y):
                return n.raised(self.within(Binds.ATOM, x), self(y)), Binds.POWER
            case (_, x, y) if symbol:
                level = BINDS[symbol]
                sides = (Binds.SUM,) * 2 if level < Binds.SUM else (level, level + 1)
                sign = n.sign(_SIGNS.get(symbol, symbol))
                return n.row(self.within(sides[0], x), sign, self.within(sides[1], y)), level
            case (ops.transpose, x) if e.attrs["axes"] == last_two_swapped(e.ndim):
                return self.transposed(x), Binds.POWER
            case ("np.outer", x, y):
                left = self.within(Binds.POWER, x)
                return n.row(left, n.sign(SPACE), self.transposed(y)), Binds.PRODUCT
            case (ops.sqrt, x):
                return n.root(self(x)), Binds.POWER
            case (ops.absolute, x):
                return n.brackets(self(x), "||"), Binds.ATOM
            case (ops.sum | ops.max | ops.min | ops.prod | "np.mean", x):
                axes = e.attrs["axis"]
                which = n.code(f"axis {', '.join(map(str, axes))}") if len(axes) < x.ndim else ""
                return self.reduction(getattr(e.op, "name", "mean"), which, x)
            case (op, x) if op is COMPUTE and e.attrs["combine"]:
                indices = self.listed([self(leaf(i)) for i in e.attrs["indices"]])
                return self.reduction(e.attrs["combine"], indices, x)
            case (op, x, *indices) if indices and (op is LOAD or _takes_leading_axes(e)):
                position = self.listed([self(i) for i in indices])
                return n.lowered(self.within(Binds.ATOM, x), position), Binds.ATOM
        return self.as_python(e)

    def transposed(self, x: Expr) -> str:
        return self.n.raised(self.within(Binds.ATOM, x), self.n.sign("⊤", False))

    def product(self, e: Expr, x: Expr, y: Expr) -> Text:
        n = self.n
        minus = x.op is ops.negative
        x = x.operands[0] if minus else x
        (left, left_binds), (right, right_binds) = self.piece(x), self.piece(y)
        is_entrywise = e.op is ops.multiply and x.ndim and y.ndim

        def mixes(inner: Expr) -> bool:
            other = ops.multiply if e.op is ops.matmul else ops.matmul
            is_matrix = inner.op is other and all(z.ndim for z in inner.operands)
            return is_matrix and bool(x.ndim and y.ndim)

        is_negative = x.constant is not None and x.constant < 0
        if (left_binds < Binds.PRODUCT and not is_negative) or mixes(x) or _is_open(x, n):
            left = n.brackets(left)
        if right_binds < Binds.PRODUCT or mixes(y):
            right = n.brackets(right)
        is_plain = e.op is ops.matmul or (x.constant is not None and _starts_with_a_name(y))
        sign = n.sign("⊙" if is_entrywise else SPACE if is_plain else "·")
        piece = n.row(*[n.sign("−", False)] * minus, left, sign, right)
        return piece, Binds.SUM if minus or is_negative else Binds.PRODUCT

    def quotient(self, x: Expr, y: Expr) -> Text:
        n = self.n
        if x.op is ops.negative:
            return n.row(n.sign("−", False), self.quotient(x.operands[0], y)[0]), Binds.SUM
        if n.stacks:
            return n.fraction(self(x), self(y)), Binds.POWER
        above = n.brackets(self(x)) if _is_open(x, n) else self.within(Binds.PRODUCT, x)
        return n.fraction(above, self.within(Binds.POWER, y)), Binds.PRODUCT

    def reduction(self, name: str, which: str, x: Expr) -> Text:
        n = self.n
        head = n.sign("∑", False) if name == "sum" else n.word(name, upright=True)
        head = n.lowered(head, which) if which else head
        if name == "sum" and x.op is None:
            return n.row(head, n.sign(SPACE), self.within(Binds.ATOM, x)), Binds.PRODUCT
        return n.row(head, n.brackets(self(x))), Binds.ATOM

    def as_python(self, e: Expr) -> Text:
        """Python's text for the op, round the typeset operands."""
        n, pieces = self.n, [self.piece(x) for x in e.operands]
        holes: list[Text] = [(f"\0{k}\0", binds) for k, (_, binds) in enumerate(pieces)]
        template, binds = self.python.applied(e, holes)
        parts = template.split("\0")
        function = re.fullmatch(r"([\w.]+)\(", parts[0]) if parts[-1].endswith(")") else None
        if function:
            parts[0], parts[-1] = "", parts[-1][:-1]
        row = [
            pieces[int(part)][0] if k % 2 else n.sign(",") if part == ", " else n.code(part)
            for k, part in enumerate(parts)
            if part
        ]
        if function:
            return n.row(n.word(function[1], upright=True), n.brackets(n.row(*row))), binds
        return n.row(*row), binds


def _is_open(x: Expr, notation: Unicode) -> bool:
    """Whether a factor that follows it would seem to be part of it, as after `∑ y`."""
    if x.op is ops.multiply:
        return _is_open(x.operands[1], notation)
    is_bare_sum = x.op is ops.sum and x.operands[0].op is None
    return is_bare_sum or (x.op is ops.divide and not notation.stacks)


def _starts_with_a_name(x: Expr) -> bool:
    if symbol_of(x) in ("*", "**", "@"):
        return _starts_with_a_name(x.operands[0])
    return x.constant is None and x.op is not ops.divide


def _takes_leading_axes(e: Expr) -> bool:
    """Whether it is `x[i, j]`, with no slice."""
    if e.op is not ops.index:
        return False
    count = len(e.operands) - 1
    return e.attrs["key"] == (*[TAKE] * count, *map(whole, e.operands[0].shape[count:]))
