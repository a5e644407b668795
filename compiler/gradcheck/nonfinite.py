"""Tracing a NaN or an infinity in a result back to the binding that made it.

    y = np.where(x > 0, np.sqrt(x), 0.0)        y is finite at x = -1, yet its gradient is NaN

The first NaN of a run is often harmless, because it is masked later. So every value that is not
finite carries its cause along, and the cause that arrives in the result is the one to report.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .. import ops
from ..ir.interpreter import Interpreter, evaluate_atom
from ..ir.module import Module
from ..ir.nodes import Binding
from ..ir.pytrees.arguments import bind_arguments, pack_arguments
from ..ir.pytrees.trees import tree_leaves, tree_paths
from ..ir.structured import field, make_tuple, pack, unpack
from ..kernels.ops import COMPUTE
from .compare import tensors
from .inside_kernels import Culprit, find_culprit

_OVERFLOW = "The true result is too large for its dtype."
_LOGARITHM = "A logarithm is -inf at 0 and NaN below it. Keep its argument above 0."
_UNIT = "Its argument must lie between -1 and 1."
WHY_THE_VALUE = {
    ops.exp: f"{_OVERFLOW} Subtract the maximum first, as `nn.softmax` and `nn.logsumexp` do.",
    ops.sqrt: "A negative number has no real square root.",
    ops.divide: "Dividing by 0 gives an infinity, and 0 / 0 gives NaN. "
    "Keep the divisor away from 0.",
    ops.power: "A power is NaN for a negative base and a fractional exponent, and may overflow.",
    **dict.fromkeys((ops.log, ops.log2, ops.log10), _LOGARITHM),
    **dict.fromkeys((ops.arcsin, ops.arccos, ops.arctanh), _UNIT),
    **dict.fromkeys((ops.add, ops.multiply, ops.matmul, ops.sum, ops.prod), _OVERFLOW),
    **dict.fromkeys((ops.sinh, ops.cosh), _OVERFLOW),
}
WHY_THE_DERIVATIVE = {
    ops.sqrt: "The square root is vertical at 0. Add a small number under it.",
    ops.arctan2: "An angle has no derivative at the origin.",
    ops.cbrt: "The cube root is vertical at 0.",
    ops.power: "A power below 1 is vertical at 0. "
    "A negative base has no derivative in its exponent.",
    ops.divide: "The derivative of a quotient has the divisor squared below it, which is nearly 0.",
    **dict.fromkeys((ops.log, ops.log2, ops.log10), "The derivative of a logarithm is 1 / x."),
    **dict.fromkeys((ops.arcsin, ops.arccos), "It is vertical at -1 and at 1."),
    **dict.fromkeys((ops.multiply, ops.matmul), "The adjoint has grown too large for its dtype."),
}
LEAK = (
    "`np.where` computes both of its sides, and sends an adjoint of 0 into the one that it did not "
    "take. There the derivative of {what} is not finite, and without a mask 0 times that is NaN. "
    "Make the argument safe first, with an inner `np.where`."
)


@dataclass(frozen=True)
class Trouble:
    kind: Literal["input", "value", "derivative", "leak"]
    headline: str
    explanation: str
    binding: Binding | None = None  # of the forward program
    made_by: Binding | None = None  # the same, or one of its adjoint bindings
    path: tuple[tuple[Binding, int], ...] = ()  # the calls and iterations in which that one ran
    arithmetic: str = ""  # one entry of it, such as "log(0) = -inf"
    where: Binding | None = None  # the np.where that it leaks through
    reaches: Literal["value", "gradient", "nothing"] = "nothing"


def find_trouble(module: Module, args: Sequence[Any]) -> Trouble | None:
    """The cause of what is not finite, if anything is, in a run that gives (value, derivative)."""
    tracer = _Tracer()
    args = pack_arguments(module.interface, bind_arguments(module.interface, args, {})[0])
    for name, arg in zip(module.interface.names, args):
        for path, leaf in tree_paths(arg, name):
            if word := _word(leaf):
                advice = "It was there before the function ran."
                tracer.blame(leaf, Trouble("input", f"The input `{path}` holds {word}.", advice))
    with np.errstate(all="ignore"):
        (result,) = Interpreter(module, tracer.observe).call(module.main, args)
    for reaches, tree in zip(("value", "gradient"), result):
        for leaf in filter(_word, tree_leaves(tree)):
            if cause := tracer.cause(leaf):
                return dataclasses.replace(cause, reaches=reaches)  # type: ignore[arg-type]
    return tracer.first


def describe(binding: Binding) -> str:
    """A binding in the user's words."""
    text = binding.origin.stack[-1].text if binding.origin.stack else ""
    return f"`{text if 0 < len(text) <= 60 else binding.attrs.get('callee', binding.op.name)}`"


def _is_float(x: Any) -> bool:
    return isinstance(x, float) or getattr(getattr(x, "dtype", None), "kind", "") == "f"


def _word(x: Any) -> str:
    if isinstance(x, float):  # A long loop has very many of these, and NumPy is slow on each.
        return "" if math.isfinite(x) else "a NaN" if math.isnan(x) else "an infinity"
    if not _is_float(x) or np.isfinite(x).all():
        return ""
    return "a NaN" if np.isnan(x).any() else "an infinity"


class _Tracer:
    """Values are followed by identity, which lasts through calls, loops, tuples and tapes."""

    def __init__(self) -> None:
        self.causes: dict[int, tuple[Any, Trouble]] = {}  # holding a value keeps its id its own
        self.masked: dict[int, tuple[Any, Binding]] = {}  # adjoints with zeros from an np.where
        self.made: dict[int, tuple[Binding, list[Any]]] = {}  # of the values in `causes`
        self.first: Trouble | None = None
        self.latest: Trouble | None = None

    def blame(self, x: Any, cause: Trouble) -> None:
        self.causes[id(x)], self.latest = (x, cause), cause

    def cause(self, x: Any) -> Trouble | None:
        return self.causes[id(x)][1] if id(x) in self.causes else self.latest

    def observe(self, binding: Binding, env: dict, path: tuple) -> None:
        if binding.op in (pack, unpack, make_tuple, field):
            return
        read = binding.uses if binding.op is COMPUTE else binding.operands
        operands = [evaluate_atom(atom, env) for atom in read]
        forward = binding.origin.adjoint_of
        masks = [self.masked[id(x)][1] for x in operands if id(x) in self.masked]
        if forward is not None and forward.op is ops.where:
            masks = [forward] if forward.origin.composite in (None, "np.where") else []
        elif forward is not None and self._past_a_mask(binding, env, operands, path):
            return
        for var in binding.results:
            if forward is not None and masks and _is_float(env[var]) and not np.all(env[var]):
                self.masked[id(env[var])] = env[var], masks[0]
            for _, _, x in tensors(var.type, env[var]):
                if id(x) not in self.causes and _word(x):
                    inside = binding.op is COMPUTE and find_culprit(binding, var, env)
                    cause = self._explain_inside(inside, path) if inside else None
                    self.blame(x, cause or self._explain(binding, operands, x, path))
                    self.made[id(x)] = binding, operands

    def _past_a_mask(self, mask: Binding, env: dict, operands: list[Any], path: tuple) -> bool:
        """A mask has let some bad entries through. Those are to be explained, and not the first."""
        if mask.op is not ops.where or not _word(x := env[mask.result]):
            return False
        for given in operands[1:]:
            binding, own = self.made.get(id(given), (None, []))
            if binding and binding.op.kind == "elementwise" and np.shape(given) == np.shape(x):
                for operand in own:
                    self.masked.pop(id(operand), None)
                self.blame(x, self._explain(binding, own, x, path))
                return True
        return False

    def _explain_inside(self, culprit: Culprit, path: tuple) -> Trouble:
        found = self._explain(culprit.binding, culprit.operands, culprit.result, path)
        at = ", ".join(f"{index.name} = {k}" for index, k in culprit.indices.items())
        return dataclasses.replace(found, arithmetic=found.arithmetic + (at and f", at {at}"))

    def _explain(self, binding: Binding, operands: list[Any], x: Any, path: tuple) -> Trouble:
        word, forward = _word(x), binding.origin.adjoint_of
        if isinstance(x, float) and not any(id(a) in self.masked for a in operands):
            for operand in operands:
                if id(operand) in self.causes and _word(operand) == word:
                    return self.causes[id(operand)][1]
        entries, arithmetic = operands, ""
        if binding.op.kind == "elementwise":
            at = np.argmax(np.isnan(x) if word == "a NaN" else np.isinf(x))
            entries = [np.broadcast_to(a, np.shape(x)).flat[at] for a in operands]
            numbers = ", ".join(f"{float(entry):.4g}" for entry in entries)
            arithmetic = f"{binding.op.name}({numbers}) = {np.ravel(x)[at]}"
        subject = forward or binding
        what, place = describe(subject), (subject, binding, path, arithmetic)

        inherited = [
            a for a, entry in zip(operands, entries) if _word(entry) and id(a) in self.causes
        ]
        inherited.sort(key=lambda a: _word(a) != "a NaN")
        leaked = inherited and self.causes[id(inherited[0])][1].kind == "leak"
        if forward is not None and word == "a NaN" and not leaked:
            for operand, entry in zip(operands, entries):
                if id(operand) in self.masked and not np.all(entry):
                    headline = f"A NaN leaks from {what}, on the side that `np.where` did not take."
                    where = self.masked[id(operand)][1]
                    return Trouble("leak", headline, LEAK.format(what=what), *place, where)
        if inherited:
            cause = self.causes[id(inherited[0])][1]
            # An infinity that the user wrote may be a mask; turning it into a NaN is the fault.
            if cause.kind != "input" or _word(inherited[0]) == word:
                return cause
        if binding.blocks and binding.op is not COMPUTE and self.latest:
            return self.latest
        infinite = any(map(_word, entries))
        if binding.op is ops.constant or (infinite and word != "a NaN"):
            advice = "It is a constant of the program."
            return Trouble("input", f"{what} brings in {word}.", advice, *place)
        if infinite:
            why = "An infinity came in, and neither inf - inf nor 0 * inf has a value."
        elif "rule" in subject.attrs and forward is not None:
            why = f"It comes from the registered rule `{subject.attrs['rule']}`."
        else:
            why = (WHY_THE_DERIVATIVE if forward else WHY_THE_VALUE).get(subject.op, "")
        why = why or "Its operands are finite, but it is not defined for them, or it overflows."
        if forward is None:
            found = Trouble("value", f"{what} makes {word}.", why, *place)
        else:
            found = Trouble("derivative", f"The derivative of {what} makes {word}.", why, *place)
        self.first = self.first or found
        return found
