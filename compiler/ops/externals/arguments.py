"""The arguments of an external call: Python's own, with a hole for each operand.

    rng.normal(size=(n, 4))        size=(_, 4), and the operand n
    print(f"{loss:.3f}")           applied("format", _, ".3f"), and the operand loss

A call fills the holes in order. What is `Applied` is computed then, by Python.
"""

from __future__ import annotations

import itertools
import operator
import pkgutil
import re
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.cached import cached
from compiler.ir.op import value
from compiler.ir.polynomials import Poly
from compiler.ir.pytrees.columns import as_list
from compiler.ir.pytrees.trees import TUPLE, Container, Leaf, split
from compiler.ir.structured import make_tuple
from compiler.ir.types import DTYPE_NAMES
from compiler.ir.value import Value

from .scripts import Script, as_tuple

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_IN_NUMPY = "|".join(
    [r"array(2string|_str|_repr)", r"dtype|format_float_\w+", r"random\.SeedSequence"]
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (str, repr, ascii, format, range, list, deque)},
    "%": operator.mod,
    "*": operator.mul,
    "as_list": as_list,
    "choose": lambda test, then, otherwise: then if test else otherwise,
    "item": lambda items, position: items[position],
    "printoptions": lambda *args, **keywords: _with_options(*args, **keywords),
    "shown": lambda text: _Shown(text),
    "sys.stdout": lambda: sys.stdout,  # a notebook or a test may have replaced it
    "sys.stderr": lambda: sys.stderr,
}


class _Shown(str):
    """An object of which only its text is left."""

    __repr__ = str.__str__


def _with_options(options: Mapping[str, Any], name: str, /, *args: Any, **keywords: Any) -> Any:
    with np.printoptions(**options):
        return function_named(name)(*args, **keywords)


def function_named(name: str) -> Callable[..., Any]:
    """What may be applied: a module's text can name these, and no others."""
    if name in _FUNCTIONS:
        return _FUNCTIONS[name]
    if re.fullmatch(r"str\.[a-z]+(_map)?", name):
        return getattr(str, name[4:])
    if re.fullmatch(rf"np\.({_IN_NUMPY}|random\.({'|'.join(BIT_GENERATORS)}))", name):
        return pkgutil.resolve_name(f"numpy{name[2:]}")
    raise UnsupportedError(f"{name!r:.60} cannot be applied in an external call")


@dataclass(frozen=True, eq=False)
class Applied(Leaf):
    """`function(*args, **keywords)`, to be computed as the call is made."""

    function: str
    args: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)


class _Static(NamedTuple):
    key: Hashable  # tells 1 from True, and 0.0 from -0.0
    value: Any


class _Branch(NamedTuple):
    maker: Container | str  # a function's items are its arguments and its keywords
    items: tuple[_Node, ...]


_Node = _Static | _Branch | None  # None is a hole


def _static(x: Any) -> _Static:
    key = repr(x) if isinstance(x, float) else x if isinstance(x, Hashable) else id(x)
    whole: Any = type(x), key
    return _Static(whole, x)


def _key(node: _Node) -> Hashable:
    if isinstance(node, _Branch):
        return node.maker, *map(_key, node.items)
    return node and node.key


def _written(node: _Node, script: Script, operands: Iterator[str]) -> str:
    """Writes the lines that make it, a container at a time, and gives its name."""
    if node is None:
        return next(operands)
    if isinstance(node, _Static):
        return script.name(node.value)
    maker, items = node.maker, [_written(each, script, operands) for each in node.items]
    if isinstance(maker, str):
        return script.define(f"{script.name(function_named(maker))}(*{items[0]}, **{items[1]})")
    if maker.kind is dict:
        pairs = (f"{script.name(key)}: {item}" for key, item in zip(maker.keys or (), items))
        return script.define(f"{{{', '.join(pairs)}}}")
    return script.define(f"{script.name(maker.build) * (maker != TUPLE)}({as_tuple(items)})")


@dataclass(frozen=True, eq=False, repr=False)
class Arguments(Leaf):
    args: _Branch
    keywords: _Branch

    @classmethod
    def of(cls, args: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Arguments, list[Value]]:
        """Makes a hole of each staged value, and gives those too."""
        operands: list[Value] = []

        def node(x: Any) -> Any:
            if isinstance(x, (Value, Poly)):
                return operands.append(value(x))
            if isinstance(x, np.dtype) and x in DTYPE_NAMES:  # `np.float64` would be a class
                x = Applied("np.dtype", (x.name,))
            if isinstance(x, Applied):
                function_named(x.function)
                return _Branch(x.function, (node(tuple(x.args)), node(dict(x.keywords))))
            parts = split(x)
            return _static(x) if parts is None else _Branch(parts[0], tuple(map(node, parts[1])))

        return cls(node(tuple(args)), node(dict(keywords))), operands

    @cached
    def _key(self) -> Hashable:
        return _key(self.args), _key(self.keywords)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arguments) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def write(self, script: Script, operands: Iterable[str]) -> tuple[str, str]:
        """Writes the lines that fill the holes. Gives the names of the arguments and keywords."""
        remaining = iter(operands)
        return _written(self.args, script, remaining), _written(self.keywords, script, remaining)

    @cached
    def fill(self) -> Callable[[Sequence[Any]], tuple[Sequence[Any], dict[str, Any]]]:
        """From the operands to the arguments and the keywords."""
        script, operands = Script(), (f"operands[{k}]" for k in itertools.count())
        script.lines.append(f"return {as_tuple(self.write(script, operands))}")
        return script.function("operands")

    def static_at(self, position: int) -> Any:
        """That argument, or None if it is not static."""
        nodes = self.args.items[position : position + 1]
        return next((node.value for node in nodes if isinstance(node, _Static)), None)

    def statics(self) -> Iterator[Any]:
        waiting: list[_Node] = [self.keywords, self.args]
        while waiting:
            if isinstance(node := waiting.pop(), _Branch):
                waiting += reversed(node.items)
            elif node is not None:
                yield node.value

    def with_first(self, x: Any) -> Arguments:
        return Arguments(_Branch(TUPLE, (_static(x), *self.args.items[1:])), self.keywords)

    def with_statics(self, change: Callable[[Any], Any]) -> Arguments:
        def changed(node: _Node) -> Any:
            if isinstance(node, _Branch):
                return _Branch(node.maker, tuple(map(changed, node.items)))
            return node and _static(change(node.value))

        return Arguments(changed(self.args), changed(self.keywords))

    def texts(
        self,
        show: Any,
        operands: Sequence[str],
        applied: Callable[[str, list[str]], str],
        static: Callable[[Any], str] | None = None,
    ) -> list[str]:
        """Each argument as Python. `applied` writes a function of arguments that are text."""
        remaining = iter(operands)

        def listed(args: Any, keywords: Any) -> list[str]:
            texts, pairs = list(map(text, args.items)), zip(keywords.maker.keys, keywords.items)
            named = {key: text(x) for key, x in pairs}
            if all(key.isidentifier() for key in named):
                return [*texts, *(f"{key}={x}" for key, x in named.items())]
            return [*texts, f"**{{{', '.join(f'{key!r}: {x}' for key, x in named.items())}}}"]

        def text(node: _Node) -> str:
            if node is None:
                return next(remaining)
            if isinstance(node, _Static):
                return (static or show)(node.value)
            if isinstance(node.maker, str):
                return applied(node.maker, listed(*node.items))
            items = map(text, node.items)
            return make_tuple.show(show, (), *items, container=node.maker)  # type: ignore[misc]

        assert self.args.maker == TUPLE
        return listed(self.args, self.keywords)
