"""Small phrases for the pictures, and how wide a label is."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from compiler.tooling.ir import Callee, Var
from compiler.tooling.text import type_text

DRAW = "random draw"


def tag_of(callee: Callee) -> str:
    if callee.kind == "output":
        return "assertion" if ".assert_" in callee.name else "output"
    return DRAW if callee.kind == "draw" else "external call"


def show_type(variables: Sequence[Var]) -> str:
    return type_text(variables[0].type) if len(variables) == 1 else ""


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def few(texts: Sequence[str], most: int) -> list[str]:
    """The first of them, and how many more there are."""
    if len(texts) <= most:
        return list(texts)
    return [*texts[: most - 1], f"and {len(texts) - most + 1} more"]


@functools.lru_cache(maxsize=4096)
def unmarked(text: str) -> str:
    """For where no bar can be drawn."""
    return re.sub(r"⟦([^⟧]*)⟧_adjoint", r"adjoint(\1)", text).replace("⟦", "adjoint(")


@functools.lru_cache(maxsize=4096)
def columns(text: str) -> int:
    """How many characters wide it is on the page."""
    shown = re.sub(r"⟦|⟧|(?<=[\w⟧])_adjoint(_\d+)*\b", "", text)
    return len(shown) + sum(c >= "\u2e80" for c in shown)  # East Asian letters take two.
