"""A notebook's cells: what they are called, and the code inside their magics.

%%time                   is kept as   get_ipython().run_cell_magic('time', '', 'def f(x): ...')
def f(x): ...            and the magic compiles that string, under no file's name
"""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

OPTIONS = re.compile(r"^(-[\w-]+(\s+\d+)?\s+)*")  # as in `%timeit -n 10 f(x)`
PRIVATE = re.compile(r"^_cell_[^_]+(?=_)")  # marimo compiles a cell's `_k` as `_cell_vblA_k`


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def display_name(filename: str) -> str:
    """A file as the user knows it: a notebook cell by its number."""
    # IPython tells the number from 8.7 on, and Colab has 7.34.
    labelled = getattr(shell.compile, "format_code_name", None) if (shell := _shell()) else None
    if labelled and (label := labelled(filename)):
        return label[1].replace("In[", "In [")
    name = os.path.basename(filename)
    is_cell = name.startswith("__marimo__cell") or shell and not labelled and _cell_text(filename)
    return "a cell" if is_cell else name


def as_written(name: str) -> str:
    """A name without the prefix that keeps it private to its cell."""
    return PRIVATE.sub("", name)


def _cell_text(filename: str) -> str:
    """A shell puts each cell into `linecache`, as a file that is not on the disk."""
    match linecache.cache.get(filename):
        case (_, _, lines, path) if not os.path.exists(path):
            return "".join(lines)
    return ""


def magic_bodies() -> Iterator[tuple[str, str]]:
    """The file name of each cell with a magic, the latest first, and the Python that the magic
    was given, on the lines where it stands in the cell."""
    for filename in reversed(list(linecache.cache)) if _shell() else ():
        if "_magic(" in (text := _cell_text(filename)):
            yield from ((filename, body) for body in _bodies(text))


@functools.lru_cache(maxsize=256)
def _bodies(cell: str) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(cell)))
    except (SyntaxError, ValueError):
        return []
    found = []
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(attr="run_cell_magic"), [_, _, ast.Constant(str(text))]):
                above = node.lineno + text[: len(text) - len(text.lstrip())].count("\n")
            case ast.Call(ast.Attribute(attr="run_line_magic"), [_, ast.Constant(str(line))]):
                above, text = node.lineno - 1, OPTIONS.sub("", line)
            case _:
                continue
        body = "\n" * above + _shell().input_transformer_manager.transform_cell(text)
        found += [body, *_bodies(body)]
    return found
