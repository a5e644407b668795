"""The laws of the IR, checked after a pass that runs on its own, and at the end of a build.

Each variable is defined once, before it is used, in a block that encloses the use. Each binding's
results have the types that its op gives for its operands.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..errors import CompilerError, VerifyError
from .module import Module
from .nodes import Atom, Binding, Block, Function, leaves_in, type_of
from .polynomials import Poly
from .structured import bind_call, call, carried_through, for_loop, if_, unpack, while_loop
from .types import INT, TAPE, Tensor, Type


def verify(module: Module, trusted: Module | None = None) -> Module:
    """Checks a module. Bindings that it shares with a `trusted` one keep their types unchecked."""
    old = trusted.functions if trusted else {}
    for name, function in module.functions.items():
        if name != function.name:
            raise VerifyError(f"the function `{function.name}` is listed as `{name}`")
        typed = set(old[name].body.walk()) if name in old else set()
        _Verifier(module.functions, typed).block(function.body, set(function.symbols))
        if module.level == "graph" and len(function.body.results) != 1:
            raise VerifyError(f"`{name}` must have one result")
    if module.entry not in module.functions:
        raise VerifyError(f"the entry `{module.entry}` is not a function of the module")
    return module


class _Verifier:
    def __init__(self, functions: Mapping[str, Function], typed: set[Binding]) -> None:
        self.functions, self.typed = functions, typed
        self.seen: set = set()

    def block(self, block: Block, scope: set) -> None:
        self.define(block.params, scope)
        for binding in block.bindings:
            for inner in binding.blocks:
                self.block(inner, scope)
            try:
                self.binding(binding, scope)
            except CompilerError as error:
                problem = f"{binding!r} is ill-formed: {error.problem}"
                raise VerifyError(problem, error.advice, binding.origin.stack) from None
        self.use(leaves_in(block.results), scope)
        scope.difference_update(block.defined())

    def binding(self, binding: Binding, scope: set) -> None:
        self.use(binding.reads, scope)
        self.define(binding.results, scope)
        if binding.op is call or binding not in self.typed:
            self.types(binding)

    def use(self, leaves: Iterable, scope: set) -> None:
        for leaf in leaves:
            if leaf not in scope:
                raise VerifyError(f"`{leaf.name}` is used where it is not defined")

    def define(self, variables: Iterable, scope: set) -> None:
        for var in variables:
            if var in self.seen:
                raise VerifyError(f"`{var.name}` is defined twice")
            if var.size_leaves:
                self.use(var.size_leaves, scope)
            self.seen.add(var)
            scope.add(var)

    def types(self, binding: Binding) -> None:
        op, operands = binding.op, _types(binding.operands)
        results = _types(binding.results)
        for leaf in [leaf for x in binding.operands if isinstance(x, Poly) for leaf in x.leaves]:
            _same("a size's variable", [getattr(leaf, "type", INT)], [INT])
        if op.verify:
            op.verify(binding)
        elif op.infer:
            found = op.infer(*operands, **binding.attrs)
            _same("its results", results, found if op.has_many_results else [found])
        elif op is if_:
            _test(operands[0])
            for block in binding.blocks:
                _same("a side's results", _types(block.results), results)
        elif op is for_loop or op is while_loop:
            _loop(binding, operands, results)
        elif op is unpack:
            _same("its operands", operands, [TAPE])
        elif op is call:
            self.call(binding, operands, results)

    def call(self, binding: Binding, operands: list[Type], results: list[Type]) -> None:
        callee = self.functions.get(binding.attrs["callee"])
        if callee is None or len(callee.params) != len(operands):
            raise VerifyError("no function of the module takes these arguments")
        outside = bind_call(callee, binding.operands)
        _same("its arguments", operands, [outside.inside(p.type) for p in callee.params])
        _same("its results", results, [outside.inside(t) for t in _types(callee.body.results)])


def _loop(binding: Binding, operands: list[Type], results: list[Type]) -> None:
    (body,) = binding.blocks
    params, ends = carried_through(binding)
    if binding.op is for_loop:
        _same("its count and index", [operands[0], body.params[0].type], [INT, INT])
    else:
        _test(operands[0])
        _test(type_of(body.results[0]))
    _same("its starting values", operands[1:], results)
    _same("its parameters", _types(params), results)
    _same("its body's results", _types(ends), results)


def _types(atoms: Iterable[Atom]) -> list[Type]:
    return list(map(type_of, atoms))


def _test(type_: Type) -> None:
    if not isinstance(type_, Tensor) or type_.shape or type_.dtype != bool:
        raise VerifyError(f"a test must be a boolean scalar, not {type_}")


def _same(what: str, found: list[Type], expected: list[Type]) -> None:
    if found != expected:
        raise VerifyError(f"{what} are {found}, but must be {expected}")
