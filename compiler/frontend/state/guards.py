"""The conditions under which a capture still holds, written as one Python function.

    config["rate"] * weights        v0 = k0["config"];   type(v0) is dict
                                    v1 = v0["rate"];     type(v1) is float and v1 == 0.5
                                    v2 = k0["weights"];  v2.shape == (3,) and v2.dtype == float64

A captured array is a hidden input, so only its type is guarded. So is a number, once it has been
seen to change.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from compiler.ir.nodes import Data

from .limits import check_reads


class Path(NamedTuple):
    """How the guard function gets at a value."""

    variable: str  # that holds it there
    key: tuple[Hashable, ...]  # the same in the next capture
    name: str  # the user's


class HiddenInput(Data):
    """Several builds may share one, so each thread points it at an array of its own."""

    def __init__(self, array: np.ndarray, name: str) -> None:
        self._own = threading.local()
        super().__init__(array, name, external=True)

    def __hash__(self) -> int:
        return hash(self.name)  # and not its id, so that it outlasts the object

    @property
    def array(self) -> np.ndarray:
        return getattr(self._own, "array", self._latest)

    @array.setter
    def array(self, array: np.ndarray) -> None:
        self._own.array = self._latest = array


class SeenValues:
    """The numbers that earlier captures of one function have read, and their hidden inputs."""

    def __init__(self) -> None:
        self.inputs: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self.seen: dict[Hashable, set[str]] = {}
        self.fixed: set[Hashable] = set()  # those that Python needs to know, such as an axis

    def varies(self, key: Hashable, number: Any) -> bool:
        """An integer gets one more chance than a float, since it may be a size."""
        if len(self.seen) > 10_000:
            self.seen.clear()
        seen, needed = self.seen.setdefault(key, set()), 3 if type(number) is int else 2
        if len(seen) < needed:
            seen.add(repr(number))
        fits = type(number) is not int or -(2**63) <= number < 2**63
        return len(seen) >= needed and key not in self.fixed and fits


class Guards:
    def __init__(self, history: SeenValues | None = None, fixed: frozenset = frozenset()) -> None:
        self.history = history  # None for a snapshot, which needs no guards
        self.fixed = fixed
        self.varying: dict[Hashable, None] = {}  # the numbers that became inputs
        self.lines: dict[str, None] = {}  # in order, and each once
        self.updates: list[str] = []  # point the hidden inputs at what is there now
        self.namespace: dict[str, Any] = {"np": np}
        self.paths: dict[str, Path] = {}  # by the code that reads them
        self.imported: dict[Hashable, Any] = {}  # what the captured code got, by path and by id
        self.copies: set[int] = set()  # the ids of the containers among those
        self.roots: dict[int, tuple[Hashable, ...]] = {}  # the key of each, by its id
        self.counts: Counter[Hashable] = Counter()
        self.takes_any_order = False  # whether the capture holds for arguments in any order
        self.inputs: dict[Data, np.ndarray] = {}  # with the arrays that this capture found
        self.unpinned: dict[int, str] = {}  # the variable of each hidden input
        self.in_order: list[str] = []  # and of those that are in C order
        self.relies_on_order = False  # whether inputs in another order might give another result

    def constant(self, thing: Any) -> str:
        name = f"k{id(thing):x}"
        self.namespace[name] = thing
        return name

    def forget_imports(self) -> None:
        """For a new attempt at the capture, which needs arrays of its own."""
        self.imported.clear()
        self.copies.clear()
        self.relies_on_order = False

    def has_met(self, thing: Any) -> bool:
        """Whether an object is from outside, or is our copy of one that is."""
        return id(thing) in self.copies or f"k{id(thing):x}" in self.namespace

    def root(self, thing: Any, name: str) -> Path:
        """Its key is its place among its kind, which the next capture's objects share."""
        if id(thing) not in self.roots:
            kind = type(thing).__name__, name
            self.counts[kind] += 1
            self.roots[id(thing)] = *kind, self.counts[kind]
        return Path(self.constant(thing), self.roots[id(thing)], name)

    def follow(self, path: Path, code: str, name: str) -> Path:
        """One step on from `path`. In `code`, {} stands for where it starts."""
        text = code.format(path.variable)
        if text not in self.paths:
            check_reads(len(self.paths))
            self.paths[text] = Path(f"v{len(self.paths)}", (*path.key, code), name)
            self.lines[f"{self.paths[text].variable} = {text}"] = None
        return self.paths[text]

    def item(self, path: Path, key: Any, name: str) -> Path:
        if type(key) in (str, int):
            code = repr(key).replace("{", "{{").replace("}", "}}")
        else:
            code = self.constant(key)
        return self.follow(path, f"{{}}[{code}]", name)

    def expect(self, condition: str) -> None:
        self.lines[f"if not ({condition}): return False"] = None

    def expect_same(self, path: Path, thing: Any) -> None:
        x, k = path.variable, self.constant(thing)
        if isinstance(thing, (int, float, str, bytes, range, np.generic)):
            equal = f"{x} == {k}" if thing == thing and thing != 0 else f"repr({x}) == repr({k})"
            self.expect(f"{x} is {k} or (type({x}) is type({k}) and {equal})")
        else:
            self.expect(f"{x} is {k}")

    def varies(self, key: Hashable, number: Any) -> bool:
        """Whether to make this number an input."""
        if self.history is None or not self.history.varies(key, number) or key in self.fixed:
            return False
        self.varying[key] = None
        return True

    def hidden_input(self, path: Path, thing: Any) -> Data:
        array, x = np.asarray(thing), path.variable
        if self.history is None:
            array = np.array(array, array.dtype.newbyteorder("="), order="C")
            array.flags.writeable = False
            return Data(array, path.name)
        key = len(self.inputs), path.name, array.shape, array.dtype
        data = self.history.inputs.setdefault(key, HiddenInput(array, path.name))
        data.array = self.inputs[data] = array
        self.expect(f"type({x}) is {self.constant(type(thing))}")
        if type(thing) is not np.ndarray:
            x = self.follow(path, "np.asarray({})", path.name).variable
        self.expect(f"{x}.shape == {array.shape} and {x}.dtype == {self.constant(array.dtype)}")
        self.updates.append(f"{self.constant(data)}.array = {x}")
        self.unpinned[id(data)] = x
        self.in_order += [x] if array.ndim > 1 and array.flags.c_contiguous else []
        return data

    def point(self, holder: Any, name: str, thing: Any) -> None:
        """Sets an attribute now and for each call, on something that several builds may share."""
        setattr(holder, name, thing)
        self.updates.append(f"{self.constant(holder)}.{name} = {self.constant(thing)}")

    def pin(self, data: Data) -> None:
        """From now on the capture depends on the contents of this hidden input too."""
        if id(data) in self.unpinned:
            contents = self.constant(data.array.tobytes())
            self.expect(f"{self.unpinned.pop(id(data))}.tobytes() == {contents}")

    def compile(self) -> Callable[[], bool]:
        """The guard function. It also points the hidden inputs, as this does for the first call."""
        for data, array in self.inputs.items():
            data.array = array
        for x in self.in_order if self.relies_on_order else ():
            self.expect(f"{x}.flags.c_contiguous")
        body = "".join(f"        {line}\n" for line in [*self.lines, *self.updates, "return True"])
        namespace = dict(self.namespace)
        exec(
            f"def holds():\n    try:\n{body}    except Exception:\n        return False", namespace
        )
        return namespace["holds"]
