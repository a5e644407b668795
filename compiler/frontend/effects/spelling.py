"""A value at the end of a capture, as an expression that makes it at the end of each call.

    self.cache = (x, h)        x is the caller's own array, and h a result:   "(x, {})"

What was there before the call is named by its path, so it keeps its identity. What is new and is
held in two places is made once.
"""

from __future__ import annotations

import keyword
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from compiler import ops
from compiler.errors import UnsupportedError
from compiler.ir.builder import current
from compiler.ir.effects import emit_effect
from compiler.ir.nodes import Origin, static
from compiler.ir.op import value
from compiler.ir.pytrees.records import attributes_of
from compiler.ir.structured import from_tree
from compiler.ir.types import DTYPE_NAMES, FLOAT
from compiler.ir.value import Value

from ..arrays import operations
from ..arrays.arrays import Array, Scalar, staged_in, unwrap
from ..arrays.outside import Outside
from ..arrays.promotion import forbid_variant, variant_of
from ..arrays.tables import Labelled
from ..arrays.views import whole_of
from ..arrays.weak_paths import EITHER, UNKNOWN
from ..control.addresses import LOST, Steps, address_of, note_row, number_of
from ..control.collecting import CollectedList, StagedList
from ..control.growth.exports import exported, holds_things
from ..control.growth.freezing import all_rows, freeze
from ..control.joins import OptionalValue
from ..state.guards import Path
from ..state.holders import RECORDS, Attribute, is_holder, items_of
from ..state.known import find
from ..state.libraries import module_of
from ..state.slots import UNBOUND, Deferred, Memory, force, is_unlisted, real
from ..state.state import capture_state
from .gradients import Later
from .kin import Lasting

ORDINARY = (list, dict, OrderedDict, defaultdict, deque)  # whose methods are no one's own
SETTERS = {kind.__setattr__ for kind in (object, type, *RECORDS)}
LOST_VIEW = (
    "cannot store this view: which part of an array it is has been lost in a loop or a call\n"
    "Store a `.copy()`, or take the view from the whole array in one step."
)


@dataclass(frozen=True)
class Code:
    """An expression that is spelled already."""

    text: str


class Speller:
    """It goes through everything more than once: at first it only counts the uses of each thing."""

    def __init__(self) -> None:
        self.state, self.is_counting = capture_state(), True
        self.uses: Counter[int] = Counter()
        self.is_outside = False  # whether the statement at hand is one that no call applies
        self.lasting = Lasting()
        self.kin: dict[Memory, Any] = {}  # all that may share its memory with another
        self.restart()

    def restart(self) -> None:
        self.names: dict[tuple[int, bool], tuple[Any, str]] = {}
        self.known: str | None = None  # the name of what is known by its address
        self.operands: list[Value] = []
        self.was: dict[str, Value] = {}  # by a statement, what the array that it writes held before
        if self.is_counting:
            self.uses.clear()
        self.making: list[tuple[str, Origin, bool]] = []  # statements that change nothing old
        self.changing: list[tuple[str, Origin, bool]] = []

    def say(self, statements: list, text: str) -> None:
        statements.append((text, current().origin, self.is_outside))

    def emit(self, statements: list[tuple[str, Origin, bool]]) -> None:
        for text, origin, is_outside in statements:
            parts = re.split("\0([0-9]+)\0", text.replace("{", "{{").replace("}", "}}"))
            with current().at(origin):
                operands = (self.operands[int(k)] for k in parts[1::2])
                was = self.was.get(text)
                emit_effect("{}".join(parts[::2]), *operands, outside=is_outside, was=was)

    def operand(self, x: Any) -> str:
        if not self.is_counting:
            if (variant := variant_of(x)) and variant.type == FLOAT:
                forbid_variant(x)
            self.operands.append(from_tree(unwrap(x)))
        return f"\0{len(self.operands) - 1}\0"

    def constant(self, thing: Any) -> str:
        self.operands.append(Value(static(thing)))
        return f"\0{len(self.operands) - 1}\0"

    def can_reach(self, path: Path) -> bool:
        return self.state.guards.history is not None or path.is_given or self.is_outside

    def place(self, path: Path) -> str:
        """Under `jit` the guards have found it already."""
        guards = self.state.guards
        if guards.history is None:
            return path.text
        return f"x{guards.wanted.setdefault(path.variable, len(guards.wanted))}"

    def path_of(self, x: Any) -> Path | None:
        if source := self.state.outer.source_of(x):
            path: Path | None = source.path()
        else:
            path = x.path if isinstance(x, Outside) else self.state.guards.located.get(id(x))
        return path if path and self.can_reach(path) else None

    def __call__(self, x: Any) -> str:
        if x is None or type(x) in (bool, str) or (type(x) is int and abs(x) < 2**63):
            return repr(x)
        if isinstance(x, Code):
            return x.text
        if (memory := self.memory_of(x := real(x))) and not self.is_outside:
            self.lasting.stored[memory] = x
        if path := self.path_of(x):
            return self.place(path)
        if isinstance(x, OptionalValue) and x.otherwise is None:
            return f"({self(x.value)} if {self.operand(x.present)} else None)"
        if isinstance(x, Later) and x.can_wait():
            return self.shared(x, lambda: self.call(*x.as_call()), always=True)
        if isinstance(x, Deferred):
            return self(x.force())
        if isinstance(x, Scalar) and x.weak_path and x.weak_path.number is not EITHER:
            flag, number = x.weak_path
            known = "" if number is UNKNOWN else f", {self(number)}"
            return f"_number({self.operand(x)}, {self.operand(flag)}{known})"
        if isinstance(x, (Scalar, Labelled, Value)) or type(x) is float:
            return self.operand(x)
        if isinstance(x, Array):
            return self.view(x) if x.parent is not None else self.shared(x, lambda: self.array(x))
        if isinstance(x, tuple):
            items = f"({', '.join(map(self, tuple.__iter__(x)))}{',' * (len(x) == 1)})"
            return items if type(x) is tuple else f"_tuple({self.constant(type(x))}, {items})"
        if is_holder(x) and self.state.is_inside(x):
            return self.holder(x)
        return self.other(x)

    def memory_of(self, x: Any) -> Memory | None:
        """Of a whole array, or of a container that has met another."""
        if isinstance(x, Array):
            return x.buffer if x.parent is None else None
        return self.state.memories.get(id(x)) if is_holder(x) else None

    def is_in_doubt(self, x: Any) -> bool:
        """Whether it takes its address to tell which it is."""
        memory = x.buffer if isinstance(x, Array) else self.memory_of(x)
        return bool(memory and memory.address) and memory in self.kin and not self.is_outside

    def call(self, function: Any, *args: Any) -> str:
        return f"{self.constant(function)}({', '.join(map(self, args))})"

    def name(self, x: Any, text: str) -> None:
        self.names[id(x), self.is_outside] = x, text

    def known_as(self, x: Any) -> str | None:
        self.uses[id(x)] += self.is_counting
        return self.names.get((id(x), self.is_outside), (x, None))[1]

    def shared(self, x: Any, make: Any, always: bool = False) -> str:
        if name := self.known_as(x):
            return name
        if not (always or self.is_counting or self.uses[id(x)] > 1):
            return make()
        self.name(x, name := self.made(make()))
        return name

    def made(self, text: str) -> str:
        """A name for what an expression gives."""
        self.say(self.making, f"{(name := f'_{len(self.making)}')} = {text}")
        return name

    def array(self, x: Array) -> str:
        if x.dtype not in DTYPE_NAMES:
            return f"_array({self.constant(find(x))})"
        text = self.operand(x) if x.ndim else f"_array({self.operand(x)})"
        return self.found(x, text) if self.is_in_doubt(x) else text

    def found(self, x: Any, contents: str) -> str:
        """The thing that is at the address of `x`."""
        address = address_of(x)
        return f"_found({contents}, {self.wholes()}, {self(address)}{self.steps(address)})"

    def finder(self, address: list[Value]) -> Code:
        """The same for each row of a list."""
        return Code(f"_finder({self.wholes()}{self.steps(address)})")

    def wholes(self) -> str:
        """Those of which there is no doubt. A container is known before it gets its contents."""
        if self.known is None:
            sources = self.state.outer.sources
            sure = [x for memory, x in self.kin.items() if x is not None and memory.address is None]
            new = [x for x in sure if is_holder(x) and id(x) not in sources]
            unmade = [(x, self.blank(x)) for x in new if not self.known_as(x)]
            pairs = [(address_of(x), x) for x in sure if id(x) not in sources or self.path_of(x)]
            logs = self.state.outer.histories.values()
            pairs += [((number_of(log),), log) for log, rows in logs if rows.form.address]
            self.known = self.made(f"_wholes({', '.join(map(self, pairs))})")
            for x, name in unmade:
                self.fill(x, name)
        return self.known

    def steps(self, address: Sequence[Any]) -> str:
        if not address[2:]:
            return ""
        if self.state.outer.has_lost_steps:
            ops.require(np.all(value(address[2]) != LOST), LOST_VIEW, error="value")
        return f", {self.constant(Steps())}"

    def view(self, x: Array) -> str:
        """It stays a view if anything else can see the array that it is of."""
        whole = whole_of(x)
        is_seen = self.uses[id(whole)] > 1 or (id(whole), self.is_outside) in self.names
        is_seen |= self.is_in_doubt(whole)
        if not (self.is_counting or is_seen or self.path_of(whole)):
            return self.array(x)
        assert x.step is not None
        parent, step = self(x.parent), x.step
        if step.operation == "T":
            return f"{parent}.T"
        if step.kind == "index" and type(step.args[0]) is int:  # which must not read as a path
            return f"{parent}[{step.args[0]}, ...]"
        if step.kind == "index":
            return f"{parent}[{self(step.args[0])}]"
        if step.operation == "reshape" and not step.kwargs:
            return f"{parent}.reshape({', '.join(map(self, step.args))})"
        rest = "".join(f"{self(arg)}, " for arg in step.args)
        run, operation = self.constant(operations.run), self.constant(step.operation)
        text = f"{run}({operation}, ({parent}, {rest}), {self.items(step.kwargs)})"
        return text if step.part is None else f"{text}[{step.part}]"

    def staged_list(self, x: StagedList, skipped: int = 0) -> str:
        is_found = not (self.is_outside or self.kin.keys().isdisjoint(all_rows()))
        head, *others = exported(x, self.finder if is_found else None)
        if not self.is_outside and holds_things(x):
            for column in x.columns if isinstance(x, CollectedList) else ():
                note_row(freeze(column))
            self.lasting.lists[id(real(x))] = True
        return f"_list({', '.join(map(self, (head[skipped:], *others)))})"

    def items(self, x: Any) -> str:
        if is_unlisted(x):
            return self.staged_list(force(x))
        if isinstance(x, dict):
            return "{" + ", ".join(f"{self(k)}: {self(v)}" for k, v in items_of(x).items()) + "}"
        return f"[{', '.join(map(self, items_of(x).values()))}]"

    def holder(self, x: Any) -> str:
        """One that is shared exists before its contents, which may lead back to it."""
        if name := self.known_as(x):
            return name
        is_single = self.uses[id(x)] < 2 and not self.is_in_doubt(x)
        if type(x) in (list, dict) and not self.is_counting and is_single:
            return self.items(x)
        if self.is_in_doubt(x):
            self.wholes()  # which may lead here
            if name := self.known_as(x):
                return name
        name = blank = self.blank(x)
        if self.is_in_doubt(x):  # if it turns out to be another, what was made goes to waste
            self.name(x, name := self.made(self.found(x, blank)))
        self.fill(x, blank)
        return name

    def blank(self, x: Any) -> str:
        if type(x) is deque:
            empty = self.call(deque, (), x.maxlen)
        elif type(x) is defaultdict:
            empty = self.call(defaultdict, x.default_factory)
        else:
            empty = f"_blank({self.constant(type(x))})"
        self.name(x, name := self.made(empty))
        return name

    def fill(self, x: Any, name: str) -> None:
        if items_of(x):
            self.say(self.making, f"_fill({name}, {self.items(x)})")
        for key, item in attributes_of(x).items():
            self.say(self.making, self.assignment(x, name, key, item))

    def assignment(self, holder: Any, place: str, name: str, x: Any) -> str:
        if target := attribute_target(holder, place, name):
            return f"del {target}" if x is UNBOUND else f"{target} = {self(x)}"
        return (
            f"_delete({place}, {name!r})" if x is UNBOUND else f"_set({place}, {name!r}, {self(x)})"
        )

    def other(self, x: Any) -> str:
        if type(x) is Attribute:  # a key in the table of a model's gradients
            return self.call(Attribute, x.name)
        if type(x) is slice:
            return self.call(slice, x.start, x.stop, x.step)
        if isinstance(x, MethodType):
            return self.call(MethodType, x.__func__, x.__self__)
        if isinstance(x, StagedList):
            return self.shared(x, lambda: self.staged_list(x))
        if isinstance(x, FunctionType):
            is_constant = not x.__closure__ and not staged_in((x.__defaults__, x.__kwdefaults__))
        else:  # one that compares by value, as a range does, never changes
            is_constant = type(x).__hash__ not in (None, object.__hash__)
        is_ours = module_of(type(x)).startswith("compiler.frontend") and not callable(x)
        if is_ours or isinstance(x, operations.Method) or (self.state.birth(x) and not is_constant):
            kind = type(x.__example__() if hasattr(type(x), "__example__") else x)
            raise UnsupportedError(
                f"this {kind.__name__} is made in the compiled function, and cannot outlive it",
                "Arrays, numbers, containers and your own objects can. Make it outside.",
            )
        return self.constant(x)


def attribute_target(holder: Any, place: str, name: str) -> str | None:
    """`place.name`, unless assigning to that would run code of the user's a second time."""
    is_name = name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__")
    is_plain = isinstance(holder, type) or type(holder).__setattr__ in SETTERS
    return f"{place}.{name}" if is_name and is_plain else None
