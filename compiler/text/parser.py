"""Reading a printed module back: functions, statements, loops, branches and kernels.

The text is walked, not run. Each assignment emits the one binding that was printed there, and a
name that a branch or a loop assigns again becomes one of its results. Text that a person has
edited is read too, as long as it keeps to these statements.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..errors import CompilerError, Location, ParseError, Source
from ..ir.builder import Builder, current
from ..ir.module import Module, interface_of
from ..ir.names import settle_names
from ..ir.nodes import Block, Function, Origin, Var, index_var, type_of
from ..ir.op import emit
from ..ir.structured import for_loop, from_tree, if_, while_loop
from ..ir.value import Value
from ..ir.verify import verify
from ..kernels.build import emit_compute
from ..kernels.ops import start_of
from ..ops import as_size
from .listing import FORMAT
from .reader import Reader

_HEADER = re.compile(r"Adjoint Explorer module, format ([0-9]+)")
_COMBINES = {ast.Add: "sum", ast.Mult: "prod"}

FILE = "the text"  # where the bindings of a parsed module come from


def parse(text: str, constants: Mapping[str, Any] | None = None) -> Module:
    """The module that `str(module)` printed. `constants` is that module's `.constants`."""
    if not isinstance(text, str):
        raise ParseError(f"`parse` takes text, not {type(text).__name__}")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    _check_header(text)
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        place = Location(Source(FILE, "the module", 1, tuple(text.split("\n"))), line, 0, line, 999)
        raise ParseError(
            f"the text is not Python: {getattr(error, 'msg', error)}", "", (place,)
        ) from None
    with Builder() as builder:
        try:
            parser = _Parser(tuple(text.split("\n")), {} if constants is None else constants)
            return verify(parser.module(tree))
        except ParseError as error:
            raise error.at(builder.origin.stack) from None
        except CompilerError as error:
            raise ParseError(
                error.problem, error.advice, error.stack or builder.origin.stack
            ) from None
        except Exception as error:  # an op was given what no printer would write
            problem = f"this line cannot be read: {error or type(error).__name__}"
            raise ParseError(problem, "", builder.origin.stack) from None


def _check_header(text: str) -> None:
    """People put comments, imports and docstrings above it, so it may be on any line."""
    comments = [" ".join(x.split()) for x in re.findall(r"^[ \t\f]*#(.*)", text, re.MULTILINE)]
    numbers = [found[1] for x in comments if (found := _HEADER.match(x))]
    if not numbers and any(re.fullmatch(r"Lowered to \w+", x) for x in comments):
        raise ParseError("only a module from before `Legalize` can be read back")
    for number in numbers:
        if float(number) > FORMAT:
            problem = f"the text is in format {number:.20}, and this release reads up to {FORMAT}"
            raise ParseError(problem, "Upgrade adjoint-explorer.")


def _stored(statements: Iterable[ast.stmt]) -> list[str]:
    """The names that are assigned, each at the place of its last assignment."""
    return list(dict.fromkeys(reversed(_assignments(statements))))[::-1]


def _assignments(statements: Iterable[ast.stmt]) -> list[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    targets = (
        n for node in nodes if isinstance(node, ast.Assign) for n in ast.walk(node.targets[0])
    )
    stores = [n for n in targets if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    return [node.id for node in sorted(stores, key=lambda node: (node.lineno, node.col_offset))]


def _kernel_stores(statement: ast.stmt) -> list[tuple[str, str | None, ast.expr]]:
    """The last lines of a loop over `np.ndindex`: each result, how it combines, and its element."""
    found: list[tuple[str, str | None, ast.expr]] = []
    match statement:
        case ast.For(iter=ast.Call(ast.Attribute(attr="ndindex")), target=indices, body=body):
            position = [node.id for node in ast.walk(indices) if isinstance(node, ast.Name)]
        case _:
            return found
    for line in reversed(body):
        match line:
            case ast.Assign([ast.Subscript(ast.Name(y), key)], x):
                if [ast.unparse(k) for k in getattr(key, "elts", [key])] != position:
                    raise ParseError("a kernel must write the element at its own indices")
                found.append((y, None, x))
            case ast.AugAssign(ast.Name(y), op, x) if type(op) in _COMBINES:
                found.append((y, _COMBINES[type(op)], x))
            case ast.Assign(
                [ast.Name(y)],
                ast.Call(ast.Attribute(attr="maximum" | "minimum" as how), [ast.Name(same), x]),
            ) if same == y:
                found.append((y, how[:3], x))
            case _:
                break
    return found[::-1]


class _Parser(Reader):
    def __init__(self, lines: tuple[str, ...], constants: Mapping[str, Any]) -> None:
        super().__init__(constants)
        self.lines = lines
        self.starts: dict[ast.stmt, Sequence[ast.stmt]] = {}
        self.source = Source(FILE, "the module", 1, lines)

    def place(self, node: ast.stmt) -> None:
        line = self.lines[node.lineno - 1].rstrip()
        at = Location(
            self.source, node.lineno, len(line) - len(line.lstrip()), node.lineno, len(line)
        )
        current().origin = Origin((at,))

    def module(self, tree: ast.Module) -> Module:
        functions, definitions = current().functions, []
        for statement in tree.body:
            self.place(statement)
            match statement:
                case ast.ImportFrom(names=aliases):
                    self.helpers.update((x.asname or x.name, x.name) for x in aliases)
                case ast.FunctionDef(name=name) if name not in functions:
                    functions[name] = self.declaration(statement)
                    definitions.append(statement)
                case ast.Import() | ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise ParseError("a module holds only imports and functions, each defined once")
        if not definitions:
            raise ParseError("the text has no function")
        for definition in definitions:
            functions[definition.name] = self.function(definition)
        entry = definitions[-1]
        names = tuple(arg.arg for arg in entry.args.args)
        defaults = dict(zip(names[::-1], [self.read(node) for node in entry.args.defaults[::-1]]))
        return Module(functions, entry.name, interface_of(functions[entry.name], names, defaults))

    def declaration(self, node: ast.FunctionDef) -> Function:
        """The function's signature, which calls need before its body has been read."""
        spec, self.env = node.args, {}
        if spec.vararg or spec.kwarg or spec.kwonlyargs or spec.posonlyargs:
            raise ParseError("a module's functions have plain parameters only")
        for arg in spec.args:
            if arg.annotation is None:
                raise ParseError(
                    f"the parameter `{arg.arg}` has no type", "Annotate it: `x: f64[3]`."
                )
            self.env[arg.arg] = Value(Var(self.type(arg.annotation), arg.arg))
        params = tuple(x.atom for x in self.env.values())
        results = (Var(self.type(node.returns)),) if node.returns else ()
        marks = [self.helpers.get(ast.unparse(mark)) for mark in node.decorator_list]
        if marks not in ([], ["kernel"], ["with_effects"]):
            raise ParseError("a module's functions have no decorator but `@kernel`")
        return Function(node.name, Block(params, (), results), marks == ["kernel"])

    def function(self, node: ast.FunctionDef) -> Function:
        declared = current().functions[node.name]
        self.source = Source(FILE, node.name, 1, self.lines)
        self.env = {arg.arg: Value(p) for arg, p in zip(node.args.args, declared.params)}
        *body, last = node.body
        self.reassigned = {name for name, count in Counter(_assignments(body)).items() if count > 1}
        with current().block() as bindings:
            self.statements(body)
            self.place(last)
            if not isinstance(last, ast.Return):
                raise ParseError(f"`{node.name}` must end with a `return`")
            result = from_tree(last.value and self.read(last.value))
        block = Block(declared.params, tuple(bindings), (result.atom,))
        return settle_names(Function(node.name, block, declared.is_kernel))

    def statements(self, statements: Sequence[ast.stmt]) -> None:
        # A kernel's results are each given a start on a line before its loop.
        starts: set[ast.stmt] = set()
        for position, statement in enumerate(statements):
            self.place(statement)
            names = [name for name, _, _ in _kernel_stores(statement)]
            lines = statements[max(position - len(names), 0) : position]
            if _stored(lines) != names:
                raise ParseError("a kernel's results must be set up on the lines just before it")
            starts.update(lines)
            self.starts[statement] = lines
        for statement in statements:
            if statement not in starts:
                self.place(statement)
                self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([target], source):
                self.assign(target, source)
            case ast.Expr(source):
                self.read(source, whole=True)
            case ast.Pass():
                pass
            case ast.If():
                self.branch(node)
            case ast.For(orelse=[]) if stores := _kernel_stores(node):
                self.kernel(node, stores)
            case ast.For(ast.Name(index), iterations, _, []):
                self.for_loop(node, index, iterations)
            case ast.While(orelse=[]):
                self.while_loop(node)
            case _:
                advice = (
                    "A module has assignments, `if`, `for`, `while` and one `return` at the end."
                )
                raise ParseError("this statement is not part of the format", advice)

    def block(
        self, params: Mapping[str, Var], body: Sequence[ast.stmt], results: Sequence[str | ast.expr]
    ) -> Block:
        builder = current()
        outer, origin = self.env, builder.origin
        self.env = outer | {name: Value(var) for name, var in params.items()}
        with builder.block() as bindings:
            self.statements(body)
            nodes = [ast.Name(x) if isinstance(x, str) else x for x in results]
            atoms = tuple(from_tree(self.read(node)).atom for node in nodes)
        self.env, builder.origin = outer, origin
        return Block(tuple(params.values()), tuple(bindings), atoms)

    def bind(self, names: Iterable[str], values: Iterable[Any]) -> None:
        self.env.update((name, x.named(name)) for name, x in zip(names, values, strict=True))

    def branch(self, node: ast.If) -> None:
        test, first, second = self.read(node.test), _stored(node.body), _stored(node.orelse)
        assigned = dict.fromkeys(first + second)
        names = [n for n in assigned if n in self.env or (n in first and n in second)]
        blocks = [self.block({}, side, names) for side in (node.body, node.orelse)]
        self.bind(names, emit(if_, map(type_of, blocks[0].results), [test], blocks))

    def carried(self, names: Iterable[str]) -> tuple[dict[str, Var], list[Any]]:
        start = {name: from_tree(self.env[name]) for name in names if name in self.env}
        return {name: Var(x.type, name) for name, x in start.items()}, list(start.values())

    def for_loop(self, node: ast.For, index: str, iterations: ast.expr) -> None:
        match iterations:
            case ast.Call(ast.Name("range"), [limit]):
                reverse = False
            case ast.Call(ast.Name("reversed"), [ast.Call(ast.Name("range"), [limit])]):
                reverse = True
            case _:
                raise ParseError("a loop runs over `range(count)` or `reversed(range(count))`")
        count = as_size(self.read(limit))
        params, start = self.carried(name for name in _stored(node.body) if name != index)
        body = self.block({index: index_var(count, index), **params}, node.body, list(params))
        self.env.pop(index, None)
        self.bind(
            params,
            emit(for_loop, [x.type for x in start], [count, *start], [body], reverse=reverse),
        )

    def while_loop(self, node: ast.While) -> None:
        nodes = [
            n for statement in node.body for n in ast.walk(statement) if isinstance(n, ast.Name)
        ]
        flag = ast.unparse(node.test)
        only_tested = not any(n.id == flag and isinstance(n.ctx, ast.Load) for n in nodes)
        names = [name for name in _stored(node.body) if name != flag or not only_tested]
        go, (params, start) = self.read(node.test), self.carried(names)
        body = self.block(params, node.body, [node.test, *params])
        if flag in _stored(node.body):
            self.env.pop(flag, None)
        self.bind(params, emit(while_loop, [x.type for x in start], [go, *start], [body]))

    def kernel(self, node: ast.For, stores: Sequence[tuple[str, str | None, ast.expr]]) -> None:
        assert isinstance(node.iter, ast.Call)
        shape = tuple(as_size(self.read(extent)) for extent in node.iter.args)
        indices = [n.id for n in ast.walk(node.target) if isinstance(n, ast.Name)]
        params = {name: index_var(n, name) for name, n in zip(indices, shape, strict=True)}
        names, combines, elements = zip(*stores)
        builder = current()
        outer, builder.in_kernel = builder.in_kernel, True
        body = self.block(params, node.body[: -len(stores)], elements)
        builder.in_kernel = outer
        results = emit_compute(shape, combines, body)
        for line, combine, result in zip(self.starts[node], combines, results):
            self.check_start(line, combine, result)
        self.bind(names, results)

    def check_start(self, line: ast.stmt, combine: str | None, result: Value) -> None:
        """The line that sets a kernel's result up says nothing new, so it must not disagree."""
        maker, *fill = start_of(combine, result.dtype)
        match line:
            case ast.Assign(value=ast.Call(ast.Attribute(attr=name), [shape, *rest], [])):
                found = [name, tuple(map(as_size, self.read(shape))), *map(self.read, rest)]
                if found == [maker, result.shape, *fill, result.dtype]:
                    return
        self.place(line)
        raise ParseError(f"this kernel's result starts as `np.{maker}` of a {result.type}")
