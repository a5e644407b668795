'''Rewrite rules. A rule is one identity; its name and its docstring are what the explorer shows.

    @rule(ops.negative)
    def cancel_double_negation(x):
        """-(-a)  →  a"""
        match x.definition:
            case (ops.negative, a):
                return a

It gets the operands of each binding of its ops, and returns the value to use instead, or None.
'''

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from .. import ops
from ..errors import ArgumentError, ShapeError, VerifyError
from ..ir.builder import current
from ..ir.module import Module
from ..ir.nodes import Binding
from ..ir.op import Op, value
from ..ir.polynomials import Poly
from ..ir.rewriting import rewrite_bindings
from ..ir.types import Tensor
from ..ir.value import Value
from ..ops.elementwise import UFUNCS
from ..ops.shapes import expand


@dataclass(frozen=True)
class Rule:
    is_for: Callable[[Op], bool]
    code: Callable[..., Any]
    keywords: frozenset[str]  # the names of the attributes that it asks for

    @property
    def __name__(self) -> str:
        return self.code.__name__

    def __repr__(self) -> str:
        return f"<rule {self.__name__}>"

    def apply(self, binding: Binding, operands: list[Value]) -> Any:
        asked = {name: x for name, x in binding.attrs.items() if name in self.keywords}
        if "binding" in self.keywords:
            asked["binding"] = binding
        try:
            found = self.code(*operands, **asked)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # it is from the rule's body
                raise
            problem = f"the rule `{self.__name__}` must take {len(operands)} operand(s)"
            raise ArgumentError(problem, str(error)) from None
        if found is None or isinstance(found, (list, tuple)):
            return found
        if not isinstance(found, (Value, Poly, Number, np.ndarray, np.generic)):
            problem = f"the rule `{self.__name__}` returned {type(found).__name__}, not a value"
            raise VerifyError(
                problem, "Return the value to use instead, or None to keep the old one."
            )
        try:
            return _fitted(value(found), binding.result.type)
        except ShapeError as error:
            problem = (
                f"the rule `{self.__name__}` gave {value(found).type} for {binding.result.type}"
            )
            raise VerifyError(problem, error.advice) from None


def rule(*ops: Any) -> Callable[[Callable[..., Any]], Rule]:
    """Makes a rule for the bindings of these ops, to be run by `Simplify(rules=[...])`.

    A parameter named after an attribute, such as `axis`, receives it, and `binding` the binding.
    What the rule returns is cast and broadcast to the old value's type.
    """
    chosen = tuple(UFUNCS.get(op) or getattr(op, "op", op) for op in ops)
    if not chosen or not all(isinstance(op, Op) for op in chosen):
        raise ArgumentError("`rule` takes ops, from `compiler.ops`", "Write `@rule(ops.sum)`.")
    return rule_where(chosen.__contains__)


def rule_where(is_for: Callable[[Op], bool]) -> Callable[[Callable[..., Any]], Rule]:
    """The same for every op of some kind, even one that is declared later."""
    return lambda code: Rule(is_for, code, frozenset(inspect.signature(code).parameters))


def _fitted(x: Value, type_: Any) -> Value:
    if x.type == type_ or not isinstance(type_, Tensor):
        return x
    return ops.weaken(x, type_) if type_.weak else expand(ops.cast(x, type_.dtype), type_.shape)


def apply_rules(module: Module, rules: Iterable[Rule]) -> Module:
    """One walk. The first rule that applies to a binding wins, and its result is tried again."""
    rules = list(rules)
    for one in rules:
        if not isinstance(one, Rule):
            raise ArgumentError(f"{one!r} is not a rule", "Decorate it with `@rule(op)`.")
    rules_for = functools.cache(lambda op: [one for one in rules if one.is_for(op)])

    def visit(binding: Binding) -> Any:
        if not (candidates := rules_for(binding.op)):
            return None
        operands, emitted = list(map(Value.shared, binding.operands)), current().bindings
        for one in candidates:
            if (found := one.apply(binding, operands)) is not None:
                return one.code, found
            emitted.clear()
        return None

    return rewrite_bindings(module, visit)
