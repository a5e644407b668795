"""Where a place in the source lies in the user's own structure: its statement, and its loops.

for w in weights:               `x @ w` lies in the loop,
    x = np.tanh(x @ w)          and then in the assignment
"""

from __future__ import annotations

import ast
import copy
import functools
from collections.abc import Hashable

from compiler.errors import Location, Source
from compiler.tooling.text import without_np

LOOPS = (ast.For, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
UNCLEAR = {(ast.Mult, ast.MatMult), (ast.Div, ast.MatMult), (ast.MatMult, ast.Mult)}


@functools.lru_cache(maxsize=64)
def _parsed(source: Source) -> list[ast.stmt]:
    """With the file's own line numbers and columns. A lambda's line may not parse alone."""
    text = "\n".join(source.lines)
    is_indented = text[:1].isspace()
    try:
        tree = ast.parse("if True:\n" * is_indented + text)
    except SyntaxError:
        return []
    return ast.increment_lineno(tree, source.first_line - 1 - is_indented).body


@functools.lru_cache(maxsize=4096)
def enclosing(at: Location) -> tuple[ast.AST, ...]:
    """The loops of its own function around a place, the outermost first, and then its statement."""
    column = len("".join(at.lines[:1])[: at.column].encode())  # as `ast` counts

    def holds(node: ast.AST) -> bool:
        if not isinstance(node, (ast.stmt, ast.expr)):  # `except` and `case` clauses
            return any(map(holds, _inner(node)))
        end = node.end_lineno or 0, node.end_col_offset or 0
        return (node.lineno, node.col_offset) <= (at.line, column) < end

    if at.source.function == "<lambda>":
        everything = (node for top in _parsed(at.source) for node in ast.walk(top))
        return tuple(x for x in everything if isinstance(x, ast.Lambda) and holds(x.body))[-1:]
    found: list[ast.AST] = []
    nodes: list[ast.AST] = [*_parsed(at.source)]
    while node := next(filter(holds, nodes), None):
        found = [] if isinstance(node, ast.FunctionDef) else [*found, node]
        nodes = _inner(node)
    return (*(node for node in found[:-1] if isinstance(node, LOOPS)), *found[-1:])


def key_of(source: Source, node: ast.AST) -> Hashable:
    """What tells a statement from the others. The node cannot: a source may be parsed again."""
    return source, node.lineno, node.col_offset  # type: ignore[attr-defined]


def _inner(node: ast.AST) -> list[ast.AST]:
    kinds = (ast.stmt, ast.excepthandler, ast.match_case)
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, kinds)]


@functools.lru_cache(maxsize=4096)
def text_of(node: ast.AST) -> str:
    """On one line, without `np.`; of a loop or a branch, its heading."""
    node = ast.Return(node.body) if isinstance(node, ast.Lambda) else node
    return without_np(ast.unparse(_Brackets().visit(copy.deepcopy(node))).split("\n")[0])


class _Brackets(ast.NodeTransformer):
    """Python needs none in `(r * h) @ u`, but a reader does."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.BinOp:
        self.generic_visit(node)
        if isinstance(left := node.left, ast.BinOp) and (type(left.op), type(node.op)) in UNCLEAR:
            node.left = ast.Name(f"({ast.unparse(left)})")
        return node


def text_at(at: Location) -> str:
    return text_of(nodes[-1]) if (nodes := enclosing(at)) else at.text


@functools.lru_cache(maxsize=64)
def calls_itself_once(source: Source) -> bool:
    """Such a recursion is a chain, like a loop. Any other is a tree."""
    calls = (x for top in _parsed(source) for x in ast.walk(top) if isinstance(x, ast.Call))
    return sum(getattr(x.func, "id", "") == source.function for x in calls) == 1


def target_of(node: ast.AST) -> str:
    """The left side of an assignment."""
    match node:
        case ast.Assign(targets=[target, *_]) | ast.AugAssign(target) | ast.AnnAssign(target):
            return ast.unparse(target).removeprefix("(").removesuffix(")")
    return ""


@functools.lru_cache(maxsize=4096)
def has_comprehension(node: ast.AST) -> bool:
    return not _inner(node) and any(isinstance(x, COMPREHENSIONS) for x in ast.walk(node))
