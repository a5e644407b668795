"""A rule on numbers, as one would work it out on paper.

    h_adjoint * (1 - h * h)      →      0.5 * (1 - 0.8 * 0.8) = 0.18

Of an array it works out the entry of greatest size.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.interpreter import evaluate_atom, evaluate_binding
from compiler.ir.nodes import Atom, Binding, Block, Var, type_of
from compiler.ir.pytrees.trees import tree_leaves
from compiler.text.expressions import Expr, leaf
from compiler.text.formulas import Formula

NUMBERS = (int, float, np.ndarray, np.number, np.bool_)


def run(block: Block, values: Mapping[Any, Any]) -> dict[Any, Any] | None:
    """The value of each of its variables, unless something that goes in is not at hand."""
    env = {var: values.get(var) for var in (*block.params, *block.reads)}
    if any(x is None or isinstance(x, (list, tuple, dict)) for x in env.values()):
        return None
    with np.errstate(all="ignore"):
        for binding in block.bindings:
            env.update(zip(binding.results, evaluate_binding(binding, env)))
    return env


def worked_entry(block: Block, env: Mapping[Any, Any]) -> tuple[str, str]:
    """Which entry of the block's result is worked out, and the working."""
    (end,) = block.results
    outcome = np.asarray(evaluate_atom(end, env))
    if not outcome.size:
        return "", ""
    at = np.unravel_index(np.argmax(np.abs(outcome)), outcome.shape)  # a NaN is the greatest
    definitions: dict[Atom, Binding] = {var: b for b in block.bindings for var in b.results}

    def worked(atom: Atom) -> Expr:
        binding = definitions.get(atom)
        if binding is None or binding.op.kind != "elementwise":
            entry = np.broadcast_to(evaluate_atom(atom, env), outcome.shape)[at]
            return leaf(Var(type_of(atom), _operand(entry)))
        return Expr(binding.op, tuple(map(worked, binding.operands)), binding.attrs, type_of(atom))

    if end not in definitions or definitions[end].op.kind == "elementwise":
        working = Formula(worked(end), lambda var: var.name).text
    elif not (working := _terms(definitions[end], env, at)) and outcome.shape:
        return "", ""  # It only moves entries about, which the pictures show better.
    entry, result = (
        f"at {[int(i) for i in at]}:" if outcome.shape else "",
        short_number(outcome[at]),
    )
    return entry, result if working.strip("()") in ("", result) else f"{working} = {result}"


def _terms(binding: Binding, env: Mapping[Any, Any], at: tuple[Any, ...]) -> str:
    """The first terms of one entry of a sum or of a matrix product."""
    operands = [np.asarray(evaluate_atom(atom, env)) for atom in binding.operands]
    if binding.op is ops.sum:
        axes, kept = binding.attrs["axis"], binding.attrs["keepdims"]
        others = iter([i for k, i in enumerate(at) if not (kept and k in axes)])
        key = tuple(slice(None) if k in axes else next(others) for k in range(operands[0].ndim))
        factors = [operands[0][key].ravel()]
    elif binding.op is ops.matmul and max(x.ndim for x in operands) <= 2:
        x, y = operands
        factors = [x[at[0]] if x.ndim == 2 else x, y[:, at[-1]] if y.ndim == 2 else y]
    else:
        return ""
    count = len(factors[0])
    shown = count if count * len(factors) <= 6 else 2
    terms = [" * ".join(_operand(x[k]) for x in factors) for k in range(shown)]
    return " + ".join(terms + [f"… ({count} terms)"] * (shown < count))


def short_number(x: Any) -> str:
    x = np.asarray(x).item()
    return (
        f"{x + 0.0:.4g}".replace("e-0", "e-").replace("e+0", "e+") if type(x) is float else str(x)
    )


def _operand(x: Any) -> str:
    text = short_number(x)
    return f"({text})" if text.startswith("-") else text


def size_of(value: Any) -> float | None:
    """The root mean square of all the floats in a tree, which does not grow with their number."""
    arrays = (np.asarray(x) for x in tree_leaves(value) if isinstance(x, NUMBERS))
    floats = [x.ravel().astype(float) for x in arrays if x.dtype.kind == "f" and x.size]
    if not floats:
        return None
    entries = abs(np.concatenate(floats))
    most = float(entries.max())
    if not 0 < most < math.inf:
        return most
    return most * float(np.sqrt(np.mean((entries / most) ** 2)))  # squares alone would overflow
