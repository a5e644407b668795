"""Lowered code in the user's words: what its arrays are called, and what its kernels compute.

Lowering keeps the variables that it does not rewrite. So an array is named where that is easiest,
on the graph, and a kernel's formula is read before it becomes loops.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from compiler.ir.cached import memoized
from compiler.ir.names import is_index, variables
from compiler.ir.nodes import Binding, Block, Var
from compiler.ir.polynomials import Size, Symbol
from compiler.ir.sizes import substitute_size
from compiler.ir.structured import call
from compiler.kernels.ops import is_kernel
from compiler.lowering.costs import typical
from compiler.lowering.loops import PRODUCT, is_array
from compiler.lowering.memory.buffers import ASSIGN
from compiler.text.formulas import shorten
from compiler.text.statements import Statements
from compiler.tooling.ir.walks import (
    SCHEDULED,
    bindings_of,
    is_backward,
    kernels_in,
    outputs,
    within,
)
from compiler.tooling.records.lineage import NONE
from compiler.tooling.text.lines import Line, lines_of

from .build import Build

LONGEST_FORMULA = 240


class Reader:
    """Reads one function at one stage."""

    def __init__(
        self, build: Build, stage: int, name: str, sizes: Mapping[str, int], earlier: Reader | None
    ) -> None:
        """`earlier` reads the same kernels at the stage before, and its words are kept."""
        self.build, self.lineage = build, build.lineages[stage]
        self.function = build.stages[stage].after.functions[name]
        self.sizes: dict[Any, Size] = {Symbol(name): size for name, size in sizes.items()}
        self.graph, self.kernels = (_statements(build, name, x) for x in ("graph", "kernels"))
        self.own = Statements(self.function, outer=self.kernels)
        self.unscheduled = {b.id: b for b in self.kernels.body.walk()} if self.kernels else {}
        self._names: dict[Any, str] = earlier._names if earlier else {}
        self._described: Counter[str] = earlier._described if earlier else Counter()
        self._formulas: dict[tuple[Binding, tuple[Var, ...]], str] = (
            earlier._formulas if earlier else {}
        )
        for var in filter(is_array, variables(self.function.body)):
            self.name(var)  # in the program's order, so that their numbers are the same every time

    def name(self, var: Any) -> str:
        """The user's name, or else what it computes, with a number if another computes the like."""
        if var not in self._names:
            scopes = (self.graph, self.kernels)
            scope = next((s for s in scopes if s and var in s.definitions), self.own)
            if scope is self.own and var in self._originals and not scope.is_named(var):
                self._names[var] = f"copy of {self.name(self._originals[var])}"
                return self._names[var]
            name = scope.name(var)
            if isinstance(var, Var) and is_array(var) and not self.own.is_named(var):
                self._described[name] += 1
                name += f" #{self._described[name]}" * (self._described[name] > 1)
            self._names[var] = name
        return self._names[var]

    @cached_property
    def _originals(self) -> dict[Any, Any]:
        """Of the arrays that are filled by copying. Their own place is only that of a loop."""
        copies = (b.operands[:2] for b in self.function.body.walk() if b.op is ASSIGN)
        return {copy: x for copy, x in copies if isinstance(x, Var) and x is not copy}

    def names(self, made: Sequence[Any]) -> str:
        return ", ".join(map(self.name, made))

    def size(self, size: Size) -> int | None:
        """On the example, unless only the running program knows."""
        found = substitute_size(size, self.sizes)
        return max(found, 0) if isinstance(found, int) else None

    def estimate(self, size: Size) -> int:
        known = self.size(size)
        return typical(size) if known is None else known

    def subjects(self, binding: Binding) -> list[int]:
        return sorted(self.lineage.whole(binding))

    def is_adjoint(self, var: Any, kernel: Binding) -> bool:
        """One kernel may make arrays of both sweeps, so what first made the array decides."""
        return is_backward(_first_definitions(self.build).get(var, kernel))

    def lines(self, bindings: Sequence[Binding]) -> list[tuple[Line, list[int]]]:
        """As a student's loops, each line with its subjects."""
        inner = {binding.id: binding for binding in within(bindings)}
        used = (x for b in bindings for x in (*b.uses, *b.results))
        made = (x for b in inner.values() for x in b.results)
        shown = (*(x for x in used if not is_index(x)), *filter(is_array, made))
        found = lines_of(bindings, {x: self.name(x) for x in shown if not self.own.is_named(x)})

        def subjects(line: Line) -> list[int]:
            if line.header is not None:
                return self.subjects(line.header)
            return sorted(NONE.union(*(self.lineage.own(inner[i]) for i in line.ids if i in inner)))

        return [(line, subjects(line)) for line in found]

    def heading(self, binding: Binding) -> dict[str, Any]:
        """What a list shows of a kernel, or of anything else that happens between kernels."""
        if binding.op in (*SCHEDULED, call, ASSIGN):
            made = binding.operands[:1] if binding.op is ASSIGN else outputs(binding)
            name, formula = self.names(made) or "a check", self.formula(binding)
        else:
            lines = [line for line, _ in self.lines([_emptied(binding)])]
            name = formula = next((x for x in lines if x.header is not None), lines[0]).text
        return {
            "id": binding.id,
            "name": name,
            "formula": formula,
            "adjoint": self.is_adjoint(next(iter(outputs(binding)), None), binding),
            "subjects": self.subjects(binding),
        }

    def formula(self, kernel: Binding) -> str:
        """What one entry is; or, if that takes more than a line, what it reads."""
        key = self.before_scheduling(kernel), outputs(kernel)
        if key not in self._formulas:
            self._formulas[key] = self._formula(kernel, *key)
        return self._formulas[key]

    def _formula(self, kernel: Binding, source: Binding, made: tuple[Var, ...]) -> str:
        if is_kernel(source) and _is_one_formula(source):
            statements = Statements(Block((), (source,), source.results), outer=self.kernels)
            if formula := statements.formula(source):
                arrays = {var: self.name(var) for var in source.uses if is_array(var)}
                return formula.renamed(arrays.get).cut(LONGEST_FORMULA)
        reads = [self.name(var) for var in kernel.uses if is_array(var) and var not in made]
        if kernel.op is PRODUCT:
            text = f"the matrix product of {' and '.join(map(self.name, kernel.operands[:2]))}"
        else:
            text = f"computed from {', '.join(reads)}" if reads else self._last_line(kernel)
        return shorten(text, LONGEST_FORMULA)

    def _last_line(self, kernel: Binding) -> str:
        return self.lines([kernel])[-1][0].text

    def before_scheduling(self, kernel: Binding) -> Binding:
        """The kernel that it was, unless `Schedule` has cut that in parts: then itself."""
        source = self.unscheduled.get(kernel.id)
        if source is None or set(outputs(source)) != set(outputs(kernel)):
            return kernel
        return kernel if any(var in self._parts for var in kernel.uses) else source

    @cached_property
    def _parts(self) -> set[Var]:
        """The arrays that `Schedule` put between the parts of a kernel."""
        kernels = kernels_in(self.function.body)
        old = {var for binding in self.unscheduled.values() for var in binding.results}
        return {var for binding in kernels for var in outputs(binding) if var not in old}


def readers(build: Build, stage: int, sizes: Mapping[str, int]) -> Callable[[str], Reader]:
    """Gives the reader of each function, by its name."""
    return lambda function: _reader(
        build, stage % len(build.stages), function, tuple(sizes.items())
    )


@memoized
def _reader(build: Build, stage: int, name: str, sizes: tuple[tuple[str, int], ...]) -> Reader:
    before = build.stages[stage].before
    is_scheduled = stage > 0 and before.level == "loops" and name in before.functions
    earlier = _reader(build, stage - 1, name, sizes) if is_scheduled else None
    return Reader(build, stage, name, dict(sizes), earlier)


@memoized
def _statements(build: Build, function: str, level: str) -> Statements | None:
    module = build.module_at(level)
    found = module.functions.get(function) if module else None
    return Statements(found) if found else None


@memoized
def _first_definitions(build: Build) -> dict[Var, Binding]:
    """Of each variable from `Legalize` on, before any kernels were fused."""
    modules = (stage.after for stage in build.stages if stage.after.level == "kernels")
    first = next(modules, build.stages[-1].after)
    return {var: binding for binding in bindings_of(first) for var in binding.results}


def _is_one_formula(kernel: Binding) -> bool:
    """One that keeps rows of its own, as a softmax does, takes several."""
    return not any(
        is_array(var) for block in kernel.blocks for b in block.walk() for var in b.results
    )


def _emptied(binding: Binding) -> Binding:
    return binding.with_blocks(tuple(Block(b.params, (), b.results) for b in binding.blocks))
