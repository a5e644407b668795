"""A program that is only being checked or looked at: it changes nothing, and shows nothing.

Each run of it draws the same numbers, which are those that the next real call would draw.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from compiler.ir.effects import with_effects_held
from compiler.ir.module import Module
from compiler.ir.nodes import Binding, Block

from .arguments import Arguments
from .calls import calls_in_turn, has_ordered, ordered_calls
from .draws import (
    Source,
    make_generator,
    method_of,
    set_state,
    shared_generator,
    sources_in,
    state_of,
)
from .outputs import say_nothing

SEED = 2**32 - 5  # for a generator that the program would seed from the system


def held(module: Module) -> Module:
    """The same variables and bindings, with copies of the generators as they are now."""
    module = with_effects_held(module)
    if not has_ordered(module.main.body, module.functions):
        return module
    holder = _Holder()
    bodies = {name: holder.block(f.body) for name, f in module.functions.items()}
    if all(bodies[name] is f.body for name, f in module.functions.items()):
        return module
    functions = module.functions.items()
    return module.replace(
        functions={n: dataclasses.replace(f, body=bodies[n]) for n, f in functions}
    )


class _Holder:
    def __init__(self) -> None:
        self.sources: dict[int, Source] = {}
        self.copies: dict[int, Any] = {}

    def block(self, old: Block) -> Block:
        bindings = tuple(map(self.binding, old.bindings))
        return old if bindings == old.bindings else Block(old.params, bindings, old.results)

    def binding(self, old: Binding) -> Binding:
        if not calls_in_turn(old):
            return old.with_blocks(tuple(map(self.block, old.blocks)))
        attrs = dict(old.attrs)
        if attrs["callee"].kind == "output":
            attrs["callee"] = dataclasses.replace(attrs["callee"], fn=say_nothing)
        elif attrs["callee"].kind == "draw":
            if _seeds(old):
                attrs["arguments"] = attrs["arguments"].with_statics(
                    lambda x: SEED if x is None else x
                )
            if attrs["callee"] is not make_generator:
                attrs["arguments"] = self.with_copy(attrs["arguments"])
        return old if attrs == old.attrs else dataclasses.replace(old, attrs=attrs)

    def with_copy(self, arguments: Arguments) -> Arguments:
        source = arguments.static_at(0)
        if source is None or getattr(source, "original", None) is not None:
            return arguments
        is_shared = isinstance(source, str)
        generator = shared_generator(source) if is_shared else source.generator
        if id(generator) not in self.sources:
            twin = copy.deepcopy(generator, self.copies)
            self.sources[id(generator)] = Source(
                twin, source if is_shared else source.name, generator
            )
        return arguments.with_first(self.sources[id(generator)])


def _seeds(binding: Binding) -> bool:
    attrs = binding.attrs
    return attrs["callee"] is make_generator or method_of(attrs["arguments"]) == "seed"


def draws_afresh(module: Module) -> bool:
    """Whether the function that a held module came from seeds a generator from the system."""
    calls = ordered_calls(module.main.body, module.functions)
    statics = (x for b in calls if _seeds(b) for x in b.attrs["arguments"].statics())
    return any(type(x) is int and x == SEED for x in statics)


def _copies_in(module: Module) -> list[Source]:
    calls = ordered_calls(module.main.body, module.functions)
    sources = {x for b in calls for x in sources_in(b.attrs["arguments"])}
    return [source for source in sources if source.original is not None]


@contextmanager
def rewound(module: Module) -> Iterator[None]:
    """Inside, the user's own generators are as they were when the module was held."""
    with ExitStack() as later:
        for source in _copies_in(module):
            later.callback(set_state, source.original, state_of(source.original))
            set_state(source.original, state_of(source.generator))
        yield


def hold_at(module: Module, states: Mapping[Any, Any]) -> None:
    """Makes a held module draw what an earlier run drew, given the states which that one noted."""
    for source in _copies_in(module):
        if source.original in states:
            set_state(source.generator, states[source.original])
