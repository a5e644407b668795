"""An external call as a person would write it, for formulas and derivations.

external("draw", f64[4], RNG, "normal", size=(4,))        rng.normal(size=(4,))
external(bessel, f64[n], x)                               bessel(x)
"""

from __future__ import annotations

import ast
import builtins
import copy
import importlib
import random
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import draws
from .arguments import Arguments, function_named
from .runs import Callee

Refer = Callable[[Any, str], str]  # gives a name to an object from outside, for a hint


def as_python(
    show: Any, refer: Refer, operands: Sequence[str], callee: Callee, arguments: Arguments
) -> str:
    """It runs as it is, unless it is an output or a marker."""

    def static(x: Any) -> str:
        return _generator(x, refer) if isinstance(x, draws.Source) else show(x)

    def applied(function: str, texts: list[str]) -> str:
        if function == "np.dtype":
            return show(np.dtype(ast.literal_eval(texts[0])))
        if function in ("%", "*"):
            return f"({texts[0]} {function} ({texts[1]}))"
        if not function.startswith(("np.", "str.")) and not hasattr(builtins, function):
            function = refer(function_named(function), function.removeprefix("sys."))
        return f"{function}({', '.join(texts)})"

    texts = arguments.texts(show, operands, applied, static)
    if callee.kind == "draw":
        return _draw(callee, arguments, texts, refer)
    name = callee.name if callee.kind in ("output", "marker") else refer(callee, callee.name)
    return f"{name}({', '.join(texts)})"


def _generator(source: draws.Source | str, refer: Refer) -> str:
    name = source if isinstance(source, str) else source.name
    if isinstance(source, str) or (name in ("np.random", "random") and source.original):
        return name if name == "np.random" else refer(random, name)
    return refer(source.generator if source.original is None else source.original, name)


def _draw(callee: Callee, arguments: Arguments, texts: list[str], refer: Refer) -> str:
    first, method = arguments.static_at(0), draws.method_of(arguments)
    if callee is draws.make_generator:
        maker = f"{refer(random, 'random')}.Random" if first == "random.Random" else first
        return f"{maker}({texts[1]})"
    generator = _generator(first, refer) if type(first) is str else texts[0]
    rest = [re.sub(r"^size=\(([^,]+),\)$", r"size=\1", text) for text in texts[2:]]
    if callee is draws.copy_generator:
        return f"{refer(copy, 'copy')}.{'deep' * bool(method)}copy({generator})"
    if callee is draws.draw_by_scipy:
        family = refer(getattr(importlib.import_module("scipy.stats"), method), method)
        return f"{family}.rvs({', '.join([*rest, f'random_state={generator}'])})"
    if method == "shuffled":
        return f"{refer(draws.shuffled, method)}({', '.join([generator, *rest])})"
    text = f"{generator}.{method}({', '.join(rest)})"
    return f"np.array({text})" if method in ("sample", "choices") else text
