"""The scripts and styles of static/, each joined into one text when they are first needed.

A widget is given its code as a single module, and a page that works offline has nowhere to import
from. So each file becomes a scope of its own, after the files that it imports:

    import { h } from "./dom.js";             const { h } = modules["dom.js"];
    export function mount() {}         →      function mount() {}
                                              return { mount };
"""

from __future__ import annotations

import functools
import posixpath
import re
from pathlib import Path

STATIC = Path(__file__).parent / "static"

VIEWS = ("adjoints", "check", "compare", "passes", "run", "schedule")

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "([^"]+)";', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const|class) (\w+))", re.MULTILINE)


def read(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


@functools.cache
def script(entry: str = "main.js") -> str:
    """Code that defines `modules`, which holds the exports of each file by its name."""
    scopes: dict[str, str] = {}

    def link(name: str) -> None:
        def bind(found: re.Match[str]) -> str:
            other = posixpath.normpath(posixpath.join(posixpath.dirname(name), found[2]))
            if other not in scopes:
                link(other)
            return f'const {found[1].replace(" as ", ": ")} = modules["{other}"];'

        text = _IMPORT.sub(bind, read(name))
        exports = ", ".join(found[2] for found in _EXPORT.finditer(text))
        body = _EXPORT.sub(r"\1", text)
        scopes[name] = f'modules["{name}"] = (() => {{\n{body}\nreturn {{ {exports} }};\n}})();\n'

    link(entry)
    return "const modules = {};\n" + "".join(scopes.values())


@functools.cache
def widget_module(entry: str = "main.js") -> str:
    return script(entry) + f'export default {{ render: modules["{entry}"].render }};'


@functools.cache
def styles() -> str:
    """Every style sheet. Those of the views come last, so that they may refine the shell's."""
    views = [path for view in VIEWS for path in sorted((STATIC / view).glob("*.css"))]
    paths = sorted(set(STATIC.rglob("*.css")) - set(views), key=lambda path: path.name) + views
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)
