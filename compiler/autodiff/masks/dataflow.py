"""What is computed from what, in a block and in all that it calls, and within what bounds.

z - np.max(z)        is at most 0, so its `exp` cannot overflow, and their sum is at least 1
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ... import ops
from ...ir.builder import current
from ...ir.nodes import Atom, Binding, Block, Const, Var, type_of
from ...ir.op import Trait
from ...ir.polynomials import Poly
from ...ir.ranges import Range, hull, magnitude
from ...ir.sizes import at_most, is_static
from ...ir.structured import call, carried_through, for_loop, if_, while_loop
from ...ir.types import Tensor, is_differentiable
from ...kernels.ops import COMPUTE, LOAD

LOOK_BACK = 200  # bindings. What is further away counts as data.
_SAME_ENTRIES = (ops.stop_gradient, ops.reshape, ops.broadcast_to, ops.index, ops.astype)


class Dataflow:
    def __init__(self, block: Block, known: Mapping[Var, Range], before: Iterable[Binding]) -> None:
        self.bindings: list[Binding] = []  # each after those that it reads, but in loops and calls
        self.definitions: dict[Any, Binding] = {}
        self.loops: dict[Any, tuple[Binding, Atom]] = {}  # of a carried variable, with its start
        self.traits: dict[Binding, Trait] = {}
        self.ranges: dict[Var, Range] = {var: known[var] for var in block.reads if var in known}  # type: ignore[misc, index]
        self.onward: dict[Var, list[Var]] = defaultdict(list)
        self.but_from_divisors: dict[Var, list[Var]] = defaultdict(list)  # since x / inf is 0
        self.back: dict[Var, list[Var]] = defaultdict(list)
        self._add(before)
        self._add(block.bindings)
        called: set[str] = set()
        for binding in self.bindings:  # which grows
            if binding.op is call and (name := binding.attrs["callee"]) not in called:
                called.add(name)
                self._add(current().functions[name].body.bindings)

    def _add(self, bindings: Iterable[Binding]) -> None:
        for binding in bindings:
            for block in binding.blocks:
                self._add(block.bindings)
            self.bindings.append(binding)
            self.definitions.update(dict.fromkeys(binding.results, binding))
            if binding.op in (for_loop, while_loop):
                for param, start in zip(carried_through(binding)[0], binding.operands[1:]):
                    self.loops[param] = binding, start
            if any(is_differentiable(var.type) for var in binding.results):
                self._analyse(binding)

    def _analyse(self, binding: Binding) -> None:
        for source, result in _edges(binding):
            if isinstance(source, Var) and is_differentiable(source.type):
                self.onward[source].append(result)
                self.back[result].append(source)
                if binding.op is not ops.divide or source is binding.operands[0]:
                    self.but_from_divisors[source].append(result)
        op, operands = binding.op, [self.range_of(x) for x in binding.operands]
        if op.kind == "linear" or op.vjp is None:
            self.traits[binding] = Trait.FORWARDS
        else:
            self.traits[binding] = op.traits(*operands) if callable(op.traits) else op.traits
        if (found := self._bounds(binding, operands)) is not None:
            self.ranges.update(dict.fromkeys(binding.results, found))

    def _bounds(self, binding: Binding, operands: list[Range]) -> Range | None:
        op, atoms = binding.op, binding.operands
        if op is ops.multiply and atoms[0] is atoms[1]:
            operands = [magnitude(operands[0])] * 2
        elif op is ops.subtract and self.maximum_of(atoms[1]) is atoms[0]:
            return Range(high=0.0)
        elif op is ops.sum and self._is_softmax_term(atoms[0]):
            return Range(low=1.0)
        elif op is ops.constant and not binding.attrs["data"].external:
            array = binding.attrs["data"].array
            low, high = (float(array.min()), float(array.max())) if array.size else (0.0, 0.0)
            return Range(low, high) if low <= high else None
        if op.bounds:
            return op.bounds(*operands)
        if op.kind == "linear" or op is LOAD:
            return hull(*(r for r, x in zip(operands, atoms) if is_differentiable(type_of(x))))
        return None

    def range_of(self, atom: Atom) -> Range:
        if isinstance(atom, Poly):  # where a size is 0, there is no entry that it could spoil
            return Range(low=1.0) if is_static(atom) and at_most(0, atom) else Range()
        if not isinstance(atom.type, Tensor):
            return Range()
        if isinstance(atom, Const):
            number = float(atom.value)
            return Range(number, number) if number == number else Range()
        return Range(0.0, 1.0) if atom.type.dtype == bool else self.ranges.get(atom, Range())

    def maximum_of(self, atom: Atom) -> Atom | None:
        """The array of which this is the maximum, reshaped perhaps, or made finite."""
        found = False
        while binding := self.definitions.get(atom):
            if binding.op is ops.max and not found:
                found = True
            elif binding.op not in ((ops.stop_gradient,) if found else (*_SAME_ENTRIES, ops.where)):
                break
            atom = binding.operands[binding.op is ops.where]
        return atom if found else None

    def shifted_by_maximum(self, atom: Atom) -> bool:
        binding = self.definitions.get(atom)
        if binding is None or binding.op is not ops.subtract:
            return False
        return self.maximum_of(binding.operands[1]) is binding.operands[0]

    def _is_softmax_term(self, atom: Atom) -> bool:
        binding = self.definitions.get(atom)
        if binding is None or binding.op is not ops.exp:
            return False
        return self.shifted_by_maximum(binding.operands[0])

    def downstream(
        self,
        start: Iterable[Any],
        into: Callable[[Var], bool] | None = None,
        past_divisors: bool = True,
    ) -> set:
        return _reach(start, self.onward if past_divisors else self.but_from_divisors, into)

    def upstream(self, start: Iterable[Any], into: Callable[[Var], bool] | None = None) -> set:
        return _reach(start, self.back, into)


def leading_up_to(block: Block) -> list[Binding]:
    """The last bindings behind what a block reads, when it is differentiated inside a capture."""
    found: dict[Binding, None] = {}
    waiting = deque(block.reads)
    while waiting and len(found) < LOOK_BACK:
        binding = current().definitions.get(waiting.popleft())  # type: ignore[arg-type]
        if binding and binding.op.evaluate and binding not in found:
            found[binding] = None
            waiting += binding.uses
    return sorted(found, key=lambda binding: binding.id)


def _edges(binding: Binding) -> Iterator[tuple[Atom, Var]]:
    if binding.op in (for_loop, while_loop):
        parts = *carried_through(binding), binding.operands[1:], binding.results
        for param, end, start, result in zip(*parts):
            yield from ((start, param), (end, param), (param, result))
    elif binding.op in (if_, COMPUTE):
        for block in binding.blocks:
            yield from zip(block.results, binding.results)
    else:
        if binding.op is call:
            callee = current().functions[binding.attrs["callee"]]
            yield from zip(binding.operands, callee.params)
            yield from zip(callee.body.results, binding.results)
        if binding.op is not call or "rule" in binding.attrs:
            yield from ((x, z) for x in binding.operands for z in binding.results)


def _reach(start: Iterable[Any], steps: Mapping[Var, list[Var]], into: Any) -> set[Var]:
    found = {var for var in start if isinstance(var, Var) and is_differentiable(var.type)}
    waiting = list(found)
    while waiting:
        for var in steps.get(waiting.pop(), ()):
            if var not in found and is_differentiable(var.type) and (into is None or into(var)):
                found.add(var)
                waiting.append(var)
    return found
