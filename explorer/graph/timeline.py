"""A function as items that come and go while a pass rewrites it.

    step           0          1
    slot t0        -x
    slot t1        -t0                       cancel_double_negation consumed t1,
    slot y         t1 + 1     x + 1          and redirected its uses to x

All steps are laid out together, once, so nothing moves as the user steps. Items that define the
same variable at different times share a *slot*, and so a place. A function that no pass is
rewriting is a timeline of one step.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from compiler.ir.nodes import Atom, Binding, Block, Function, Var, leaves_in
from compiler.ir.record import Stage
from compiler.ir.structured import for_loop, if_, while_loop
from compiler.ir.substitute import Substitution

from ..provenance import bindings_of, outputs, within

FOREVER = 10**9
CONTROL = (if_, for_loop, while_loop)


@dataclass(frozen=True)
class Region:
    """A loop, a branch, one side of a branch, or an opened kernel."""

    key: str
    owner: Binding
    side: int | None = None


@dataclass(eq=False)
class Item:
    # "input", "op", "kernel", "carried" (a block's parameter), "join" (a block's results),
    # "output", or "returned" (a part of the output, with no face of its own)
    kind: str
    identity: object  # the same for each version of one binding or parameter
    binding: Binding | None
    defines: tuple[Var, ...]
    reads: tuple[Var, ...]
    regions: tuple[Region, ...] = ()
    returns: tuple[Var, ...] = ()  # what a loop's next trip starts from
    slot: str = ""
    born: int = 0
    died: int = FOREVER


def variables(atoms: Iterable[Atom]) -> tuple[Var, ...]:
    """The variables that operands name. Those in the operands' shapes would only be clutter."""
    found = (x for atom in atoms for x in ([atom] if isinstance(atom, Var) else leaves_in(atom)))
    return tuple(dict.fromkeys(leaf for leaf in found if isinstance(leaf, Var)))


def name_of(binding: Binding) -> str:
    return next((str(var.name) for var in outputs(binding) if var.settled), f"#{binding.id}")


def region_key(binding: Binding) -> str:
    return f"region {name_of(binding)}"


def items_of(
    binding: Binding, regions: tuple[Region, ...], opened: Collection[str]
) -> Iterator[Item]:
    """The items of one binding. A kernel is a single one unless its key is in `opened`."""
    key = region_key(binding)
    if not binding.blocks:
        yield Item("op", binding.id, binding, binding.results, variables(binding.operands), regions)
        return
    if binding.op not in CONTROL and key not in opened:
        yield Item("kernel", binding.id, binding, outputs(binding), binding.uses, regions)
        return
    inside = (*regions, Region(key, binding))
    is_loop = binding.op in (for_loop, while_loop)
    for side, block in enumerate(binding.blocks):
        here = (*inside, Region(f"{key} {side}", binding, side)) if binding.op is if_ else inside
        yield from _parameters(binding, block, here, is_loop)
        for inner in block.bindings:
            yield from items_of(inner, here, opened)
    results = [atom for block in binding.blocks for atom in block.results]
    # Of a loop's operands, only its count or its first test has no parameter to go into.
    reads = variables([*binding.operands[: 1 if is_loop else None], *results])
    yield Item("join", binding.id, binding, outputs(binding), reads, inside)


def _parameters(
    owner: Binding, block: Block, regions: tuple[Region, ...], is_loop: bool
) -> Iterator[Item]:
    # From the end: a `for` has its index first, and a `while` its test.
    starts = dict(zip(reversed(block.params), reversed(owner.operands))) if is_loop else {}
    ends = dict(zip(reversed(block.params), reversed(block.results))) if is_loop else {}
    for position, param in enumerate(block.params):
        reads = variables([starts[param]] if param in starts else [])
        returns = variables([ends[param]] if param in ends else [])
        yield Item("carried", (owner.id, position), owner, (param,), reads, regions, returns)


def flatten(function: Function, opened: Collection[str]) -> Iterator[Item]:
    for param in function.params:
        yield Item("input", ("input", param.name), None, (param,), ())
    for binding in function.body.bindings:
        yield from items_of(binding, (), opened)
    yield Item("output", "output", None, (), variables(function.body.results))


class Timeline:
    def __init__(self, start: Iterable[Item]) -> None:
        self.items: list[Item] = []
        self.alive: dict[object, Item] = {}
        self.slots: dict[str, Item] = {}  # the last item in each
        self.users: dict[Var, list[Item]] = defaultdict(list)
        for item in start:
            self.add(item, 0)

    def add(self, item: Item, step: int) -> None:
        old = self.remove(item.identity, step)
        names = [str(var.name) for var in item.defines if var.settled]
        vacated = [name for name in names if name in self.slots and self.slots[name].died <= step]
        unused = [name for name in names if name not in self.slots]
        item.slot = old.slot if old else (*vacated, *unused, f"#{item.identity}")[0]
        item.born, item.died = step, FOREVER
        self.items.append(item)
        self.alive[item.identity] = self.slots[item.slot] = item
        for var in (*item.reads, *item.returns):
            self.users[var].append(item)

    def remove(self, identity: object, step: int) -> Item | None:
        item = self.alive.pop(identity, None)
        if item:
            item.died = step
        return item

    def redirect(self, mapping: dict[Var, Atom], step: int) -> None:
        users = (item for var in mapping for item in self.users.pop(var, ()))
        for item in dict.fromkeys(item for item in users if item.died == FOREVER):
            reads, returns = (
                variables(mapping.get(var, var) for var in group)
                for group in (item.reads, item.returns)
            )
            binding = item.binding
            if binding and item.kind == "op":
                binding = Substitution(mapping).binding(binding)
            self.add(replace(item, binding=binding, reads=reads, returns=returns), step)

    def settle(self, final: Sequence[Item], step: int) -> None:
        """Makes the last step the function as it really is, whatever the record left out."""
        for identity in self.alive.keys() - {item.identity for item in final}:
            self.remove(identity, step)
        for item in final:
            old = self.alive.get(item.identity)
            if not old or (old.defines, old.reads) != (item.defines, item.reads):
                self.add(item, step)


def replay(stage: Stage, function: str, opened: Collection[str] = ()) -> list[Item]:
    """The items of one function through a pass. Step k is the state after its k-th rewrite."""
    before, after = (module.functions.get(function) for module in (stage.before, stage.after))
    rewrites = [(step, r) for step, r in enumerate(stage.rewrites, 1) if r.function == function]
    final = list(flatten(after, opened)) if after else []
    places = {item.identity: item.regions[: -1 if item.kind == "join" else None] for item in final}
    consumed = {b.id for _, rewrite in rewrites for b in rewrite.consumed}
    made_at = {b.id: step for step, r in rewrites for b in r.produced if b.id not in consumed}

    def is_due(item: Item, step: int) -> bool:
        return not item.binding or made_at.get(item.binding.id, 0) <= step

    if before:
        timeline = Timeline(flatten(before, opened))
    else:  # A new function starts as all that no rewrite made: for an adjoint, the forward pass.
        made = {b.id for _, rewrite in rewrites for b in within(rewrite.produced)}
        made -= {b.id for b in bindings_of(stage.before)}
        timeline = Timeline(replace(x) for x in final if not x.binding or x.binding.id not in made)

    for step, rewrite in rewrites:
        old = [timeline.alive[b.id] for b in rewrite.consumed if b.id in timeline.alive]
        around = old[-1].regions[: -1 if old[-1].kind == "join" else None] if old else ()
        for binding in rewrite.consumed:
            for item in items_of(binding, (), opened):
                timeline.remove(item.identity, step)
        for binding in rewrite.produced:
            if old or binding.id in places or not rewrite.consumed:  # else: in a closed kernel
                for item in items_of(binding, places.get(binding.id, around), opened):
                    if is_due(item, step):
                        timeline.add(item, step)
        timeline.redirect(dict(rewrite.replaced), step)
    timeline.settle(final, max(len(stage.rewrites), 1))
    return [item for item in timeline.items if item.born < item.died]
