"""A program as the user wrote it: a tree of statements, whose leaves hold the bindings.

    for w, b in layers:   ×8                    a loop, though capture unrolled it
        iterations 1–7                          a run of like rows; the last one stands for them
        x = layer(x, w, b)                      a statement that opens on its helper's
            x = tanh(x @ w + b)
    return mean(x ** 2)

Every picture of every stage is made of these rows, so a statement keeps its place throughout.
"""

from __future__ import annotations

import ast
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from compiler import ops
from compiler.errors import Location, Stack
from compiler.tooling.ir import (
    CONTROL,
    GATHERING,
    PARSED_FILE,
    STORING,
    Binding,
    Block,
    Module,
    Var,
    called_through,
    effect,
    effects_of,
    is_temporary,
    places_changed,
)
from compiler.tooling.text import Words, is_library_loop

from . import syntax
from .words import few

METHODS = ("__call__", "forward")
MOST_NESTED = 3  # calls of one function inside each other; deeper ones stand side by side
WIDEST = 14  # rows side by side; more are folded into runs
FEW_EFFECTS = 3  # which have a row each
RUN = 10  # rows in such a run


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


class Outline:
    def __init__(self, module: Module, words: Words) -> None:
        self.root = Row("run")
        _Grower(module, words).function(self.root, module.entry)
        self.root.children = _tidy(self.root, words) or [Row("statement", "return")]
        self.end = self.root.children[-1]  # which gives the result
        self.root.children += _effects(module, words)
        self.rows = list(self.root.walk())[1:]
        for index, row in enumerate(self.root.walk(), -1):
            row.index = index
            for child in row.children:
                child.parent = row
        self.by_id = {b.id: row for row in self.rows for b in row.bindings}

    def row_at(self, stack: Stack, finished: Container[int]) -> Row | None:
        """The row of an operation at that place: of unrolled iterations, the first not finished."""
        found = [(x, b) for x in self.rows for b in x.bindings if b.origin.stack == stack]
        return min(found, key=lambda pair: pair[1].id in finished)[0] if found else None

    def unfinished(self, stack: Stack) -> tuple[Row | None, list[Row]]:
        """Where a capture stopped at that place: the row that it had begun, and the loops around.

        A last row that already has an operation of that place is of the iteration before.
        """
        if not (made := [row for row in self.rows if row.bindings]):
            return None, []
        last, path = made[-1], list(_path(stack))
        stacks = [b.origin.stack for b in last.bindings]
        is_begun = [*_path(stacks[-1])] == path and stack not in stacks
        loops = {level.key for level in path if level.kind == "loop"}
        return last if is_begun else None, [x for x in last.ancestry() if x.key in loops]


@dataclass(frozen=True)
class _Level:
    """One step of the way from a function down to a binding."""

    key: Hashable
    kind: str
    text: str
    node: ast.AST | None = field(default=None, compare=False)
    tag: str = ""


def _without_recursion(stack: Sequence[Location]) -> list[tuple[Location, int]]:
    """Each frame, and how many frames of its own function it stands for."""
    frames: list[tuple[Location, int]] = []
    for at in stack:
        same = [i for i, (outer, _) in enumerate(frames) if outer.source == at.source]
        is_direct = same[-1:] == [len(frames) - 1] and syntax.calls_itself_once(at.source)
        if is_direct or len(same) == MOST_NESTED:
            frames[same[-1] :] = [(at, frames[same[-1]][1] + 1)]
        else:
            frames.append((at, 1))
    return frames


def _path(stack: Sequence[Location]) -> Iterator[_Level]:
    frames = _without_recursion(stack)
    for (at, depth), (callee, _) in zip(frames, [*frames[1:], (None, 0)]):
        tag = f"{at.source.function}, level {depth}" * (depth > 1)
        nodes = syntax.enclosing(at)
        if not nodes:
            yield _Level((at.source, depth), "statement", "", None, tag)
        for node in nodes:
            kind = "loop" if isinstance(node, syntax.LOOPS) else "statement"
            yield _Level(
                (syntax.key_of(at.source, node), depth), kind, syntax.text_of(node), node, tag
            )
        if callee:
            yield _Level(at, "helper", _helper_name(at, callee))


def _helper_name(at: Location, callee: Location) -> str:
    """An object that is called goes by its class, and by the attribute or name that holds it."""
    source = callee.source
    if source.function not in (*METHODS, "<lambda>"):
        return source.function
    return f"{source.owner} {at.text.partition('(')[0].removesuffix('.forward')}".strip()


class _Grower:
    def __init__(self, module: Module, words: Words) -> None:
        self.module, self.words = module, words
        self.entered: set[str] = set()

    def function(self, row: Row, name: str) -> None:
        self.entered.add(name)
        body = self.module.functions[name].body
        # The calls that led to all of a function, such as its first caller's, group nothing.
        own = (b for b in body.bindings if b.op not in (ops.field, ops.make_tuple))
        depths = [len(b.origin.stack) - 1 for b in own if b.origin.stack]
        self.block(row, body, min(depths, default=0) if name != self.module.entry else 0, [])

    def block(self, top: Row, block: Block, depth: int, outer: list[_Level]) -> None:
        previous = None
        for binding in _in_source_order(block):
            if binding.op is effect:
                continue
            if binding.op in (ops.field, ops.make_tuple) or _is_literal(binding):
                continue  # They stand with whatever reads them.
            path = list(_path(binding.origin.stack[depth:]))
            is_written = path and not binding.origin.adjoint_of
            if not is_written or binding.origin.stack[-1].source.file == PARSED_FILE:
                # With no source of the user's, a statement ends where a value gets a name.
                path = [_Level(self.words.statement_of(binding), "statement", "")]
            elif (chore := binding.origin.composite) in (STORING, GATHERING):
                # It has the place of a loop or a branch, and stands inside that or after it.
                level = _Level((chore, path[-1].key), "statement", chore)
                around = path[: max(len(path) - 1, len(outer))]
                path = outer if level in outer else [*around, level]
            shared = next((i for i, (a, b) in enumerate(zip(path, outer)) if a != b), len(outer))
            row = self.descend(top, path[shared:], binding, previous)
            previous = binding
            if binding.op in CONTROL:
                made = Row("branch" if binding.op is ops.if_ else "loop", bindings=[binding])
                made.bindings[:0] = _take_test(row, binding)
                target = self.words.carried(binding.results)
                for side, inner in zip(("then", "else"), binding.blocks):
                    holder = Row("side", name=target, tag=side) if binding.op is ops.if_ else made
                    self.block(holder, inner, depth, path)
                    if holder is not made:
                        holder.text = self.words.atoms(inner.results)
                        made.children.append(holder)
                row.children.append(made)
            elif only := self.wrapped(binding):
                row.children.append(Row("part", bindings=[only, binding]))
            elif binding.op is ops.call and (callee := binding.attrs["callee"]) not in self.entered:
                row.children.append(_call_row(binding, self.words))
                self.function(row.children[-1], callee)
            elif row.children and row.children[-1].kind == "part":
                row.children[-1].bindings.append(binding)
            else:
                row.children.append(Row("part", bindings=[binding]))

    def wrapped(self, binding: Binding) -> Binding | None:
        """An external function with a gradient rule has nothing inside to open."""
        inner = called_through(binding, self.module.functions)
        if inner is None or binding.attrs["callee"] in self.entered:
            return None
        self.entered.add(binding.attrs["callee"])
        return inner

    def descend(
        self, top: Row, path: list[_Level], binding: Binding, previous: Binding | None
    ) -> Row:
        """The row at the end of the path. A place that is met again starts a new iteration."""
        leaf = binding.origin.stack[-1:], binding.op
        if _is_one_call(previous, binding):
            leaf = (), binding.id  # type: ignore[assignment]
        row, loop = top, None
        for level in path:
            last = next(reversed(row.seen), None)
            inner = row.seen.get(level.key)
            if inner is None:
                break
            is_other_callee = level.kind == "helper" and inner.text != level.text
            if last != level.key or is_other_callee:
                self.repeat(loop, row)
                break
            if level.node and (level.kind == "loop" or syntax.has_comprehension(level.node)):
                loop = inner
            row = inner.children[-1] if inner.kind == "loop" else inner
        else:
            if leaf in row.seen:
                self.repeat(loop, row)
        row = top
        for level in path:
            if level.key not in row.seen:
                made = row.seen[level.key] = Row(
                    level.kind, level.text, tag=level.tag, node=level.node, key=level.key
                )
                made.children = [Row("iteration")] * (level.kind == "loop")
                row.children.append(made)
            inner = row.seen[level.key]
            assert inner is not None
            row = inner.children[-1] if inner.kind == "loop" else inner
        row.seen[leaf] = None
        return row

    def repeat(self, loop: Row | None, row: Row) -> None:
        if loop and loop.kind == "loop":
            loop.children.append(Row("iteration"))
        else:
            (loop or row).seen.clear()


def _take_test(row: Row, branch: Binding) -> list[Binding]:
    """The test of a branch of the library's leaves the row before it, as that of an `if` does."""
    part = row.children[-1] if row.children else None
    if not (branch.op is ops.if_ and branch.origin.composite and part and part.kind == "part"):
        return []
    if part.bindings[-1].results != branch.operands[:1]:
        return []
    test = part.bindings.pop()
    if not part.bindings:
        row.children.pop()
    return [test]


def _effects(module: Module, words: Words) -> list[Row]:
    """They come last, as they do in a call. Several are one row that opens."""
    rows = [
        Row("effect", words.operation(b), tag="effect", bindings=[b]) for b in effects_of(module)
    ]
    if len(rows) <= FEW_EFFECTS:
        return rows
    text = f"changes {', '.join(few(places_changed(module), FEW_EFFECTS))}"
    return [Row("effect", text, "the effects", f"{len(rows)} effects", children=_fold_long(rows))]


def _call_row(binding: Binding, words: Words) -> Row:
    """A function goes by the name that it is called by, whichever copy of it this is."""
    at = binding.origin.stack[-1:]
    text = syntax.without_np(at[0].text) if at and at[0].source.file != PARSED_FILE else ""
    name = text.partition("(")[0] if text.endswith(")") else binding.attrs["callee"]
    if text and (targets := words.names(binding.results)):
        text = f"{targets} = {text}"
    return Row("call", text, tag=f"def {name}", bindings=[binding])


def _is_literal(binding: Binding) -> bool:
    """A constant array with no name. Capture may emit it far from where it is written."""
    return _is_constant(binding) and all(is_temporary(var.name) for var in binding.results)


def _is_constant(binding: Binding) -> bool:
    is_closed = not binding.uses and not binding.blocks
    return bool(binding.results) and is_closed and binding.op is not ops.external


def _in_source_order(block: Block) -> list[Binding]:
    """Capture emits a constant array where it is first read. It goes back to its own statement."""
    found: list[Binding] = []
    for binding in block.bindings:
        stack, position = binding.origin.stack, len(found)
        if stack and _is_constant(binding):
            *calls, at = stack
            for other in reversed(found):
                *theirs, there = other.origin.stack[: len(stack)] or [None]
                is_later = there and there.source == at.source and there.line > at.line
                if not (is_later and theirs == calls) or _in_loop(at):
                    break
                position -= 1
        found.insert(position, binding)
    return found


def _in_loop(at: Location) -> bool:
    return len(syntax.enclosing(at)) > 1


def _is_one_call(previous: Binding | None, binding: Binding) -> bool:
    """Whether one call of the user's, such as `np.var`, made both."""
    if previous is None or previous.origin.stack != binding.origin.stack:
        return False
    if not all(is_temporary(var.name) for var in previous.results):
        return False  # It was assigned to a name, so its call is over.
    is_primitive = (binding.origin.composite or binding.op.name).endswith(binding.op.name)
    return not (is_primitive and previous.op is binding.op)


def _tidy(row: Row, words: Words, helper: str = "") -> list[Row]:
    """The rows that stand for its children: without those that group nothing."""
    rows: list[Row] = []
    for child in row.children:
        child.children = _tidy(child, words, child.text if child.kind == "helper" else helper)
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
    return _fold_long(rows)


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
            folded.append(
                Row("run", text, children=_fold_long(rows[start:cut]), is_repetition=True)
            )
        folded += rows[cut:end]
        start = end
    return folded


def _fold_long(rows: list[Row]) -> list[Row]:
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
