"""What forbids moving work, however much it would gain.

    row = x[i - 1] * 2
    y = scatter(x, ...)        in place, if nothing reads x afterwards
    z = row + 1                reading x here would force the scatter to copy all of x

Work also stays below a `check` that guards it, and on its side of a `barrier`.
"""

from __future__ import annotations

from ...ir.nodes import Atom, Binding, Block, Var
from ...ir.sizes import at_most
from ...ir.structured import pack
from ...kernels.ops import COMPUTE, LOAD
from ..access import is_harmless, remembered, walk
from ..loops import is_array


@remembered
def taken_whole(binding: Binding) -> frozenset[Var]:
    """The outer arrays that it needs in memory, because it uses them other than by a `load`."""
    if binding.op is LOAD:
        return frozenset()
    inside = [x for block in binding.blocks for x in taken_in(block) if x in binding.reads]
    return frozenset(_arrays(binding.operands) + inside)


def taken_in(block: Block) -> set[Var]:
    """The arrays that a block needs in memory, its own included."""
    return set(_arrays(block.results)).union(*map(taken_whole, block.bindings))


def may_overwrite(binding: Binding) -> frozenset[Var]:
    """The arrays whose memory it may write into, or hand on to something that does."""
    return frozenset() if binding.op is pack else taken_whole(binding)


def _arrays(atoms: tuple[Atom, ...]) -> list[Var]:
    return [x for x in atoms if type(x) is Var and is_array(x)]


def may_run_early(binding: Binding) -> bool:
    """Whether it may run before a loop of no iterations, or before a check that fails."""
    sizes = (n for each in walk(binding) if each.op is COMPUTE for n in each.attrs["shape"])
    return is_harmless(binding) and all(at_most(0, size) for size in sizes)
