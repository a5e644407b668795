"""Attributes, globals and closure variables that live outside the function, read and assigned.

    self.calls += 1        reads the real object, under guards, and writes a slot of its shadow

Later reads find that slot. It is journalled like any other, so a branch or a loop can carry it, and
on a path that has not assigned it, it holds UNTOUCHED.
"""

from __future__ import annotations

from collections.abc import Callable
from types import CellType, ModuleType
from typing import Any

from compiler.errors import UnsupportedError
from compiler.ir.builder import current

from ..arrays.outside import Outside, reference
from ..state.holders import Attribute, is_object
from ..state.outer import Shadow
from ..state.slots import CELL, UNBOUND, UNTOUCHED, Slot, force
from ..state.state import Poison, capture_state
from .branches import array_truth, choose
from .joins import OptionalValue, held


def _holder(x: Any) -> Any:
    return vars(x) if isinstance(x, ModuleType) else x  # whose attributes are its globals


def assigned(x: Any) -> dict[str, Any]:
    """What the call has assigned, on any path. UNBOUND stands for what it has deleted."""
    shadow = capture_state().outer.shadows.get(id(_holder(x)))
    found = ((name, shadow.values.get(name, UNBOUND)) for name in shadow.origins) if shadow else ()
    return {name: item for name, item in found if item is not UNTOUCHED}


def holds(x: Any, name: str) -> bool:
    return name in assigned(x)


def _shadow_of(holder: Any) -> Shadow:
    shadows = capture_state().outer.shadows
    return shadows.get(id(holder)) or shadows.setdefault(id(holder), Shadow(holder))


def read(holder: Any, name: str, outside: Callable[[], Any]) -> Any:
    """What is there now, or UNBOUND. `outside` reads what was there before the call."""

    def before() -> Any:
        if writer := capture_state().outer.stale.get((id(holder), name)):
            raise changed_by(writer, name)
        if (x := outside()) is not UNBOUND:
            if isinstance(x, Outside):
                _shadow_of(holder).keys[name] = x.path.key
            for variation in capture_state().variations:
                x = variation.vary_entry(holder, name, x)
            _shadow_of(holder).read[name] = x
        return x

    x = assigned(holder).get(name, UNTOUCHED)
    if isinstance(x, Poison):
        x.force()
    if not isinstance(x, OptionalValue) or x.otherwise is not UNTOUCHED:
        return before() if x is UNTOUCHED else x
    return choose(array_truth(x.present), lambda: x.value, lambda: held(before()))


def write(x: Any, name: str, new: Any) -> None:
    """An assignment, or a `del` for UNBOUND."""
    state, shadow = capture_state(), _shadow_of(_holder(x))
    slot = Slot(shadow.values, name, 0, name)
    if name not in shadow.origins:
        slot.write(UNTOUCHED)
    is_first = slot.read() is UNTOUCHED and name in shadow.read
    if is_first and not is_object(first := force(shadow.read[name])):  # which no join could choose
        slot.write(first)  # so that a join is a plain choice
        shadow.before[name] = first
    shadow.origins[name] = current().origin
    state.writes += 1
    state.assign(slot, new, shadow.holder, Attribute(name))


def forbid_reads(x: Any, name: str, writer: str) -> None:
    """An external function may have changed it. In a loop, an earlier read comes again."""
    state, shadow = capture_state(), capture_state().outer.shadows.get(id(_holder(x)))
    if state.is_in_a_loop() and shadow and name in shadow.read:
        raise changed_by(writer, name)
    state.outer.stale[id(_holder(x)), name] = writer


def changed_by(writer: str, name: str) -> UnsupportedError:
    problem = f"`{writer}` may change `{name}`, and the compiled code would not see that"
    return UnsupportedError(problem, "Let it return the new value.")


def preset(holder: Any, name: str, x: Any) -> None:
    """What the call finds there, as if it had been there before."""
    write(holder, name, x)
    _shadow_of(holder).before[name] = x


def read_attribute(x: Any, name: str) -> Any:
    """Of an object from outside, or else of its class."""

    def outside() -> Any:
        is_own = name in getattr(x, "__dict__", ())
        kinds = () if is_own else (x if isinstance(x, type) else type(x)).__mro__
        guards = capture_state().guards
        for kind in (k for k in kinds if k is not x and holds(k, name)):
            guards.expect(f"{name!r} not in getattr({guards.root(x).variable}, '__dict__', ())")
            return read_attribute(kind, name)
        if hasattr(x, name):
            return reference(x).attribute(name)
        guards.expect(f"not hasattr({guards.root(x).variable}, {name!r})")
        return UNBOUND

    return read(_holder(x), name, outside)


def read_cell(cell: CellType, name: str) -> Any:
    def outside() -> Any:
        guards = capture_state().guards
        if (found := Slot(cell, CELL, 0, name).read()) is UNBOUND:
            return UNBOUND
        path = guards.follow(guards.root(cell, name), "{}.cell_contents", name)
        return Outside(found, path._replace(text=name))

    return read(cell, name, outside)


def is_untouched(x: Any, name: str | None = None) -> bool:
    """Whether the real thing is, in that place or in all, what the captured code would find."""
    state = capture_state()
    is_assigned = holds(x, name) if name else bool(assigned(x))
    is_varied = any(variation.varies(x, name) for variation in state.variations)
    return not (is_assigned or is_varied or state.is_inside(x))


def require_untouched(x: Any, name: str | None = None) -> None:
    """For code that Python runs itself, and that sees only the real thing."""
    if not is_untouched(x, name):
        raise unseen_change(f"`{name}`" if name else f"this {type(x).__name__}")


def unseen_change(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what} is changed or differentiated, and here code that is not compiled may read it",
        "Pass that code the values that it needs, or define it in a file or a cell.",
    )
