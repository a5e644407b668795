"""Ties each line of generated code to its binding, through debug locations.

    %y = fneg float %x, !dbg !DILocation(line: 8)     →     .loc 1 8 0
                                                            neg.f32 %r2, %r1;

The "line" is a binding's id plus one, and LLVM carries it through to the assembly.
"""

from __future__ import annotations

import re
from typing import NamedTuple

_LOCATION = re.compile(r", !dbg !DILocation\(line: (\d+), scope: !SCOPE\)")
_OURS = r"(?:kernel_\d+|function_\d+|program)(?:\.\d+)?"  # the names of the functions


class Annotated(NamedTuple):
    text: str
    bindings: list[int | None]  # one for each line


def binding_at(line: str) -> int | None:
    return int(line) - 1 if line != "0" else None


def read_llvm(text: str) -> Annotated:
    found = map(_LOCATION.search, text.split("\n"))
    return Annotated(_LOCATION.sub("", text), [binding_at(x[1]) if x else None for x in found])


def read_printed(module: str) -> Annotated:
    """Our own functions in a module that LLVM printed, which keeps its locations in a table."""
    table = dict(re.findall(r"^(!\d+) = (?:distinct )?!DILocation\(line: (\d+)", module, re.M))
    functions = re.findall(rf"^define [^\n]*@{_OURS}\(.*?^}}", module, re.M | re.S)
    lines = [line for function in functions for line in function.split("\n") if line]
    places = (re.search(r"!dbg (!\d+)", line) for line in lines)
    ids = [binding_at(table.get(place[1], "0")) if place else None for place in places]
    return Annotated(re.sub(r",? ![\w.]+ !\d+| #\d+| +; preds.*", "", "\n".join(lines)), ids)


def with_debug_information(text: str) -> str:
    """Adds the records that LLVM wants before it believes a location."""
    first, *functions = re.split(r"^(?=define (?:i32|ptx_kernel) )", text, flags=re.MULTILINE)
    notes = [
        "!llvm.dbg.cu = !{!0}",
        "!llvm.module.flags = !{!3}",
        "!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)",
        '!1 = !DIFile(filename: "bindings", directory: "")',
        "!2 = !DISubroutineType(types: !{})",
        '!3 = !{i32 2, !"Debug Info Version", i32 3}',
    ]
    parts = [first]
    for number, function in enumerate(functions, start=4):
        parts.append(
            function.replace(" {\n", f" !dbg !{number} {{\n", 1).replace("!SCOPE", f"!{number}")
        )
        fields = 'name: "f", file: !1, type: !2, unit: !0, spFlags: DISPFlagDefinition'
        notes.append(f"!{number} = distinct !DISubprogram({fields})")
    return "\n".join(parts + notes)


def read_assembly(assembly: str) -> Annotated:
    """Keeps the instructions and the labels that are jumped to, without directives and tables."""
    lines: list[str] = []
    ids: list[int | None] = []
    current, inside = None, False
    for line in assembly.split("\n"):
        words = line.split()
        if not words:
            continue
        if words[0] == ".loc":
            current = binding_at(words[2])
        elif re.fullmatch(rf"_?{_OURS}:", words[0]):
            current, inside = None, True
        elif re.match(r"\.?Lfunc_end", words[0]):
            inside = False
        is_label = words[0].endswith(":")
        if inside and not re.match(r"\.?L(tmp|func)" if is_label else r"[.#]|//", words[0]):
            lines.append(line.expandtabs(8).replace(" " * 8, "  ", not is_label))
            ids.append(None if is_label else current)
    return Annotated("\n".join(lines), ids)
