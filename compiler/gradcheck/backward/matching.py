"""Which of the arrays that a backward function gives is the gradient of which parameter.

params["W1"]                grads["W1"], grads["dW1"] or grads.W1_grad     by name
net.layers[0].w             net.layers[0].dw                               left in the object
net.weights, net.biases     (nabla_b, nabla_w)                             by shape and value
w, b                        (dw, db), or (loss, dw, db)                    by position
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ...frontend.arrays.outside import stored_attributes
from ...frontend.state.libraries import is_library

MARK = "gradients?|grads?|nabla|delta|adjoints?|derivatives?|bar"
# The ways to call the gradient of `x`: dx, dL_dx, grad_x, x_grad.
SPELLINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"d(?:l|j|e|c|f|loss|cost)_?d_?(.+)",
        rf"(?:{MARK})_?(.*)",
        rf"(.+?)_?(?:{MARK})",
        r"[dg∂δ]_?(.*)",
    )
]
Keys = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Node:
    """A copy of what a backward function gave: an array, or its parts by key or position."""

    parts: dict[Any, Node] = field(default_factory=dict)
    array: np.ndarray | None = None
    line: Any = None  # the `tracing.Line` that made the array
    kind: str = "None"
    is_ordered: bool = False  # a tuple or a list
    is_left: bool = False  # nothing was returned, and these are the arguments afterwards
    beside: Node | None = None  # those, if this is what was returned

    def leaves(self, keys: Keys = ()) -> Iterator[tuple[Keys, Node]]:
        if self.array is not None:
            yield keys, self
        for key, part in self.parts.items():
            yield from part.leaves((*keys, key))


class Wanted(NamedTuple):
    keys: Keys  # that lead to it, from the argument's name on
    exact: np.ndarray


def node_of(x: Any, note: Callable[[Any], Any], above: tuple[int, ...] = ()) -> Node:
    kind = "None" if x is None else f"a {type(x).__name__}"
    is_number = isinstance(x, (int, float)) and not isinstance(x, bool)
    if is_number or (hasattr(type(x), "__array__") and np.asarray(x).dtype.kind in "iuf"):
        return Node(array=np.array(x), line=note(x), kind=kind)
    is_ordered = isinstance(x, (tuple, list)) and not hasattr(x, "_fields")
    parts = {} if id(x) in above or len(above) > 20 else parts_of(x)
    nodes = {key: node_of(part, note, (*above, id(x))) for key, part in parts.items()}
    return Node(nodes, kind=kind, is_ordered=is_ordered)


def parts_of(x: Any) -> Mapping[Any, Any]:
    if isinstance(x, Mapping):
        return x
    if isinstance(x, (tuple, list)):
        return dict(zip(getattr(x, "_fields", range(len(x))), x))
    if isinstance(x, SimpleNamespace) or not (is_library(type(x)) or isinstance(x, type)):
        return {name: getattr(x, name) for name in stored_attributes(x) or ()}
    return {}


@functools.lru_cache(maxsize=4096)
def subjects(name: Any) -> frozenset[str]:
    """What a name may be the gradient of. The empty name is for one like `grads`."""
    found = (pattern.fullmatch(name.strip("_")) for pattern in SPELLINGS if isinstance(name, str))
    return frozenset(match[1] for match in found if match)


class Matching:
    def __init__(self, wanted: Sequence[Wanted], agrees: Callable[[int, np.ndarray], bool]) -> None:
        self.wanted, self.agrees = wanted, agrees
        self.pairs: dict[int, Node] = {}  # by the position in `wanted`

    def of(self, given: Node, is_single: bool) -> dict[int, Node]:
        """`is_single` reads `given` as the gradient of the first argument alone."""
        everything = list(range(len(self.wanted)))
        first = [k for k in everything if self.wanted[k].keys[0] == self.wanted[0].keys[0]]
        self.pairs = {}
        if given.is_left:
            self.by_name(everything, 0, given, must_be_marked=True)
        else:
            self.match(first if is_single else everything, int(is_single), given)
        return self.pairs

    def of_layer(self, given: Node) -> dict[int, Node] | None:
        """It leaves the gradients of its weights in the object, and returns those of its inputs."""
        if given.beside is None or (given.array is None and not given.is_ordered):
            return None
        left, returned = dict(self.of(given.beside, False)), [x.array for _, x in given.leaves()]
        if not left or any(np.array_equal(x, y.array) for x in returned for y in left.values()):
            return None
        owners = {self.keys(k)[0] for k in left}
        inputs = [k for k, x in enumerate(self.wanted) if x.keys[0] not in owners]
        if not inputs:
            shapes = {self.wanted[k].exact.shape for k in left}
            return left if shapes.isdisjoint(map(np.shape, returned)) else None
        first = [k for k in inputs if self.keys(k)[0] == self.keys(inputs[0])[0]]
        self.match(*((inputs, 0) if given.is_ordered else (first, 1)), given)
        return self.pairs

    def match(self, places: list[int], depth: int, given: Node) -> None:
        """`places` are the parameters beneath one container, which is `depth` keys down."""
        if len(places) == 1 and (given.array is not None or len(self.keys(places[0])) == depth):
            self.pairs[places[0]] = given if given.array is not None else _as_array(given)
            return
        if not given.is_ordered and given.array is None:
            return self.by_name(places, depth, given)
        groups: dict[Any, list[int]] = {}
        for k in places:
            groups.setdefault(self.keys(k)[depth], []).append(k)
        if given.array is not None:
            return self.from_array(list(groups.values()), given)
        parts = list(given.parts.values())
        if all(type(key) is int for key in groups) and max(groups) < len(parts):
            found = [parts[key] for key in groups]
        elif depth == 0 and len(parts) <= len(groups):
            found = parts
        else:
            return self.by_value(places, given)
        for group, part in zip(groups.values(), found):
            self.match(group, depth + 1, part)

    def keys(self, place: int) -> Keys:
        return self.wanted[place].keys

    def by_name(
        self, places: list[int], depth: int, given: Node, must_be_marked: bool = False
    ) -> None:
        """Each array goes to the parameter whose keys end most like its own."""
        ends: dict[Any, list[int]] = {}
        for k in places:
            ends.setdefault(_plain(self.keys(k)[-1]), []).append(k)
        offers = []
        for keys, leaf in given.leaves():
            # In `w.grad`, the last key only says that it is a gradient.
            short = keys[:-1] if len(keys) > 1 and "" in subjects(keys[-1]) else keys
            names = {_plain(short[-1]), *map(_plain, subjects(short[-1]))}
            for k in (k for name in names for k in ends.get(name, ())):
                score, is_marked = _likeness(self.keys(k), short)
                if is_marked or short != keys or not must_be_marked:
                    offers.append(((is_marked, score), k, leaf))
        taken = set()
        for _, k, leaf in sorted(offers, key=lambda offer: offer[0], reverse=True):
            if k not in self.pairs and id(leaf) not in taken:
                self.pairs[k] = leaf
                taken.add(id(leaf))
        if not taken and must_be_marked:
            marked = [x for keys, x in given.leaves() if any(map(_is_plainly_marked, keys))]
            self.by_value(places, Node(dict(enumerate(marked))))

    def by_value(self, places: list[int], given: Node) -> None:
        """Where neither names nor positions say: first those that are right, then by shape."""
        rest = [leaf for _, leaf in given.leaves()]
        tests: tuple[Callable[[int, Any], bool], ...] = (
            self.agrees,
            lambda k, x: x.shape == self.wanted[k].exact.shape and x.ndim > 0,
            lambda k, x: x.size == self.wanted[k].exact.size and x.ndim > 0,
            lambda k, x: self.wanted[k].exact.ndim > 0,
            lambda k, x: True,
        )
        for test in tests:
            for k in (k for k in places if k not in self.pairs):
                if found := next((leaf for leaf in rest if test(k, leaf.array)), None):
                    self.pairs[k] = found
                    rest.remove(found)

    def from_array(self, groups: list[list[int]], given: Node) -> None:
        """One flat vector for several parameters, as an optimiser takes it."""
        places, flat = [k for group in groups for k in group], np.ravel(given.array)
        ends = np.cumsum([self.wanted[k].exact.size for k in places])
        if ends[-1] == flat.size:
            for k, part in zip(places, np.split(flat, ends[:-1])):
                self.pairs[k] = replace(given, array=part.reshape(self.wanted[k].exact.shape))


def _as_array(given: Node) -> Node:
    """A list of numbers, as an array. Anything else stays what it is."""
    rows = [part if part.array is not None else _as_array(part) for part in given.parts.values()]
    shapes = {None if row.array is None else row.array.shape for row in rows}
    if not given.is_ordered or len(shapes) != 1 or None in shapes:
        return given
    return replace(given, array=np.array([row.array for row in rows]))


def _plain(key: Any) -> Any:
    return key.strip("_").casefold() if isinstance(key, str) else key


def _is_plainly_marked(key: Any) -> bool:
    return isinstance(key, str) and re.search(MARK, key, re.IGNORECASE) is not None


def _likeness(wanted: Keys, given: Keys) -> tuple[float, bool]:
    """How many of the last keys agree, and whether one of `given` names a gradient."""
    score, is_marked = 0.0, False
    for ours, theirs in zip(reversed(wanted), reversed(given)):
        names = subjects(theirs)
        if ours == theirs or ours in names:
            score += 1
        elif _plain(ours) in (_plain(theirs), *map(_plain, names)) or "" in names:
            score += 0.9
        else:
            break
        is_marked |= _plain(ours) != _plain(theirs)
    return score, is_marked or any(_is_plainly_marked(key) for key in given if key not in wanted)
