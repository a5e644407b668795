"""`derive`, and what it gives."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..autodiff.parts import require_untied
from ..autodiff.wrt import call_with_floats
from ..errors import ArgumentError
from ..frontend.entry.capture import (
    capture_with,
    check_call,
    copy_arrays,
    picked_from,
    variables_in,
)
from ..frontend.entry.keywords import is_wrt, passes_keywords
from ..frontend.entry.parameters import Signature
from ..ir.builder import collector_paused
from ..ir.cached import cached
from ..ir.effects import places_changed, without_effects
from ..ir.module import Module
from ..ir.names import Namer
from ..ir.nodes import Binding, Var
from ..ir.pytrees.packing import lists_in, with_arrays
from ..ir.pytrees.records import as_object, as_tree_like
from ..ir.record import Stage
from ..ir.structured import call
from ..ir.types import StaticType, Tensor
from ..ops.externals.calls import ordered_calls
from ..passes import Gradient
from ..pipeline import run_stage
from ..text.formulas import Formula
from ..text.infix import Names
from ..text.listing import printed_defaults
from ..text.spelling import Globals
from .branches import assign_results_at_once
from .equations import html_of, latex_of
from .expand import expand
from .masks import not_finite_among, not_finite_parameters
from .names import choose_names, name_the_unnamed
from .program import Nest, Routine, Unit, remove_dead_lines
from .rungs import Rungs
from .sharing import merge, share
from .source import INDENT, WIDTH, Python, function_text, numpy_scalars
from .storage import write_in_place
from .tapes import add_tapes
from .translate import Translation

MOST_NAMED = 6
COMMENT: dict[str, Any] = {"initial_indent": "# ", "subsequent_indent": "# "}


def _simplified(stage: Stage, not_finite: Collection[int], across_statements: bool) -> Translation:
    translation = Translation(stage, not_finite)
    for unit in translation.units:
        remove_dead_lines(unit)
        expand(unit, translation.context)
        merge(unit, across_statements)
        share(unit)
    return translation


def _called(units: list[Unit]) -> list[Unit]:
    """Those that the last one needs."""
    by_name = {routine.name: unit for unit in units for routine in unit.routines}
    found = [units[-1]]
    for unit in found:
        nodes = (x for line in unit.lines() for e in line.values for x in e.walk())
        for callee in [by_name[x.attrs["callee"]] for x in nodes if x.op is call]:
            found += [callee] * (callee not in found)
    return [unit for unit in units if unit in found]


class _Program:
    """The routines as they are printed, and the names in each."""

    def __init__(self, stage: Stage, not_finite: Collection[int]) -> None:
        translation = _simplified(stage, not_finite, across_statements=True)
        self.is_all_float64 = translation.context.is_all_float64
        self.rules = list(dict.fromkeys(translation.context.used))
        for unit in translation.units:
            remove_dead_lines(unit)
            assign_results_at_once(unit)
            add_tapes(unit)
            remove_dead_lines(unit)
            write_in_place(unit)
        units = _called(translation.units)
        translation.name_the_result()
        self.numpy_scalars = {var for unit in units for var in numpy_scalars(unit)}
        reserved = Globals(r.name for unit in units for r in unit.routines).needed
        namer = Namer(
            [*reserved, *(str(p.name) for u in units for r in u.routines for p in r.params)]
        )
        self.constants: dict[str, Any] = {}
        given: dict[Any, str] = {}
        by_array: dict[int, str] = {}
        for unit in units:
            for var in filter(translation.arrays.__contains__, unit.readers()):
                array = translation.arrays[var]
                if id(array) not in by_array:
                    by_array[id(array)] = namer.fresh(unit.hints[var])
                given[var] = by_array[id(array)]
                self.constants[given[var]] = array
        self.routines: list[tuple[Routine, Names]] = []
        self.taken = set(self.constants)
        for unit in units:
            name_the_unnamed(unit, {*reserved, *self.constants, *translation.record.words})
            names = choose_names(unit, {*reserved, *self.constants}, given)
            self.taken.update(names.values())
            self.routines += [(routine, names.__getitem__) for routine in unit.routines]


class Derivation:
    """A gradient as a person would write it: as NumPy source, and as equations."""

    def __init__(
        self,
        stage: Stage,
        not_finite: Collection[int] = (),
        variables: Mapping[str, Any] | None = None,
        changed: Sequence[str] = (),
        examples: Sequence[Any] = (),
    ) -> None:
        """The last parameters stand for `variables`. The function's effects are on `changed`."""
        self._lists = [list(lists_in(*x)) for x in zip(examples, stage.before.interface.types)]
        self._stage, self._variables, self._changed = stage, dict(variables or {}), changed
        self._not_finite = not_finite_parameters(stage.before, not_finite)

    @cached
    def _program(self) -> _Program:
        with collector_paused():
            return _Program(self._stage, self._not_finite)

    @cached
    def _source(self) -> tuple[str, dict[str, Any]]:
        program, blocks = self._program, []
        globals_ = Globals((routine.name for routine, _ in program.routines), program.taken)
        # Only the stored form of a draw can be replayed, as it is for a checkpoint.
        calls = list(ordered_calls(self._stage.after.main.body, self._stage.after.functions))
        for routine, names in program.routines:
            is_entry = routine.name == self._stage.after.entry
            defaults, variables = self._defaults() if is_entry else ((), {})
            python = Python(names, globals_)
            python.writes_calls_out = not any(b.attrs["callee"].kind == "marker" for b in calls)
            statics = (x for x in routine.params if isinstance(x.type, StaticType))
            python.statics = {id(x.type.value): names(x) for x in statics}
            python.is_all_float64, python.numpy_scalars = (
                program.is_all_float64,
                program.numpy_scalars,
            )
            lines = function_text(routine, python, defaults, variables)
            lines[1:1] = self._conversions(routine, python) if is_entry else []
            note = textwrap.wrap(self._note * is_entry, WIDTH, **COMMENT)
            blocks.append("\n".join([*note, *lines]))
        text = "\n\n\n".join(["\n".join(globals_.imports()), *blocks]) + "\n"
        return text, program.constants | globals_.constants

    def _conversions(self, routine: Routine, python: Python) -> Iterator[str]:
        """The source takes the caller's lists, but computes on arrays."""
        for param, paths in zip(routine.params, self._lists):
            name, keys = python.names(param), (python.show(list(path)) for path in paths)
            if paths and isinstance(param.type, Tensor):
                yield f"{INDENT}{name} = np.asarray({name}, {python.show(param.type.dtype)})"
            elif paths:
                helper = python.show.globals.constant(with_arrays, "with_arrays")
                yield f"{INDENT}{name} = {helper}({name}, {', '.join(keys)})"

    def _defaults(self) -> tuple[list[Any], dict[Var, Any]]:
        """Of the entry's own parameters, and of those that stand for variables."""
        module, count = self._stage.after, len(self._stage.before.main.params)
        params = module.main.params[count - len(self._variables) : count]
        names = tuple(name for name in module.interface.names if name not in self._variables)
        own = module.replace(interface=replace(module.interface, names=names))
        return printed_defaults(own), dict(zip(params, self._variables.values()))

    @property
    def _note(self) -> str:
        more = f" and {len(self._changed) - MOST_NAMED} more" * (len(self._changed) > MOST_NAMED)
        places = ", ".join(self._changed[:MOST_NAMED]) + more
        return f"The function also changes {places}. That is left out here." * bool(places)

    @property
    def python(self) -> str:
        """Source whose last function returns `(value, (gradients...))`."""
        return self._source[0]

    @property
    def constants(self) -> dict[str, Any]:
        """The arrays and classes that the source refers to by name."""
        return dict(self._source[1])

    @cached
    def latex(self) -> str:
        """The same steps, as one `aligned` environment."""
        return latex_of(self._program.routines)

    @cached
    def mathml(self) -> str:
        """The same steps, as HTML with MathML in it."""
        return html_of(self._program.routines)

    @property
    def rules(self) -> list[tuple[str, str]]:
        """The name and the identity of each rewrite that was used."""
        return [(x.__name__, str(x.__doc__).strip().split("\n")[0]) for x in self._program.rules]

    @cached
    def _rungs(self) -> tuple[Translation, dict[int | None, Rungs]]:
        with collector_paused():
            translation = _simplified(self._stage, self._not_finite, across_statements=False)
            found: dict[int | None, Rungs] = {}
            for unit in translation.units:
                nests = (x for x in unit.lines() if isinstance(x, Nest) and not x.is_backward)
                chosen = {x for nest in nests if nest.kind == "if" for x in nest.results}
                name_the_unnamed(unit, translation.record.words, chosen - unit.hints.keys())
                rungs = Rungs(unit, translation.record, translation.pairing.made_from)
                found.update(dict.fromkeys(rungs.statements, rungs))
        return translation, found

    def adjoints(self, *bindings: Binding | int) -> list[Formula]:
        """What the backward pass does for the user's statements that have these forward bindings.

        They are of one function, the last first. No two of their values share a name.
        """
        translation, rungs = self._rungs
        ids = (binding if isinstance(binding, int) else binding.id for binding in bindings)
        statements = (translation.record.source_of[id_].of(id_) for id_ in ids)
        active = [statement for statement in statements if statement.id in rungs]
        return rungs[active[0].id].of(active) if active else []

    def handed_on(self, branch: Binding, side: int) -> list[Formula]:
        """What one side of a branch does to the adjoints, apart from its statements' formulas."""
        translation, rungs = self._rungs
        statement = translation.record.source_of[branch.id].of(branch)
        return rungs[branch.id].of_side(statement, side) if branch.id in rungs else []

    @property
    def seeds(self) -> list[Formula]:
        """How the backward pass starts: from 1, or from a cotangent."""
        _, rungs = self._rungs
        return rungs[None].seeds() if None in rungs else []

    def __repr__(self) -> str:
        return self.python

    def _repr_html_(self) -> str:
        rules = "\n".join(f"{name.replace('_', ' ')}:  {identity}" for name, identity in self.rules)
        folded = (("As NumPy", self.python), ("The identities that were used", rules))
        note = f"<p>{html.escape(self._note)}</p>" * bool(self._note)
        return (
            self.mathml
            + note
            + "".join(
                f'<details><summary style="cursor:pointer;display:list-item">{title}</summary>'
                f'<pre style="margin:.6em 0 .6em 1.2em">{html.escape(text)}</pre></details>'
                for title, text in folded
                if text
            )
        )


def derive_stage(stage: Stage, examples: Sequence[Any] = ()) -> Derivation:
    """The derivation of a recorded run of `Gradient`. `examples` are arguments of its entry."""
    return Derivation(stage, not_finite_among(examples))


@passes_keywords(wrt=is_wrt)
def derive(
    fn: Callable[..., Any] | Module,
    /,
    *args: Any,
    wrt: Any = None,
    kwargs: Mapping[str, Any] | None = None,
) -> Derivation:
    """The gradient of `fn` as a person would write it, in the names that `fn` uses.

    Each argument is an example or a type, as for `capture`. `wrt` is as for `grad`, and None means
    every float argument. If the result is not a scalar, a last parameter takes its cotangent.
    Other keywords, and `kwargs`, are the function's.
    """
    kwargs = kwargs or {}
    if isinstance(fn, Module):
        if args or kwargs:
            raise ArgumentError(
                "a Module has its arguments' types already", "Write `derive(module)`."
            )
        module, given, variables = fn, [], {}
    else:
        check_call(fn, args, kwargs)
        args, kwargs = call_with_floats(fn, args, kwargs, wrt)
        variables = variables_in(wrt, fn, args, kwargs)
        module = capture_with(
            fn, args, kwargs, variables, by_item=picked_from(wrt, fn, args, kwargs)
        )
        given = [*(p.value for p in Signature(fn).bind(args, kwargs)), *variables.values()]
        require_untied(wrt, module, given)
        given = list(map(as_tree_like, given, module.interface.types))
        copies = map(copy_arrays, given[len(given) - len(variables) :])
        variables = dict(zip(variables, map(as_object, copies)))
    result = module.interface.result
    is_scalar = isinstance(result, StaticType) or (isinstance(result, Tensor) and not result.shape)
    stage = run_stage(Gradient(wrt, seeded=not is_scalar), without_effects(module))
    return Derivation(stage, not_finite_among(given), variables, places_changed(module), given)
