"""Calling a backward function as its author would, and finding the gradients that it made.

    backward(w, x)              the function's own arguments
    backward(self, y)           some of them, by name, once the function has filled `self`
    backward(dout, x, w)        and one more, the cotangent

It may return the gradients, perhaps after the value, or leave them in the object: `self.dW`.
A layer does both.
"""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any

import numpy as np

from ...errors import ArgumentError
from ...frontend.entry.parameters import EMPTY, Parameter, Signature, call_with, name_for
from ...ir.module import Module
from ...ir.pytrees.trees import tree_leaves
from ..plain import quietly
from ..undoing import Snapshot, undone
from .matching import MARK, Matching, Node, Wanted, node_of
from .tracing import Tracer

COTANGENT = re.compile(rf".*({MARK}).*|d_?(out.*|[a-z]\d?)|g|upstream", re.IGNORECASE)


@dataclass(frozen=True)
class Backward:
    function: Callable[..., Any]
    forward: Callable[..., Any] | Module
    parameters: list[Parameter]  # of the forward function, with their values
    cotangent: Any  # 1.0 for a scalar
    needs_cotangent: bool

    def run(self, after_forward: bool, tracer: Tracer | None = None) -> Node:
        """What it gives, as copies. Nothing that it changes or draws outlasts the call."""
        args, kwargs = self.arguments()
        values = [p.value for p in self.parameters]
        with undone(self.function, self.forward, values, self.cotangent), quietly():
            if after_forward and not isinstance(self.forward, Module):
                start = Snapshot([self.forward, values])
                call_with(lambda a, k: self.forward(*a, **k), self.parameters, values)  # type: ignore[operator]
                for rewind in start.draws:  # it may repeat the forward pass, with the same mask
                    rewind()
            with tracer or contextlib.nullcontext():
                result = self.function(*args, **kwargs)
            note = tracer.line_of if tracer else lambda _: None
            left = Node(dict(self.holders(note)), is_left=True)
            return left if result is None else replace(node_of(result, note), beside=left)

    def is_about(self, owner: Any, after_forward: bool) -> bool:
        """Whether it gives gradients for an object's arrays: by their names, or shape for shape."""
        found = node_of(owner, lambda _: None).leaves(("self",))
        wanted = [
            Wanted(keys, x.array) for keys, x in found if x.array is not None and x.array.ndim
        ]
        given, matching = self.run(after_forward), Matching(wanted, lambda *_: False)
        if not wanted or matching.of(given.beside or given, is_single=False):
            return bool(wanted)
        shapes = [np.shape(x.array) for _, x in given.leaves() if np.ndim(x.array)]
        of_arguments = {np.shape(x) for x in tree_leaves([p.value for p in self.parameters])}
        of_owner = {x.exact.shape for x in wanted}
        return bool(given.parts) and of_owner >= set(shapes) and not of_arguments >= set(shapes)

    def holders(self, note: Callable[[Any], Any]) -> Iterator[tuple[str, Node]]:
        """The objects in which it may have left the gradients."""
        if isinstance(self.function, MethodType):
            yield "self", node_of(self.function.__self__, note)
        yield from ((p.name, node_of(p.value, note)) for p in self.parameters)

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        signature, name = Signature(self.function).signature, name_for(self.function)
        own = {n: p for n, p in signature.parameters.items() if not _is_starred(p)}
        values = {p.name: p.value for p in self.parameters}
        spare = [n for n, p in own.items() if n not in values and p.default is EMPTY]
        if self.needs_cotangent:
            spare = spare or [n for n in own if n not in values][:1]
        is_renamed = len(spare) == 1 and len(own) == len(values) and not self.needs_cotangent
        if len(own) == len(signature.parameters) and len(spare) <= 1 and not is_renamed:
            if spare or not self.needs_cotangent:
                return _by_name(own, values | dict.fromkeys(spare, self.cotangent))
        else:
            args, kwargs = call_with(lambda a, k: (a, k), self.parameters, values.values())
            while args and not self.needs_cotangent and not _binds(signature, args, kwargs):
                if args[-1] is not self.parameters[len(args) - 1].default:
                    break
                args.pop()
            if self.needs_cotangent:
                marked = [
                    k for k, n in enumerate(own) if n not in values and COTANGENT.fullmatch(n)
                ]
                args.insert(marked[0] if len(marked) == 1 else len(args), self.cotangent)
            if _binds(signature, args, kwargs):
                return args, kwargs
        more = ", and then the result's cotangent, since that is no scalar" * self.needs_cotangent
        raise ArgumentError(
            f"cannot call `{name}({', '.join(signature.parameters)})` as the backward function",
            f"It must take the function's arguments, ({', '.join(values)}){more}.",
        )


def _is_starred(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def _binds(signature: inspect.Signature, args: list[Any], kwargs: dict[str, Any]) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _by_name(
    parameters: Mapping[str, inspect.Parameter], values: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    given = [(p, values.get(name, p.default)) for name, p in parameters.items()]
    args = [x for p, x in given if p.kind is not p.KEYWORD_ONLY]
    return args, {p.name: x for p, x in given if p.kind is p.KEYWORD_ONLY}
