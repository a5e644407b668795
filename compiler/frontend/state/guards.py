"""The conditions under which a capture still holds, written as one Python function.

    config["rate"] * weights        v0 = k0["config"];   type(v0) is dict
                                    v1 = v0["rate"];     type(v1) is float and v1 == 0.5
                                    v2 = k0["weights"];  v2.shape == (3,) and v2.dtype == float64

A captured array is a hidden input, so only its type is guarded. So is a number, once it has been
seen to change. An object is known by the path that leads to it, so another of its class will do.
"""

from __future__ import annotations

import keyword
import threading
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from compiler.ir.effects.statements import argument_name
from compiler.ir.nodes import Data
from compiler.ir.pytrees.strides import is_large, strided

from .holders import objects_in
from .limits import check_reads

LENGTHS = 3  # after which an axis is symbolic
# Code for one shape is faster, which matters more than compiling does once the arrays are large.
LARGE, LENGTHS_IF_LARGE = 2**16, 9
MAX_SHAPES = 16  # that are remembered of one array


def lengths_before_symbolic(size: int) -> int:
    return LENGTHS_IF_LARGE if size >= LARGE else LENGTHS


class Path(NamedTuple):
    """How the guard function gets at a value."""

    variable: str  # that holds it there
    key: tuple[Hashable, ...]  # the same in the next capture
    name: str  # the user's, for the last step
    text: str = ""  # all the steps, as the user would write them
    is_given: bool = False  # whether it starts at an argument


class HiddenInput(Data):
    """Several builds may share one, so each thread points it at an array of its own."""

    def __init__(self, array: np.ndarray, name: str) -> None:
        self._own, self.lengths = threading.local(), dict[int, Data]()
        super().__init__(array, name, external=True)

    def __hash__(self) -> int:
        return hash(self.name)  # and not its id, so that it outlasts the object

    @property
    def array(self) -> np.ndarray:
        return getattr(self._own, "array", self._latest)

    @array.setter
    def array(self, array: np.ndarray) -> None:
        self._own.array = self._latest = array


class Length(Data):
    """That of one axis of a hidden input, whatever array that now is."""

    def __init__(self, of: HiddenInput, axis: int) -> None:
        self.of, self.axis, self.name, self.external = of, axis, f"{of.name}_size", True

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def array(self) -> np.ndarray:
        return np.array(self.of.array.shape[self.axis], np.int64)


class SeenValues:
    """The numbers that earlier captures of one function have read, and their hidden inputs."""

    def __init__(self, learns: bool = True) -> None:
        self.learns = learns  # whether a later capture will see it
        self.inputs: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self.seen: dict[Hashable, set[str]] = {}
        self.sizes: list[dict[Any, int]] = []  # of the axes of the arguments, call by call
        self.shapes: dict[Hashable, list[tuple[int, ...]]] = {}  # of the arrays from outside
        self.fixed: set[Hashable] = set()  # those that Python needs to know, such as an axis
        self.written: set[Hashable] = set()  # those that the function itself changes
        self.by_reference: set[Hashable] = set()  # the parameters that hold a log or a counter

    def note_shape(self, key: Hashable, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        """The latest shapes of the array in that place, with as many axes as it has now."""
        if len(self.shapes) > 10_000:
            self.shapes.clear()
        others = [x for x in self.shapes.get(key, ()) if len(x) == len(shape) and x != shape]
        self.shapes[key] = [*others[1 - MAX_SHAPES :], shape]
        return self.shapes[key]

    def varies(self, key: Hashable, number: Any) -> bool:
        """An integer gets one more chance than a float, since it may be a size."""
        if len(self.seen) > 10_000:
            self.seen.clear()
        seen, needed = self.seen.setdefault(key, set()), 3 if type(number) is int else 2
        if len(seen) < needed:
            seen.add(repr(number))
        fits = type(number) is not int or -(2**63) <= number < 2**63
        return (len(seen) >= needed or key in self.written) and key not in self.fixed and fits


class Recapture(BaseException):
    """The history has learnt something, with which one build will serve more calls."""


class Guards:
    def __init__(self, history: SeenValues | None = None, fixed: frozenset = frozenset()) -> None:
        self.stores = True  # whether a call may apply the effects
        self.history = history  # None for a snapshot, which needs no guards
        self.fixed = fixed
        self.varying: dict[Hashable, None] = {}  # the numbers that became inputs
        self.restart()

    def restart(self) -> None:
        """For a new attempt at the capture, which reads everything afresh."""
        self.lines: dict[str, None] = {}  # in order, and each once
        self.updates: list[str] = []  # point the hidden inputs at what is there now
        self.namespace: dict[str, Any] = {"np": np}
        self.paths: dict[str, Path] = {}  # by the code that reads them
        self.imported: dict[Hashable, Any] = {}  # what the captured code got, by path and by id
        self.copies: set[int] = set()  # the ids of the containers among those
        self.roots: dict[int, Path] = {}  # by id, of what is known as that very thing
        self.located: dict[int, Path] = {}  # and of the objects that are known by their path
        self.named: dict[int, Any] = {}  # the objects that are constants, or are inside those
        self.passed: dict[str, int] = {}  # the id of each container that was read, by variable
        self.wanted: dict[str, int] = {}  # the variables that the effects need, numbered
        self.apart: dict[str, None] = {}  # those of the arrays that have a gradient each
        self.counts: Counter[Hashable] = Counter()
        self.takes_any_order = False  # whether the capture holds for arguments in any order
        self.inputs: dict[Data, np.ndarray] = {}  # with the arrays that this capture found
        self.unpinned: dict[int, str] = {}  # the variable of each hidden input
        self.axes: dict[Hashable, tuple[str, Any]] = {}  # that vary, by their lengths so far
        self.in_order: list[str] = []  # and of those that are in C order
        self.relies_on_order = False  # whether inputs in another order might give another result
        self.asks_for_order = False  # whether it calls what NumPy documents to give C order

    def constant(self, thing: Any) -> str:
        name = f"k{id(thing):x}"
        if name not in self.namespace:
            self.named.update((id(x), x) for x in objects_in(thing))
        self.namespace[name] = thing
        return name

    def has_met(self, thing: Any) -> bool:
        """Whether an object is from outside, or is our copy of one that is."""
        is_known = id(thing) in self.copies or id(thing) in self.located
        return is_known or f"k{id(thing):x}" in self.namespace

    def root(self, thing: Any, name: str = "") -> Path:
        """Its key is its place among its kind, which the next capture's objects share."""
        if id(thing) in self.located:
            return self.located[id(thing)]
        if id(thing) not in self.roots:
            kind = type(thing).__name__, name
            self.counts[kind] += 1
            is_named = isinstance(thing, (type, FunctionType, ModuleType))
            text = thing.__name__ if is_named else name or "self"
            key = *kind, self.counts[kind]
            self.roots[id(thing)] = Path(self.constant(thing), key, name, text)
        return self.roots[id(thing)]._replace(name=name)

    def argument(self, position: int, name: str) -> Path:
        return Path(f"given[{position}]", (name,), name, argument_name(name), True)

    def locate(self, path: Path, thing: Any) -> None:
        """From now on, what is read from this object is read from whatever the path leads to."""
        if id(thing) in self.roots:
            return self.expect_same(path, thing)
        first = self.located.setdefault(id(thing), path)
        if first.variable == path.variable:
            self.expect(f"type({path.variable}) is {self.constant(type(thing))}")
        else:
            self.expect(f"{path.variable} is {first.variable}")

    def follow(self, path: Path, code: str, name: str) -> Path:
        """One step on from `path`. In `code`, {} stands for where it starts."""
        text = code.format(path.variable)
        if text not in self.paths:
            check_reads(len(self.paths))
            key, spelled = (*path.key, code), code.format(path.text)
            self.paths[text] = Path(f"v{len(self.paths)}", key, name, spelled, path.is_given)
            self.lines[f"{self.paths[text].variable} = {text}"] = None
        return self.paths[text]

    def item(self, path: Path, key: Any, name: str) -> Path:
        if type(key) in (str, int):
            code = repr(key).replace("{", "{{").replace("}", "}}")
        else:
            code = self.constant(key)
        return self.follow(path, f"{{}}[{code}]", name)._replace(text=f"{path.text}[{key!r}]")

    def attribute(self, path: Path, name: str) -> Path:
        quoted = repr(name).replace("{", "{{").replace("}", "}}")
        is_name = name.isidentifier() and not keyword.iskeyword(name)
        return self.follow(path, f"{{}}.{name}" if is_name else f"getattr({{}}, {quoted})", name)

    def expect(self, condition: str) -> None:
        self.lines[f"if not ({condition}) and not is_new: return False"] = None

    def expect_same(self, path: Path, thing: Any) -> None:
        x, k = path.variable, self.constant(thing)
        if isinstance(thing, (int, float, str, bytes, range, np.generic)):
            equal = f"{x} == {k}" if thing == thing and thing != 0 else f"repr({x}) == repr({k})"
            self.expect(f"{x} is {k} or (type({x}) is type({k}) and {equal})")
        else:
            self.expect(f"{x} is {k}")

    def varies(self, key: Hashable, number: Any) -> bool:
        """Whether to make this number an input."""
        return self.history is not None and self.history.varies(key, number) and self.may_vary(key)

    def may_vary(self, key: Hashable) -> bool:
        """It does, unless a capture has failed for that."""
        if self.history is None or key in self.history.fixed or key in self.fixed:
            return False
        self.varying[key] = None
        return True

    def hidden_input(self, path: Path, thing: Any, varying: Collection[int] = ()) -> Data:
        """It may have any length on the `varying` axes."""
        array, x = np.asarray(thing), path.variable
        if self.history is None:
            array = np.array(array, array.dtype.newbyteorder("="), order="C")
            array.flags.writeable = False
            return Data(array, path.name)
        shape = tuple(None if k in varying else n for k, n in enumerate(array.shape))
        key = len(self.inputs), path.name, shape, array.dtype
        data = self.history.inputs.setdefault(key, HiddenInput(array, path.name))
        data.array = self.inputs[data] = array
        self.expect(f"type({x}) is {self.constant(type(thing))}")
        if type(thing) is not np.ndarray:
            x = self.follow(path, "np.asarray({})", path.name).variable
        sizes = [f"{x}.shape[{k}] == {n}" for k, n in enumerate(shape) if n is not None]
        fits = [f"{x}.ndim == {array.ndim}", *sizes] if varying else [f"{x}.shape == {shape}"]
        self.expect(" and ".join([*fits, f"{x}.dtype == {self.constant(array.dtype)}"]))
        if strided(array):  # a build reads it where it lies
            self.expect(f"{x}.strides == {array.strides}")
        elif varying or is_large(array.shape):
            self.expect(f"{x}.flags.c_contiguous or not {self.constant(strided)}({x})")
        self.updates.append(f"{self.constant(data)}.array = {x}")
        self.unpinned[id(data)] = x
        self.in_order += [x] if array.ndim > 1 and array.flags.c_contiguous else []
        return data

    def length_of(self, data: HiddenInput, path: Path, axis: int) -> Data:
        length = data.lengths.setdefault(axis, Length(data, axis))
        self.unpinned[id(length)] = f"np.int64({path.variable}.shape[{axis}])"
        return length

    def point(self, holder: Any, name: str, thing: Any) -> None:
        """Sets an attribute now and for each call, on something that several builds may share."""
        setattr(holder, name, thing)
        self.updates.append(f"{self.constant(holder)}.{name} = {self.constant(thing)}")

    def pin(self, data: Data) -> None:
        """From now on the capture depends on the contents of this hidden input too."""
        if id(data) in self.unpinned:
            contents = self.constant(data.array.tobytes())
            self.expect(f"{self.unpinned.pop(id(data))}.tobytes() == {contents}")

    def expect_distinct(self, variables: Iterable[str], others: Iterable[str] = ()) -> None:
        """That each is another thing than the rest, and than all the others."""
        own, others = list(variables), list(others)
        ids, more = ("{" + ", ".join(f"id({x})" for x in each) + "}" for each in (own, others))
        if len(own) > 1:
            self.expect(f"len({ids}) == {len(own)}")
        if own and others:
            self.expect(f"{ids}.isdisjoint({more})")

    def compile(self) -> Callable[..., Any]:
        """The guard function, of the arguments. It gives False, or what the effects need.

        It also points the hidden inputs, as this does for the first call. That call says `is_new`:
        Python that ran during the capture may have changed what it read.
        """
        for data, array in self.inputs.items():
            data.array = array
        for x in self.in_order if self.relies_on_order else ():
            self.expect(f"{x}.flags.c_contiguous")
        named = {key: self.constant(x) for key, x in list(self.named.items())}
        for key in named.keys() & self.located.keys():
            self.expect(f"{self.located[key].variable} is {named.pop(key)}")
        self.expect_distinct((path.variable for path in self.located.values()), named.values())
        self.expect_distinct(self.apart)
        end = f"return ({', '.join(self.wanted)},)" if self.wanted else "return (None,)"
        body = "".join(f"        {line}\n" for line in [*self.lines, *self.updates, end])
        namespace = dict(self.namespace)
        text = f"    try:\n{body}    except Exception:\n        return False"
        exec(f"def holds(given, is_new=False):\n{text}", namespace)
        return namespace["holds"]
