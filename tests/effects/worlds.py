"""Two copies of a program's state, one run by Python and one by the compiler, must stay alike."""

import types
from collections import deque

import numpy as np


class Watcher:
    """Describes what a namespace leads to. Each thing keeps its number, so identity counts too."""

    def __init__(self, names):
        self.names, self.numbers, self.kept = names, {}, []

    def look(self, *results):
        self.lines, self.seen, self.arrays = [], set(), []
        for name, x in [*self.names.items(), ("result", results)]:
            if not name.startswith("__") and not isinstance(x, (types.ModuleType, np.ufunc)):
                self.visit(x, name)
        for k, (path, x) in enumerate(self.arrays):
            shared = [other for other, y in self.arrays[:k] if np.shares_memory(x, y)]
            self.lines.append((f"{path} shares memory with", shared))
        return self.lines

    def visit(self, x, path):
        self.lines.append((f"type({path})", type(x).__name__))
        if isinstance(x, np.random.Generator):
            return self.lines.append((path, x.bit_generator.state))
        if x is None or isinstance(x, (int, float, str, np.generic, range, slice, set)):
            return self.lines.append((path, set(x) if isinstance(x, set) else x))
        if not isinstance(x, (tuple, types.MethodType)):
            self.kept.append(x)
            self.lines.append((f"id({path})", self.numbers.setdefault(id(x), len(self.numbers))))
            if id(x) in self.seen:
                return None
            self.seen.add(id(x))
        if isinstance(x, np.ndarray):
            self.arrays.append((path, x))
            return self.lines.extend([(f"{path}.dtype", x.dtype), (path, x.copy())])
        for step, item in parts_of(x):
            self.visit(item, path + step)
        return None


def parts_of(x):
    if isinstance(x, (list, tuple, deque, dict)):
        yield from (
            (f"[{k!r}]", y) for k, y in (x.items() if isinstance(x, dict) else enumerate(x))
        )
    if getattr(x, "__module__", "").startswith(("compiler", "collections", "abc", "dataclasses")):
        return
    if isinstance(x, types.FunctionType):
        yield from ((f".{k}", c.cell_contents) for k, c in enumerate(x.__closure__ or ()))
    names = [*getattr(x, "__dict__", ()), *getattr(type(x), "__slots__", ())]
    for name in sorted(name for name in names if not name.startswith("_") and hasattr(x, name)):
        if not isinstance(x, type) or isinstance(vars(x)[name], (int, float, list, np.ndarray)):
            yield f".{name}", getattr(x, name)


def difference(ours, theirs):
    """The first line of two descriptions that differs, or None."""
    for (path, x), (other, y) in zip(ours, theirs):
        if path != other:
            return f"{path} where Python has {other}"
        if isinstance(y, (float, np.floating)) or getattr(y, "dtype", np.dtype(int)).kind == "f":
            is_same = np.shape(x) == np.shape(y) and np.allclose(x, y, 1e-6, 1e-9, equal_nan=True)
        else:
            is_same = np.array_equal(x, y) if isinstance(y, np.ndarray) else x == y
        if not is_same:
            return f"{path} is {x}, and in Python {y}"
    return None if len(ours) == len(theirs) else "one has more"
