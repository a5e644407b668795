"""The op that calls Python.

    w, v = external("eigh", (f64[n], f64[n, n]), a, lower=True)

The callee, the types of the results, and then the arguments as the callee gets them. The passes
treat a pure call like any other op. An ordered one is never dropped, merged, moved past another,
or repeated.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from compiler.errors import DTypeError, GradientError, UnsupportedError
from compiler.ir.builder import current
from compiler.ir.interpreter import evaluate_atom, evaluate_size, shared_by_the_run
from compiler.ir.nodes import Binding, Block, Function
from compiler.ir.op import Op, Trait, value
from compiler.ir.pytrees.trees import tree_map
from compiler.ir.structured import call
from compiler.ir.types import BOOL, FLOAT, INT, Tensor
from compiler.ir.value import Value

from . import draws, outputs
from .arguments import Applied, Arguments, function_named
from .runs import NAMED, Callee, CallSite, Run, rehearsal


def call_external(
    callee: Callee, returns: Iterable[Tensor], /, *args: Any, **keywords: Any
) -> list[Value]:
    """Emits a call. The staged values in the arguments, at any depth, become its operands."""
    if current().in_kernel:
        advice = "A kernel's elements are computed in any order. Call it before, on whole arrays."
        raise UnsupportedError(f"`{callee.name}` cannot be called inside a kernel", advice)
    arguments, operands = Arguments.of(args, keywords)
    return external(*operands, callee=callee, arguments=arguments, returns=tuple(returns))


def calls_in_turn(binding: Binding) -> bool:
    """Whether it is an ordered call, at any level."""
    return getattr(binding.attrs.get("callee"), "is_ordered", False)


def ordered_calls(block: Block, functions: Mapping[str, Function]) -> Iterable[Binding]:
    """Those in a block, and in the functions that it reaches."""
    waiting, seen = [block], set()
    while waiting:
        for binding in waiting.pop().walk():
            if binding.op is call and (name := binding.attrs["callee"]) not in seen:
                seen.add(name)
                waiting.append(functions[name].body)
            elif calls_in_turn(binding):
                yield binding


def has_ordered(block: Block, functions: Mapping[str, Function]) -> bool:
    return any(ordered_calls(block, functions))


def is_ordered(binding: Binding, functions: Mapping[str, Function]) -> bool:
    return binding.has_effect and has_ordered(Block((), (binding,), ()), functions)


def call_with(run: Run, binding: Binding, operands: Sequence[Any], shapes: Iterable[Any]) -> list:
    """Makes the call of a binding, on operands that somebody else owns."""
    attrs = binding.attrs
    lend = np.array if attrs["callee"].is_ordered else _read_only
    operands = [lend(x) if isinstance(x, np.ndarray) else x for x in operands]
    expected = [(shape, type_.dtype) for shape, type_ in zip(shapes, attrs["returns"])]
    site = CallSite(attrs["callee"], binding.origin.stack)
    args, keywords = attrs["arguments"].fill(operands)
    return run.call(site, args, keywords, expected)


def _read_only(x: np.ndarray) -> np.ndarray:
    view = x.view()
    view.flags.writeable = False
    return view


def _interpret(binding: Binding, env: dict) -> list[Any]:
    if Run not in (shared := shared_by_the_run()):
        shared[Run] = Run()
    operands = [evaluate_atom(atom, env) for atom in binding.operands]
    returns = binding.attrs["returns"]
    shapes = [tuple(evaluate_size(n, env) for n in type_.shape) for type_ in returns]
    with np.errstate(all="warn", under="ignore"):  # NumPy's own, which the interpreter turns off
        results = call_with(shared[Run], binding, operands, shapes)
    return [np.array(x, type_.dtype) for x, type_ in zip(results, returns)]


def _infer(*operands: Any, callee: Callee, arguments: Arguments, returns: tuple) -> list[Tensor]:
    for type_ in (*operands, *returns):
        if not isinstance(type_, Tensor):
            raise DTypeError(f"`{callee.name}` can take and give arrays and numbers, not {type_}")
    return list(returns)


def called_through(binding: Binding, functions: Mapping[str, Function]) -> Binding | None:
    """The external call that a function only wraps, as it does to carry a gradient rule."""
    body = functions[binding.attrs["callee"]].body if binding.op is call else None
    match body and body.bindings:
        case [only] if body and only.op is external and len(body.params) == len(binding.operands):
            return only if (only.operands, only.results) == (body.params, body.results) else None
    return None


def label_of(callee: Callee, arguments: Arguments) -> str:
    """One word for a call: "normal", "bessel", "print"."""
    is_method = callee in (draws.draw, draws.draw_by_scipy)
    return draws.method_of(arguments) if is_method else callee.name.rpartition(".")[2]


def is_count(binding: Binding) -> bool:
    is_draw = binding.op is external and binding.attrs["callee"].kind == "draw"
    return is_draw and draws.method_of(binding.attrs["arguments"]) in draws.COUNTS


def no_derivative(callee: Callee, arguments: Arguments, returns: Any) -> GradientError:
    if callee.kind == "draw":
        method = draws.method_of(arguments)
        advice = "Only a location and a scale have one."
        if method == "multivariate_normal":
            advice += " Write `mean + z @ np.linalg.cholesky(cov).T`, for a standard normal `z`."
        return GradientError(
            f"a draw by `{method}` has no derivative by this parameter",
            f"{advice} To hold the parameter constant, put `stop_gradient` around it.",
        )
    return GradientError(
        f"the external function `{callee.name}` has no derivative",
        'Register a rule with `@register_gradient("name")`, and call '
        f'`{callee.name}.with_gradient("name")`. To hold its arguments constant, put '
        "`stop_gradient` around them.",
    )


def _no_rule(*_: Any, **attrs: Any) -> None:
    raise no_derivative(**attrs)


def _show(show: Any, _: Any, *operands: Any, callee: Callee, arguments: Any, returns: Any) -> str:
    def applied(function: str, texts: list[str]) -> str:
        return f"{show.helper('applied')}({', '.join([repr(function), *texts])})"

    types = [show.type(type_, show.size) for type_ in returns]
    result = types[0] if len(types) == 1 else f"({', '.join(types)})"
    name = repr(callee.name) if callee.is_named else show.globals.constant(callee, callee.name)
    marked = [f"{show.helper('as_operand')}({x})" if x.is_literal else x for x in operands]
    texts = arguments.texts(show, marked, applied)
    return f"{show.helper('external')}({', '.join([name, result, *texts])})"


def _callee(given: Any) -> Callee:
    if isinstance(given, Callee):
        return given
    if not isinstance(given, str) or not (found := NAMED.get(given) or outputs.find(given)):
        raise UnsupportedError(f"there is no external function {given!r:.60}")
    return found


def _read(callee: Any, returns: Any, /, *args: Any, **keywords: Any) -> Any:
    many = isinstance(returns, tuple)
    results = call_external(_callee(callee), returns if many else [returns], *args, **keywords)
    return results if many else results[0]


external: Op = Op(
    "external",
    infer=_infer,
    has_many_results=True,
    show=_show,
    read={
        "external": _read,
        "as_operand": value,
        "applied": lambda function, /, *args, **keywords: Applied(function, args, keywords),
    },
    vjp=_no_rule,
    traits=Trait.FINITE,
    cost=2000,
    effect=lambda binding: binding.attrs["callee"].is_ordered,
    run=_interpret,
)

PYTHONS = {float: FLOAT, int: INT, bool: BOOL}
_printed = threading.local()


@contextmanager
def rehearsal_of_text() -> Iterator[None]:
    """A module's text that runs as Python inside is one run, and only a rehearsal."""
    with rehearsal():
        _printed.run = Run()
    try:
        yield
    finally:
        vars(_printed).clear()


def run_printed(callee: Any, returns: Any, /, *args: Any, **keywords: Any) -> Any:
    """What `external` means when a module's text runs as Python."""
    callee, many = _callee(callee), isinstance(returns, tuple)
    types = [PYTHONS.get(type_, type_) for type_ in (returns if many else [returns])]
    if not hasattr(_printed, "run"):
        _printed.run = Run()
    args, keywords = tree_map(lambda x: x.copy() if type(x) is np.ndarray else x, (args, keywords))
    expected = [(type_.shape, type_.dtype) for type_ in types]
    try:
        results = _printed.run.call(CallSite(callee, ()), args, keywords, expected)
    except BaseException:
        del _printed.run.frames[1:]  # it may be in the middle of a replay
        raise
    arrays = [np.array(x, type_.dtype) for x, type_ in zip(results, types)]
    results = [x.item() if type_.weak else x[()] for x, type_ in zip(arrays, types)]
    return tuple(results) if many else results[0]


def apply_printed(function: str, /, *args: Any, **keywords: Any) -> Any:
    return function_named(function)(*args, **keywords)
