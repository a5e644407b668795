"""What values and operations are called. The expression printer writes every formula.

A value keeps the name that it has where it first appears, so it is the same in every stage:
the user's name, or else what it computes. The adjoint of such a value is `⟦x @ w⟧_adjoint`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from compiler import ops
from compiler.ir.module import Module
from compiler.ir.names import is_index
from compiler.ir.nodes import Atom, Binding, Block, Var
from compiler.ir.pytrees.trees import Record
from compiler.ir.structured import CONTROL, call, for_loop, if_, while_loop
from compiler.ir.types import StaticType, TupleType, Type
from compiler.kernels.ops import COMPUTE, LOAD, is_kernel
from compiler.ops.externals.calls import external, label_of
from compiler.text.expressions import ELLIPSIS, Expr, leaf
from compiler.text.formulas import Formula, shorten, written_part
from compiler.text.infix import symbol_of
from compiler.text.statements import WIDTH, Statements

PLUMBING = (LOAD, ops.astype, ops.constant, ops.check, ops.check_python, ops.alias)
SIGNS = {ops.transpose: ".T", ops.index: "[]"}


class Words:
    def __init__(self, *modules: Module) -> None:
        self.statements: dict[Any, Statements] = {}  # by variable, and by a binding's id
        self.later: dict[Var, Binding] = {}  # what passes made
        self.replaces: dict[Atom, Var] = {}  # a value that a pass made → the one that it stands for
        self.lowered: dict[int, Binding] = {}  # by a kernel's id, the one op that it was made of
        self._names: dict[Any, str] = {}
        self._operations: dict[Binding, str] = {}
        for function in (f for module in modules for f in module.functions.values()):
            if all(b.id in self.statements for b in function.body.walk()) and all(
                param in self.statements for param in function.params
            ):
                continue
            found = Statements(function)
            blocks = [function.body, *(x for b in function.body.walk() for x in b.blocks)]
            variables = [var for block in blocks for var in block.defined()]
            for key in (*variables, *(b.id for b in function.body.walk())):
                self.statements.setdefault(key, found)

    def learn(self, bindings: Iterable[Binding]) -> None:
        for binding in bindings:
            for var in binding.results:
                self.later.setdefault(var, binding)

    def name(self, var: Any) -> str:
        if var not in self._names:
            self._names[var] = "…"  # in case it is met on the way to its own name
            self._names[var] = self._find_name(var)
        return self._names[var]

    def _find_name(self, var: Any) -> str:
        if var in self.statements:
            return _first_name(var, self.statements[var])
        if self.is_named(var):
            return re.sub(r"(_\d+)+$", "", str(var.name))
        if var in self.replaces:
            return self.name(self.replaces[var])
        if (binding := self.later.get(var)) is None:
            return "value"
        if not is_kernel(binding):
            return shorten(self._right_side(binding), WIDTH)
        if binding.origin.stack and not binding.origin.adjoint_of:
            return shorten(without_np(binding.origin.stack[-1].text), WIDTH)
        return shorten(f"kernel({self.brief(binding)})", WIDTH)

    def is_named(self, var: Any) -> bool:
        if var in self.statements:
            return self.statements[var].is_named(var)
        return not re.fullmatch(r"None|t\d+(_.*)?", str(var.name))

    def names(self, variables: Sequence[Var]) -> str:
        return ", ".join(self.name(var) for var in variables if self.is_named(var))

    def carried(self, variables: Sequence[Var]) -> str:
        """The name of a branch's one result, if it has that only from the loop around it."""
        is_carried = len(variables) == 1 and self.statements[variables[0]].is_carried(variables[0])
        return self.name(variables[0]) if is_carried else ""

    def atoms(self, atoms: Sequence[Atom]) -> str:
        return ", ".join(Formula(leaf(atom), self.name).text for atom in atoms)

    def reworded(self, sentence: str, about: Iterable[Binding]) -> str:
        """With the compiler's names for the values of those bindings exchanged for ours."""
        ours = {x.name: x for binding in about for x in (*binding.uses, *binding.results)}
        return re.sub(
            r"(?<![\w.])(t\d+\w*|\w+_\d+\b)",
            lambda x: self.name(ours[x[0]]) if x[0] in ours else x[0],
            sentence,
        )

    def statement_of(self, binding: Binding) -> int:
        return self.statements[binding.id].of(binding).id

    def statement(self, binding: Binding) -> str:
        """What a binding of the source or the gradient computes, with its temporaries inlined."""
        found = self.statements[binding.id].formula(binding)
        return _as_assignment(found).written_out if found else self.operation(binding)

    def operation(self, binding: Binding, whole: Expr | None = None) -> str:
        """That one op, or the `whole` that ends in it; of a kernel, how it computes an element."""
        if whole:
            names, right = self.names(binding.results), Formula(whole, self.name).text
            return f"{names} = {right}" if names else right
        if binding not in self._operations:
            names, right = self.names(binding.results), self._right_side(binding)
            is_equation = names and names != right and binding.op not in CONTROL
            if binding.op is ops.update and not is_equation:
                right = _as_assignment(Formula(_applied(binding), self.name)).text
            self._operations[binding] = f"{names} = {right}" if is_equation else right
        return self._operations[binding]

    def _right_side(self, binding: Binding) -> str:
        if binding.op is for_loop:
            steps = f"range({self.atoms(binding.operands[:1])})"
            steps = f"reversed({steps})" if binding.attrs.get("reverse") else steps
            (body,) = binding.blocks
            is_read = any(body.params[0] in inner.uses for inner in body.bindings)
            return f"for {self.name(body.params[0]) if is_read else '_'} in {steps}:"
        if binding.op in (if_, while_loop):
            return f"{binding.op.name} {self._condition(binding.operands[0])}:"
        if binding.op is COMPUTE and len(binding.results) == 1:
            return self._element(binding)
        if binding.blocks:
            return f"kernel: {self.brief(binding)}"
        return Formula(_applied(binding), self.name).text

    def _condition(self, atom: Atom) -> str:
        if atom in self.statements and not self.is_named(atom):
            return self.statements[atom].expression(atom).cut(2 * WIDTH)
        return self.atoms([atom])

    def _element(self, kernel: Binding) -> str:
        outside = tuple(kernel.uses)  # As parameters, they keep the indices off their names.
        inside = Statements(Block(outside, (kernel,), kernel.results))
        whole = inside.expression(kernel)
        whole = whole.renamed(lambda x: self.name(x) if x in outside and not is_index(x) else None)
        indices = ", ".join(map(inside.name, kernel.blocks[0].params))
        if kernel.attrs["combine"][0] or not indices:
            return whole.text
        return f"[{Formula(whole.expr.operands[0], whole.names).text} for {indices}]"

    def brief(self, binding: Binding) -> str:
        """A word or a sign for an op; for a kernel, those of its ops in order."""
        binding = self.lowered.get(binding.id, binding)
        if binding.op is external:
            return label_of(binding.attrs["callee"], binding.attrs["arguments"])
        if not is_kernel(binding):
            name = binding.attrs["callee"] if binding.op is call else binding.op.name
            name = SIGNS.get(binding.op, name)
            return (not binding.blocks and symbol_of(_applied(binding))) or name
        found = _steps(binding, self)
        reads = any(b.op is LOAD for b in binding.blocks[0].walk())
        found = found if len(found) <= 6 else list(dict.fromkeys(found))
        return " ".join(found) or ("copy" if reads else "fill")


def _as_assignment(formula: Formula) -> Formula:
    """updated(y, np.s_[i], v)  →  y[i] = v, for a write whose result has no name"""
    e = formula.expr
    base = e.operands[0].atom if e.op is ops.update and not formula.left else None
    is_plain = isinstance(base, Var) and formula.names(base).isidentifier()
    return written_part(e.operands[0], e, formula.names) if is_plain else formula


def _first_name(var: Var, statements: Statements) -> str:
    own, binding = statements.users(str(var.name)), statements.definitions.get(var)
    is_parameter = any(own == param.name for param in statements.body.params)
    if statements.is_named(var) and own in statements.users.written and not is_parameter:
        return own  # `w`, as the statement says, for `layers[7][0]`
    name, (noun, of) = statements.name(var), statements.derived_from(var)
    if noun == "adjoint":
        return f"⟦{of}⟧_adjoint"
    if name == ELLIPSIS and binding:  # It was too long to keep any of its parts.
        return shorten(statements.expression(binding).text, WIDTH)
    return name


def _applied(binding: Binding) -> Expr:
    type_ = binding.result.type if len(binding.results) == 1 else None
    return Expr(binding.op, tuple(map(leaf, binding.operands)), binding.attrs, type_)


def _steps(binding: Binding, words: Words) -> list[str]:
    inner = [s for block in binding.blocks for b in block.bindings for s in _steps(b, words)]
    if is_kernel(binding):
        combine = binding.attrs["combine"]
        return inner + [way for way in (combine if binding.op is COMPUTE else [combine]) if way]
    return inner if binding.op in PLUMBING else [*inner, words.brief(binding)]


def type_text(type_: Type) -> str:
    if isinstance(type_, TupleType) and type_.container.kind is Record:
        return type_.container.python_class.__name__
    if isinstance(type_, TupleType):
        return f"{type_.container.python_class.__name__} of {len(type_.fields)}"
    if isinstance(type_, StaticType):
        return shorten(re.sub(r" at 0x\w+", "", repr(type_.value)), WIDTH)
    return str(type_).removesuffix("[()]")


def without_np(code: str) -> str:
    return re.sub(r"(?<![\w.'\"])np\.", "", code)
