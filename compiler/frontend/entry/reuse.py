"""One build for functions that are made anew for each call, and come to the same program.

    for step in range(1000):
        w = w - grad(lambda w: loss(w, batch, step))(w)

Nothing tells from outside whether a new function or object does what the last one did. So it is
captured, which is quick, and only the build is saved, if the module is one that was built before.
For that, two captures must use the same hidden inputs, and agree on which numbers are inputs.
"""

from __future__ import annotations

import functools
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Any

from compiler.ir.equality import function_key
from compiler.ir.module import Module

from ..state.guards import SeenValues
from .parameters import innermost

MAX_KEPT = 16

_built_once: deque[int] = deque(maxlen=256)
_kept: OrderedDict[Hashable, Any] = OrderedDict()


def history_of(fn: Any) -> SeenValues:
    """Functions that come from the same `def` or `lambda` learn from each other's numbers."""
    code = getattr(innermost(fn), "__code__", None)
    return _shared_history(code) if code else SeenValues()


@functools.lru_cache(maxsize=256)
def _shared_history(_: Hashable) -> SeenValues:
    return SeenValues()


def build_or_reuse(module: Module, build: Callable[[Module], Any], options: Hashable) -> Any:
    """A build is kept only once it has been made twice, since it holds on to the user's arrays."""
    key = _key(module), options
    if (native := _kept.pop(key, None)) is None:
        native = build(module)
        if hash(key) not in _built_once:
            _built_once.append(hash(key))
            return native
    _kept[key] = native
    if len(_kept) > MAX_KEPT:
        _kept.popitem(last=False)
    return native


def _key(module: Module) -> Hashable:
    """More than `==` compares: an error at run time quotes a line, and names an argument."""
    functions = module.functions.values()
    lines = tuple(binding.origin.stack for f in functions for binding in f.body.walk())
    return (
        tuple(module.functions),
        tuple(map(function_key, functions)),
        module.interface.names,
        lines,
    )
