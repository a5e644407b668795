"""Fuse: joining kernels, so that values stay in registers and rows stay in the cache.

    t = compute(n, lambda i: x[i] * x[i])
    e = compute(n, lambda i: exp(t[i]))         →      s = sum(n, lambda i: exp(x[i] * x[i]))
    s = sum(n, lambda i: e[i])

Four walks, each linear in the program:

    index_maps   transposes, slices, reshapes and broadcasts become indices of their readers
    invariants   what is the same on every iteration of a loop leaves the loop
    producers    an array that is read once, or is cheap, is computed where it is read
    merge        kernels over the same points, or the same rows, become one with many results
"""

from __future__ import annotations

from functools import partial

from ...ir.module import Module
from ...ir.names import settle_names
from ...ir.nodes import Function
from .blocks import Notes, inside_out
from .index_maps import read_through_index_maps
from .invariants import hoist_invariants
from .merge import merge_kernels
from .producers import inline_producers

__all__ = ["fuse"]


def fuse(module: Module) -> Module:
    functions = {name: _fuse(function) for name, function in module.functions.items()}
    unchanged = all(functions[name] is old for name, old in module.functions.items())
    return module if unchanged else module.replace(functions=functions)


def _fuse(function: Function) -> Function:
    notes = Notes(function.name)
    for walk in (
        partial(read_through_index_maps, notes=notes),
        partial(inside_out, partial(hoist_invariants, notes=notes)),
        partial(inside_out, partial(inline_producers, notes=notes)),
        partial(inside_out, partial(merge_kernels, notes=notes)),
    ):
        body = walk(function.body)
        if body is not function.body:
            function = settle_names(Function(function.name, body, function.is_kernel))
    return function
