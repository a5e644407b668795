"""`np.einsum`, as one matmul for each pair of operands.

    "bqd,bkd->bqk"     b is in both and stays, d is in both and goes, q and k are in one:
                       a[b, q, d] @ b[b, d, k]

An operand is a `Term`: an array with a label for each of its axes.
"""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from compiler.errors import ShapeError
from compiler.ir import sizes
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.polynomials import Size
from compiler.ir.value import Value, implements
from compiler.ops.casts import cast
from compiler.ops.checks import conform, require

from ..arguments import asarray, promoted

Labels = Sequence[Hashable]
TYPICAL_SIZE = 100  # what a symbolic size counts for, when the order of products is chosen


class Term(NamedTuple):
    array: Value
    labels: Labels


def contract(terms: Sequence[Term], output: Labels) -> Value:
    """The product of the terms, summed over every label that `output` lacks."""
    terms, extent = _agree(terms)

    def needed(*others: Term) -> set[Hashable]:
        return {*output, *[label for term in others for label in term.labels]}

    def cost(pair: tuple[int, int]) -> int:
        labels = {label for i in pair for label in terms[i].labels}
        return math.prod(n if isinstance(n := extent[x], int) else TYPICAL_SIZE for x in labels)

    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=cost)
        b, a = terms.pop(j), terms.pop(i)
        a, b = _summed(a, needed(b, *terms)), _summed(b, needed(a, *terms))
        terms.insert(i, _multiplied(a, b, needed(*terms), extent))
    return _arranged(_summed(terms[0], needed()), *[[label] for label in output])


def _agree(terms: Sequence[Term]) -> tuple[list[Term], dict[Hashable, Size]]:
    """Gives each label one size, and each term each label at most once."""
    extent: dict[Hashable, Size] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape):
            first = extent[label] = size if extent.get(label, 1) == 1 else extent[label]
            if size not in (1, first):
                name = label if isinstance(label, str) else "..."
                problem = f"the axes labelled `{name}` have sizes {{}} and {{}}\nThey must agree."
                require(value(first) == size, problem, first, size, error="shape")
    agreed = []
    for x, labels in terms:
        x = conform(x, tuple(1 if n == 1 else extent[label] for label, n in zip(labels, x.shape)))
        labels = list(labels)
        while twice := [label for label in labels if labels.count(label) > 1]:
            i = labels.index(twice[0])
            j = labels.index(twice[0], i + 1)
            x = np.diagonal(conform(x, (*x.shape[:j], x.shape[i], *x.shape[j + 1 :])), 0, i, j)
            labels = [label for k, label in enumerate(labels) if k not in (i, j)] + twice[:1]
        kept = [(label, n) for label, n in zip(labels, x.shape) if n == extent[label]]
        agreed.append(Term(np.reshape(x, [n for _, n in kept]), [label for label, _ in kept]))
    return agreed, extent


def _summed(term: Term, keep: set[Hashable]) -> Term:
    axes = tuple(i for i, label in enumerate(term.labels) if label not in keep)
    total = cast(np.sum(term.array, axes), term.array.dtype) if axes else term.array
    return Term(total, [label for label in term.labels if label in keep])


def _arranged(term: Term, *groups: Labels) -> Value:
    """The array with one axis for each group of labels. Labels that it lacks count as size 1."""
    axes = [[term.labels.index(x) for x in group if x in term.labels] for group in groups]
    shape = [sizes.product(term.array.shape[axis] for axis in group) for group in axes]
    return np.reshape(np.transpose(term.array, [axis for group in axes for axis in group]), shape)


def _multiplied(a: Term, b: Term, keep: set[Hashable], extent: dict[Hashable, Size]) -> Term:
    batch = [x for x in a.labels if x in b.labels and x in keep]
    inner = [x for x in a.labels if x in b.labels and x not in keep]
    rows = [x for x in a.labels if x not in b.labels]
    columns = [x for x in b.labels if x not in a.labels]
    labels = batch + rows + columns
    if not inner or not (rows or columns):  # elementwise, or one dot product for each item
        each = [[label] for label in labels + inner]
        return _summed(Term(_arranged(a, *each) * _arranged(b, *each), labels + inner), keep)
    stacked = [[label] for label in batch]
    left = _arranged(a, *stacked, *[rows] * bool(rows or batch), inner)
    right = _arranged(b, *stacked, inner, *[columns] * bool(columns or batch))
    return Term(np.reshape(left @ right, [extent[label] for label in labels]), labels)


def _numbered(labels: Sequence[Any]) -> list:
    return [x if x is ... else f"{operator.index(x):02}" for x in labels]


def _read_subscripts(operands: Sequence[Any]) -> tuple[list[Any], list[list], list | None]:
    """The arrays, their labels and the output's, from either of NumPy's two notations."""
    if not isinstance(operands[0], str):  # einsum(a, [0, 1], b, [1], [0])
        inputs = [_numbered(labels) for labels in operands[1::2]]
        return list(operands[:-1:2]), inputs, _numbered(operands[-1]) if len(operands) % 2 else None
    left, arrow, right = operands[0].replace(" ", "").partition("->")
    parts = [*left.split(","), right]
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", part) for part in parts):
        raise ShapeError(f"cannot read the subscripts {operands[0]!r}")
    lists = [[... if c == "." else c for c in part.replace("...", ".")] for part in parts]
    return list(operands[1:]), lists[:-1], lists[-1] if arrow else None


def _expanded(labels: list, count: int) -> list:
    """The labels with `...` spelled out as `count` numbers, which align from the right."""
    return [x for label in labels for x in (range(-count, 0) if label is ... else [label])]


@implements(np.einsum)
def einsum(*operands: Any, dtype: Any = None, optimize: Any = False) -> Value:
    given, inputs, output = _read_subscripts(operands)  # the order is optimized in any case
    if len(given) != len(inputs):
        raise ShapeError(f"the subscripts name {len(inputs)} operands, and there are {len(given)}")
    terms = []
    for x, labels in zip(promoted(*[asarray(x, dtype) for x in given]), inputs):
        terms.append(Term(x, _expanded(labels, x.ndim - len(labels) + 1)))
        if len(terms[-1].labels) != x.ndim:
            text = "".join("..." if label is ... else label for label in labels)
            raise ShapeError(f"the subscripts `{text}` do not fit {x.type}")
    used = [label for term in terms for label in term.labels]
    hidden = len({label for label in used if isinstance(label, int)})
    if output is None:
        output = [..., *sorted(x for x in used if isinstance(x, str) and used.count(x) == 1)]
    if hidden and ... not in output:
        raise ShapeError("the operands have axes for `...`, but the output has no `...`")
    output = _expanded(output, hidden)
    if len(set(output)) < len(output) or not set(output) <= set(used):
        raise ShapeError("each label of the output must be an operand's, and stand there once")
    out = contract(terms, output)
    # A sum of no terms is 0, even if a factor that was taken out of it is NaN.
    factored = {x for x in used if x not in output and used.count(x) < len(terms)}
    for label in sorted(factored, key=str) if out.type.is_float else ():
        extents = (n for term in terms for x, n in zip(term.labels, term.array.shape) if x == label)
        if not sizes.at_most(1, count := sizes.product(extents)):
            out = np.where(value(count) > 0, out, 0)
    return out
