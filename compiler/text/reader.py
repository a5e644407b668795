"""Reading the expressions and the types of a printed module.

On the right of `=`, an operator or a call is one binding, emitted as it stands: nothing is folded
and no check is added, or the module would not come back equal. Inside it, `n + 1` is a size.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..errors import ParseError
from ..ir.builder import current
from ..ir.nodes import Var, static
from ..ir.op import OPS, value
from ..ir.polynomials import Size, symbol
from ..ir.pytrees.records import Same
from ..ir.pytrees.trees import Container, Leaf, Record, tree_leaves, tree_map
from ..ir.sizes import BUILD
from ..ir.structured import call_function, field, from_tree, unpack_as
from ..ir.types import (
    BOOL,
    DTYPE_NAMES,
    FAMILIES,
    FLOAT,
    INT,
    TAPE,
    StaticType,
    Tensor,
    TensorFamily,
    TupleType,
    Type,
    read_size,
    type_of_tree,
)
from ..ir.value import Value, dispatch
from ..kernels.build import load
from ..ops.keys import Span
from ..ops.operators import OPERATORS
from ..ops.subscripts import read_subscript
from ..ops.user_ops import declared

SYNTAX_OPERATORS: dict[type, Any] = {
    ast.UAdd: operator.pos,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_ON_SIZES: dict[Any, Any] = {f: f for f in (operator.add, operator.sub, operator.mul, operator.neg)}
_ON_SIZES |= {operator.floordiv: BUILD["//"], operator.mod: BUILD["%"]}
_PYTHON_TYPES = {"float": FLOAT, "int": INT, "bool": BOOL}


@dataclasses.dataclass(frozen=True)
class _Callee(Leaf):
    name: str
    marks: Mapping[str, Any]


def _plain(thing: Any) -> Any:
    """An attribute, in which the reader's integer values are sizes."""
    return tree_map(lambda x: ops.as_size(x) if _is_int(x) and isinstance(x, Value) else x, thing)


def _is_int(x: Any) -> bool:
    return type(x) is int or (isinstance(x, Value) and x.type == INT)


def _takes(function: Any, args: list[Any], named: dict[str, Any]) -> bool:
    """If not, a person has written the call, and it means what it does in NumPy."""
    try:
        inspect.signature(function).bind(*args, **named)
    except TypeError:
        return False
    return True


class Reader:
    def __init__(self, constants: Mapping[str, Any]) -> None:
        self.constants = constants
        self.env: dict[str, Any] = {}
        self.reassigned: set[str] = set()  # in the function being read
        self.helpers: dict[str, str] = {}  # each imported name → its name in `compiler.printed`
        self.readers = {name: read for op in OPS.values() for name, read in op.read.items()}
        self.readers["declared"] = declared

    def type(self, node: ast.expr) -> Type:
        def leaf(x: Any) -> Type:
            if isinstance(x, Value) and isinstance(x.type, StaticType):
                return x.type
            if isinstance(x, Tensor) or x == TAPE:
                return x
            raise ParseError(f"`{ast.unparse(node)}` is not a type")

        return type_of_tree(self.read(node), leaf)

    def size_named(self, name: str) -> Size:
        """In a type, a name is an integer variable if there is one, and otherwise a symbol."""
        found = self.env.get(name)
        return ops.as_size(found) if _is_int(found) else symbol(name)

    def assign(self, target: ast.expr, source: ast.expr) -> None:
        many = isinstance(target, ast.Tuple)
        targets = getattr(target, "elts", [target])
        if not all(isinstance(x, ast.Name) for x in targets):
            raise ParseError("only names can be assigned", "Write `y = updated(x, np.s_[i], v)`.")
        names = [x.id for x in targets]
        match source:
            case ast.Call(ast.Name(f), [tape, *types]) if self.helpers.get(f) == "unpack" and many:
                return self.unpack(names, self.read(tape), types)
        emitted = len(current().bindings)
        found = self.read(source, whole=True)
        # A name that is assigned again belongs to a loop or a branch. Any other is a binding.
        if not many and names[0] not in self.reassigned and len(current().bindings) == emitted:
            strong = isinstance(found, Value) and getattr(found.type, "weak", True) is False
            found = ops.alias(found) if strong or isinstance(found, np.generic) else found
        for name, x in zip(names, found if many else [found], strict=True):
            self.env[name] = from_tree(x).named(name)

    def unpack(self, names: Sequence[str], tape: Value, types: Sequence[ast.expr]) -> None:
        results = []
        for name, node in zip(names, types, strict=True):
            results.append(Var(self.type(node), name))
            self.env[name] = Value(results[-1])
        unpack_as(tape, results)

    def read(self, node: ast.expr, whole: bool = False) -> Any:
        """`whole` says that the expression is all of a statement."""
        match node:
            case ast.Constant(x) if not isinstance(x, (bytes, complex)):
                return x
            case ast.Name(name):
                return self.name(name)
            case ast.Tuple(items) | ast.List(items):
                return (tuple if isinstance(node, ast.Tuple) else list)(map(self.read, items))
            case ast.Dict(keys, items) if all(keys):
                return {self.read(key): self.read(x) for key, x in zip(keys, items) if key}
            case ast.Slice():
                return slice(*(x and self.read(x) for x in (node.lower, node.upper, node.step)))
            case ast.UnaryOp(ast.USub(), ast.Constant() | ast.Attribute(ast.Name("np")) as x):
                return -self.read(x)
            case ast.UnaryOp(op, x) if type(op) in SYNTAX_OPERATORS:
                return self.operate(op, [x], whole)
            case ast.BinOp(x, op, y) | ast.Compare(x, [op], [y]) if type(op) in SYNTAX_OPERATORS:
                return self.operate(op, [x, y], whole)
            case ast.Attribute(ast.Name("np"), name) if not name.startswith("_"):
                return getattr(np, name)
            case ast.Attribute(owner, "shape"):
                with current().block():  # the fields on the way to a shape are not bindings
                    x = self.read(owner)
                if isinstance(x.type, Tensor):
                    return tuple(map(value, x.shape))
                return self.item(self.read(owner), "shape")
            case ast.Attribute(owner, name):
                x = self.read(owner)
                return x.T if name == "T" and isinstance(x.type, Tensor) else self.item(x, name)
            case ast.Subscript(owner, key):
                return self.subscript(self.read(owner), self.read(key))
            case ast.Call(callee, args, keywords) if all(k.arg for k in keywords):
                named = {str(keyword.arg): self.read(keyword.value) for keyword in keywords}
                return self.call(callee, [self.read(arg) for arg in args], named)
        raise ParseError(f"`{ast.unparse(node)}` is not part of the format")

    def name(self, name: str) -> Any:
        functions, helper = current().functions, self.helpers.get(name)
        for scope in (self.env, self.constants, _PYTHON_TYPES):
            if name in scope:
                return self.constant(name) if scope is self.constants else scope[name]
        if name in functions:
            return _Callee(name, {})
        if helper == "Tape" or (helper or name) in FAMILIES:
            return TAPE if helper == "Tape" else FAMILIES[helper or name]
        advice = "If it is a constant, pass the module's `.constants` to `parse`."
        raise ParseError(f"`{name}` is not defined", advice)

    def constant(self, name: str) -> Any:
        """An `.npz` file holds a class as a pickle, inside an array with no axes."""
        try:
            found = self.constants[name]
        except ValueError as error:
            advice = (
                "A class is stored as a pickle. If you trust the file, read it with\n"
                "`np.load(path, allow_pickle=True)`."
            )
            raise ParseError(f"the constant `{name}` cannot be loaded: {error}", advice) from None
        is_wrapped = isinstance(found, np.ndarray) and found.dtype == object and not found.ndim
        return found.item() if is_wrapped else found

    def operate(self, op: ast.AST, nodes: Sequence[ast.expr], whole: bool) -> Any:
        function, operands = SYNTAX_OPERATORS[type(op)], [self.read(node) for node in nodes]
        if function is operator.matmul:
            return ops.matmul(*operands)
        if not whole and function in _ON_SIZES and all(map(_is_int, operands)):
            return value(_ON_SIZES[function](*map(ops.as_size, operands)))
        return OPERATORS[function](*operands)

    def item(self, x: Value, key: Any) -> Value:
        keys = x.type.container.keys or range(len(x.type.fields))
        if key not in keys:
            raise ParseError(f"{x.type} has no item {key!r}")
        return field(x, position=keys.index(key))

    def subscript(self, x: Any, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        if x is np.s_ or isinstance(x, tuple):
            return x[key]
        if isinstance(x, TensorFamily):
            return x[tuple(read_size(n, self.size_named) for n in _plain(items))]
        x = value(x)
        if isinstance(x.type, TupleType):
            return self.item(x, key)
        if current().in_kernel:
            return load(x, *items, checked=True)
        entries, indices = read_subscript(x, key)
        return ops.index(x, *indices, key=entries)

    def call(self, node: ast.expr, args: list[Any], named: dict[str, Any]) -> Any:
        match node:
            case ast.Attribute(ast.Name("np") | ast.Attribute(ast.Name("np")), name):
                return self.numpy(ast.unparse(node).split(".")[1:], args, named)
            case ast.Attribute(ast.Call(ast.Attribute(_, "asarray"), [number], []), "astype"):
                return self.readers["astype"](self.read(number), *args, **named)
            case ast.Attribute(owner, name):
                x = value(self.read(owner))
                read = self.readers["astype"] if name == "astype" else None
                return read(x, *args, **named) if read else getattr(x, name)(*args, **named)
            case ast.Name("min" | "max" as name):
                return value(BUILD[name](*map(ops.as_size, args)))
            case ast.Name("abs"):
                return ops.absolute(*args)
            case ast.Name(name) if name in _PYTHON_TYPES:
                (x,), type_ = map(value, args), _PYTHON_TYPES[name]
                return x if x.type == type_ else ops.astype(x, dtype=type_.dtype, weak=True)
            case ast.Name(name) if name in self.helpers:
                return self.helper(self.helpers[name], args, named)
        callee = self.read(node)
        if isinstance(callee, _Callee):
            if not current().functions[callee.name].body.results:
                raise ParseError(f"`{callee.name}` is called before its result's type is known")
            return call_function(callee.name, map(from_tree, args), **callee.marks)[0]
        if isinstance(callee, type) and issubclass(callee, (tuple, dict)):
            return callee(*args, **named)
        raise ParseError(f"`{ast.unparse(node)}` cannot be called")

    def helper(self, name: str, args: list[Any], named: dict[str, Any]) -> Any:
        match name, args:
            case "static", [x]:
                return Value(static(x))
            case "span", [_, _, _]:
                return Span(*map(ops.as_size, args))
            case "record", [type() as kind]:
                return Container(kind, tuple(named)).build(named.values())
            case "same", [int(up), tuple(down)] | [int(up), tuple(down), True]:
                return Same(up, down, len(args) > 2)
            case "linked", [tree]:
                return tree
            case "instance", [type() as kind]:
                return Record(kind, named.items())
            case "dict_like", [type() as kind, dict(items), *factory]:
                return Container(kind, tuple(items), *factory).build(items.values())
            case "checkpoint", [_Callee(callee, marks)]:
                return _Callee(callee, {**marks, "checkpoint": True})
            case "with_gradient", [_Callee(callee, marks), str(rule)]:
                keywords = {"keywords": tuple(_plain(named).items())} if named else {}
                return _Callee(callee, {**marks, "rule": rule, **keywords})
            case "updated" | "added_at", [x, key, v]:
                entries, indices = read_subscript(value(x), key)
                return (ops.update if name == "updated" else ops.add_at)(
                    x, v, *indices, key=entries
                )
        return self.readers[name](*args, **named)

    def numpy(self, path: list[str], args: list[Any], named: dict[str, Any]) -> Any:
        name, function = path[-1], functools.reduce(getattr, path, np)
        if isinstance(function, type) and np.dtype(function) in DTYPE_NAMES:
            (x,) = args
            is_literal = isinstance(x, (int, float))
            return function(x) if is_literal else self.readers["astype"](x, function)
        if name == "array" and not any(isinstance(x, Value) for x in tree_leaves(args)):
            return np.array(*args, **named)
        if name == "abs":
            return ops.absolute(*args)
        if name in self.readers and _takes(self.readers[name], args, named):
            return self.readers[name](*args, **named)
        if name in OPS and OPS[name].infer and not OPS[name].show:
            return OPS[name](*args, **_plain(named))
        return dispatch(function, *args, **named)
