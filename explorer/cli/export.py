"""`adjoint-explorer export`: from a function in a file to a page.

    --arg 'x=f32[n, 4]'    a type; a bare name is a symbolic size
    --arg rate=0.1         a value; a list of numbers is an array

Flags are parsed, never evaluated.
"""

from __future__ import annotations

import ast
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

import numpy as np

from compiler import CompilerError, Tensor, capture
from compiler.tooling.ir import DTYPE_NAMES

from ..export import check_page_path
from ..widget import explore
from .errors import CommandError

DTYPES = {name: dtype for dtype, name in DTYPE_NAMES.items()}
FORMS = "Write a type, such as x='f64[n, 4]' or x='f64[]', or a value, such as rate=0.1."


def export_page(
    target: str,
    output: Path | None,
    flags: Sequence[str],
    wrt: Sequence[str] | None,
    complete: bool,
) -> Path:
    file, _, name = target.rpartition(":")
    if not file or not name.isidentifier():
        raise CommandError(f"{target!r} does not name a function. Write FILE.py:FUNCTION.")
    output = output or Path(f"{name}.html")
    try:
        check_page_path(output)
        given = dict(map(_read_flag, flags))
        fn = _load(Path(file), name)
        args, keywords = _arguments(fn, name, given)
        capture(fn, *args, **keywords)  # A function that fails gets no page.
        explore(fn, *args, wrt=wrt, kwargs=keywords).to_html(output, complete=complete)
    except CompilerError as error:
        raise CommandError(f"{type(error).__name__}: {error}") from None
    return output


def _load(path: Path, name: str) -> Callable[..., Any]:
    if not path.is_file():
        raise CommandError(f"there is no Python file {path}")
    if path.suffix.lower() == ".ipynb":
        advice = "In a cell, `explore(f, x).to_html(path)` writes the same page."
        raise CommandError(f"{path} is a notebook, and not a Python file. {advice}")
    if not _is_text(path):
        raise CommandError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.")
    loader = SourceFileLoader(f"exported_{path.stem}", str(path.absolute()))  # whatever its suffix
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))  # It may import its neighbours.
    try:
        loader.exec_module(module)
    except SystemExit:
        advice = 'Put what it does as a script under `if __name__ == "__main__":`.'
        raise CommandError(f"{path} exits when it is imported. {advice}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if frame.filename == spec.origin]
        lines = [*traceback.format_list(theirs), *traceback.format_exception_only(error)]
        raise CommandError(f"running {path} failed:\n{''.join(lines).rstrip()}") from None
    if not callable(fn := getattr(module, name, None)):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == spec.name]
        raise CommandError(f"{path} has no function `{name}`. It has: {', '.join(own) or 'none'}.")
    return fn


def _is_text(path: Path) -> bool:
    """As Python reads it: UTF-8, unless its first lines declare another encoding."""
    try:
        return "\0" not in importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeError):
        return False


def _read_flag(flag: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in flag.partition("="))
    if not equals:
        raise CommandError(f"--arg {flag} is not NAME=TYPE. {FORMS}")
    found = re.fullmatch(r"(?:C\.)?(\w+)\[(.*)\]", text)
    if found and found[1] in DTYPES:
        # Commas inside brackets, as in `min(n, 4)`, do not part sizes.
        sizes = (size.strip(" '\"") for size in re.split(r",(?![^()]*\))", found[2]))
        return name, Tensor([size for size in sizes if size not in ("", "()")], DTYPES[found[1]])
    try:
        value = ast.literal_eval(text)
        return name, np.array(value) if isinstance(value, list) else value
    except (ValueError, SyntaxError):
        raise CommandError(f"cannot read --arg {flag}. {FORMS}") from None


def _arguments(
    fn: Callable[..., Any], name: str, given: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The positional ones, and the keyword-only ones."""
    parameters = inspect.signature(fn).parameters.values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    if unknown := [key for key in given if key not in named]:
        raise CommandError(f"`{name}({', '.join(named)})` has no parameter `{unknown[0]}`")
    values = {key: given[key] if key in given else _declared(fn, p) for key, p in named.items()}
    keywords = {key: values.pop(key) for key, p in named.items() if p.kind is p.KEYWORD_ONLY}
    return list(values.values()), keywords


def _declared(fn: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if isinstance(annotation, str):  # under `from __future__ import annotations`
        try:
            annotation = eval(annotation, getattr(inspect.unwrap(fn), "__globals__", {}))
        except Exception:
            annotation = None  # It is meant for a type checker.
    if isinstance(annotation, Tensor):
        return annotation
    if parameter.default is not parameter.empty:
        return parameter.default
    if annotation is float:
        return Tensor((), float, weak=True)
    name = parameter.name
    raise CommandError(
        f'`{name}` has no type. Annotate it, as in `{name}: C.f64["n", 4]`, '
        f"or pass --arg '{name}=f64[n, 4]'."
    )
