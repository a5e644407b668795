"""What the code of every target has in common: values, sizes and elementwise arithmetic.

A `ScalarEmitter` writes one LLVM function, and knows the LLVM value of each variable in scope.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from compiler import ops
from compiler.backend.failures import TOO_LARGE, TOO_MANY_BITS, Problem
from compiler.errors import Stack, UnsupportedError
from compiler.ir.nodes import Atom, Binding, Const, type_of
from compiler.ir.op import Op
from compiler.ir.polynomials import Factor, Opaque, Poly, Size
from compiler.ir.sizes import at_most

from . import maths
from .arithmetic import (
    RULES,
    combine,
    compare_mixed,
    convert,
    floor_divmod,
    number,
    small_power,
    unsigned_divmod,
)
from .builder import I1, I64, LLVMFunction, Register, Type, intrinsic, multiply_add
from .overflow import may_overflow

_INT64 = np.dtype("int64")


class AnnotatedFunction(LLVMFunction):
    """Gives each instruction a debug location, whose line number is a binding's id plus one."""

    line = 0

    def do(self, instruction: str) -> None:
        super().do(f"{instruction}, !dbg !DILocation(line: {self.line}, scope: !SCOPE)")


class ScalarEmitter(ABC):
    def __init__(self, f: LLVMFunction) -> None:
        self.f = f
        self.values: MutableMapping[Any, Register] = {}  # of variables and symbols
        self.known: dict[Any, Register] = {}  # sizes that are already computed here
        self.factors: dict[Atom, tuple[Register, Register]] = {}  # of the products in this scope
        self.checks_overflow = False
        self.stack: Stack = ()

    def bindings(self, bindings: Sequence[Binding]) -> None:
        for binding in bindings:
            self.at(binding)
            self.values.update(zip(binding.results, self.binding(binding)))

    @abstractmethod
    def binding(self, binding: Binding) -> Sequence[Register]:
        """Writes its code, and gives the values of its results."""

    def at(self, binding: Binding) -> None:
        """Says which binding the next instructions are for."""
        self.stack = binding.origin.stack
        if isinstance(self.f, AnnotatedFunction):
            self.f.line = binding.id + 1

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run, or runs again: what it computes is not known outside."""
        outer = self.known, self.factors
        self.known, self.factors = dict(self.known), {}
        yield
        self.known, self.factors = outer

    # Values

    def leaf(self, leaf: Any) -> Register:
        return self.values[leaf]

    def splat_all(self, values: Sequence[Register]) -> Sequence[Register]:
        """The operands of one instruction. A target with vectors gives them one width."""
        return values

    def operand(self, atom: Atom, dtype: np.dtype | None = None) -> Register:
        """An operand's value, converted to `dtype` if one is given."""
        if isinstance(atom, Const):
            dtype = atom.type.dtype if dtype is None else dtype
            if atom.type.dtype.kind != "f" or dtype.kind in "fb":
                return number(self.f, atom.value, dtype)
            value = number(self.f, atom.value, atom.type.dtype)
        else:
            value = self.size(atom, TOO_MANY_BITS) if isinstance(atom, Poly) else self.leaf(atom)
        return value if dtype is None else convert(value, type_of(atom).dtype, dtype)

    # Sizes

    def size(self, size: Size, error: Problem | None = TOO_LARGE) -> Register:
        """Outside kernels an overflow raises that error, unless the size is only an estimate."""
        if not isinstance(size, Poly):
            return number(self.f, size, _INT64)
        error = error if self.checks_overflow and may_overflow(size) else None
        if (size, error) not in self.known:
            total = None
            for monomial, coefficient in size.terms:
                term = None if coefficient == 1 and monomial else self.size(coefficient)
                for factor in monomial:
                    value = self.factor(factor, error)
                    term = value if term is None else self.exactly("mul", term, value, error)
                assert term is not None
                total = term if total is None else self.exactly("add", total, term, error)
            assert total is not None
            self.known[size, error] = total
        return self.known[size, error]

    def factor(self, factor: Factor, error: Problem | None = None) -> Register:
        if not isinstance(factor, Opaque):
            return self.leaf(factor)
        if (factor, error) not in self.known:
            result, *others = self.splat_all([self.size(arg, error) for arg in factor.args])
            if factor.kind in ("min", "max"):
                for other in others:
                    result = intrinsic(f"s{factor.kind}", result, other)
            else:
                divide = unsigned_divmod if at_most(0, factor.args[0]) else floor_divmod
                result = divide(result, others[0])[factor.kind == "%"]
            self.known[factor, error] = result
        return self.known[factor, error]

    def exactly(self, opcode: str, x: Register, y: Register, error: Problem | None) -> Register:
        x, y = self.splat_all([x, y])
        if error is None:
            return x * y if opcode == "mul" else x + y
        pair = self.f.call(Type("{i64, i1}"), f"@llvm.s{opcode}.with.overflow", x, y)
        self.fail_if(self.f.emit(I1, f"extractvalue {pair}, 1"), error)
        return self.f.emit(I64, f"extractvalue {pair}, 0")

    # Failing

    def fail_if(self, bad: Register, problem: Problem, *numbers: Register) -> None:
        with self.f.when(bad, rarely=True):
            self.fail(problem, *numbers)

    @abstractmethod
    def fail(self, problem: Problem, *numbers: Register) -> None:
        """Reports the problem, at the line of the binding that is being written."""

    # Elementwise ops

    def accumulate(self, how: str, total: Register, item: Atom, dtype: np.dtype) -> Register:
        _, *factors = self.splat_all([total, *self.factors.get(item, ())])
        total, term = self.splat_all([total, self.operand(item, dtype)])
        return self.add_to(how, total, term, factors, dtype)

    def add_to(
        self, how: str, total: Register, item: Register, factors: list[Register], dtype: np.dtype
    ) -> Register:
        """Only here are a product and a sum rounded together: a sum's last bits are free anyway."""
        if how == "sum" and factors:
            return multiply_add(factors[0], factors[1], total)
        return combine(how, total, item, dtype)

    def elementwise(self, binding: Binding) -> Register:
        op, atoms, result = binding.op, binding.operands, binding.result.type.dtype
        if op in (ops.astype, ops.stop_gradient):
            return self.operand(atoms[0], result)
        if op.dtypes is None or binding.result.type.shape:
            problem = f"`{op.name}` cannot be compiled as it stands"
            raise UnsupportedError(problem, "Run Legalize first.", binding.origin.stack)
        *dtypes, _ = op.dtypes(*map(type_of, atoms))
        values = self.splat_all([self.operand(atom, dtype) for atom, dtype in zip(atoms, dtypes)])
        dtype = dtypes[-1]
        if op is not ops.where and {each.kind for each in dtypes} == {"i", "u"}:
            return compare_mixed(op, values[0], values[1], (dtypes[0].kind, dtype.kind))
        if op is ops.multiply and dtype.kind == "f":
            self.factors[binding.result] = values[0], values[1]
        if op in RULES[dtype.kind]:
            return RULES[dtype.kind][op](*values)
        if op is ops.power and isinstance(atoms[1], Const):
            quick = small_power(values[0], atoms[1].value)
            if quick is not None:
                return quick
        if op not in maths.RECIPES:
            problem = f"the back end has no code for `{op.name}` on {dtype}"
            raise UnsupportedError(problem, "Declare it with `expand=`.", binding.origin.stack)
        return self.maths(op, values)

    @abstractmethod
    def maths(self, op: Op, values: Sequence[Register]) -> Register:
        """Calls `exp` or one of its kind."""
