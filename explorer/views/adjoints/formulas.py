"""A rule as a single formula in the user's names, and the same formula with numbers in it.

    lambda g, z, x: g * (1 - z * z)      →      h_adjoint * (1 - h * h)
                                                0.5 * (1 - 0.8 * 0.8) = 0.18

The derived module holds this too, but spread over bindings, and on copies from a tape that have
other names. So the rule is staged once more, on the forward variables themselves. Python's own
parser joins the printed lines, which puts brackets just where they are needed.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.builder import Builder
from compiler.ir.interpreter import evaluate_atom, evaluate_binding
from compiler.ir.module import Module
from compiler.ir.names import variables
from compiler.ir.nodes import Atom, Binding, Block, Var
from compiler.ir.op import value
from compiler.ir.record import recording
from compiler.ir.trees import split
from compiler.rewrite.dead_code import remove_dead
from compiler.text.printer import show_binding

from ...graph.labels import show_atom

LONGEST = 30  # bindings in one formula


@dataclass(frozen=True)
class Formula:
    block: Block  # its parameters stand for the derivatives that go in
    tree: ast.expr | None  # None if it has loops, or is too long to read

    def __str__(self) -> str:
        return ast.unparse(self.tree) if self.tree else ""

    @property
    def reads(self) -> list[Var]:
        """The variables that the formula names."""
        names = {n.id for n in ast.walk(self.tree) if isinstance(n, ast.Name)} if self.tree else ()
        known = (*self.block.params, *self.block.reads)
        return [var for var in known if isinstance(var, Var) and var.name in names]

    def run(self, values: Mapping[Any, Any]) -> dict[Any, Any] | None:
        """The value of each of its variables, unless a derivative that goes in is not at hand."""
        if any(x is None or split(x) for x in map(values.get, self.block.params)):
            return None
        env = {leaf: values[leaf] for leaf in (*self.block.params, *self.block.reads)}
        with np.errstate(all="ignore"):
            for binding in self.block.bindings:
                env.update(zip(binding.results, evaluate_binding(binding, env)))
        return env

    def with_numbers(self, env: Mapping[Any, Any], outcome: Any) -> tuple[str, str]:
        """Which entry is worked out, and the working. Of an array it is the greatest in size."""
        if outcome is None or split(outcome) or not np.size(outcome):
            return "", ""
        shape = np.shape(outcome)
        at = np.unravel_index(np.argmax(np.abs(outcome)), shape)  # a NaN counts as the greatest
        definitions: dict[Atom, Binding] = {
            binding.result: binding for binding in self.block.bindings
        }

        def worked(atom: Atom) -> ast.expr:
            binding = definitions.get(atom)
            if binding is None or binding.op.kind != "elementwise":
                return _literal(np.broadcast_to(evaluate_atom(atom, env), shape)[at])
            operands = (x for x in binding.operands if isinstance(x, Var))
            return expression(binding, {str(x.name): worked(x) for x in operands})

        (end,), result = self.block.results, number(np.asarray(outcome)[at])
        if end not in definitions or definitions[end].op.kind == "elementwise":
            working = ast.unparse(worked(end))
        elif not (working := _terms(definitions[end], env, at)) and shape:
            return "", ""  # It only moves entries about, which the pictures show better.
        entry = f"At {[int(i) for i in at]}:" if shape else ""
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
    terms = [" * ".join(ast.unparse(_literal(x[k])) for x in factors) for k in range(shown)]
    return " + ".join(terms + [f"… ({count} terms)"] * (shown < count))


def number(x: Any) -> str:
    x = np.asarray(x).item()
    return (
        f"{x + 0.0:.4g}".replace("e-0", "e-").replace("e+0", "e+") if type(x) is float else str(x)
    )


def _literal(x: Any) -> ast.expr:
    """A name is written back as it is, where a constant would get all of its digits."""
    text = number(x)
    return ast.Name(f"({text})" if text.startswith("-") else text)


def _replace_names(tree: ast.expr, parts: Mapping[str, ast.expr]) -> ast.expr:
    class Replacer(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

        def visit_Call(self, node: ast.Call) -> ast.AST:
            match node:  # `np.float64(0.5)` is only clutter here
                case ast.Call(ast.Attribute(ast.Name("np"), "float32" | "float64"), [only]):
                    return self.visit(only)
            return self.generic_visit(node)

    return Replacer().visit(tree)


def expression(source: Binding | Atom, parts: Mapping[str, ast.expr]) -> ast.expr:
    """An operand, or the right side of a binding, with `parts` in place of some names."""
    text = (
        show_binding(source).partition(" = ")[2]
        if isinstance(source, Binding)
        else show_atom(source)
    )
    return _replace_names(ast.parse(text, mode="eval").body, parts)


def stage(module: Module, params: Sequence[Var], rule: Callable[..., Any]) -> Formula:
    """What `rule` computes from these derivatives and from whatever forward variables it reads."""
    with recording(None), Builder(module.functions) as builder:
        outcome = rule(*map(value, params))
    result = value(0.0 if outcome is None else outcome).atom
    block = remove_dead(Block(tuple(params), tuple(builder.bindings), (result,)), lambda _: False)
    for count, var in enumerate(list(variables(block))[len(params) :]):
        var.name = f"_{count}"
    if len(block.bindings) > LONGEST or any(
        b.blocks or len(b.results) != 1 for b in block.bindings
    ):
        return Formula(block, None)
    parts: dict[str, ast.expr] = {}
    for binding in block.bindings:
        parts[str(binding.result.name)] = tree = expression(binding, parts)
        if sum(1 for _ in ast.walk(tree)) > 20 * LONGEST:  # each reuse is a copy
            return Formula(block, None)
    return Formula(block, expression(result, parts))
