"""Text that is made from values which are known only at run time.

    message = f"loss {loss:.3f}"        a `Text`: how to make it, and the values as they are now
    print(message)                      makes it when the program runs
    history[message]                    needs it now, which is an error

In the message of an exception that is raised when compiling, such a value shows as its type.
"""

from __future__ import annotations

import functools
import operator
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from compiler.errors import UnsupportedError
from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.pytrees.trees import split, tree_leaves, tree_map
from compiler.ir.types import DTYPE_NAMES
from compiler.ir.value import Value
from compiler.ops.externals.arguments import Applied, function_named

from ..arrays.arrays import Staged, is_known, map_staged, needs_no_walk, staged_in, wrap
from ..control.collecting import StagedList
from ..control.growth.exports import exported
from ..control.growth.histories import to_read
from ..control.joins import OptionalValue
from ..control.sequences import Indexable, Range
from ..state.holders import RECORDS
from ..state.known import find, need
from ..state.slots import Kept, Unlisted, force
from ..state.state import capture_state
from . import attributes, objects
from .oversight import is_inert, overseen
from .value_guards import pin

NUMBER_FORMAT = re.compile(r"%%|(%(?:\([^)]*\))?)[-+ #0-9.]*[diouxXeEfFgG]")
# The methods of a string that give another.
METHODS = frozenset(
    """capitalize center expandtabs format format_map join ljust lower lstrip replace rjust rstrip
    strip title upper zfill""".split()  # noqa: SIM905
)
OF_NUMPY = (
    "array2string",
    "array_str",
    "array_repr",
    "format_float_positional",
    "format_float_scientific",
)


class Text(Kept):
    """A string that Python will make from staged values."""

    __slots__ = ("applied",)

    def __init__(self, function: str, /, *args: Any, **kwargs: Any) -> None:
        if (options := capture_state().print_options) and function not in ("choose", "item"):
            function, args = "printoptions", (options, function, *args)
        self.applied = Applied(function, snapshot(args), snapshot(kwargs))

    def force(self) -> str:
        if self.applied.function == "item":
            need(wrap(self.applied.args[1]), "text")
        return made_now(self.applied, wrap)

    def as_choice(self) -> tuple[Sequence[str], Value] | None:
        """If it is one of some words: those, and its position among them."""
        match self.applied:
            case Applied("item", (words, position)):
                return words, position
            case Applied("choose", (test, str(then), str(otherwise))):
                return (otherwise, then), test * 1
        return None

    def __eq__(self, other: object) -> bool:
        return self.force() == force(other)

    def __hash__(self) -> int:
        return hash(self.force())

    def __str__(self) -> str:
        return self.force()

    def __repr__(self) -> str:
        return repr(self.force())


def made_now(tree: Any, leaf: Callable[[Value], Any]) -> Any:
    """What a snapshot stands for, with `leaf` of each of its staged values."""

    def made(x: Any) -> Any:
        if not isinstance(x, Applied):
            return leaf(x) if isinstance(x, Value) else x
        args, keywords = tree_map(made, (x.args, dict(x.keywords)))
        return (_percent if x.function == "%" else function_named(x.function))(*args, **keywords)

    return tree_map(made, tree)


def snapshot(x: Any) -> Any:
    """What an external call gets for `x`: the values that it holds now, and plain Python."""
    if isinstance(x, Text):
        return x.applied
    if isinstance(x, OptionalValue) and x.otherwise is None:
        return Applied("choose", (value(x.present), snapshot(x.value), None))
    if isinstance(x := to_read(force(x), at_once=True), Staged):
        return value(x) if x.dtype in DTYPE_NAMES else find(x)
    if isinstance(x, Range):
        return Applied("range", snapshot((x.start, x.stop, x.step)))
    if isinstance(x, StagedList):
        return Applied("as_list", snapshot(tuple(exported(x))))
    if isinstance(x, Indexable):
        advice = "Make an array of it, with `np.array(...)`."
        raise UnsupportedError("this sequence cannot be handed to Python at run time", advice)
    if type(x) is deque:
        return Applied("deque", (snapshot(list(x)), x.maxlen))
    parts = split(x)
    if parts is None:
        return x
    return parts[0].build(parts[1] if needs_no_walk(parts[1]) else map(snapshot, parts[1]))


def for_showing(x: Any, methods: Sequence[str] = ("__str__", "__repr__")) -> Any:
    """`x`, with the text of each object in place of the object, if the user's code makes that."""
    if isinstance(x, (Kept, Staged, str)):
        return x
    if method := next(filter(None, (objects.special(x, name) for name in methods)), None):
        return Text("shown", method())
    if type(x) in RECORDS:
        items = for_showing(list(attributes.stored(x).items()))
        template = repr(type(x)()).replace("()", f"({', '.join(['{}={!r}'] * len(items))})")
        return Text("shown", Text("str.format", template, *(y for pair in items for y in pair)))
    parts = split(x)
    if parts is None or needs_no_walk(parts[1]):
        return x
    return parts[0].build([for_showing(item, ("__repr__",)) for item in parts[1]])


def varies(tree: Any) -> bool:
    """Whether the text of these values is known only at run time."""
    return not capture_state().displaying and any(map(_varies, tree_leaves(tree)))


def _varies(x: Any) -> bool:
    if isinstance(x, (Staged, deque)):
        return not is_known(x) if isinstance(x, Staged) else varies(list(x))
    return isinstance(x, (Kept, Indexable, Unlisted, Value))


def _apply(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not varies((args, kwargs)):
        args, kwargs = tree_map(force, (args, kwargs)) if _holds_kept(args) else (args, kwargs)
        return by_python(function, *args, **kwargs)
    return Text(name, *args, **kwargs)


def _holds_kept(tree: Any) -> bool:
    return any(isinstance(x, Kept) for x in tree_leaves(tree))


def joined(parts: Sequence[Any]) -> Any:
    """The parts of an f-string, or the two sides of `+`."""
    if not varies(list(parts)):
        return "".join(map(force, parts))
    fields = list(map(_as_field, parts))
    return Text(
        "str.format", "".join(text for text, _ in fields), *(x for _, xs in fields for x in xs)
    )


def _as_field(part: Any) -> tuple[str, list[Any]]:
    """A part as a piece of a template for `str.format`, and the arguments that it takes."""
    if not isinstance(part, Text):
        return part.replace("{", "{{").replace("}", "}}"), []
    match part.applied:
        case Applied("format", (x, str(spec))) if not {"{", "}"} & set(spec):
            return f"{{:{spec}}}" if spec else "{}", [x]
    return "{}", [part]


def combined(function: Any, a: Any, b: Any) -> Any:
    """The operators that make text of text, or None for any other."""
    is_text = [isinstance(x, (str, Text)) for x in (a, b)]
    if function is operator.mod and is_text[0] and not objects.special(a, "__mod__"):
        return percent(a, b)
    if function is operator.add and all(is_text) and varies((a, b)):
        return joined((a, b))
    is_count = any(objects.is_integer(x) or type(x) is int for x in (a, b))
    if function is operator.mul and any(is_text) and is_count and varies((a, b)):
        return Text("*", a, b)
    return None


def percent(template: Any, items: Any) -> Any:
    """`template % items`"""
    if not varies((template, items)):
        return _percent(force(template), force(items))
    several = type(items) is tuple
    return Text("%", template, tuple(map(for_showing, items)) if several else for_showing(items))


def _percent(template: str, items: Any) -> str:
    if capture_state().displaying and staged_in(items):
        return as_words(template) % map_staged(str, items)
    return by_python(operator.mod, template, items)


def by_python(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Text may show all that an object holds, so it is watched, unless only a person reads it."""
    given = [*args, *kwargs.values()]
    if not capture_state().displaying and not is_inert(given):
        pin(given)
    with overseen(*given):
        return function(*args, **kwargs)


def as_words(template: str) -> str:
    """With `%s` for each `%.3f`, so that a type can stand in for the number."""
    return NUMBER_FORMAT.sub(lambda found: f"{found[1]}s" if found[1] else found[0], template)


def _to_text(original: Any, methods: Sequence[str], /, *args: Any, **kwargs: Any) -> Any:
    for name in methods if args else ():
        if method := objects.special(args[0], name):
            return method(*args[1:] if name == "__format__" else ())
    if args and split(args[0]) and not capture_state().displaying:
        args = (for_showing(args[0]), *args[1:])
    return _apply(original.__name__, original, *args, **kwargs)


def call_method(text: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "join" and len(args) == 1 and not isinstance(args[0], (list, tuple, str)):
        args = (capture_state().register(list(objects.iterate(force(args[0])))),)
    if name == "format" and varies((args, kwargs)):
        args, kwargs = tuple(map(for_showing, args)), {k: for_showing(x) for k, x in kwargs.items()}
    return _apply(f"str.{name}", getattr(str, name), text, *args, **kwargs)


_TO_TEXT = {
    id(str): functools.partial(_to_text, str, ("__str__", "__repr__")),
    id(repr): functools.partial(_to_text, repr, ("__repr__",)),
    id(ascii): functools.partial(_to_text, ascii, ()),
    id(format): functools.partial(_to_text, format, ("__format__", "__str__", "__repr__")),
}
_OF_NUMPY = {id(getattr(np, name)): f"np.{name}" for name in OF_NUMPY}


def version_of(callee: Any, args: Sequence[Any]) -> Callable[..., Any] | None:
    """What to call in place of a library's function that makes text. It takes `Text` as it is."""
    if type(getattr(callee, "__self__", None)) is str and callee.__name__ in METHODS:
        return functools.partial(call_method, callee.__self__, callee.__name__)
    if id(callee) in _OF_NUMPY and varies(list(args)):
        return functools.partial(Text, _OF_NUMPY[id(callee)])
    return _TO_TEXT.get(id(callee))


class Inlined:
    """A function of the front end's that the user's code holds: it gets arguments as they are."""

    def __init__(self, function: Callable[..., Any], /, *first: Any) -> None:
        self._function, self._first = function, first

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*self._first, *args, **kwargs)

    __inline__ = __call__
