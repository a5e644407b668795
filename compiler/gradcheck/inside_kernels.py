"""The one scalar operation inside a kernel that made a NaN or an infinity.

    y[i] = sum(np.log(x[i, k]) for k in range(2))          log(-1) = nan, where i = 1 and k = 0

A kernel is evaluated for all its indices at once. Here one bad element is computed again alone, and
followed back to where it was still finite.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..ir.interpreter import evaluate_atom, evaluate_binding
from ..ir.nodes import Atom, Binding, Block, Var
from ..ir.structured import if_
from ..kernels.evaluate import run_compute
from ..kernels.ops import COMPUTE


@dataclass(frozen=True)
class Culprit:
    binding: Binding
    operands: list[Any]
    result: Any
    indices: dict[Var, int]


def find_culprit(kernel: Binding, result: Var, env: dict) -> Culprit | None:
    """None if what is not finite was loaded so, or if it is the kernel's own sum that overflows."""
    position, (body,) = kernel.results.index(result), kernel.blocks
    unreduced = {**kernel.attrs, "combine": (None,) * len(kernel.results)}
    terms = run_compute(replace(kernel, attrs=unreduced), env)[position]
    bad = np.isnan(terms) if np.isnan(terms).any() else np.isinf(terms)
    if not bad.any():
        return None
    indices = dict(zip(body.params, map(int, np.unravel_index(np.argmax(bad), bad.shape))))
    inner, made = {x: env[x] for x in kernel.reads} | indices, dict[Atom, Binding]()
    _run(body, inner, made)
    found = _follow(body.results[position], inner, made)
    return found and replace(found, indices=indices | found.indices)


def _side(branch: Binding, env: dict) -> Block:
    return branch.blocks[0 if evaluate_atom(branch.operands[0], env) else 1]


def _run(block: Block, env: dict, made: dict[Atom, Binding]) -> None:
    for binding in block.bindings:
        if binding.op is if_:
            _run(side := _side(binding, env), env, made)
            env.update(zip(binding.results, [evaluate_atom(x, env) for x in side.results]))
        else:
            env.update(zip(binding.results, evaluate_binding(binding, env)))
        made.update(dict.fromkeys(binding.results, binding))


def _follow(atom: Any, env: dict, made: dict[Atom, Binding]) -> Culprit | None:
    while binding := made.get(atom):
        if binding.op is COMPUTE:
            return find_culprit(binding, atom, env)
        if binding.op is if_:
            atom = _side(binding, env).results[binding.results.index(atom)]
            continue
        if binding.op.kind != "elementwise":
            break
        operands = {x: evaluate_atom(x, env) for x in binding.operands}
        bad = [x for x, number in operands.items() if not np.isfinite(number)]
        if not bad:
            numbers = [operands[x] for x in binding.operands]
            return Culprit(_with_own_forward(binding), numbers, env[atom], {})
        atom = max(bad, key=lambda x: np.isnan(operands[x]))
    return None


def _with_own_forward(binding: Binding) -> Binding:
    """All of a derived kernel is the adjoint of the whole forward one. Its place says more."""
    origin = binding.origin
    blocks = origin.adjoint_of.blocks if origin.adjoint_of else ()
    same = [b for block in blocks for b in block.walk() if b.origin.stack == origin.stack]
    return replace(binding, origin=replace(origin, adjoint_of=same[-1])) if same else binding
