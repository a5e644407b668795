"""One call under `grad` or its kin: twins go in, and the call's effects come out.

    call = Differentiated(fn, parameters, targets)
    output = call.run()                 in a block of its own, whose parameters are the twins'
    params, inputs = call.inputs()      those, and the operands that they stand for
    ...                                 the transform emits that block, with its derivative
    call.leave(result)

The forward pass keeps its variables, so what the call has stored is valid after it.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence
from types import CellType
from typing import Any

import numpy as np

from compiler.errors import GradientError
from compiler.ir.builder import current
from compiler.ir.nodes import Block, Var, const
from compiler.ir.op import value
from compiler.ir.pytrees.packing import Packed
from compiler.ir.pytrees.trees import split, tree_leaves, tree_map, tree_refill
from compiler.ir.types import Tensor
from compiler.ir.value import Value

from ..arrays.arrays import Array, Buffer, unwrap, wrap
from ..arrays.outside import Outside
from ..arrays.views import whole_of
from ..control import shadows
from ..control.collecting import StagedList
from ..control.growth.contents import Contents
from ..control.growth.imports import packed_floats, unpacked
from ..effects.gradients import Gradients, Later, keep_apart
from ..effects.paths import Paths
from ..effects.tangents import follow
from ..effects.targets import Target, key_in, unknown, variable_of
from ..effects.twins import Escapes, Twin, Twins, is_float, is_int
from ..effects.variations import FIXED, Place, Variation
from ..python import attributes, calls, subscripts
from ..python.frames import read_global
from ..state.holders import Attribute, entries_of, is_holder, is_model, is_object
from ..state.prune import prune
from ..state.slots import UNBOUND, Slot, force, is_unlisted, real, tick
from ..state.state import Kind, capture_state
from .parameters import Parameter, call_with
from .scopes import atoms_in, handed_out, no_method, own_block

NO_FLOATS = "Only floats have gradients. Convert an array with `.astype(float)`, or change `wrt`."


class Inputs(defaultdict):
    """Stands for a model in the tree of inputs. Its factory makes the gradient from its items.

    While names are kept, the key of a twin is its path.
    """


class Differentiated:
    def __init__(
        self, fn: Any, parameters: Sequence[Parameter], targets: Sequence[Target], ints: bool = True
    ) -> None:
        """With `ints`, Python's integers in a plain tree are differentiated as floats."""
        self.fn, self.parameters, self.targets, self.ints = fn, parameters, targets, ints
        self.state, self.values = capture_state(), {p.name: force(p.value) for p in parameters}
        self.is_outermost = len(self.state.regions) == 1 and not self.state.depth
        self.copies: list[tuple[Any, Any, dict]] = []  # each with its original and its entries
        self.trees: dict[Target, Any] = {}  # the targets that are parts of a plain tree, with twins
        self.held: dict[Target, tuple[Any, Place]] = {}  # and the others
        self.unmentioned: list[Target] = []
        self.born, self.twins = tick(), Twins()
        self.variation = Variation(self.twins)
        self.paths, self.has_tangents = Paths(self.variation), False
        self.gives_output = False  # whether the transform hands on a result that holds arrays

    def run(self, has_aux: bool = False) -> Any:
        """Emits the call, and gives its result as Values."""
        state, escapes, given = self.state, Escapes(self.twins), dict[int, Any]()

        def staged(x: Any) -> Value:
            given[id(made := Value(value(x).atom))] = x
            return made

        try:
            self.enter()
            state.variations.append(self.variation)
            with own_block(Kind.DIFFERENTIATED, self.twins.start) as self.region:
                call = functools.partial(calls.call, self.fn)
                result = handed_out(
                    call_with(call, self.parameters, self.values.values()),
                    no_method,
                    opens_lists=False,
                    stage=staged,
                )
                self.variation.keep_untied()
        finally:
            state.variations[:] = [each for each in state.variations if each is not self.variation]
            self.restore(escapes)
        for source in state.outer.all_sources() if self.held else ():
            if isinstance(source.stand_in, Array) and is_float(source.stand_in):
                keep_apart(source.stand_in)
        region, written = self.region, self.twins.written()
        for twin in written:
            escapes(twin.made.buffer.cell_contents)
            region.changes.pop(twin.original.buffer.slot, None)
        region.changes = {slot: escapes(x) for slot, x in region.changes.items()}
        escapes(tuple(x for x in tree_leaves(result) if not isinstance(x, Value)))
        escapes.finish(region.resized)
        if has_aux and type(result) in (tuple, list) and len(result) == 2:
            result = result[0], self.extras(result[1], given, escapes)
        self.output = self.extras(result, given, escapes) if self.gives_output else None
        self.escaped = escapes.atoms
        kept = [*atoms_in(tree_leaves(result)), *self.escaped]
        current().bindings.extend(prune(region.bindings, kept, state.scaffolding))
        return result

    def extras(self, tree: Any, given: dict[int, Any], escapes: Escapes) -> Any:
        """An array stays itself if the call has made and stored it, or else has changed it.

        Any other is a copy, as it is for a caller that is not compiled.
        """
        stored = {x.buffer for x in escapes.seen.values() if isinstance(x, Array)}
        written = {twin.made.buffer for twin in self.twins.written()}

        def lasts(buffer: Buffer) -> bool:
            if buffer.born > self.twins.start:
                return buffer in stored
            return buffer in written or buffer.slot in self.region.changes

        def result(made: Any) -> Any:
            x = given.get(id(made))
            buffers = (x.buffer, *x.buffer.aliases) if isinstance(x, Array) else ()
            return escapes(x) if any(map(lasts, buffers)) else made

        return tree_map(result, tree)

    def as_given(self, output: Any) -> Any:
        """The output that has been emitted, with those arrays in their places."""
        pairs = zip(tree_leaves(self.output), tree_leaves(output), strict=True)
        return tree_refill(output, (x if isinstance(x, Array) else y for x, y in pairs))

    def enter(self) -> None:
        variables: list[tuple[Any, str]] = []
        in_trees = defaultdict(list)
        for target in self.targets:
            if target.root in self.values and not is_model(self.values[target.root], Array):
                in_trees[target.root].append((target, target.steps))
            else:
                self.hold(target, variables)
        for name, paths in in_trees.items():
            self.values[name] = self.copy(self.values[name], paths, name)
        self.variation.begin(variables)
        for name in {x.root for x in self.held if isinstance(self.values.get(x.root), tuple)}:
            place = id(self.values), Attribute(name)
            self.values[name] = self.variation.vary(self.values[name], place)

    def hold(self, target: Target, variables: list[tuple[Any, str]]) -> None:
        """Finds a target that is varied where it is."""
        place: Any = None
        if target.root in self.values:
            root = self.values[target.root]
            if isinstance(root, tuple):  # which cannot have its items swapped, and so is replaced
                place = id(self.values), Attribute(target.root)
        else:
            variable = variable_of(self.fn, target, list(self.values))
            root = self.read(variable.holder, target.root, variable.is_bound)
            self.unmentioned += [] if variable.is_mentioned else [target]
            if not variable.is_bound:
                place = id(variable.holder), Attribute(target.root)
                variables.append((variable.holder, target.root))
        x = root
        for step in target.steps:
            key = key_in(self.variation.entries(x), type(x), step, target)
            place = (
                (*(place or ()), key) if isinstance(x, tuple) else (self.variation.identity(x), key)
            )
            is_attribute = isinstance(key, Attribute)
            x = force(
                attributes.get_attribute(x, key.name)
                if is_attribute
                else subscripts.get_item(x, key)
            )
        by_any_name = target.root not in self.values and not is_model(root, Array)
        if not self.variation.add(root, x, place, by_any_name):
            raise GradientError(
                f"`{target.text}` holds no floats, so it has no gradient", NO_FLOATS
            )
        self.held[target] = x, place or ()
        if self.state.names or self.has_tangents:
            self.paths.add(x, place or (), target.text)

    def read(self, holder: Any, name: str, is_bound: bool) -> Any:
        if is_bound:
            return calls.brought_in(holder, name)
        if type(holder) is not CellType:
            return force(read_global(holder, name))
        return force(
            holder.cell_contents if self.state.birth(holder) else shadows.read_cell(holder, name)
        )

    def copy(self, x: Any, paths: list[tuple[Target, Any]], name: str) -> Any:
        """A tree with twins for the floats under these paths. None stands for all that is left."""
        x, ends = force(x), [target for target, steps in paths if steps == ()]
        is_whole = any(not steps for _, steps in paths)
        columns = packed_floats(x) if is_whole else None
        x = x.as_list("a gradient") if isinstance(x, StagedList) and not columns else x
        container, items = split(x) or (None, [])
        if columns:
            twins = (self.twins.of(column, name).made for column in columns.values())
            made = self.state.register(unpacked(Packed.of(columns.layout, twins), name))
            self.state.arguments.add(id(made))
            self.twins.stands_for(made, real(x))
        elif container is None and is_whole:
            made = self.twins.of(x, name).made if is_float(x) or self.is_number(x, name) else x
        else:
            entries = dict(enumerate(items)) if container and container.is_table else entries_of(x)
            inner = defaultdict(list)
            for target, steps in paths if not is_whole else ():
                key = key_in(entries if container else {}, type(x), steps[0], target)
                inner[key].append((target, steps[1:]))
            assert container is not None
            keys, every = _keys(container, len(items)), [(paths[0][0], None)] * is_whole
            made = container.build(
                self.copy(y, below, _label(name, key)) if (below := every or inner[key]) else y
                for key, y in zip(keys, items)
            )
            self.twins.stands_for(made, x)
            if not container.is_table:
                self.state.births[id(made)] = self.born, made
                self.copies.append((made, x, entries_of(made)))
        self.trees.update(dict.fromkeys(ends, _with_columns(made)) if ends else {})
        return made

    def is_number(self, x: Any, name: str) -> bool:
        """Whether `x` is an int that is differentiated: one that Python needs or assigns is not."""
        if not (self.ints and is_int(x)) or (FIXED, name) in self.state.hints:
            return False
        if name not in self.values:
            self.state.outer.varied_numbers[name] = None
        return True

    def restore(self, escapes: Escapes) -> None:
        """Puts the originals back in the model."""
        self.twins.release()
        for slot in (x for x in self.variation.swapped if isinstance(x, Slot)):
            slot.write(escapes(slot.read()))
        for shadow in self.state.outer.shadows.values():
            for table in (shadow.values, shadow.read, shadow.before):
                table.update(
                    {k: escapes(x) for k, x in table.items() if id(x) in self.twins.originals}
                )
        escapes.finish([*self.variation.swapped, *(made for made, *_ in self.copies)])

    def inputs(self, block: Block) -> tuple[tuple[Var, ...], list[Any]]:
        """The parameters of the block, and for each target a tree of the operands that they are."""
        self.actuals: dict[Any, Value] = {}
        for target in self.unmentioned:
            if not any(twin.variable.atom in block.reads for twin in self.twins_in(target)):
                raise unknown(target.text, list(self.values))
        trees, twins = [], self.variation.own_twins()
        for target in self.targets:
            if target in self.trees:
                trees.append(tree_map(self.operand, self.trees[target]))
            else:  # the first has the twins of all, and each a zero that shows a Jacobian's axes
                items = [
                    *(self.operand(twin.made) for twin in twins.values()),
                    Value(const(np.float64(0))),
                ]
                self.actuals[Var(Tensor((), np.float64))] = items[-1]
                factory = functools.partial(self.gradient, target, items[-1].atom)
                paths = [self.state.names and self.paths.of(key) for key in twins]
                keys = (path or k for k, path in enumerate([*paths, None]))
                trees.append(Inputs(factory, zip(keys, items)))
                twins = {}
        self.first = next(iter(self.held), None)
        return tuple(self.actuals), trees

    def tangents(self, given: Sequence[Any]) -> list[Any]:
        """A tangent for each target, in the shape of its tree of inputs."""
        by_text = {target.text: tangent for target, tangent in zip(self.targets, given)}
        twins = self.variation.own_twins()
        ways = list(map(self.paths.steps_to, twins))
        for view in self.state.outer.views.values():
            key = self.variation.identity(whole_of(view.stand_in))
            if key in twins and not self.paths.steps_to(key):
                problem = f"`{view.path().text}` is a view of an array that has no tangent"
                raise GradientError(problem, "Let the object hold that array too, or a `.copy()`.")
        found = [way and unwrap(follow(by_text[way[0]], *way)) for way in ways]
        first = dict(enumerate([*found, None]))
        return [
            unwrap(tangent) if target in self.trees else first if target == self.first else None
            for target, tangent in zip(self.targets, given)
        ]

    def twins_in(self, target: Target) -> list[Twin]:
        x, place = self.held[target]
        keys = {place, *map(self.variation.identity, self.variation.reach(x))}
        own = self.variation.own_twins().items()
        return [t for k, t in own if k in keys or (isinstance(k, tuple) and k[0] in keys)]

    def operand(self, x: Any) -> Any:
        if (twin := self.twins.all.get(id(x))) is None:
            return unwrap(x)
        return self.actuals.setdefault(twin.variable.atom, self.twins.actual(twin))

    def gradient(self, target: Target, zero: Any, items: list[Value]) -> Any:
        (x, place), (*values, axes) = self.held[target], items
        if axes.atom is zero:  # these are the inputs themselves
            return x
        if target == self.first:
            self.gradients = Gradients(self.variation, wrap(values), wrap(axes.shape))
        source = self.state.outer.sources.get(id(x))
        path = source.path() if source else self.state.guards.located.get(id(x))
        if self.is_outermost and is_holder(x) and is_model(x, Array) and not self.state.birth(x):
            path = path or self.state.guards.root(x)
            return Later(self.gradients, Outside(source.thing if source else x, path), place)
        return self.gradients.of(x, place)

    def leave(self, result: Any) -> Any:
        """Makes the call's changes, and gives the transform's result as the user's code gets it."""
        self.twins.define(self.escaped, self.actuals)
        for slot, x in self.region.changes.items():
            self.state.store(slot, x)
        self.twins.write_through()
        for made, original, before in self.copies:
            self.write_back(made, original, before)
        return self.finished(result)

    def finished(self, result: Any) -> Any:
        result = self.with_lists(result)
        return self.with_gradients(result) if self.held else wrap(result)

    def with_lists(self, tree: Any) -> Any:
        if type(tree) is Packed:
            return self.state.register(unpacked(tree))
        container, items = (None if self.state.is_inside(tree) else split(tree)) or (None, [])
        new = list(map(self.with_lists, items))
        return (
            tree
            if container is None or all(map(operator.is_, new, items))
            else container.build(new)
        )

    def write_back(self, made: Any, original: Any, before: dict[Any, Any]) -> None:
        """What the call has changed in the copy of a container."""
        now, back = entries_of(made), Escapes(self.twins)
        if isinstance(made, list) and (len(now) != len(before) or is_unlisted(made)):
            return subscripts.set_item(original, slice(None), list(made))
        for key in before | now:
            if (x := now.get(key, UNBOUND)) is not back(before.get(key, UNBOUND)):
                twin, name = self.twins.all.get(id(before.get(key))), getattr(key, "name", key)
                if twin and is_int(twin.original) and isinstance(name, str):
                    self.state.start_again((FIXED, name))
                if isinstance(key, Attribute):
                    attributes.store_attribute(original, key.name, x)
                elif not isinstance(made, tuple):
                    subscripts.set_item(original, key, x)

    def with_gradients(self, tree: Any) -> Any:
        if isinstance(tree, Inputs):
            return tree.default_factory(list(tree.values()))  # type: ignore[misc, call-arg]
        parts = None if self.state.is_inside(tree) else split(tree)
        if parts is None or parts[0].is_table:
            return wrap(tree)
        return self.state.register(parts[0].build(map(self.with_gradients, parts[1])))


def _with_columns(tree: Any) -> Any:
    """A copy, with the twins of a list's columns in place of that list."""
    parts = split(packed_floats(tree) or tree)
    return tree if parts is None else parts[0].build(map(_with_columns, parts[1]))


def _keys(container: Any, count: int) -> list[Any]:
    """As `entries_of` has them."""
    if container.keys is None or issubclass(container.kind, tuple) or container.is_table:
        return list(range(count))
    return list(map(Attribute, container.keys) if container.has_attributes else container.keys)


def _label(name: str, key: Any) -> str:
    key = key.name if isinstance(key, Attribute) else key
    return key if isinstance(key, str) else f"{name}_{key}"


def holds_floats(x: Any) -> bool:
    leaves = (y.leaves() if isinstance(y, Contents) else [y] for y in tree_leaves(real(x)))
    return is_model(x, Array) or any(map(is_float, itertools.chain(*leaves)))


def require_arrays(output: Any) -> None:
    for x in (x for x in tree_leaves(output) if isinstance(x, StagedList)):
        raise x.refusal("a derivative")
    for x in filter(is_object, tree_leaves(output)):
        problem = f"cannot differentiate a result that is a {type(x).__name__}"
        raise GradientError(problem, 'Return its arrays. For a Hessian, name one: `wrt="self.w"`.')
