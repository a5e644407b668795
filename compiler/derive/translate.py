"""An adjoint module as lines, one for each binding. Loops and branches assign their results.

    x_adjoint = for_loop(n, g)               x_adjoint = g
        ...                                  for i in reversed(range(n)):
        → t5                                     ...
                                                 x_adjoint = t5

The IR's tapes are left behind: a backward line reads the forward variable itself, until `tapes`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from .. import ops
from ..ir.names import is_index
from ..ir.nodes import Atom, Binding, Block, Function, Var, const
from ..ir.pytrees.trees import TUPLE
from ..ir.record import Stage
from ..ir.signatures import all_sizes, plan_symbols
from ..ir.structured import call, carried_through, field, for_loop, if_, unpack, while_loop
from ..ir.types import TAPE, Tensor, TupleType
from ..kernels.evaluate import identity_of
from ..kernels.ops import SCATTER, is_kernel
from ..ops.algorithms.matrices import length
from ..ops.externals.calls import called_through, external, is_ordered
from ..ops.keys import TAKE, whole
from ..ops.reductions import COMBINERS
from ..text.expressions import Expr, apply, leaf, number, size_along, size_leaf
from ..text.spelling import MAX_INLINE
from .identities.engine import Context
from .identities.layout import gradient_of_a_column
from .identities.shifts import idle_maxima, shift_cancels
from .increments import adding_in_place, increments
from .masks import Masks, direction_of_a_norm
from .pairing import Pairing, last_pack
from .program import ASSERT, EMPTY, RETURN, WRITES, Assign, Line, Nest, Routine, Unit
from .sweep_record import SweepRecord


class Translation:
    """The units of one module, with the entry's last."""

    def __init__(self, stage: Stage, not_finite: Collection[int]) -> None:
        self.module, self.record, self.pairing = stage.after, SweepRecord(stage), Pairing(stage)
        self.source, functions = stage.before, stage.after.functions
        floats = {
            var.type.dtype.itemsize
            for f in self.source.functions.values()
            for binding in f.body.walk()
            for var in (*binding.results, *binding.uses)
            if isinstance(var.type, Tensor) and var.type.is_float
        }
        self.masks = Masks(stage, not_finite, self.record, self.pairing.originals)
        self.context = Context(self.masks.finiteness, floats <= {8})
        self.arrays: dict[Var, Any] = {}  # those that the text takes from outside, by name
        maxima = [b for f in stage.before.functions.values() for b in idle_maxima(f.body)]
        self.cancelled = {x for b in maxima for x in self.record.contributions.get(b.id, ())}
        self.context.used += [shift_cancels] * bool(self.cancelled)
        self.increments = {b for f in self.source.functions.values() for b in increments(f.body)}
        halves = {first: second for second, first in self.pairing.halves.items()}
        firsts = [f for name, f in functions.items() if name not in self.pairing.halves]
        self.units = [
            _Translator(self).translate(f, functions.get(halves.get(f.name, "")))
            for f in sorted(firsts, key=lambda f: f is stage.after.main)
            if f.name in self.pairing.called
        ]

    def name_the_result(self) -> None:
        """`loss = ...` in the adjoint of `loss`, where the user has not named what it returns."""
        hints, (result,) = self.units[-1].hints, self.source.main.body.results
        name, words = self.source.entry, self.record.words
        is_unnamed = hints.get(result) in ("out", "result") and hints[result] not in words
        if is_unnamed and name not in {*hints.values(), *self.pairing.called, "main"}:
            hints[result] = name


class _Translator:
    def __init__(self, whole_: Translation) -> None:
        self.whole, self.record, self.pairing = whole_, whole_.record, whole_.pairing
        self.unit = Unit()
        self.nests: dict[int, Nest] = {}
        self.body: list[Line] = []
        self.about: int | None = None
        self.is_backward = False

    def translate(self, first: Function, second: Function | None) -> Unit:
        self.routine(first, first.params, list(self.symbols(first)))
        if second is not None:
            packing = last_pack(first.body)
            (line,) = (x for x in self.body if getattr(x, "binding", None) is packing)
            assert isinstance(line, Assign)
            line.values, line.is_equation = (Expr(line.value.op, (), {}, TAPE),), False
            self.is_backward = True
            second = self.pairing.reading_originals(second)
            start = [param.type for param in second.params].index(TAPE)
            self.routine(second, second.params[start:], [])
            self.unit.tape = line, second.params[start]
            seeds = second.params[start + 1 :]
            for k, seed in enumerate(seeds, 1):
                self.unit.hints[seed] = f"out{k}_adjoint" if len(seeds) > 1 else "out_adjoint"
        return self.unit

    def routine(self, function: Function, params: Sequence[Var], start: list[Line]) -> None:
        if function is self.whole.module.main:
            function = self.pairing.reading_originals(function)
        self.body, self.about = start, None
        self.unit.hints.update((param, str(param.name)) for param in params)
        self.block(function.body)
        self.about, result = None, leaf(function.body.results[0])
        self.assign((), [Expr(RETURN, (result,), {}, None)])
        self.unit.routines.append(Routine(function.name, list(params), self.body))

    def symbols(self, function: Function) -> Iterator[Assign]:
        """`n = x.shape[0]`"""

        def axes(e: Expr) -> Iterator[Expr]:
            yield from (size_along(e, (k,)) for k in range(e.ndim))
            for k in range(len(e.type.fields) if isinstance(e.type, TupleType) else 0):
                yield from axes(apply(field, e, position=k))

        sizes = [size for param in function.params for size in axes(leaf(param))]
        for symbol, k, offset, scale in plan_symbols(all_sizes(p.type for p in function.params)):
            e = apply(ops.subtract, sizes[k], size_leaf(offset)) if offset != 0 else sizes[k]
            e = apply(ops.floor_divide, e, size_leaf(scale)) if scale != 1 else e
            self.unit.hints[symbol] = symbol.name
            yield Assign((symbol,), (e,))

    def assign(self, targets: Sequence[Any], values: Sequence[Expr], **how: Any) -> None:
        self.body.append(Assign(tuple(targets), tuple(values), self.about, self.is_backward, **how))

    def move(self, targets: Sequence[Var], atoms: Sequence[Atom]) -> None:
        """Each on a line of its own, but for those that swap values."""
        pairs = list(zip(targets, map(leaf, atoms)))
        crossed = {x for var, e in pairs for x in e.reads() if x is not var and x in targets}
        swaps = [(var, e) for var, e in pairs if var in crossed]
        for var, e in pairs:
            if var not in crossed:
                self.assign([var], [e], is_move=True)
        if swaps:
            self.assign(*zip(*swaps), is_move=True)

    def inside(self, block: Block, targets: Sequence[Var], ends: Sequence[Atom]) -> list[Line]:
        """The lines of a nested block, which ends by assigning `targets`."""
        outer, self.body = self.body, []
        self.block(block)
        unit = self.unit
        own = {var for b in block.bindings if b.op is not ops.alias for var in b.results}
        for target, end in zip(targets, ends):
            if end in own and end not in unit.hints and end not in unit.kept:
                unit.name_after(end, target)  # type: ignore[arg-type]
        self.move(targets, ends)
        inner, self.body = self.body, outer
        return inner

    def describe(self, variables: Sequence[Var]) -> None:
        unit, record = self.unit, self.record
        for var in variables:
            recorded = self.pairing.made_from.get(var, var)
            if recorded in record.owners:
                unit.owners[var] = owner = record.owners[recorded]
                unit.kept.update([var] * record.is_named(owner) * (recorded in record.kept))
            elif (is_index(var) or not self.is_backward or var.type == TAPE) and record.hint(var):
                unit.hints[var] = str(record.hint(var))

    def block(self, block: Block) -> None:
        outer = self.about, self.is_backward
        uses = Counter([*block.results, *(x for binding in block.bindings for x in binding.uses)])
        items: dict[Any, dict[int, Var]] = {}  # of each tuple, those that are read
        for binding in block.bindings:
            if binding.op is field:
                items.setdefault(binding.operands[0], {})[binding.attrs["position"]] = (
                    binding.result
                )
        unpacked: set[Var] = set()
        for binding in block.bindings:
            statement = self.record.statement(binding)
            self.about = statement.id if statement else outer[0]
            self.is_backward = outer[1] or self.record.is_backward(binding)
            self.describe(binding.results)
            if binding.id in self.pairing.unpacked or not unpacked.isdisjoint(binding.results):
                continue
            pair = binding.result if binding.op is call and binding.results else None
            is_tuple = pair and getattr(pair.type, "container", None) == TUPLE
            if pair and is_tuple and len(found := items.get(pair, {})) == uses[pair]:
                targets = [found.get(k) or Var(t) for k, t in enumerate(pair.type.fields)]
                self.call(binding, targets, unpacks=True)  # `y, tape = f(x)`
                unpacked.update(targets)
            else:
                self.binding(binding)
        self.about, self.is_backward = outer

    def applied(self, binding: Binding) -> Expr:
        atoms, attrs = binding.operands, binding.attrs
        if inner := called_through(binding, self.whole.module.functions):
            return Expr(external, tuple(map(leaf, atoms)), inner.attrs, binding.result.type)
        if binding.op is call:
            attrs = {"callee": attrs["callee"]}
            if attrs["callee"] in self.pairing.halves:  # its sizes will be on its tape
                atoms = atoms[[leaf(x).type for x in atoms].index(TAPE) :]
        if binding.op is unpack:
            attrs = {"types": tuple(var.type for var in binding.results)}
        is_single = len(binding.results) == 1 and not _gives_a_list(binding)
        type_ = binding.result.type if is_single else None
        return Expr(binding.op, tuple(map(leaf, atoms)), attrs, type_)

    def binding(self, binding: Binding) -> None:
        op = binding.op
        if op is if_:
            sides = [self.inside(side, binding.results, side.results) for side in binding.blocks]
            self.nest("if", binding, leaf(binding.operands[0]), sides, binding.results)
        elif op in (for_loop, while_loop):
            self.loop(binding)
        elif is_kernel(binding):
            self.kernel(binding)
        elif op is ops.check:
            self.check(binding)
        elif op is ops.barrier:
            for var, atom in zip(binding.results, binding.operands):
                self.assign([var], [leaf(atom)], is_equation=True, binding=binding)
        elif op is ops.constant and _is_outside(data := binding.attrs["data"]):
            self.whole.arrays[binding.result] = data.array
            self.unit.hints.setdefault(binding.result, data.name or "array")
        elif op is external or self.is_ordered(binding):
            if op is not external or binding.attrs["callee"].kind != "output":
                self.call(binding, binding.results, unpacks=len(binding.results) > 1)
        elif not binding.results:  # what Python checks by itself
            pass
        elif _gives_a_list(binding):
            self.assign(binding.results, [self.applied(binding)], unpacks=True)
        else:
            self.equation(binding)

    def is_ordered(self, binding: Binding) -> bool:
        return is_ordered(binding, self.whole.module.functions)

    def call(self, binding: Binding, targets: Sequence[Var], unpacks: bool) -> None:
        """It is no equation: two draws that read alike are not the same value."""
        e, is_ordered = self.applied(binding), self.is_ordered(binding)
        self.assign(targets, [e], unpacks=unpacks, is_ordered=is_ordered, binding=binding)

    def equation(self, binding: Binding) -> None:
        var, e, context = binding.result, self.applied(binding), self.whole.context
        forward = self.record.forward_of.get(binding.id)
        if self.pairing.made_from.get(var, var) in self.whole.cancelled:
            zero = number(var.type.dtype.type(0))
            e = apply(ops.broadcast_to, zero, shape=e.shape) if e.shape else zero
        elif forward in self.whole.increments and binding.op in WRITES:
            context.used.append(adding_in_place)
            e = e.operands[0]
        elif binding.op in (ops.alias, ops.stop_gradient):
            (e,) = e.operands
        elif rule := self.whole.masks.needless(binding):
            context.used.append(rule)
            e = e.operands[1 if self.record.masks[binding.id].keeps else 2]
        elif binding.op is ops.sqrt and forward and forward.op is length:
            context.used.append(direction_of_a_norm)
            e = apply(ops.broadcast_to, number(var.type.dtype.type(1)), shape=e.shape)
        elif forward and (column := gradient_of_a_column(e, forward)):
            context.used.append(gradient_of_a_column)
            e = column
        elif binding.id in self.record.borrowed:
            e = self.with_own_total(e, *self.record.borrowed[binding.id])
        self.assign([var], [e], is_equation=True, binding=binding)

    def with_own_total(self, e: Expr, owner: Var, total: Var, about: int | None) -> Expr:
        """Where `y = x + ...` handed on the adjoint of `y`, it now says `x_adjoint = y_adjoint`."""
        unit = self.unit
        if unit.owners.get(total) is owner or not self.record.is_named(owner):
            return e
        start = next((k for k, line in enumerate(self.body) if total in line.targets), 0)
        places = [k + 1 for k, line in enumerate(self.body[start:], start) if line.about == about]
        unit.owners[own := Var(total.type)] = owner
        unit.kept.add(own)
        line = Assign((own,), (leaf(total),), about, is_backward=True, is_equation=True)
        self.body.insert(max(places, default=len(self.body)), line)
        return e.over((leaf(own), *e.operands[1:])) if e.operands[0].atom is total else e

    def check(self, binding: Binding) -> None:
        """The user's own stay. NumPy checks shapes and indices itself."""
        source = binding.origin.stack[-1].text if binding.origin.stack else ""
        if binding.attrs["error"] == "assertion" or source.startswith("raise"):
            attrs = {"message": binding.attrs["message"].partition("\n")[0]}
            self.assign((), [Expr(ASSERT, (leaf(binding.operands[0]),), attrs, None)])

    def nest(
        self, kind: str, binding: Binding, e: Expr, bodies: list, results: tuple, **more: Any
    ) -> None:
        resumes = self.nests.get(self.pairing.resumes.get(binding.id, -1))
        nest = Nest(kind, (e,), bodies, self.about, self.is_backward, resumes=resumes, **more)
        self.nests[binding.id], nest.results = nest, results
        self.body.append(nest)

    def loop(self, binding: Binding) -> None:
        (block,), (first, *start) = binding.blocks, binding.operands
        params, ends = carried_through(binding)
        self.describe(block.params)
        self.move(params, start)
        if binding.op is for_loop:
            index = self.pairing.originals.get(block.params[0], block.params[0])
            body, reverse = self.inside(block, params, ends), binding.attrs["reverse"]
            self.nest(
                "for", binding, leaf(first), [body], params, targets=(index,), reverse=reverse
            )
        else:
            self.unit.hints[go := Var(leaf(first).type)] = "go"
            self.move([go], [first])
            body = self.inside(block, (go, *params), block.results)
            self.nest("while", binding, leaf(go), [body], params)
        self.move(binding.results, params)

    def kernel(self, binding: Binding) -> None:
        """As the loops that it means."""
        (block,), combine = binding.blocks, binding.attrs["combine"]
        self.describe(block.params)
        ends, steps = list(map(leaf, block.results)), []
        if binding.op is SCATTER:
            self.move(binding.results, binding.operands)
            op = ops.add_at if combine == "add" else ops.update
            steps.append(_written(op, binding.result, ends[-1], ends[:-1]))
        for var, how, end in zip(binding.results, combine if not steps else (), ends):
            type_ = var.type
            if how is None:
                self.assign([var], [Expr(EMPTY, (), {"shape": type_.shape}, type_)])
                steps.append(_written(ops.update, var, end, list(map(leaf, block.params))))
                continue
            start = leaf(const(identity_of(how, type_.dtype)[()]))
            if type_.shape:
                start = apply(ops.broadcast_to, start, shape=type_.shape)
            if var not in self.unit.owners:
                self.unit.hints.setdefault(var, "total")
            self.assign([var], [start])
            steps.append(apply(COMBINERS[how], leaf(var), end))
        body = self.inside(block, (), ())
        body += [
            Assign((y,), (e,), self.about, self.is_backward) for y, e in zip(binding.results, steps)
        ]
        for index, size in reversed(list(zip(block.params, binding.attrs["shape"]))):
            body = [Nest("for", (size_leaf(size),), [body], self.about, self.is_backward, (index,))]
        self.body += body


def _written(op: Any, var: Var, element: Expr, position: Sequence[Expr]) -> Expr:
    if not position:
        return element if op is ops.update else apply(ops.add, leaf(var), element)
    key = (*[TAKE] * len(position), *map(whole, var.type.shape[len(position) :]))
    return Expr(op, (leaf(var), element, *position), {"key": key}, var.type)


def _gives_a_list(binding: Binding) -> bool:
    op = binding.op
    return (op.has_many_results and op is not external) or op is unpack


def _is_outside(data: Any) -> bool:
    """Whether a constant array is the user's, or too large to write out."""
    return data.name is not None or not 0 < data.array.size <= MAX_INLINE or not data.array.ndim
