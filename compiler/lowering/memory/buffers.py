"""The ops of the level "buffers", where every array has a slot.

    for t in range(n):
        h = buffer0.view((32,), np.float32)
        h_next = buffer1.alloc((32,), np.float32)
        ...
        buffer0, buffer1 = buffer1, buffer0

Loops and branches no longer hand arrays on. They leave each in an agreed buffer, by swapping two
pointers.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from compiler.errors import VerifyError
from compiler.ir.nodes import Atom, Binding, Origin, Var
from compiler.ir.op import Op, always
from compiler.ir.polynomials import Size, Symbol
from compiler.ir.sizes import at_most
from compiler.ir.types import Tensor

from ..loops import show_dtype, show_shape


class Slot(NamedTuple):
    """Where an array is kept.

    "fixed"    a stretch of the workspace, `capacity` bytes long
    "growing"  a buffer that grows to fit; `capacity` is only a guess at its size
    "result"   an array that Python made for the entry's result `number`
    "return"   the growing buffer that the caller lent for result `number`
    "tape"     the top of the tape
    """

    kind: str
    number: int = 0
    capacity: int = 0

    def __str__(self) -> str:
        if self.kind == "tape":
            return "tape"
        return f"{'result' if self.kind in ('result', 'return') else 'buffer'}{self.number}"

    def fits_exactly(self, size: Size) -> bool:
        """Whether it is a buffer that could be swapped with another for so many bytes."""
        return self.kind == "growing" or (self.kind == "fixed" and self.capacity == size)


TAPE_TOP = Slot("tape")


def is_known_on_entry(type_: Tensor) -> bool:
    """Whether the arguments' shapes tell its size, so that Python can make it before the call."""
    return all(isinstance(leaf, Symbol) for leaf in Var(type_).size_leaves)


def can_swap(a: Slot, b: Slot) -> bool:
    if a.kind == b.kind == "fixed":
        return a.capacity == b.capacity
    return {a.kind, b.kind} <= {"growing", "return"}


def _write_place(printer: Any, binding: Binding) -> None:
    type_, attrs = binding.result.type, binding.attrs
    what = f"{show_shape(printer, type_.shape)}, {show_dtype(type_.dtype)}"
    method = "alloc" if attrs["fresh"] else "view"
    printer.line(f"{printer.define(binding.result)} = {attrs['slot']}.{method}({what})")


def _write_assign(printer: Any, binding: Binding) -> None:
    printer.line("{}[...] = {}".format(*map(printer.atom, binding.operands)))


def _write_swap(printer: Any, binding: Binding) -> None:
    printer.line("{0}, {1} = {1}, {0}".format(*binding.attrs["slots"]))


def _verify_place(binding: Binding) -> None:
    slot, type_ = binding.attrs["slot"], binding.result.type
    if slot.kind == "fixed" and not at_most(type_.size * type_.dtype.itemsize, slot.capacity):
        raise VerifyError(f"{type_} does not fit in the {slot.capacity} bytes of {slot}")


def _verify_swap(binding: Binding) -> None:
    if not can_swap(*binding.attrs["slots"]):
        raise VerifyError("only buffers of one kind and capacity can be swapped")


# A `fresh` array is about to be written. Otherwise it is what the buffer already holds.
PLACE = Op("place", write=_write_place, verify=_verify_place)
ASSIGN = Op("assign", write=_write_assign, effect=always)
SWAP = Op("swap", write=_write_swap, verify=_verify_swap, effect=always)
# Everything put on the tape between a `mark` and its `rewind` is freed at once.
MARK = Op("mark", write=lambda p, b: p.line(f"{p.define(b.result)} = tape.mark()"))
REWIND = Op(
    "rewind", write=lambda p, b: p.line(f"tape.rewind({p.atom(b.operands[0])})"), effect=always
)


def place(array: Var, slot: Slot, origin: Origin, fresh: bool = True) -> Binding:
    return Binding((array,), PLACE, (), {"slot": slot, "fresh": fresh}, (), origin)


def copy_to(slot: Slot, source: Atom, array: Var, origin: Origin) -> list[Binding]:
    return [place(array, slot, origin), Binding((), ASSIGN, (array, source), {}, (), origin)]


def swap(a: Slot, b: Slot, origin: Origin) -> Binding:
    return Binding((), SWAP, (), {"slots": (a, b)}, (), origin)
