"""What is followed through a run: each weight, and each value that has a name.

A value with several names is followed once, under the outermost. Some values are *layers*: those
between the first matrix product and the last, and those of a line that runs many times. What comes
after them is the loss, where a small gradient only says that the model fits.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from compiler import ops
from compiler.autodiff.activity import active_variables, downstream
from compiler.autodiff.intermediates import Probe, Reading
from compiler.autodiff.wrt import is_float
from compiler.errors import Location
from compiler.frontend.entry.differentiated import Inputs
from compiler.ir.nodes import Binding, Var
from compiler.ir.op import Trait, value
from compiler.ir.pytrees.trees import tree_leaves, tree_paths
from compiler.ir.structured import CONTROL
from compiler.kernels.ops import COMPUTE
from compiler.named import Inside
from compiler.named.found import unnumbered
from compiler.named.keys import Entry

PRODUCTS = (ops.matmul, ops.call, COMPUTE)  # A call or a kernel may well hold one.
ZEROING = (ops.multiply, ops.update, ops.call, COMPUTE)  # as well as the ops that select


@dataclass(frozen=True)
class Series:
    key: str
    names: tuple[str, ...]  # that it answers to, alone or with others: "h (2)", "h", "out"
    made_at: Location | None  # of a weight, where it is first read
    read_at: Location | None  # the line most likely to spoil its adjoint
    is_weight: bool = False
    is_layer: bool = False
    is_scalar: bool = False
    entries: int = 1  # about how many it has
    unit_axis: int | None = None  # if its units can die
    row: int | None = None  # of a value in a loop: the iteration, 0 or -1, if not all of them


class Followed(NamedTuple):
    series: Series
    reading: Reading


def followed(inside: Inside) -> list[Followed]:
    """The weights, and then the other values in the order of the forward pass."""
    names: dict[Probe, list[Entry]] = defaultdict(list)
    for entry in inside.entries:
        names[entry.probe].append(entry)
    flow = _Flow(inside, list(names))
    found = list(_weights(inside, names, flow))
    for probe, entries in names.items():
        var, reading = probe.variables[0], inside.readings[probe]
        key = min(entries, key=lambda entry: len(entry.name.stack)).key
        series = replace(
            flow.series(key, var, entries),
            is_layer=probe in flow.layers,
            is_scalar=not var.type.shape and not probe.repeats,
            unit_axis=flow.unit_axis(var) if probe in flow.layers else None,
        )
        has_rows = probe.repeats and reading.value.ndim == var.type.ndim + 1
        if probe.repeats and not has_rows:
            series = replace(series, unit_axis=None)
        found.append(Followed(series, reading))
        for row, word in ((0, "first"), (-1, "last")) if has_rows and series.is_layer else ():
            own = f"{key} ({word})"
            end = replace(series, key=own, names=(own,), row=row, unit_axis=None)
            found.append(Followed(end, reading))
    return found


def _weights(inside: Inside, names: dict[Probe, list[Entry]], flow: _Flow) -> Iterator[Followed]:
    """A weight goes by a name of its own, such as `w1`, or else by its path. It takes its names."""
    params = iter(inside.block.params)
    for label, pair in inside.inputs.items():
        for path, leaf, gradient in _floats(*pair, label):
            var = next(params)
            if path is not None:
                entries = names.pop(Probe((var,), False), [])
                wholes = [x for x in inside.inputs if path.startswith((f"{x}.", f"{x}["))]
                own = (e.key for e in entries if path not in inside.inputs and e.key.isidentifier())
                series = flow.series(next(own, path), var, entries, path, *wholes)
                yield Followed(replace(series, is_weight=True), Reading(value(leaf), gradient, 1))


def _floats(tree: Any, gradients: Any, label: str) -> Iterator[tuple[str | None, Any, Any]]:
    """Each with its path and its gradient. The last of a model's is none of the user's."""
    found: Iterable[tuple[Any, Any]] = tree_paths(tree, label)
    if isinstance(tree, Inputs):
        paths = [key if isinstance(key, str) else f"{label} ({key + 1})" for key in tree]
        found = zip([*paths[:-1], None], tree.values())
    pairs = zip(found, tree_leaves(gradients))
    return ((path, leaf, gradient) for (path, leaf), gradient in pairs if is_float(leaf))


def _place(binding: Binding | None) -> Location | None:
    return binding.origin.stack[-1] if binding and binding.origin.stack else None


class _Flow:
    """What the forward pass says about its variables."""

    def __init__(self, inside: Inside, probes: Sequence[Probe]) -> None:
        block = inside.block
        self.makers: dict[Var, Binding] = {}
        self.readers: dict[Any, list[Binding]] = defaultdict(list)
        for binding in block.walk():
            self.makers.update(dict.fromkeys(binding.results, binding))
            for var in binding.uses if _place(binding) and not binding.blocks else ():
                self.readers[var].append(binding)
        active = active_variables(block, block.params, block.results)
        products = [b for b in block.walk() if b.op in PRODUCTS and active.intersection(b.results)]
        results = [var for binding in products for var in binding.results]
        between = active_variables(block, results, [x for b in products for x in b.uses])
        after = downstream(block, results)
        # `w @ x` has an example in each column.
        self.by_columns = any(b.op is ops.matmul and b.operands[1] not in active for b in products)

        made = [p for p in probes if p.variables[0] in active and p.variables[0] in self.makers]
        if products:
            self.layers = {p for p in made if p.variables[0] in between}
            last = (p for p in made if p.variables[0] in after and p not in self.layers)
            self.layers.update([p for p in last if p.variables[0].type.shape][:1])
        else:
            lines = Counter(_place(self.makers[p.variables[0]]) for p in made)
            repeated = {p for p in made if lines[_place(self.makers[p.variables[0]])] > 1}
            repeated.update(p for p in made if p.repeats)
            self.layers = {p for p in repeated if p.variables[0].type.shape} or repeated

    def series(self, key: str, var: Var, entries: Sequence[Entry], *more: str) -> Series:
        keys = [key, *more, *(entry.key for entry in entries)]
        readers = self.readers[var]
        singular = (
            b for b in readers if not isinstance(b.op.traits, Trait) or b.op.traits & Trait.SINGULAR
        )
        first = next(iter(readers), None)
        assigned = entries[0].name.stack[-1] if entries else None
        maker = self.makers.get(var)
        is_control = maker and maker.op in CONTROL  # whose place is only its range or its test
        return Series(
            key,
            names=tuple(dict.fromkeys([*keys, *(unnumbered(key)[0] for key in keys)])),
            made_at=(is_control and assigned) or _place(maker or first) or assigned,
            read_at=_place(next(singular, first)),
            entries=var.type.size if isinstance(var.type.size, int) else 1,
        )

    def unit_axis(self, var: Var) -> int | None:
        """Counted from the end. Square images are taken to have their channels in front."""
        op, shape = self.makers[var].op, var.type.shape
        if not shape or not (op.selects or op in ZEROING):
            return None
        axis = -2 if self.by_columns and len(shape) > 1 else -1
        axis = -3 if len(shape) == 4 and shape[2] == shape[3] else axis
        return axis if isinstance(shape[axis], int) and shape[axis] > 1 else None
