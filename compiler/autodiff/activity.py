"""Which variables need a derivative: those on a path from an input to a result.

Off such a path nothing is emitted, not even a zero. That saves work, and it keeps `0 * inf` from
turning a gradient into NaN because of a value that only steers a loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any

from .. import ops
from ..errors import GradientError
from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, Var
from ..ir.structured import carried_through, for_loop, if_, while_loop
from ..ir.types import is_differentiable
from ..ir.value import Value
from ..ops.externals.calls import is_count, no_derivative
from ..rewrite.dead_code import remove_dead

_CHOICES = (ops.max, ops.min, ops.prod, ops.argmax, ops.argmin)
_SUMS = (ops.add, ops.subtract, ops.negative, ops.astype)


def rule_for(binding: Binding, position: int) -> Callable[..., Any] | None:
    """`rule(g, result, *operands, **attrs)` for one operand, or None if its derivative is 0."""
    derivative = binding.op.vjp
    if derivative is None:
        name = binding.origin.composite or binding.op.name
        advice = "Put it in a `function` with a registered gradient, or use `stop_gradient`."
        raise GradientError(f"{name} has no derivative", advice, binding.origin.stack)
    if not callable(derivative):
        return derivative[position]

    def rule(*args: Any, **attrs: Any) -> Any:
        return derivative(position, *args, **attrs)

    rule.__wrapped__, rule.__doc__ = derivative, derivative.__doc__  # type: ignore[attr-defined]
    return rule


def _edges(binding: Binding) -> Iterator[tuple[Atom, Var]]:
    """Each (source, result) along which a derivative can flow."""
    if binding.op in (for_loop, while_loop):
        for param, end, start, result in zip(
            *carried_through(binding), binding.operands[1:], binding.results
        ):
            yield from ((start, param), (end, param), (param, result))
    elif binding.op is if_:
        for block in binding.blocks:
            yield from zip(block.results, binding.results)
    else:
        rules = binding.op.vjp
        sources = binding.uses if binding.blocks else binding.operands
        for position, source in enumerate(sources):
            if not isinstance(rules, (tuple, list)) or rules[position] is not None:
                yield from ((source, result) for result in binding.results)


def _reach(start: Iterable[Any], steps: dict[Var, list[Var]]) -> set[Var]:
    found = {var for var in start if isinstance(var, Var) and is_differentiable(var.type)}
    waiting = list(found)
    while waiting:
        new = [var for var in steps.get(waiting.pop(), ()) if var not in found]
        found.update(new)
        waiting += new
    return found


def _flows(block: Block) -> tuple[dict[Var, list[Var]], dict[Var, list[Var]]]:
    onward: dict[Var, list[Var]] = defaultdict(list)
    back: dict[Var, list[Var]] = defaultdict(list)
    for binding in block.walk():
        for source, result in _edges(binding):
            if isinstance(source, Var) and all(is_differentiable(v.type) for v in (source, result)):
                onward[source].append(result)
                back[result].append(source)
    return onward, back


def active_variables(block: Block, inputs: Iterable[Var], outputs: Iterable[Atom]) -> set[Var]:
    onward, back = _flows(block)
    varied, outputs = _reach(inputs, onward), tuple(outputs)
    _refuse_varied_counts(block, varied, outputs)
    return varied & _reach(outputs, back)


def _refuse_varied_counts(block: Block, varied: set[Var], outputs: tuple[Atom, ...]) -> None:
    """A count is an integer, so no path leads through it. Yet its mean depends on its parameter."""
    counts = {b.id for b in block.walk() if is_count(b) and not varied.isdisjoint(b.uses)}
    needed = remove_dead(Block((), block.bindings, outputs), lambda _: False) if counts else None
    for binding in needed.walk() if needed else ():
        if binding.id in counts:
            raise no_derivative(**binding.attrs).at(binding.origin.stack)


def downstream(block: Block, start: Iterable[Atom]) -> set[Var]:
    return _reach(start, _flows(block)[0])


def first_nonlinear(block: Block, inputs: Iterable[Var], inside: tuple = ()) -> Binding | None:
    """The first binding that plainly keeps the block from being linear in its inputs."""
    varied = downstream(block, inputs)
    for binding in block.walk():
        op, are_varied = binding.op, [x in varied for x in binding.operands]
        if op is ops.call and any(are_varied) and binding.attrs["callee"] not in inside:
            f = current().functions[binding.attrs["callee"]]
            if fault := first_nonlinear(f.body, compress(f.params, are_varied), (*inside, f.name)):
                return fault
        if not any(are_varied) or (op.kind in ("linear", "") and op not in _CHOICES):
            continue  # tuples, tapes, loads and loops only hand values on
        if op is ops.multiply or op.kind == "multilinear":
            is_linear = sum(are_varied) == 1
        elif op is ops.divide:
            is_linear = not are_varied[1]
        elif op is ops.where:
            is_linear = not are_varied[0]
        else:
            is_linear = op in _SUMS and is_differentiable(binding.results[0].type)
        if op in (ops.add, ops.subtract) and any(Value(x).constant for x in binding.operands):
            is_linear = False
        if not is_linear:
            return binding
    return None
