"""Writing a list of steps ahead of time: the names and lengths that the loops will have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...ir.nodes import Binding
from ...ir.polynomials import Size, leaves_of
from ...ir.sizes import floordiv, maximum, product, substitute_size
from ..steps.names import collapsed_name, name_of
from ..steps.reshaping import collapse, split
from ..steps.step import Step, extent_of

THREADS = 256  # in a block, unless there is a reason for another number
BUSY_THREADS = 1 << 17  # about what keeps a large GPU busy
SYMBOLIC_SIZE = 4096  # what an unknown size is taken to be: nobody needs a GPU for small ones


class Axis(NamedTuple):
    name: str
    extent: Size


def expected(*extents: Size) -> int:
    """A guess at the product of some sizes."""
    size = product(maximum(extent, 0) for extent in extents)
    guess = substitute_size(size, dict.fromkeys(leaves_of(size), SYMBOLIC_SIZE))
    assert isinstance(guess, int)
    return guess


def power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


class Plan:
    def __init__(self) -> None:
        self.steps: list[Step] = []

    def add(self, *steps: Step) -> None:
        self.steps += steps

    def collapse(self, loops: Sequence[Binding | Axis]) -> Axis:
        axes = [x if isinstance(x, Axis) else Axis(name_of(x), extent_of(x)) for x in loops]
        if len(axes) == 1:
            return axes[0]
        names = [axis.name for axis in axes]
        self.add(collapse(*names))
        return Axis(collapsed_name(names), product(maximum(axis.extent, 0) for axis in axes))

    def split(self, loop: Axis, factor: int) -> tuple[Axis, Axis]:
        self.add(split(loop.name, factor))
        count = floordiv(loop.extent + factor - 1, factor)
        return Axis(f"{loop.name}_outer", count), Axis(f"{loop.name}_inner", factor)
