"""`@function`, `@kernel` and `checkpoint`: helpers whose calls stay calls in the module.

    @function
    def power(x, k):                 The first pass leaves out the path with the recursive call.
        if k == 0:                   That gives the type of the base case, which the second pass
            return np.ones_like(x)   assumes for the call, and confirms.
        return x * power(x, k - 1)

Integers and run-time sizes are parameters of the function where its body allows that, so that one
copy serves all its calls. Otherwise there is a copy for each value. A helper that changes
something outside itself is inlined after all, unless it recurses or has a registered gradient. So
is one that may return a view, if the call needs to know of what: see `results`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

from compiler import ops
from compiler.errors import ArgumentError, CompilerError, UnsupportedError
from compiler.ir.builder import current, is_staging
from compiler.ir.equality import function_key
from compiler.ir.interpreter import evaluate
from compiler.ir.nodes import Block, Function, Var, type_of
from compiler.ir.op import value
from compiler.ir.pytrees.trees import tree_leaves, tree_refill
from compiler.ir.structured import call_function, to_tree
from compiler.ir.types import INT, Tensor, Type, leaf_types
from compiler.ir.value import Value

from ..arrays.arrays import Array, MemoryOrder, Scalar, Staged, map_staged, wrap
from ..arrays.mixed import Mixed, mixed
from ..control.branches import Pending
from ..control.joins import OptionalValue, common_type, convert
from ..python import calls
from ..python.objects import either_way
from ..state.known import need
from ..state.limits import MAX_COPIES, LimitError
from ..state.slots import tick
from ..state.state import capture_state, sealed
from . import capture
from .interfaces import Arguments, close
from .parameters import Signature, call_with, name_at_call, pickled, require_function
from .results import ResultSharing, parts_in
from .scopes import enter, pack_result, run_sealed

MAX_PASSES = 8


class Marked:
    """A function that is compiled on its own. Outside a capture it just runs."""

    __wrapped__: Callable[..., Any]
    _is_kernel: bool
    _attrs: dict[str, Any]  # of its calls

    def __init__(self, fn: Callable[..., Any], is_kernel: bool = False, **attrs: Any) -> None:
        require_function(fn)
        self.recipe = functools.partial(Marked, **attrs), fn, is_kernel  # the call that made it
        if isinstance(fn, Marked):
            is_kernel, attrs = is_kernel or fn._is_kernel, fn._attrs | attrs
            fn = fn.__wrapped__
        functools.update_wrapper(self, fn, updated=())
        self._is_kernel, self._attrs = is_kernel, attrs

    def with_gradient(self, name: str, /, **kwargs: Any) -> Marked:
        """This function, differentiated by the rule registered as `name`, which gets `kwargs`."""
        if not isinstance(name, str):
            advice = 'Register the rule with `@register_gradient("name")`, and pass that name.'
            raise ArgumentError("`with_gradient` takes the name of a rule", advice)
        return Marked(self, rule=name, keywords=tuple(map_staged(_keyword, kwargs).items()))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_staging():
            return enter(self, args, kwargs)
        if self._is_kernel:  # Python would wrap its indices, and read both sides of `if_then_else`
            return evaluate(capture.capture(self, *args, **kwargs), *args, **kwargs)
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return pickled(self, self.recipe)

    def __repr__(self) -> str:
        return f"<{'kernel' if self._is_kernel else 'function'} {Signature(self).name}>"

    def __inline__(self, /, *args: Any, **kwargs: Any) -> Any:
        fn, builder = self.__wrapped__, current()
        if builder.in_kernel and not self._attrs:  # a kernel holds no calls
            return calls.call(fn, args, kwargs)
        for k, x in enumerate(args):
            if isinstance(x, OptionalValue):  # a copy for None, and one for the value
                return either_way(x, functools.partial(self._with, args[:k], args[k + 1 :], kwargs))
        attrs = {name: x for name, x in self._attrs.items() if x != ()}
        if (copies := builder.cache.get((Marked, id(fn), self._is_kernel))) is None:
            copies = builder.cache[Marked, id(fn), self._is_kernel] = _Copies(fn, self._is_kernel)
        origin = builder.origin
        try:
            return copies.call(args, kwargs, attrs)
        except UnsupportedError as error:
            if not error.is_sealed or self._is_kernel or "rule" in attrs or copies.is_running():
                raise
        builder.origin, copies.is_inlined = origin, True
        try:
            return calls.call(fn, args, kwargs)
        finally:
            copies.is_inlined = False

    def _with(self, before: tuple, after: tuple, kwargs: dict[str, Any], x: Any) -> Any:
        return self.__inline__(*before, x, *after, **kwargs)


def _keyword(x: Staged) -> Any:
    return ops.as_size(value(x)) if value(x).type == INT else need(x, "a keyword of a rule")


def function(fn: Callable[..., Any]) -> Marked:
    """Calls to `fn` stay calls in the module, and it may recurse as deeply as the data says."""
    return Marked(fn)


def kernel(fn: Callable[..., Any]) -> Marked:
    """Marks a function that is written with `compute` and the reductions."""
    return Marked(fn, is_kernel=True)


def checkpoint(fn: Callable[..., Any]) -> Marked:
    """`fn`, computed again in the backward pass, so that nothing inside it has to be saved."""
    return Marked(fn, checkpoint=True)


@dataclass(eq=False)
class _Copy:
    """One function of the module."""

    name: str
    before: list[Any] = field(default_factory=list)  # sizes that its parameters' types mention
    after: list[Any] = field(default_factory=list)  # other values that it reads from around it
    world: list[Any] = field(default_factory=list)  # what was changed outside when it was traced
    has_type: bool = False
    is_open: bool = True  # its body is being walked
    recurses: bool = False
    sharing: ResultSharing = field(default_factory=ResultSharing)
    layout: MemoryOrder = MemoryOrder.CONTIGUOUS
    numbers: dict[int, Mixed] = field(default_factory=dict)  # of its result, by position

    def call(self, arguments: Arguments, attrs: Mapping[str, Any]) -> Any:
        if "rule" in attrs and (self.before or self.after):
            raise UnsupportedError(
                f"`{self.name}` reads `{value([*self.before, *self.after][0]).describe()[1:-1]}` "
                "from around it, so its registered gradient would miss that",
                "Pass it as an argument.",
            )
        callee = current().functions[self.name]
        operands = arguments.operands(callee, self.before, self.after)
        (result,) = call_function(self.name, operands, **attrs)
        with capture_state().scaffold():
            made = wrap(to_tree(result), self.layout)
        for position, x in enumerate(tree_leaves(made)):
            if position in self.numbers:
                self.numbers[position].assume_of(x)
        self.sharing.link(made, arguments.given)
        return made

    def note_result(self, result: Any) -> None:
        self.numbers |= {k: x for k, x in enumerate(map(mixed, tree_leaves(result))) if x}
        layouts = (x.layout for x in tree_leaves(result) if isinstance(x, Array))
        self.layout = min([self.layout, *layouts])


class _Copies:
    """The functions that one Python function has become."""

    def __init__(self, fn: Callable[..., Any], is_kernel: bool) -> None:
        self.signature, self.is_kernel = Signature(fn), is_kernel
        self.name = name_at_call(fn)
        self.needs_constants = False
        self.is_inlined = False  # at the moment
        self.by_key: dict[Hashable, _Copy] = {}

    def is_running(self) -> bool:
        return self.is_inlined or any(copy.is_open for copy in self.by_key.values())

    def call(self, args: tuple, kwargs: dict[str, Any], attrs: Mapping[str, Any]) -> Any:
        parameters, origin = self.signature.bind(args, kwargs), current().origin
        exact = self.needs_constants or self.is_kernel or "rule" in attrs
        arguments = Arguments(parameters, exact, keep_all="rule" in attrs)
        try:
            copy = self.find(arguments)
        except CompilerError as error:
            is_final = isinstance(error, LimitError) or getattr(error, "is_sealed", False)
            if is_final or not arguments.is_general:
                raise
            self.needs_constants, current().origin = True, origin
            copy = self.find(arguments := Arguments(parameters, True, keep_all=False))
        can_inline = not (self.is_kernel or "rule" in attrs or copy.recurses)
        if can_inline and copy.sharing.needs_inlining():
            raise sealed(f"`{self.name}` may return an array that is stored", "Return a `.copy()`.")
        return copy.call(arguments, attrs)

    def find(self, arguments: Arguments) -> _Copy:
        functions, state = current().functions, capture_state()
        # What a closure or a local object holds may have changed since the last call.
        is_local = state.birth(self.signature.fn) or any(map(state.birth, arguments.objects))
        world = [*state.outer.changed_contents(), *(x for x in state.variations if x.holds_any())]
        if is_local or world:
            arguments.avoid_outer_symbols()
        copy = self.by_key.get(arguments.key)
        if copy is not None and list(map(id, copy.world)) != list(map(id, world)):
            is_local = True
        if copy is not None and copy.is_open:
            copy.recurses = True
            if not copy.has_type:
                raise Pending(copy)
        if copy is not None and (copy.is_open or (not is_local and copy in state.finished)):
            return copy
        if len(self.by_key) >= MAX_COPIES:
            raise LimitError(
                f"`{self.signature.name}` is called with more than {MAX_COPIES} different shapes "
                "or constants",
                'Give its parameters symbolic sizes, such as `x: f64["n"]`, and let what changes '
                "from call to call be an array or a number.",
            )
        self.by_key[arguments.key] = copy = _Copy(current().function_name(self.name), world=world)
        functions[copy.name] = Function(copy.name, Block((), (), ()))
        try:
            self.define(copy, arguments)
        finally:
            copy.is_open = False
        state.finished.append(copy)
        if is_local:  # the same closure, called again, need not be a new function
            same = function_key(functions[copy.name])
            for other in state.finished[:-1]:
                alike = other.name.startswith(self.name) and other.name in functions
                if alike and function_key(functions[other.name]) == same:
                    del functions[copy.name]
                    copy.name = other.name
                    break
        return copy

    def define(self, copy: _Copy, arguments: Arguments) -> None:
        functions, finished = current().functions, capture_state().finished
        names, count, assumed = set(functions), len(finished), None
        try:
            for _ in range(MAX_PASSES):
                made = self.trace(copy, arguments)
                varying = {*copy.sharing.shared}, {*copy.numbers}
                found = _outline(made), copy.before, copy.after, varying
                if made.body.bindings is not UNTRACED and (not copy.recurses or found == assumed):
                    functions[copy.name] = made
                    return
                result = Var(type_of(made.body.results[0]))
                functions[copy.name] = Function(copy.name, Block(made.params, (), (result,)))
                copy.has_type, assumed = True, found
                _forget(names, count)  # what was built on the old assumption
            raise UnsupportedError(
                f"the type that `{self.signature.name}` returns changes with each level",
                "Every path of a recursive function must return the same shapes and dtypes.",
            )
        except BaseException:
            _forget(names - {copy.name}, count)
            raise

    def trace(self, copy: _Copy, arguments: Arguments) -> Function:
        params, start = arguments.params(), tick()
        declared: Type | None = self.signature.annotations["return"]

        def body() -> Value:
            call = functools.partial(calls.call, self.signature.fn)
            given = parts_in(values := arguments.inside(params))
            result = call_with(call, arguments.parameters, values)
            copy.note_result(result)
            copy.sharing.note(result, given, start)
            assumed = current().functions[copy.name].body.results
            return pack_result(_as_wide_as(result, type_of(assumed[0])) if assumed else result)

        try:
            bindings, result = run_sealed(body)
            block = Block(params, tuple(bindings), (result.atom,))
        except Pending as pending:
            if pending.args[0] is not copy:
                raise
            if declared is None:
                raise UnsupportedError(
                    f"`{self.signature.name}` calls itself on every path, so it never returns",
                    "Give it a base case.",
                ) from None
            return Function(copy.name, Block(params, UNTRACED, (Var(declared),)))
        block, copy.before, copy.after = close(block, self.signature.name)
        return Function(copy.name, block, self.is_kernel)


UNTRACED: Any = []  # the body of a function whose type comes from its annotation


def _as_wide_as(result: Any, assumed: Type) -> Any:
    """A Python number takes the dtype that an earlier pass found, so that the passes settle."""
    found, types = list(tree_leaves(result)), list(leaf_types(assumed))

    def widened(x: Any, type_: Type) -> Any:
        if not isinstance(x, (Scalar, int, float)) or not isinstance(type_, Tensor):
            return x
        is_narrower = value(x).type != type_ == common_type(value(x).type, type_)
        return wrap(convert(x, type_)) if is_narrower else x

    return tree_refill(result, map(widened, found, types)) if len(found) == len(types) else result


def _outline(made: Function) -> Hashable:
    """A function's parameter and result types, whatever its variables are called."""
    result = Var(type_of(made.body.results[0]))
    return function_key(Function("", Block((*made.params, result), (), ())))


def _forget(names: set[str], count: int) -> None:
    functions = current().functions
    for name in functions.keys() - names:
        del functions[name]
    del capture_state().finished[count:]
