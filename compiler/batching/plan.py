"""Which values differ between the examples, and which bindings must take them one at a time.

    k = np.count_nonzero(x)         batched, by its rule
    y = np.exp(x[:k])               in a loop: no one array can hold `y` for all the examples
    s = np.sum(y)                   in the same loop, which stacks its results
    z = s * w                       batched again

A loop carries values round, so this is a fixed point: the walk is repeated until nothing changes.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from .. import ops
from ..ir.builder import current
from ..ir.nodes import Atom, Binding, Block, Function, Var, leaves_in, type_of
from ..ir.polynomials import Poly
from ..ir.structured import LOOPS, carried_through, pack, reachable, unpack
from ..ir.substitute import Substitution
from ..ir.types import INT, TAPE, StaticType, leaf_types
from ..kernels.ops import COMPUTE, LOAD
from ..ops import externals
from .tapes import families, fields_of, outline, tapes_of, with_tapes_in_sight
from .trees import Flags, width

TUPLES = (ops.make_tuple, ops.field, ops.barrier)
TAPES = (pack, unpack)
PARTIAL = (ops.index, ops.update, ops.add_at)  # these may cost far less than their array

# Why a binding is in a loop over the examples.
NO_RULE = "`{}` has no batching rule"
MAY_OVERFLOW = "Python's ints raise an error where an array's would wrap round"
OWN_SIZE = "a size here depends on the example"
OWN_COUNT = "each example takes its own number of iterations"
OWN_SIDE = "each example takes its own side, and it is not safe or cheap to compute both"
OWN_TAPE = "each example keeps a tape of its own"
OWN_GRADIENT = "its registered gradient is written for one example"
IN_ORDER = "draws, prints and external calls happen in the order of a Python loop"
IN_BETWEEN = "it stands between two lines that must be in the same loop over the examples"
PARTLY_READ = "a loop over the examples inside this one would copy whole arrays on each iteration"


class Plan:
    """For a block whose parameters have these flags. `whole` is the plan that calls led from."""

    def __init__(self, block: Block, flags: Iterable[Flags], whole: Plans) -> None:
        self.block, self.whole = with_tapes_in_sight(block), whole
        self.batched: dict[Var, Flags] = {}
        self.looped: dict[Binding, str] = {}  # with the reason
        self.families = families(self.block)
        self.own_tapes: set[Var] = set()  # those that only one example's iteration may hold
        self.records: dict[Hashable, list[Flags]] = {}  # by family and outline: of each field
        for param, own in zip(self.block.params, flags, strict=True):
            self.mark(param, own)

    def flags(self, atom: Atom) -> Flags:
        if isinstance(atom, Poly):
            return (self.varies(atom),)
        return self.batched.get(atom) or (False,) * width(atom.type)  # type: ignore[arg-type]

    def varies(self, thing: object) -> bool:
        """Whether an operand, a type or an attribute mentions a batched variable."""
        return any(leaf in self.batched for leaf in leaves_in(thing))

    def is_shared(self, binding: Binding) -> bool:
        """Whether it is computed once, for all the examples."""
        mentions = any(var in self.batched for var in (*binding.uses, *binding.results))
        return not mentions and binding not in self.looped

    def is_unstackable(self, var: Var) -> bool:
        return var in self.own_tapes or any(leaf in self.batched for leaf in var.size_leaves)

    def record_of(self, binding: Binding) -> list[Flags]:
        """The flags of the fields of a `pack` or an `unpack`."""
        key = id(self.families[tapes_of(binding)[0]]), outline(binding)
        none = [(False,) * width(type_of(x)) for x in fields_of(binding)]
        return self.records.setdefault(key, none)

    def callee(self, binding: Binding) -> Plan:
        return self.whole.of(binding.attrs["callee"], tuple(map(self.flags, binding.operands)))

    # One step towards the fixed point.

    def visit(self, block: Block) -> None:
        last = last_uses(block)
        ordered = [k for k, binding in enumerate(block.bindings) if self.whole.is_ordered(binding)]
        until = -1  # the position up to which the loop over the examples must go on
        for k, binding in enumerate(block.bindings):
            if ordered and k == ordered[0]:
                until = max(until, ordered[-1])
            if binding not in self.looped:
                if self.whole.is_ordered(binding):
                    self.loop(binding, IN_ORDER)
                elif self.is_shared(binding):
                    continue
                elif reason := self.obstacle(binding) or (k <= until and IN_BETWEEN):
                    self.loop(binding, reason)
                else:
                    self.follow(binding)
            held = (last.get(var, k) for var in binding.results if self.is_unstackable(var))
            until = max([until, *held])

    def mark(self, var: Var, flags: Iterable[bool] | None = None) -> None:
        """Says that these leaves, or all, differ between the examples."""
        kinds = [not isinstance(t, StaticType) for t in leaf_types(var.type)]
        new = tuple(a or (b and c) for a, b, c in zip(self.flags(var), flags or kinds, kinds))
        if new != self.flags(var):
            self.batched[var], self.whole.has_changed = new, True

    def mark_family(self, tape: Var) -> None:
        for var in self.families[tape]:
            self.mark(var, [t == TAPE for t in leaf_types(var.type)])

    def loop(self, binding: Binding, reason: str) -> None:
        self.looped[binding], self.whole.has_changed = reason, True
        for var in binding.results:
            self.mark(var)
        for tape in tapes_of(binding):  # a tape is read only once, so each example makes its own
            if tape not in self.own_tapes:
                self.own_tapes.update(self.families[tape])
                self.mark_family(tape)

    def follow(self, binding: Binding) -> None:
        """Marks the results of a binding that takes the whole batch at once."""
        op, given = binding.op, list(map(self.flags, binding.operands))
        found: Sequence[Flags | None] = [None] * len(binding.results)
        if op in LOOPS:
            found = self._follow_loop(binding, given[1:])
        elif op is ops.if_:
            for side in binding.blocks:
                self.visit(side)
            if not any(given[0]):
                found = list(map(_either, *(map(self.flags, b.results) for b in binding.blocks)))
        elif op is ops.call:
            callee = self.callee(binding)
            found = list(map(callee.flags, callee.block.results))
        elif op in TAPES:
            found = self._follow_record(binding, given)
        elif op is ops.field:
            fields, position = type_of(binding.operands[0]).fields, binding.attrs["position"]
            found = [given[0][sum(map(width, fields[:position])) :]]
        elif op in TUPLES:
            found = given if op is ops.barrier else [sum(given, ())]
        for var, flags in zip(binding.results, found):
            self.mark(var, flags)

    def _follow_loop(self, loop: Binding, starts: Sequence[Flags]) -> list[Flags]:
        params, ends = carried_through(loop)
        for param, start, end in zip(params, starts, ends):
            self.mark(param, _either(start, self.flags(end)))
        self.visit(loop.blocks[0])
        for param, end in zip(params, ends):
            self.mark(param, self.flags(end))
        return list(map(self.flags, params))

    def _follow_record(self, binding: Binding, given: Sequence[Flags]) -> list[Flags]:
        record = self.record_of(binding)
        if binding.op is unpack:
            return record
        if (wider := list(map(_either, record, given))) != record:
            record[:], self.whole.has_changed = wider, True
            self.mark_family(binding.result)
        return [(True,)]

    # What cannot take the whole batch at once.

    def obstacle(self, binding: Binding) -> str:
        op, variables = binding.op, (*binding.uses, *binding.results)
        if reason := self._divergence(binding):
            return reason
        if not self.own_tapes.isdisjoint(variables):
            return OWN_TAPE
        if any(map(self.is_unstackable, variables)) or self.varies([*binding.attrs.values()]):
            return OWN_SIZE
        if op is ops.call:
            return OWN_GRADIENT if "rule" in binding.attrs else OWN_TAPE * bool(tapes_of(binding))
        if op in LOOPS:
            inner = (b for b in binding.blocks[0].walk() if b in self.looped)
            return PARTLY_READ * any(b.op in PARTIAL for each in inner for b in _within(each))
        if op is COMPUTE:
            return NO_RULE.format("compute") * (len({not c for c in binding.attrs["combine"]}) > 1)
        if _may_overflow(binding):
            return MAY_OVERFLOW
        is_known = op.batch is not None or op in (*TUPLES, *TAPES, ops.if_, ops.check)
        return "" if is_known else NO_RULE.format(op.name)

    def _divergence(self, binding: Binding) -> str:
        if binding.op in LOOPS:
            tests = binding.blocks[0].results[:1] if binding.op is ops.while_loop else ()
            return OWN_COUNT * self.varies((binding.operands[0], *tests))
        if binding.op is ops.if_ and self.varies(binding.operands[0]):
            return OWN_SIDE * (not all(map(self._is_harmless, _within(binding))))
        return ""

    def _is_harmless(self, binding: Binding) -> bool:
        """Whether it may run for examples that do not come to it: it is quick and cannot fail."""
        op = binding.op
        atoms = (*binding.operands, *(x for block in binding.blocks for x in block.results))
        if binding in self.looped or any(isinstance(x, Poly) and self.varies(x) for x in atoms):
            return False
        if binding.has_effect or _may_overflow(binding) or op in (ops.update, ops.add_at, LOAD):
            return False
        return op.batch is not None or op in (*TUPLES, ops.if_, ops.constant, ops.iota)


class Plans:
    """The plans of a block and of the functions that it calls, which settle together.

    With `each_draws`, every example makes its own draws. A Jacobian's directions share them.
    `looped` says what must be in a loop over the examples anyway, and why.
    """

    def __init__(
        self, block: Block, each_draws: bool = True, looped: Mapping[Binding, str] | None = None
    ) -> None:
        self.each_draws, self.has_changed = each_draws, True
        self.callees: dict[tuple[str, tuple[Flags, ...]], Plan] = {}
        self._ordered: dict[Binding, bool] = {}
        self.main = Plan(block, [(True,)] * len(block.params), self)
        for binding, reason in (looped or {}).items():
            self.main.loop(binding, reason)
        while self.has_changed:
            self.has_changed = False
            for plan in (self.main, *self.callees.values()):
                plan.visit(plan.block)

    def of(self, name: str, flags: tuple[Flags, ...]) -> Plan:
        if (name, flags) not in self.callees:
            copy = Substitution(fresh=True).block(current().functions[name].body)
            self.callees[name, flags], self.has_changed = Plan(copy, flags, self), True
        return self.callees[name, flags]

    def is_ordered(self, binding: Binding) -> bool:
        if binding not in self._ordered:
            self._ordered[binding] = self.each_draws and is_ordered(binding)
        return self._ordered[binding]


def is_ordered(binding: Binding) -> bool:
    """Whether it may draw, print or call Python. A function that is still being captured may."""
    if not binding.has_effect:
        return False
    functions = current().functions
    called = reachable(functions, [b.attrs["callee"] for b in _within(binding) if b.op is ops.call])
    is_unknown = any(_is_unfinished(functions[name]) for name in called)
    return is_unknown or externals.is_ordered(binding, functions)


def _is_unfinished(function: Function) -> bool:
    body = function.body
    return not body.bindings and any(isinstance(x, Var) for x in {*body.results} - {*body.params})


def last_uses(block: Block) -> dict[Var, int]:
    """The position of the last binding that reads each variable. Results are read after all."""
    last = {var: k for k, binding in enumerate(block.bindings) for var in binding.uses}
    return last | dict.fromkeys(leaves_in(block.results), len(block.bindings))


def _within(binding: Binding) -> Iterator[Binding]:
    return Block((), (binding,), ()).walk()


def _either(a: Flags, b: Flags) -> Flags:
    return tuple(x or y for x, y in zip(a, b))


def _may_overflow(binding: Binding) -> bool:
    return binding.op.on_ints.exact is not None and binding.result.type == INT
