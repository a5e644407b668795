"""What `wrt` names in a module: whole parameters, or parts of them.

    Gradient("self.layers[0].w")        layers = self.layers
                                        layers_0 = layers[0]
                                        w = layers_0.w              the sweep ends here

A part is differentiated by the variables that its tensors are read into.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import GradientError
from ..frontend.effects import overlaps
from ..frontend.effects.targets import Target, key_in, targets_of, unknown
from ..frontend.state.holders import Attribute
from ..ir.builder import current
from ..ir.module import Interface, Module
from ..ir.nodes import Binding, Block, Var
from ..ir.pytrees.records import Same, as_tree_like, has_objects, link
from ..ir.pytrees.trees import split
from ..ir.structured import field, from_tree, to_tree
from ..ir.substitute import Substitution
from ..ir.types import StaticType, Tensor, TupleType, Type, is_differentiable
from ..ir.value import Value
from .wrt import choose

Place = tuple[int, ...]  # a parameter's position, and then positions in tuples


class Part(NamedTuple):
    text: str
    keys: tuple[Any, ...]  # that lead to it, from the parameter's name on
    type: Type
    place: Place
    floats: tuple[Place, ...]  # where each of its float tensors is

    @property
    def is_whole(self) -> bool:
        return len(self.keys) == 1

    @property
    def name(self) -> str:
        """For a variable: `w` for `self.w`, and `w_0` for `self.w[0]`."""
        last = max(k for k, key in enumerate(self.keys) if isinstance(key, str))
        return "_".join(map(str, self.keys[last:]))

    @property
    def inputs(self) -> tuple[Place, ...]:
        """The places of the variables that it is differentiated by."""
        return (self.place,) if self.is_whole else self.floats


def choose_parts(wrt: Any, face: Interface) -> list[Part]:
    """Each holds a float. None means all the parameters that do."""
    wrt = choose(None, face.names, face.types) if wrt is None else wrt
    parts = [_part(target, face) for target in targets_of(wrt, face.names)]
    for part in parts:
        choose(0, [part.text], [part.type])
    return parts


def require_untied(wrt: Any, module: Module, given: Sequence[Any]) -> None:
    """A module's inputs are apart, so it cannot tell that a model holds `w` and a view of it."""
    face, body = module.interface, module.main.body
    varied = {place for part in choose_parts(wrt, face) for place in part.floats}
    users = [b for b in body.bindings if b.op is not field]
    used = {x for binding in users for x in binding.uses}
    variables = variables_of(body)
    for k in {place[0] for place in varied if has_objects(face.types[place[0]])}:
        tree = as_tree_like(given[k], face.types[k])
        places = (place for place in variables if place[0] == k and variables[place] in used)
        found = {place: _part_at(place[1:], tree, face.names[k]) for place in places}
        found = {place: x for place, x in found.items() if isinstance(x[1], np.ndarray)}
        names = {id(x): name for name, x in found.values()}
        last = [b for b in users if any(variables[place] in b.uses for place in found)][-1:]
        overlaps.require_untied(
            [x for _, x in found.values()],
            [],
            {id(x) for place, (_, x) in found.items() if place in varied},
            lambda x: names[id(x)],  # noqa: B023
            last[0].origin.stack if last else (),
        )


def _part_at(positions: Place, tree: Any, name: str) -> tuple[str, Any]:
    for position in positions:
        if (parts := split(tree)) is None:
            return name, None
        name, tree = name + parts[0].show_key(position), parts[1][position]
    return name, tree


def _type_at(place: Place, face: Interface) -> Any:
    found: Any = face.types[place[0]]
    for position in place[1:]:
        found = found.fields[position]
    return found


def _followed(place: Place, face: Interface, target: Target) -> Place:
    held = getattr(_type_at(place, face), "value", None)
    if isinstance(held, Same) and held.transposed:
        problem = f"wrt={target.text!r} has the transpose of a matrix that is held elsewhere"
        raise GradientError(problem, "They are one parameter. Name the place that comes first.")
    return held.place(place) if isinstance(held, Same) else place


def _part(target: Target, face: Interface) -> Part:
    if target.root not in face.names:
        raise unknown(target.text, face.names, has_variables=False)
    place, keys = (face.names.index(target.root),), [target.root]
    for step in target.steps:
        entries, kind = _entries(_type_at(place, face))
        key = key_in(entries, kind, step, target)
        place = _followed((*place, entries[key]), face, target)  # type: ignore[assignment]
        keys.append(key.name if isinstance(key, Attribute) else key)
    first: dict[Place, Place] = {}  # where in the part each thing is met first
    floats: list[Place] = []

    def copy(old: Place, new: Place) -> Type:
        held = getattr(_type_at(old, face), "value", None)
        if isinstance(held, Same) and held.place(old) in first:
            return StaticType(link(new, first[held.place(old)], held.transposed))
        type_ = _type_at(old := _followed(old, face, target), face)
        if first.setdefault(old, new) != new:
            return StaticType(link(new, first[old]))
        if isinstance(type_, TupleType):
            fields = (copy((*old, k), (*new, k)) for k in range(len(type_.fields)))
            return TupleType(type_.container, tuple(fields))
        floats.extend([old] * is_differentiable(type_))
        return type_

    type_ = copy(place, ())
    return Part(target.text, tuple(keys), type_, place, tuple(floats))


def _entries(type_: Type) -> tuple[dict[Any, int], type]:
    """The position under each key, and the class of what holds them."""
    if not isinstance(type_, TupleType):
        return {}, type(type_.value) if isinstance(type_, StaticType) else Tensor
    container, positions = type_.container, range(len(type_.fields))
    keys: Any = container.keys if container.keys and not issubclass(container.kind, tuple) else ()
    keys = map(Attribute, keys) if keys and container.has_attributes else keys or positions
    return dict(zip(keys, positions)), container.python_class


def slots_of(face: Interface) -> dict[Place, int]:
    """The position of each tensor among all those of the arguments."""

    def tensors(types: Sequence[Type], around: Place) -> Iterator[Place]:
        for k, type_ in enumerate(types):
            yield from [(*around, k)] * isinstance(type_, Tensor)
            yield from tensors(getattr(type_, "fields", ()), (*around, k))

    return {place: slot for slot, place in enumerate(tensors(face.types, ()))}


def variables_of(body: Block) -> dict[Place, Var]:
    """The parameters, and the first variable that each of their parts is read into."""
    found = {(k,): param for k, param in enumerate(body.params)}
    places: dict[Any, Place] = {param: place for place, param in found.items()}
    for binding in body.bindings:
        if binding.op is field and (outer := places.get(binding.operands[0])):
            place = places[binding.result] = (*outer, binding.attrs["position"])
            found.setdefault(place, binding.result)  # type: ignore[arg-type]
    return found  # type: ignore[return-value]


def taken_apart(body: Block, parts: Sequence[Part]) -> tuple[list[Binding], Block, list[list[Var]]]:
    """The bindings that read the parts, the rest as a block that takes what those define as further
    parameters, and the variables of each part."""
    opened = dict.fromkeys(part.place[0] for part in parts if not part.is_whole)
    known = {place: x for place, x in variables_of(body).items() if place[0] in opened}
    for position in opened:
        if not _is_only_read(body, {x for place, x in known.items() if place[0] == position}):
            body = _rebuilt(body, body.params[position])
    found = variables_of(body)
    read = {x for place, x in found.items() if place[0] in opened}
    head = [b for b in body.bindings if b.op is field and b.result in read]
    rest = tuple(b for b in body.bindings if b.op is not field or b.result not in read)
    with current().block() as more:
        for place in (x for part in parts for x in _on_the_way(part.inputs) if x not in found):
            found[place] = field(Value(found[place[:-1]]), position=place[-1]).atom
    head += more
    block = Block((*body.params, *(b.result for b in head)), rest, body.results) if head else body
    return head, block, [[found[place] for place in part.inputs] for part in parts]


def _on_the_way(places: Sequence[Place]) -> Iterator[Place]:
    return (place[:end] for place in places for end in range(2, len(place) + 1))


def _is_only_read(body: Block, variables: set[Var]) -> bool:
    """Whether nothing but these variables is made from the tuples among them."""
    tuples = {x for x in variables if isinstance(x.type, TupleType)}
    others = (b for b in body.bindings if b.op is not field or b.result not in variables)
    return tuples.isdisjoint(body.results) and all(tuples.isdisjoint(b.uses) for b in others)


def _rebuilt(body: Block, param: Var) -> Block:
    """Takes the parameter apart at once, and gives its readers a copy."""
    with current().block() as start:
        copy = Substitution({param: from_tree(to_tree(Value(param), param.name)).atom})
    bindings = tuple(map(copy.binding, body.bindings))
    return Block(body.params, (*start, *bindings), copy.atoms(body.results))
