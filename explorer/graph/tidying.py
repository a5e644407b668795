"""From the tree as it grew to the one that is shown: merged, labelled, and folded into runs."""

from __future__ import annotations

import ast

from compiler import ops
from compiler.tooling.text import Words

from . import syntax
from .rows import Row

WIDEST = 14  # rows side by side; more are folded into runs
RUN = 10  # rows in such a run


def tidy(row: Row, words: Words, helper: str = "") -> list[Row]:
    """The rows that stand for its children: without those that group nothing."""
    rows: list[Row] = []
    for child in row.children:
        child.children = tidy(child, words, child.text if child.kind == "helper" else helper)
        if child.kind == "helper":
            for inner in child.children:
                inner.tag = inner.tag or child.text
            rows += child.children
            continue
        if child.kind == "iteration" and len(row.children) == 1:
            return child.children
        _absorb(child)
        if child.kind == "iteration" and len(child.children) == 1:
            child = child.children[0]
        elif child.kind == "iteration":
            child.text = f"iteration {len(rows) + 1}"
        elif child.kind == "side" and len(child.children) == 1:
            child.children[0].tag = child.tag
            child.children[0].text = _assigning(child.name, child.children[0].text)
            child = child.children[0]
        elif child.kind == "side" and child.children:
            child.text = ""
        elif child.kind == "side":
            child.text, child.helper = _assigning(child.name, child.text), helper
        else:
            _label(child, words, helper)
        rows.append(child)
    is_unrolled = row.kind == "loop" and row.children and row.children[0].kind == "iteration"
    if is_unrolled:
        row.tag = f"×{len(rows)}"
    rows = _fold_like_rows(rows, "iterations" if is_unrolled else "statements")
    if is_unrolled and len(rows) == 2 and rows[0].kind == "run" and rows[1].kind == "iteration":
        rows[1:] = rows[1].children
    return fold_long(rows)


def _assigning(name: str, text: str) -> str:
    return f"{name} = {text}" if name else text


def _absorb(row: Row) -> None:
    """A statement that is just one loop, branch, call or run of operations becomes that."""
    if row.kind not in ("statement", "loop") or row.bindings or not row.children:
        return
    *before, last = row.children
    is_heading = isinstance(row.node, (ast.If, *syntax.LOOPS))
    is_alone = not before or (is_heading and all(x.kind == "part" for x in before))
    if is_alone and last.kind in ("loop", "branch", "call", "part") and last.node is None:
        row.bindings = [b for part in (*before, last) for b in part.bindings]
        row.kind = "statement" if last.kind == "part" else last.kind
        row.children, row.tag = last.children, last.tag or row.tag


def _label(row: Row, words: Words, helper: str) -> None:
    """A helper's own names mean nothing to its caller, so its rows say what the program does."""
    row.helper = helper
    row.name = syntax.target_of(row.node) if row.node and not helper else ""
    if row.whole and (not row.text or (helper and not row.children)):
        row.text = words.statement(row.whole[-1])
    if row.whole and not row.name and row.kind not in ("loop", "branch"):
        row.name = words.names(row.results)
    if row.kind == "loop" and row.bindings and row.bindings[-1].op is ops.for_loop:
        row.tag = f"×{words.atoms(row.bindings[-1].operands[:1])}"


def _fold_like_rows(rows: list[Row], noun: str) -> list[Row]:
    """Of a run of like layers, the last stays in sight: there the backward sweep starts."""
    shapes = [[b.op for b in row.whole] for row in rows]
    least = 3 if noun == "iterations" else 5
    folded: list[Row] = []
    start = 0
    while start < len(rows):
        period, end = 1, start + 1
        for length in (1, 2, 3):
            stop = start + length
            while stop < len(rows) and shapes[stop] == shapes[stop - length]:
                stop += 1
            if stop - start >= least * length and stop > end:
                period, end = length, stop
        cut = end - period
        if cut > start:
            text = f"{cut - start} {noun} like the next" + f" {period}" * (period > 1)
            folded.append(Row("run", text, children=fold_long(rows[start:cut]), is_repetition=True))
        folded += rows[cut:end]
        start = end
    return folded


def fold_long(rows: list[Row]) -> list[Row]:
    while len(rows) > WIDEST:
        parts = [rows[i : i + RUN] for i in range(0, len(rows), RUN)]
        rows = [_run(part, i * RUN + 1) for i, part in enumerate(parts)]
    return rows


def _run(rows: list[Row], first: int) -> Row:
    if len(rows) == 1:
        return rows[0]
    names = [row.name for row in rows if row.name]
    is_named = len(names) > 1 and names[0] != names[-1]
    text = (
        f"{names[0]} … {names[-1]}" if is_named else f"statements {first}–{first + len(rows) - 1}"
    )
    return Row("run", text, tag=f"×{len(rows)}", children=rows)
