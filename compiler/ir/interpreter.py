"""The reference interpreter: each binding, in order, with NumPy.

A block is run by a generator that yields wherever it calls a function. The driver keeps those
generators on a list, so a program may recurse far deeper than Python could.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Generator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from ..errors import CompilerError, DomainError, UnsupportedError
from .builder import not_staging
from .effects import effects_as_results, paired_result
from .effects.calls import finish_call
from .module import Module
from .nodes import Atom, Binding, Block, Const, Function, Var, type_of
from .polynomials import Size
from .pytrees.arguments import bind_arguments, pack_arguments, pack_result
from .pytrees.trees import split
from .signatures import all_sizes, solve_symbols
from .sizes import fold_size
from .structured import call, for_loop, if_, unpack, while_loop
from .types import INT, TAPE, StaticType, Tensor, TupleType, Type

MAX_CALL_DEPTH = 100_000

Path = tuple[
    tuple[Binding, int], ...
]  # the calls, loops and branches around, with their iterations
Observer = Callable[[Binding, dict, Path], None]
Running = Generator[tuple[Function, list, Path], list, list]

_shared: ContextVar[dict | None] = ContextVar("run", default=None)


def shared_by_the_run() -> dict:
    """Where ops keep what lasts from one binding to the next, such as a random generator."""
    shared = _shared.get()
    return {} if shared is None else shared


def _by_zero_gives_zero(divide: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: divide(a, b + (b == 0)) * (b != 0)


def _extreme(on_ints: Callable[..., int], on_arrays: np.ufunc) -> Callable[..., Any]:
    def extreme(*sizes: Any) -> Any:
        plain = all(type(size) is int for size in sizes)
        return on_ints(sizes) if plain else functools.reduce(on_arrays, sizes)

    return extreme


_SIZE_ARITHMETIC = {
    "//": _by_zero_gives_zero(operator.floordiv),
    "%": _by_zero_gives_zero(operator.mod),
    "min": _extreme(min, np.minimum),
    "max": _extreme(max, np.maximum),
}


def evaluate_size(size: Size, env: Mapping) -> Any:
    return fold_size(size, env.__getitem__, _SIZE_ARITHMETIC)


def evaluate_atom(atom: Atom, env: Mapping) -> Any:
    if isinstance(atom, Var):
        return env[atom]
    return atom.value if isinstance(atom, Const) else _fit(evaluate_size(atom, env))


def _fit(number: Any) -> Any:
    if type(number) is int and not -(2**63) <= number < 2**63:
        advice = "In compiled code a Python int has 64 bits. NumPy's integers wrap round instead."
        raise DomainError("a Python int overflowed", advice)
    return number


def _evaluate_attribute(thing: Any, env: Mapping) -> Any:
    if isinstance(thing, tuple):
        return tuple.__new__(type(thing), [_evaluate_attribute(item, env) for item in thing])
    return evaluate_size(thing, env)


def evaluate_elementwise(binding: Binding, operands: Sequence[Any]) -> Any:
    """Casts as the op's dtype rule says, since here a weak number may be a whole array."""
    op = binding.op
    assert op.dtypes and op.evaluate
    dtypes = op.dtypes(*map(type_of, binding.operands), **binding.attrs)
    cast = [np.asarray(x).astype(dtype, copy=False) for x, dtype in zip(operands, dtypes)]
    return op.evaluate(*cast, **binding.attrs)


def _as_type(x: Any, type_: Type) -> Any:
    """Python numbers for weak scalars, and NumPy scalars for other ones."""
    if not isinstance(type_, Tensor) or type_.shape:
        return x
    x = np.asarray(x, type_.dtype)
    return x.item() if type_.weak else x[()]


def evaluate_binding(binding: Binding, env: dict) -> Sequence[Any]:
    """The results of a binding that is neither a branch, a loop nor a call."""
    op = binding.op
    if op.run:
        results = op.run(binding, env)
    else:
        operands = [evaluate_atom(atom, env) for atom in binding.operands]
        if op is unpack:
            return operands[0] or [zeros_of(var.type, env) for var in binding.results]
        if op.on_ints.exact and binding.result.type == INT:
            return [_fit(op.on_ints.exact(*operands))]
        if op.kind == "elementwise":
            results = [evaluate_elementwise(binding, operands)]
        else:
            assert op.evaluate, f"{op.name} has no reference"
            attrs = {name: _evaluate_attribute(x, env) for name, x in binding.attrs.items()}
            results = op.evaluate(*operands, **attrs)
            if not op.has_many_results:
                results = [results]
    return [_as_type(x, var.type) for x, var in zip(results, binding.results, strict=True)]


def zeros_of(type_: Type, env: dict) -> Any:
    if isinstance(type_, TupleType):
        return type_.container.build([zeros_of(field, env) for field in type_.fields])
    if isinstance(type_, Tensor):
        shape = [evaluate_size(size, env) for size in type_.shape]
        return _as_type(np.zeros(shape, type_.dtype), type_)
    return () if type_ == TAPE else type_.value  # type: ignore[union-attr]


class Interpreter:
    def __init__(self, module: Module, observe: Observer | None = None) -> None:
        self.module, self.observe = module, observe

    def call(self, function: Function, args: list) -> list:
        token = _shared.set({})
        try:
            return self.drive(function, args)
        finally:
            _shared.reset(token)

    def drive(self, function: Function, args: list) -> list:
        frames, results = [self.enter(function, args, ())], None
        while frames:
            try:
                frames.append(self.enter(*frames[-1].send(results)))  # type: ignore[arg-type]
                results = None
            except StopIteration as finished:
                frames.pop()
                results = finished.value
            if len(frames) > MAX_CALL_DEPTH:
                raise RecursionError(f"more than {MAX_CALL_DEPTH:,} nested calls")
        return results  # type: ignore[return-value]

    def enter(self, function: Function, args: list, path: Path) -> Running:
        env: dict = {}
        if function.symbols:
            types = [param.type for param in function.params]
            given = [n for x, type_ in zip(args, types) for n in _sizes_of(x, type_)]
            known = {param: x for param, x in zip(function.params, args) if param.type == INT}
            env = solve_symbols(all_sizes(types), given, known)
        return self.block(function.body, args, env, path)

    def block(self, block: Block, args: Sequence[Any], env: dict, path: Path) -> Running:
        env.update(zip(block.params, args, strict=True))
        for binding in block.bindings:
            try:
                if binding.op in (if_, for_loop, while_loop, call):
                    results = yield from self.control(binding, env, path)
                else:
                    results = evaluate_binding(binding, env)  # type: ignore[assignment]
            except CompilerError as error:
                raise error.at(binding.origin.stack) from None
            env.update(zip(binding.results, results))
            if self.observe:
                self.observe(binding, env, path)
        return [evaluate_atom(atom, env) for atom in block.results]

    def control(self, binding: Binding, env: dict, path: Path) -> Running:
        def inside(iteration: int) -> Path:
            # Of a deep recursion, only the outer and the inner levels: all would be quadratic.
            outer = path if len(path) < 64 else path[:32] + path[33:]
            return (*outer, (binding, iteration)) if self.observe else ()

        values = [evaluate_atom(atom, env) for atom in binding.operands]
        if binding.op is call:
            return (yield self.module.functions[binding.attrs["callee"]], values, inside(0))
        first, *carried = values
        if binding.op is if_:
            side = 0 if first else 1
            return (yield from self.block(binding.blocks[side], (), env, inside(side)))
        (body,) = binding.blocks
        if binding.op is for_loop:
            for i in range(first)[:: -1 if binding.attrs["reverse"] else 1]:
                carried = yield from self.block(body, [i, *carried], env, inside(i))
            return carried
        iteration = 0
        while first:
            first, *carried = yield from self.block(body, carried, env, inside(iteration))
            iteration += 1
        return carried


def _sizes_of(x: Any, type_: Type) -> list[int]:
    if isinstance(type_, TupleType):
        pairs = zip(split(x)[1], type_.fields)  # type: ignore[index]
        return [size for item, field in pairs for size in _sizes_of(item, field)]
    return list(np.shape(x)) if isinstance(type_, Tensor) else []


def _tensors_of(x: Any, type_: Type) -> list[Any]:
    if isinstance(type_, TupleType):
        pairs = zip(split(x)[1], type_.fields)  # type: ignore[index]
        return [leaf for item, field in pairs for leaf in _tensors_of(item, field)]
    return [] if isinstance(type_, StaticType) else [x]


def run(
    module: Module, args: Sequence[Any], kwargs: Mapping[str, Any], observe: Observer | None = None
) -> Any:
    """`evaluate` with no effects. `observe` sees each binding outside kernels, once it has run."""
    if module.level not in ("graph", "kernels"):
        problem = "a module that has been scheduled into loops has no reference meaning"
        raise UnsupportedError(problem, "Run it with `build(module)`.")
    interface = module.interface
    with not_staging(), np.errstate(all="ignore"):
        leaves, _ = bind_arguments(interface, args, kwargs)
        if module.level == "graph":
            values = pack_arguments(interface, leaves)
        else:
            values = [_as_type(x, param.type) for x, param in zip(leaves, module.main.params)]
        results = Interpreter(module, observe).call(module.main, values)
        if module.level == "graph":
            results = _tensors_of(results[0], interface.result)
    # Copies, so that a result shares no memory with an argument or with another result.
    return pack_result(interface.result, [np.array(x, order="C") for x in results])


def evaluate(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    """Runs a module with NumPy, at any stage up to and including `Fuse`."""
    paired = effects_as_results(module)
    face = paired.interface
    if not face.effects:
        return finish_call(face, args, kwargs, run(module, args, kwargs), ())
    paired = paired.replace(interface=dataclasses.replace(face, result=paired_result(face)))
    return finish_call(face, args, kwargs, *run(paired, args, kwargs))
