"""A function's bindings, grouped into the statements that the user wrote, in the user's names.

    t0 = x @ w
    t1 = t0 + b                 h = tanh(x @ w + b)
    h = np.tanh(t1)

A statement ends at a value that has a name, that a helper returns, or that several statements
read. The grouping follows the data, so it holds after any pass.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import Location, Stack
from ..ir.cached import cached
from ..ir.effects import effect
from ..ir.names import Namer, is_index, is_temporary
from ..ir.nodes import Atom, Binding, Block, Function, Var
from ..ir.structured import LOOPS, carried_through, if_, make_tuple, pack
from ..ir.structured import field as field_op
from ..ir.types import TAPE
from ..kernels.ops import COMPUTE, LOAD, is_kernel
from ..ops import update
from ..ops.externals import external
from .expressions import LARGEST, Expr, leaf
from .formulas import Formula, shorten, written_part
from .idioms import as_mean, as_root
from .naming import UserNames, index_names

WIDTH = 28  # of a name that says what a temporary computes
_DERIVED = re.compile(r"(t\d+)(?:_saved)?(?:_(adjoint|tangent)\w*|_\d+)?")


@dataclass(frozen=True, eq=False, repr=False)
class Statement:
    root: Binding  # it gives the results
    bindings: tuple[Binding, ...]
    _all: Statements = field(compare=False)

    @property
    def id(self) -> int:
        return self.root.id

    @property
    def results(self) -> tuple[Var, ...]:
        return self.root.results

    @property
    def name(self) -> str:
        """The user's names for the results, if there are any."""
        return ", ".join(self._all.name(var) for var in self.results if self._all.is_named(var))

    @property
    def formula(self) -> Formula | None:
        """None for a loop or a branch."""
        return self._all.formula(self.root)

    @property
    def location(self) -> Location | None:
        return self.root.origin.stack[-1] if self.root.origin.stack else None

    @property
    def source(self) -> str:
        return self.location.text if self.location else ""

    def __repr__(self) -> str:
        return f"<{self.formula or self.root}>"


class Statements:
    """Those of a function or a block, at any depth. `outer` names what is read from outside."""

    def __init__(self, code: Function | Block, outer: Statements | None = None) -> None:
        self.body = body = code.body if isinstance(code, Function) else code
        self.outer = outer
        self.definitions = {var: binding for binding in body.walk() for var in binding.results}
        self._by_name = {var.name: var for var in self.definitions}
        taken = {str(var.name) for var in (*body.params, *self.definitions) if not is_index(var)}
        self._names: dict[Any, str] = dict(index_names(body, taken).items())
        self._of: dict[int, Statement] = {}
        self._within: dict[Block, list[Statement]] = {}
        self._returned: dict[Var, Location] = {}  # the call that gave each unnamed result
        self._inlined: dict[Var, Expr] = {}
        self._expressions: set[int] = set()  # kernels, and choices in them, that have a formula
        self._group(body)
        self._inline(body, in_kernel=False)

    @cached
    def users(self) -> UserNames:
        return UserNames(self.body)

    @cached
    def _carried(self) -> dict[Var, str]:
        loops = (binding for binding in self.body.walk() if binding.op in LOOPS)
        return {var: name for loop in loops for var, name in self._names_in(loop)}

    def _names_in(self, loop: Binding) -> Iterator[tuple[Var, str]]:
        """What a loop carries with no name is `so_far`, or `filled` if it writes into it."""
        namer = Namer(self.users.written)
        for param, last in zip(*carried_through(loop)):
            if is_temporary(param.name) and param.type != TAPE and not loop.origin.adjoint_of:
                maker = self.definitions.get(last)  # type: ignore[arg-type]
                name = namer.fresh("filled" if maker and maker.op is update else "so_far")
                yield param, name
                if isinstance(last, Var) and maker and maker.op is if_:
                    yield last, name

    def is_carried(self, var: Var) -> bool:
        """Whether it has its name from a loop, for want of one of the user's."""
        return var in self._carried and not self.is_named(var)

    def of(self, binding: Binding | int) -> Statement:
        return self._of[binding if isinstance(binding, int) else binding.id]

    def within(self, block: Block) -> list[Statement]:
        return self._within[block]

    def is_named(self, var: Var) -> bool:
        """Whether it has a name of the user's, or is the derivative or the copy of such a value."""
        return not is_temporary(var.name) and not _DERIVED.fullmatch(str(var.name))

    def is_returned(self, var: Var) -> bool:
        """Whether a helper returned it, and the caller gave it no name."""
        return var in self._returned

    def call_of(self, var: Var) -> Location:
        """Of a value that `is_returned`."""
        return self._returned[var]

    def name(self, var: Any) -> str:
        if var not in self._names:
            self._names[var] = self._find_name(var) if isinstance(var, Var) else var.name
        return self._names[var]

    def expression(self, thing: Atom | Binding) -> Formula:
        """What computes a value, with temporaries inlined."""
        if isinstance(thing, Binding):
            found = self._applied(thing, self._inlined)
        else:
            found = self._inlined.get(thing) or leaf(thing)  # type: ignore[arg-type]
        return Formula(found, self.name)

    def value_of(self, var: Var) -> Formula:
        """What computes it, though it be one result of a branch or of a kernel."""
        binding = self.definitions[var]
        return Formula(self._applied(binding, self._inlined, binding.results.index(var)), self.name)

    def formula(self, binding: Binding) -> Formula | None:
        return self._equation(binding, self._inlined)

    def operation(self, binding: Binding) -> Formula | None:
        """That one op, on operands that are called by their names."""
        return self._equation(binding, self._inlined if binding.blocks else {})

    def _equation(self, binding: Binding, inlined: Mapping[Var, Expr]) -> Formula | None:
        if binding.blocks and not self._is_expression(binding):
            return None
        right, left = self._applied(binding, inlined), tuple(map(leaf, binding.results))
        if right.op is COMPUTE and not right.attrs["combine"]:
            indices = tuple(map(leaf, right.attrs["indices"]))
            (right,) = right.operands
            left = (Expr(LOAD, (*left, *indices), {"checked": False}, right.type),)
        is_named = any(map(self.is_named, binding.results))
        base = right.operands[0].atom if right.op is update else None
        if is_named and isinstance(base, Var) and self.name(base) == self.name(binding.result):
            return written_part(left[0], right, self.name)
        return Formula(right, self.name, left if is_named else ())

    def _applied(self, binding: Binding, inlined: Mapping[Any, Expr], k: int = 0) -> Expr:
        """The right side. Of a kernel or a choice, that of its result number `k`."""
        atoms, attrs = binding.operands, binding.attrs
        if binding.op in (COMPUTE, if_):
            atoms += tuple(block.results[k] for block in binding.blocks)
        if binding.op is COMPUTE:
            indices = binding.blocks[0].params
            attrs = {**attrs, "indices": indices, "combine": attrs["combine"][k]}
        operands = tuple([inlined.get(x) or leaf(x) for x in atoms])
        is_single = len(binding.results) == 1 or binding.op in (COMPUTE, if_)
        type_ = binding.results[k].type if is_single else None
        found, depth = Expr(binding.op, operands, attrs, type_), 8
        found = as_mean(found, binding) or as_root(found) or found
        while found.size > LARGEST and depth > 1:
            found = found.pruned(depth := depth - 1)
        return found

    def _is_expression(self, binding: Binding) -> bool:
        return binding.id in self._expressions

    def _inline(self, block: Block, in_kernel: bool) -> None:
        for binding in block.bindings:
            for inner in binding.blocks:
                self._inline(inner, in_kernel or is_kernel(binding))
            if binding.op is COMPUTE and in_kernel:
                totals = (pair for pair in enumerate(binding.results) if not pair[1].type.shape)
                self._inlined |= {x: self._applied(binding, self._inlined, k) for k, x in totals}
            if len(binding.results) != 1:
                continue
            if binding.op is COMPUTE or (binding.op is if_ and in_kernel):
                self._expressions.add(binding.id)
            if binding.op.write or (binding.blocks and not self._is_expression(binding)):
                continue
            var = binding.result
            is_shared_adjoint = not is_temporary(var.name) and self.of(binding).root is binding
            if in_kernel or not (self.is_named(var) or self.is_returned(var) or is_shared_adjoint):
                self._inlined[var] = self._applied(binding, self._inlined)

    def _group(self, block: Block) -> None:
        readers: dict[Var, list[Binding]] = defaultdict(list)
        roots: dict[int, Binding] = {}
        results, following = set(block.results), None
        for binding in reversed(block.bindings):
            others = [reader for var in binding.results for reader in readers[var]]
            is_result = not results.isdisjoint(binding.results)
            is_result |= any(reader.op is effect for reader in others)
            root = (
                None if is_result else self._joins(binding, others, roots, following)
            ) or binding
            roots[binding.id] = following = root
            for var in binding.uses:
                readers[var].append(binding)
        members: dict[Binding, list[Binding]] = {b: [] for b in block.bindings if roots[b.id] is b}
        for binding in block.bindings:
            members[roots[binding.id]].append(binding)
            for inner in binding.blocks:
                self._group(inner)
        self._within[block] = [Statement(root, tuple(own), self) for root, own in members.items()]
        self._of.update((b.id, each) for each in self._within[block] for b in each.bindings)

    def _joins(
        self,
        binding: Binding,
        readers: list[Binding],
        roots: Mapping[int, Binding],
        following: Binding | None,
    ) -> Binding | None:
        """The root of the later statement that a binding is part of, if there is one."""
        if binding.op is effect:
            return None
        if not binding.results and not binding.blocks:  # a check goes with what it guards
            return None if binding.op is external else following
        is_adjoint = binding.origin.adjoint_of is not None
        alike = [b for b in readers if (b.origin.adjoint_of is not None) == is_adjoint]
        readers = [b for b in alike if b.results and b.op is not pack] or alike
        if not readers or any(map(self.is_named, binding.results)):
            return None
        root, mine, theirs = roots[readers[0].id], binding.origin.stack, readers[0].origin.stack
        if mine and theirs and mine[:-1] != theirs[:-1]:
            if readers[0].op is not make_tuple:  # One item is not what the call gave.
                self._note_return(binding, theirs[:-1])
            return None
        is_only = all(roots[reader.id] is root for reader in readers)
        return root if is_only and not is_control(root) and not is_control(binding) else None

    def _note_return(self, binding: Binding, around: Stack) -> None:
        calls = binding.origin.stack[:-1]
        left = next((at for k, at in enumerate(calls) if around[k : k + 1] != (at,)), None)
        is_plain = len(binding.results) == 1 and is_temporary(binding.result.name)
        if left and left.text and is_plain and not binding.origin.adjoint_of:
            self._returned[binding.result] = left

    def _find_name(self, var: Var) -> str:
        binding, outer = self.definitions.get(var), self.outer
        if is_index(var) or self.is_named(var):
            if binding is None and outer and var not in self.body.params:
                return outer.name(var)
            if binding and binding.op is field_op and not self._has_its_own_name(var):
                return self.expression(binding).cut(2 * WIDTH)
            return self.users(str(var.name))
        if outer and var in outer.definitions:
            return outer.name(var)
        if var in self._carried:
            return self._carried[var]
        if var in self._returned:
            return shorten(self._returned[var].text, WIDTH)
        noun, of = self.derived_from(var)
        if of:
            return f"{noun} of {of}" if noun else of
        return self._description(var, binding) if binding else "value"

    def _has_its_own_name(self, item: Var) -> bool:
        """Of the `w` of several layers, none has: the first goes by its path as the others do."""
        return item.name in self.users.written and self._items_called[item.name] == 1

    @cached
    def _items_called(self) -> Counter[str | None]:
        items = (var for var, binding in self.definitions.items() if binding.op is field_op)
        return Counter(self.users(str(var.name)) for var in items)

    def derived_from(self, var: Var) -> tuple[str | None, str | None]:
        """Of a temporary's derivative or copy: "adjoint", "tangent" or None, and what it is of."""
        derived = _DERIVED.fullmatch(var.name or "")
        for scope in (self, self.outer) if derived and derived[1] != var.name else ():
            if derived and scope and derived[1] in scope._by_name:
                return derived[2], scope.name(scope._by_name[derived[1]])
        return None, None

    def _description(self, var: Var, binding: Binding) -> str:
        """What a temporary computes."""
        origin = binding.origin
        if binding.op is if_ and var not in self._inlined and not origin.adjoint_of:
            return self.value_of(var).cut(WIDTH)  # Its source text is only its test.
        if binding.op is COMPUTE and var.type.shape:  # it may have swallowed other statements
            element = binding.blocks[0].results[binding.results.index(var)]
            origin = self.definitions.get(element, binding).origin  # type: ignore[arg-type]
        written = shorten(origin.stack[-1].text.replace("np.", ""), WIDTH) if origin.stack else ""
        if var in self._inlined:
            if not (written and self._ends_composite(binding)):
                return Formula(self._inlined[var], self.name).cut(WIDTH)
        elif origin.adjoint_of is not None:
            return f"adjoint from {written}" if written else "adjoint"
        elif written and binding.op.has_many_results and not self._is_only_result(var, binding):
            return f"{written}[{binding.results.index(var)}]"
        return "total" if "combine" in binding.attrs and not var.type.shape else written or "value"

    def _is_only_result(self, var: Var, binding: Binding) -> bool:
        """Whether it is all that a loop of the library's gives: the rest is that loop's own."""
        if not is_library_loop(binding):
            return False
        read = {*self.body.results, *(x for each in self.body.walk() for x in each.uses)}
        return read.intersection(binding.results) == {var}

    def _ends_composite(self, binding: Binding) -> bool:
        """Whether it is the last of several bindings that one call, such as `np.var(x)`, made."""
        origin = binding.origin
        if origin.adjoint_of or not origin.composite:
            return False
        same = [b for b in self.of(binding).bindings if b.origin.stack == origin.stack]
        return len(same) > 2 and same[-1] is binding


def is_control(binding: Binding) -> bool:
    return bool(binding.blocks) and not is_kernel(binding)


def is_library_loop(binding: Binding) -> bool:
    """Whether it is all the work of one call, such as `np.cumprod`, on values with no names."""
    if not is_control(binding) or binding.op is if_ or not binding.origin.composite:
        return False
    is_unnamed = any(is_temporary(var.name) and var.type != TAPE for var in binding.results)
    stacks = {inner.origin.stack for inner in binding.blocks[0].walk()}
    return is_unnamed and stacks <= {binding.origin.stack}
