"""A library's function that the compiler has no version of, but which is plain Python over NumPy.

    def inplace_relu(X):                    in scikit-learn
        np.maximum(X, 0, out=X)

It is walked like the user's, unless it is pure and can simply run. What it emits and what it raises
belong to the call that the user wrote, as they do for a composite.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

from compiler.errors import ArgumentError, CompilerError, DTypeError, UnsupportedError
from compiler.ir.builder import current
from compiler.ir.value import FUNCTIONS, name_of, run_composite

from ...arrays.arrays import Array, staged_in
from ...state.libraries import module_of
from ...state.limits import LimitError
from ...state.source import definition_of
from ...state.state import capture_state
from .. import calls, objects

OPEN = ("numpy", "scipy", "sklearn")  # a package that we know nothing of counts as the user's


def cannot_just_run(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether a pure function may reach staged values, or write into what it is given."""
    state, given = capture_state(), [getattr(callee, "__self__", callee), *args, *kwargs.values()]
    if not _function_of(callee) or (isinstance(callee, Hashable) and callee in FUNCTIONS):
        return False
    for x in filter(state.is_inside, given):
        is_closure = isinstance(x, FunctionType) and _function_of(x)
        if is_closure or staged_in(getattr(x, "__dict__", None)):
            return True
    is_helper = state.in_library and getattr(callee, "__name__", "").startswith("_")
    return bool(is_helper) and any(isinstance(x, (Array, list, dict, set)) for x in given)


def walk(callee: Any, args: Any, kwargs: Any, refusal: UnsupportedError) -> Any:
    """Raises `refusal` if the source does not compile either."""
    state, builder, function = capture_state(), current(), _function_of(callee)
    if not function or not (
        id(function.__code__) in state.definitions or definition_of(function.__code__)
    ):
        raise refusal
    caller, stack = state.in_library, builder.origin.stack
    try:
        result = run_composite(name_of(callee), lambda: _enter(function, callee, args, kwargs))
    except Exception as error:
        if caller or not state.in_library or not _is_our_failure(error):
            raise
        why = getattr(error, "problem", error)
        refusal.advice += f"\nIts source does not compile ({state.in_library}): {why}."
        raise refusal.at(stack) from None
    state.in_library = caller
    return result


def _function_of(callee: Any) -> FunctionType | None:
    """The Python function that a call of a library's function, method, class or object runs."""
    if isinstance(callee, type):
        is_plain = type(callee).__call__ is type.__call__ and callee.__new__ is object.__new__
        found = objects.class_member(callee, "__init__") if is_plain else None
    elif isinstance(callee, (FunctionType, MethodType)):
        found = getattr(callee, "__func__", callee)
    else:  # NumPy wraps the functions that it dispatches
        found = getattr(callee, "_implementation", objects.class_member(type(callee), "__call__"))
    is_open = isinstance(found, FunctionType) and module_of(found).partition(".")[0] in OPEN
    return found if is_open else None


def _enter(function: FunctionType, callee: Any, args: Any, kwargs: Any) -> Any:
    if isinstance(callee, type):
        made = capture_state().register(object.__new__(callee))
        calls.call_function(function, (made, *args), kwargs)
        return made
    if function is not callee and not hasattr(callee, "_implementation"):
        args = (calls.brought_in(getattr(callee, "__self__", callee), "self"), *args)
    return calls.call_function(function, args, kwargs)


def _is_our_failure(error: Exception) -> bool:
    """As opposed to one that the library would have too, such as for shapes that do not fit."""
    if isinstance(error, CompilerError):
        kinds = (UnsupportedError, DTypeError, ArgumentError)
        return isinstance(error, kinds) and not isinstance(error, LimitError)
    return error is not capture_state().raised
