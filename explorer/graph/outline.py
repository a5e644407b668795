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
    called_through,
    effect,
    effects_of,
    is_temporary,
    places_changed,
)
from compiler.tooling.text import Words

from . import syntax
from .rows import Row
from .tidying import fold_long, tidy
from .words import few

METHODS = ("__call__", "forward")
MOST_NESTED = 3  # calls of one function inside each other; deeper ones stand side by side
FEW_EFFECTS = 3  # which have a row each


class Outline:
    def __init__(self, module: Module, words: Words) -> None:
        self.root = Row("run")
        _Grower(module, words).function(self.root, module.entry)
        self.root.children = tidy(self.root, words) or [Row("statement", "return")]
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
    return [Row("effect", text, "the effects", f"{len(rows)} effects", children=fold_long(rows))]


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
