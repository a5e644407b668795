"""A row of a picture: a statement of the user's, or a group of them, with its bindings."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from compiler.tooling.ir import (
    Binding,
    Var,
    is_temporary,
)
from compiler.tooling.text import is_library_loop


@dataclass(eq=False)
class Row:
    # "statement"; "part" of one, around its helpers; "helper"; "loop"; "iteration"; "branch";
    # "side" of a branch; "call" of a `@function`; an "effect"; or a "run" of rows
    kind: str
    text: str = ""
    name: str = ""  # what it assigns to
    tag: str = ""  # "×8", "else", or the helper that it is in
    bindings: list[Binding] = field(default_factory=list)  # those that are in none of its children
    children: list[Row] = field(default_factory=list)
    helper: str = ""  # the innermost one that it is in
    is_repetition: bool = False  # a run of rows that are like those after it
    index: int = 0
    parent: Row | None = None
    node: ast.AST | None = None
    key: Hashable = None  # of its place in the source
    seen: dict[Hashable, Row | None] = field(default_factory=dict)  # while the tree grows

    def walk(self) -> Iterator[Row]:
        yield self
        for child in self.children:
            yield from child.walk()

    def ancestry(self) -> Iterator[Row]:
        """Itself, and then the rows around it."""
        row = self
        while row.parent:
            yield row
            row = row.parent

    @cached_property
    def whole(self) -> list[Binding]:
        return [b for child in self.children for b in child.whole] + self.bindings

    @property
    def is_recursive(self) -> bool:
        """Whether it holds other calls of the helper that it is in, whose names are all alike."""
        helper = self.tag.partition(",")[0]
        inner = (x.tag.partition(",")[0] for x in self.walk() if x is not self)
        return self.kind == "statement" and bool(helper) and helper in inner

    @property
    def is_library_loop(self) -> bool:
        """Whether it is the loop of one call, such as `np.cumprod`, which the user never wrote."""
        return any(map(is_library_loop, self.bindings))

    @property
    def is_the_users(self) -> bool:
        return not any(row.is_library_loop for row in self.ancestry())

    @property
    def results(self) -> tuple[Var, ...]:
        if not self.whole:
            return ()
        found = self.whole[-1].results
        named = tuple(var for var in found if not is_temporary(var.name))
        return named if named and is_library_loop(self.whole[-1]) else found
