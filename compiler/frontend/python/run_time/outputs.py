"""`print`, warnings, logs and `np.testing`'s assertions: each becomes an external call.

    print("loss", loss)        external("print", (), "loss", loss)

If the capture fails, what it would have printed by then may explain why. So that is shown, with a
type in place of each value.
"""

from __future__ import annotations

import functools
import inspect
import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.nodes import Binding, type_of
from compiler.ir.value import run_composite
from compiler.ops.externals import call_external, external, outputs
from compiler.ops.externals.arguments import Applied

from ...arrays.arrays import map_staged
from ...state.known import need
from ...state.libraries import module_of, replaces
from ...state.slots import force
from ...state.state import capture_state
from .. import texts

STREAMS = ("stdout", "stderr")
NAMED = {
    id(print): "print",
    id(warnings.warn): "warnings.warn",
    id(np.set_printoptions): "np.set_printoptions",
}


def name_of_output(callee: Any) -> str:
    """Its name as an external call, if it is one of these functions."""
    if id(callee) in NAMED:
        return NAMED[id(callee)]
    function = getattr(callee, "__func__", callee)
    package = module_of(function).replace("numpy.testing._private.utils", "np.testing")
    name = f"{package}.{getattr(function, '__qualname__', '')}"
    return name if outputs.NAMES.fullmatch(name) else ""


def version_of(callee: Any) -> Callable[..., Any] | None:
    owner = getattr(callee, "__self__", None)
    if name := name_of_output(callee):
        return functools.partial(_output, name, *[owner] * name.startswith("logging.Logger"))
    if owner is not None and _stream(owner) is not owner:
        methods: dict[str, Callable[..., Any]] = {
            "write": lambda text: _output("print", text, end="", file=owner),
            "flush": lambda: _output("print", end="", file=owner, flush=True),
        }
        return methods.get(callee.__name__)
    return None


def _stream(file: Any) -> Any:
    """A notebook or a test may replace `sys.stdout`, so it is looked up for each call."""
    return next((Applied(f"sys.{name}") for name in STREAMS if file is getattr(sys, name)), file)


def _output(name: str, /, *args: Any, **kwargs: Any) -> None:
    if "file" in kwargs or "stream" in kwargs:
        key = "file" if "file" in kwargs else "stream"
        kwargs[key] = _stream(force(kwargs[key]))
    if name == "warnings.warn":
        kwargs |= dict(zip(("message", "category", "stacklevel", "source"), args))
        args = (_as_message(kwargs.pop("message"), kwargs),)
        kwargs |= {"filters": filters} if (filters := _own_filters()) else {}
    elif not name.startswith("np.testing"):
        args = tuple(x if isinstance(x, logging.Logger) else texts.for_showing(x) for x in args)
    if options := capture_state().print_options:
        if name == "np.set_printoptions":
            advice = "Give the options to that block."
            raise UnsupportedError("cannot set print options inside `np.printoptions`", advice)
        kwargs["printoptions"] = options
    callee = outputs.find(name)
    run_composite(name, call_external, callee, (), *texts.snapshot(args), **texts.snapshot(kwargs))


@replaces(np.printoptions)
def _printoptions(*args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(np.set_printoptions).bind(*args, **kwargs).arguments
    options = map_staged(lambda x: need(x, "a print option"), dict(given))
    return capture_state().register(_with_options(options))


@contextmanager
def _with_options(options: dict[str, Any]) -> Iterator[None]:
    """The block is over by the time that its outputs run, so each takes the options along."""
    state = capture_state()
    before, state.print_options = state.print_options, state.print_options | options
    try:
        with np.printoptions(**options):  # for text that is made when compiling
            yield
    finally:
        state.print_options = before


def _as_message(message: Any, kwargs: dict[str, Any]) -> Any:
    """`warn(Kind(text))` is `warn(text, Kind)`."""
    if isinstance(message, Warning):
        kwargs["category"] = type(message)
        return str(message)
    return message


def _own_filters() -> tuple[Any, ...]:
    """Those that the function has added, which are gone by the time that it runs."""
    added = [each for each in warnings.filters if each not in capture_state().warning_filters]
    return tuple(
        (action, getattr(text, "pattern", ""), kind, getattr(module, "pattern", ""), line)
        for action, text, kind, module, line in added
    )


class _Type(str):
    """Stands for a value that was never computed."""

    def __format__(self, _: str) -> str:
        return str(self)

    def __repr__(self) -> str:
        return str(self)


def show_what_was_printed(bindings: Iterable[Binding]) -> None:
    for binding in bindings:
        if binding.op is external and binding.attrs["callee"].name == "print":
            types = [_Type(f"<{type_of(x)}>") for x in binding.operands]
            arguments = binding.attrs["arguments"]
            worded = arguments.with_statics(lambda x: texts.as_words(x) if type(x) is str else x)
            for attempt in (arguments, worded):
                with suppress(Exception):
                    args, keywords = attempt.fill(types)
                    keywords.pop("printoptions", None)
                    print(*args, **keywords)
                    break
