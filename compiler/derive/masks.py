"""Which of the compiled gradient's masks a derivation can do without.

    w_adjoint = np.where(used, x, 0).T @ z_adjoint      →      w_adjoint = x.T @ z_adjoint

The compiler must allow for a NaN in any argument. A derivation takes an argument to be finite,
unless its example is not, or the program itself asks whether it is.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..ir.module import Module
from ..ir.nodes import Binding, Const, Var
from ..ir.pytrees.trees import tree_leaves
from ..ir.record import Stage
from .identities.finiteness import FINITE, Fact, Finiteness
from .sweep_record import SweepRecord

_QUESTIONS = (ops.isnan, ops.isinf, ops.isfinite)


def needless_mask() -> None:
    """where(used, g * d, 0)  →  g * d, where g is 0 already and d is finite"""


def nothing_overflows() -> None:
    """where(isinf(y) & (g == 0), 0, g * d)  →  g * d"""


def direction_of_a_norm() -> None:
    """sqrt(r / r) * x / r  →  x / r, since that factor matters only to second derivatives"""


def _is_finite(x: Any) -> bool:
    is_float = isinstance(x, (float, np.floating)) or getattr(x, "dtype", np.dtype(int)).kind == "f"
    return not (is_float and hasattr(x, "__float__")) or bool(np.isfinite(x).all())


def not_finite_among(examples: Sequence[Any]) -> frozenset[int]:
    """The positions of those that hold a NaN or an infinity."""
    leaves = map(tree_leaves, examples)
    return frozenset(k for k, own in enumerate(leaves) if not all(map(_is_finite, own)))


def not_finite_parameters(module: Module, not_finite: Collection[int]) -> set[int]:
    """The positions of the entry's parameters that may hold a NaN or an infinity."""
    bindings = [binding for f in module.functions.values() for binding in f.body.walk()]
    maxima = {var for binding in bindings if binding.op is ops.max for var in binding.results}

    def asks(binding: Binding) -> bool:
        if "nan" not in (binding.origin.composite or "nan"):  # a library's own precaution
            return False
        if binding.op in _QUESTIONS:  # a softmax asks it of its maximum, for a row of -inf
            return binding.operands[0] not in maxima
        is_comparison = binding.op in (ops.equal, ops.not_equal)
        return is_comparison and binding.operands[0] is binding.operands[1]

    if any(map(asks, bindings)):
        return set(range(len(module.main.params)))
    return set(not_finite)


def _has_an_infinity(module: Module) -> bool:
    bindings = [binding for f in module.functions.values() for binding in f.body.walk()]
    numbers = [x.value for b in bindings for x in b.operands if isinstance(x, Const)]
    arrays = [b.attrs["data"].array for b in bindings if b.op is ops.constant]
    return not all(map(_is_finite, (*numbers, *arrays)))


class Masks:
    def __init__(
        self, stage: Stage, not_finite: Collection[int], record: SweepRecord, originals: Mapping
    ) -> None:
        params: list[Var] = [stage.after.main.params[k] for k in not_finite]
        self.record, self.finiteness = record, Finiteness(stage.after, originals, params)
        self.expects_infinities = bool(not_finite) or _has_an_infinity(stage.before)

    def needless(self, binding: Binding) -> Callable[[], None] | None:
        """If the binding applies a mask that can go, the reason."""
        if (step := self.record.masks.get(binding.id)) is None:
            return None
        if step.rule_name == "infinite" and not self.expects_infinities:
            return nothing_overflows
        guarded = binding.operands[1 if step.keeps else 2]
        return needless_mask if self._fact(guarded, step.binding, 6).finite == FINITE else None

    def _fact(self, atom: Any, forward: Binding | None, depth: int) -> Fact:
        """Of a part of the rule for `forward`, at the entries that its mask drops."""
        finiteness = self.finiteness
        binding, known = finiteness.definitions.get(atom), finiteness.of(atom)
        is_backward = binding is not None and self.record.is_backward(binding)
        if binding is None or not is_backward or atom in finiteness.originals:
            return known
        if self.record.forward_of.get(binding.id) is not forward:
            # The incoming adjoint is 0 there, but for a maximum, which spreads it over the losers.
            is_zero = forward is None or forward.op not in (ops.max, ops.min)
            return max(known, Fact()) if is_zero else known
        if depth == 0 or known.finite == FINITE:
            return known
        facts = [self._fact(x, forward, depth - 1) for x in binding.operands]
        return finiteness.after(binding, facts)
