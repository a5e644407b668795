"""Names that are unique in their function, valid in Python, and the user's own where possible.

A variable is named once and keeps that name in every later pass, so `t3` in one listing is the
same value as `t3` in the next.
"""

from __future__ import annotations

import functools
import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator

from .nodes import Binding, Block, Function, Var

# What printed text needs from NumPy and from Python.
RESERVED = frozenset(["np", "abs", "bool", "float", "int", "max", "min", "range", "reversed"])
_CARRYING = ("for", "while")  # the ops that carry values from one iteration to the next


@functools.lru_cache(maxsize=1024)
def identifier(text: str) -> str:
    """The nearest Python name to any text."""
    letters = (c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", text))
    name = "".join(letters)[:60]
    if name != text:
        name = re.sub("_+", "_", name).strip("_") or "value"
    name = name if name.isidentifier() else f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) or name == "__debug__" else name


class Namer:
    """Hands out names that differ from each other and from those `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self.counters: dict[str, int] = {}

    def fresh(self, hint: str | None) -> str:
        name = stem = identifier(hint) if hint else ""
        while not name or name in self.taken:
            number = self.counters.get(stem, 1 if stem else 0)
            self.counters[stem] = number + 1
            name = f"{stem}_{number}" if stem else f"t{number}"
        self.taken.add(name)
        return name


@functools.lru_cache(maxsize=1024)
def is_temporary(name: str | None) -> bool:
    return name is None or (name[:1] == "t" and name[1:].isdecimal())


def variables(block: Block) -> list[Var]:
    """Every variable that a block defines, at any depth, in the order of the text."""
    found = list(block.params)
    for binding in block.bindings:
        for inner in binding.blocks:
            found += variables(inner)
        found += binding.results
    return found


def _outermost_first(block: Block) -> list[Var]:
    blocks, found = [block], list[Var]()
    for inner in blocks:
        found += inner.params
        for binding in inner.bindings:
            found += binding.results
            blocks += binding.blocks
    return found


def is_index(var: Var) -> bool:
    """Loops side by side may all call their index `i`. The printer keeps nested ones apart."""
    return var.high is not None


def carried_pairs(binding: Binding) -> Iterator[tuple[Var, Var]]:
    """Each value that a loop carries: its parameter inside, and its result after."""
    if binding.op.name in _CARRYING and binding.results:
        yield from zip(binding.blocks[0].params[-len(binding.results) :], binding.results)


def settle_names(function: Function) -> Function:
    """Names the variables that are new in this function. A loop's carried value has one name."""
    everything = variables(function.body)
    new = [var for var in everything if not var.settled]
    if not new:
        return function
    loops = [each for each in function.body.walk() if each.op.name in _CARRYING]
    pairs = [pair for each in loops for pair in carried_pairs(each)]
    shared = {param: result for param, result in pairs if not param.settled}
    for param, result in shared.items():
        result.name = result.name or param.name
    for var in filter(is_index, new):
        var.name, var.settled = identifier(var.name or "i"), True
    namer = Namer([str(var.name) for var in everything if var.settled and not is_index(var)])
    namer.taken.update(symbol.name for symbol in function.symbols)
    # Counting on from the last temporary keeps a removed one's name from coming back.
    numbers = [int(name[1:]) for name in filter(is_temporary, namer.taken)]
    namer.counters[""] = max(numbers, default=-1) + 1
    # Of those that hint at one name, the outermost gets it. Temporaries count up through the text.
    hinted = [var for var in _outermost_first(function.body) if var.name and not var.settled]
    for var in (*hinted, *new):
        if not var.settled and var not in shared:
            var.name, var.settled = namer.fresh(var.name), True
    for param, result in shared.items():
        param.name, param.settled = result.name, True
    return function
