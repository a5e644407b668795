"""Some functions of a module or a derivation, as text. A lesson seldom wants the whole of it."""

from __future__ import annotations

import ast

from compiler import Module
from compiler.errors import ArgumentError
from compiler.tooling.sweeps import Derivation


def listing(module: Module | Derivation, *names: str) -> str:
    """The text of the functions with these names, or else of the entry."""
    text = str(module)
    lines, found = text.split("\n"), {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef):
            first = (node.decorator_list[0] if node.decorator_list else node).lineno
            found[node.name] = "\n".join(lines[first - 1 : node.end_lineno])
    for name in names:
        if name not in found:
            advice = f"The functions are: {', '.join(found)}."
            raise ArgumentError(f"this module has no function {name!r}", advice)
    entry = module.entry if isinstance(module, Module) else list(found)[-1]
    return "\n\n\n".join(found[name] for name in names or [entry])
