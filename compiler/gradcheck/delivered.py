"""The gradient that the user gets: from native code, in the program's own dtypes.

Finite differences need float64, so they run a widened copy, and so does the gradient that they are
first compared with. Where the delivered gradient is further from that one than rounding explains,
it takes its place, and is judged like any other claim.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import CompilerError
from ..ir.pytrees.arguments import pack_arguments
from ..ir.pytrees.trees import tree_map
from ..ir.record import recording
from ..pipeline import build
from .compare import Comparison, tensors
from .variants import SINGLE, bindings_of

ROUGHLY = 1e-2  # of an input's largest partial derivative, which float32 is expected to get


@dataclass(frozen=True)
class Delivered:
    args: tuple[Any, ...]  # of the adjoint
    is_narrow: bool  # whether any of it is computed in float32
    value: Any = None
    differs: bool = False  # from the widened copy's gradient
    error: str = ""  # why it gave nothing


def deliver(whole: Comparison, leaves: Sequence[Any]) -> Delivered:
    """Runs it, and makes `whole` claim what it gives."""
    face = whole.module.interface
    dtypes = (t.dtype for _, t, _ in tensors(face.result, None) if t.is_float)

    def narrowed(x: Any) -> Any:
        dtype = None if x is None else next(dtypes)
        return x if dtype is None or type(x) is float else x.astype(dtype)

    args = (*pack_arguments(face, leaves), *tree_map(narrowed, whole.seed()))
    results = (z for binding in bindings_of(whole.own_adjoint) for z in binding.results)
    is_narrow = any(getattr(z.type, "dtype", None) == SINGLE for z in results)
    try:
        with recording(None), np.errstate(all="ignore"):
            value, trees = build(whole.runner.bounded(whole.own_adjoint))(*args)
    except CompilerError as error:
        return Delivered(args, is_narrow, error=error.problem)
    differs = False
    for slot, given in whole.by_slot(trees).items():
        off = _is_off(whole, slot, given, np.finfo(np.float32 if is_narrow else float).eps)
        whole.gradients[slot] = np.where(off, given, whole.gradients[slot])
        differs |= bool(off.any())
    return Delivered(args, is_narrow, value, differs)


def _is_off(whole: Comparison, slot: int, given: np.ndarray, epsilon: Any) -> np.ndarray:
    exact, x = whole.gradients[slot], whole.leaves[slot]
    is_finite = np.isfinite(exact) & np.isfinite(given)
    with np.errstate(all="ignore"):
        miss = np.where(is_finite, abs(given - exact), 0.0)
        allowed = ROUGHLY * abs(exact[is_finite]).max(initial=0.0) * (epsilon / 1e-7) ** 0.5
        # An error that moves the result by less than its own rounding is none, as in tanh(10).
        result = np.linalg.norm(np.nan_to_num(whole.outputs * whole.cotangent, posinf=0, neginf=0))
        allowed += 100 * epsilon * max(result, 1.0) / np.maximum(np.nan_to_num(abs(x)), 1.0)
        if (miss > allowed).any():
            allowed += 30 * _sensitivity(whole, slot, 8 * float(epsilon))
    return (miss > allowed) | (np.isfinite(exact) != np.isfinite(given))


def _sensitivity(whole: Comparison, slot: int, error: float) -> float:
    """How far the true gradient moves when the inputs are a few bits off: at a kink, a long way."""
    run, rng, spread = whole.runner.prepare(whole.adjoint, 1), np.random.default_rng(0), 0.0
    for _ in range(2):
        signs = [rng.choice([-1, 1], x.shape) for x in whole.leaves]
        for way in (error, -error):
            pairs = zip(whole.leaves, signs)
            leaves = [np.asarray(x * (1 + way * s)) if x.dtype.kind == "f" else x for x, s in pairs]
            try:
                moved = whole.by_slot(run(leaves, *whole.seed())[1])[slot] - whole.gradients[slot]
            except CompilerError:
                continue
            spread = max(spread, float(np.nan_to_num(abs(moved), posinf=0.0).max(initial=0.0)))
    return spread
