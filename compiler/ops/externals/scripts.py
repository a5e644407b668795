"""A function that is written as text for one job, where a loop over types would cost more than it.

    script = Script()
    script.lines.append(f"return x * {script.name(rate)}")        return x * k0
    script.function("x")

Values enter by name, so users' text is never part of it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any


class Script:
    def __init__(self, **names: Any) -> None:
        self.names, self.lines = names, list[str]()

    def name(self, thing: Any) -> str:
        self.names[name := f"k{len(self.names)}"] = thing
        return name

    def define(self, expression: str) -> str:
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def function(self, parameters: str, **names: Any) -> Callable[..., Any]:
        namespace = self.names | names
        exec(_compiled("\n    ".join([f"def call({parameters}):", *self.lines])), namespace)
        return namespace.pop("call")


def as_tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _compiled(text: str) -> CodeType:
    """Each function has a copy of its own, which Python specialises for its names."""
    module = _parsed(text)
    copies = (x.replace() if isinstance(x, CodeType) else x for x in module.co_consts)
    return module.replace(co_consts=tuple(copies))


@functools.lru_cache(maxsize=256)  # an unrolled loop makes the same call many times
def _parsed(text: str) -> CodeType:
    return compile(text, "<compiled function>", "exec")
