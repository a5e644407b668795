"""rfactor: a reduction in two stages, so that the iterations of the first are independent.

    for k in range(n):                  for k in range(n):
        total += f(k)           →           partial[k] = f(k)
                                        for k_total in range(n):
                                            total += partial[k_total]

It pays after a split, when `f` is itself a sum over a chunk. With the partial results in global
memory the stages are two kernels. In shared memory they are two loops of one block.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from ...errors import ScheduleError
from ...ir.names import variables
from ...ir.nodes import Binding, Block, Const, Var, const, leaves_in
from ...ir.polynomials import Size, size_of
from ...ir.sizes import maximum
from ...ir.substitute import Substitution
from ...ir.types import INT, Tensor
from ...kernels.evaluate import identity_of
from ...kernels.ops import COMPUTE, LOAD
from ...rewrite.dead_code import needed_for
from ..access import indices_of, walk
from ..grids import axis_of
from ..loops import LOOP, STORE, empty, is_array, store, written
from ..loops import loop as plain_loop
from ..schedule.nests import load
from ..schedule.parts import in_parts, rows_of
from .dependence import collisions, refusal
from .fission import copied
from .flattening import normalized
from .names import name_of
from .step import Kernel, extent_of, index_of, loops_in, rewritten, step

MAX_PARTS = 1024

Element = Callable[[tuple[Size, ...]], list[Binding]]  # from a position to the statements for it


@step
def rfactor(
    kernel: Kernel, loop: str, memory: str = "global", *, parts: int | None = None
) -> list[Binding]:
    """total += f(k)  →  partial[k] = f(k);  total = partial.sum()

    With `parts`, a CPU's loop that adds to arrays is first cut into so many equal stretches.
    """
    if parts is not None:
        return _in_parts(kernel, loop, parts)
    kernel = normalized(kernel, [loop])
    old = kernel.find_plain(loop)
    if memory not in ("global", "shared"):
        raise ScheduleError(f'the memory is "global" or "shared", not {memory!r}')
    if not old.results and not collisions(old):
        raise ScheduleError(
            f"`{loop}` makes no total", "Its iterations are independent as they are."
        )
    if not kernel.is_known_at_launch(extent_of(old)):
        raise ScheduleError(f"the length of `{loop}` is not known until the kernel runs")
    if collisions(old) and old is not kernel.root:
        raise refusal(old, collisions(old)[0], "Only the outermost loop can give it a row each.")
    if memory == "global" and old is not kernel.root:
        return _in_a_kernel_before(kernel, old)
    stages = _in_place(kernel, old)
    if memory == "global":
        return stages
    if old is not kernel.root:
        return kernel.replace(old, stages)
    # One more loop, of one iteration, holds both stages in one kernel.
    renaming = Substitution({total: Var(total.type) for total in old.results})
    stages = [dataclasses.replace(x, results=_renamed(x.results, renaming)) for x in stages]
    block = Block((kernel.new_index(1, "block"),), tuple(stages), renaming.atoms(old.results))
    return [plain_loop(block, 1, old.origin, old.results, old.attrs["combine"])]


def _in_parts(kernel: Kernel, loop: str, parts: int) -> list[Binding]:
    kernel.require(gpu=False)
    formula, advice = kernel.root, "Otherwise `split` the loop, and `rfactor` the outer one."
    if type(parts) is not int or not 1 <= parts <= MAX_PARTS:
        raise ScheduleError(f"`parts` must be a whole number from 1 to {MAX_PARTS}")
    if formula.op is LOOP:
        raise ScheduleError("with `parts` it must be its kernel's first step", advice)
    outermost = [kernel.names.of[index] for index in formula.blocks[0].params[:1]]
    if formula.op is not COMPUTE or outermost != [loop] or not rows_of(formula):
        raise ScheduleError("`parts` is for an outermost loop that adds to an array", advice)
    return in_parts(formula, parts)


def _renamed(results: tuple[Var, ...], renaming: Substitution) -> tuple[Var, ...]:
    return tuple(renaming.mapping.get(var, var) for var in results)


def _in_place(kernel: Kernel, loop: Binding) -> list[Binding]:
    """The arrays, and then both stages, to stand where the loop stood."""
    at, origin = (size_of(index_of(loop)),), loop.origin
    partials = [_partial(total, [loop]) for total in loop.results]
    rows = _rows_of(loop)
    starts = [
        _for_each(kernel, loop, row.type.shape[1:], "start", _start(row, how, at, loop))
        for row, how in rows.values()
    ]
    (redirected,) = rewritten(loop, lambda each: _redirect(each, rows, loop))
    (block,) = redirected.blocks
    keep = [store(array, term, at, origin) for array, term in zip(partials, block.results)]
    body = (*(x for start in starts for x in start), *block.bindings, *keep)
    first = plain_loop(Block(block.params, body, ()), extent_of(loop), origin)
    first = first.with_attrs(index_names=(name_of(loop),))
    second = [_totals(kernel, loop, partials, (), loop.results)] if partials else []
    for array, (row, how) in rows.items():
        second += _for_each(
            kernel, loop, array.type.shape, "row", _add(kernel, loop, array, row, how)
        )
    arrays = [empty(array, origin) for array in (*partials, *(row for row, _ in rows.values()))]
    return [*arrays, first.with_id(loop.id), *second]


def _partial(total: Var, loops: Sequence[Binding]) -> Var:
    shape = (*(maximum(extent_of(loop), 0) for loop in loops), *total.type.shape)
    return Var(Tensor(shape, total.type.dtype), "partial")


def _totals(
    kernel: Kernel,
    loop: Binding,
    partials: Sequence[Var],
    position: Sequence[Size],
    results: tuple[Var, ...],
    combine: tuple[str, ...] = (),
) -> Binding:
    """The second stage: `results` from `partial[:, *position]`."""
    index = kernel.new_index(extent_of(loop), f"{name_of(loop)}_total")
    loads = tuple(load(array, (size_of(index), *position), loop.origin) for array in partials)
    block = Block((index,), loads, tuple(each.result for each in loads))
    made = plain_loop(
        block, extent_of(loop), loop.origin, results, combine or loop.attrs["combine"]
    )
    return made.with_attrs(second_stage=True)


# An array that the iterations add to, as in `total[j] += x[i, j]`, gets a row for each of them.

Rows = dict[Var, tuple[Var, str]]  # for each such array: its rows, and how they are combined


def _rows_of(loop: Binding) -> Rows:
    rows: Rows = {}
    for each in collisions(loop):
        array, how = each.operands[0], each.attrs["combine"]
        assert isinstance(array, Var)
        users = [x for x in walk(loop) if x.op in (LOAD, STORE) and x.operands[0] is array]
        if not how or any(x.attrs.get("combine") != how for x in users):
            raise refusal(loop, each, "Only a sum, a product, a maximum or a minimum has parts.")
        rows.setdefault(array, (_partial(array, [loop]), how))
    return rows


def _redirect(each: Binding, rows: Rows, loop: Binding) -> list[Binding] | None:
    array, index = each.operands[0] if each.op is STORE else None, index_of(loop)
    if not isinstance(array, Var) or array not in rows:
        return None
    position = (size_of(index), *indices_of(each))
    new = store(rows[array][0], each.operands[1], position, each.origin)
    others = Substitution({index: Const(0, INT)}).inside(each.attrs["collides"])
    return [dataclasses.replace(new, attrs={**each.attrs, "collides": others}, id=each.id)]


def _start(row: Var, how: str, at: tuple[Size, ...], loop: Binding) -> Element:
    first = const(identity_of(how, row.type.dtype))
    return lambda position: [store(row, first, (*at, *position), loop.origin)]


def _add(kernel: Kernel, loop: Binding, array: Var, row: Var, how: str) -> Element:
    def element(position: tuple[Size, ...]) -> list[Binding]:
        total = _totals(kernel, loop, [row], position, (Var(Tensor((), row.type.dtype)),), (how,))
        return [total, store(array, total.result, position, loop.origin, how)]

    return element


def _for_each(
    kernel: Kernel, loop: Binding, shape: Sequence[Size], suffix: str, element: Element
) -> list[Binding]:
    indices = [kernel.new_index(extent, f"{name_of(loop)}_{suffix}") for extent in shape]
    body = element(tuple(map(size_of, indices)))
    for index, extent in zip(indices[::-1], shape[::-1]):
        body = [plain_loop(Block((index,), tuple(body), ()), extent, loop.origin)]
    return body


# An inner sum becomes a kernel of its own, over its index and those of the loops around it.


def _in_a_kernel_before(kernel: Kernel, loop: Binding) -> list[Binding]:
    path, name = kernel.around(loop), name_of(loop)
    outer = [each for each in path if each.op is LOOP]
    if any(axis_of(each) or not kernel.is_known_at_launch(extent_of(each)) for each in outer):
        advice = "Do `rfactor` before `bind`, or keep the parts in shared memory."
        raise ScheduleError(f"the loops around `{name}` are bound, or vary in length", advice)
    partials = [_partial(total, [loop, *outer]) for total in loop.results]
    position = [size_of(index_of(each)) for each in outer]
    (block,), origin, at = loop.blocks, loop.origin, (size_of(index_of(loop)), *position)
    body = (*block.bindings, *(store(a, x, at, origin) for a, x in zip(partials, block.results)))
    for parent, child in zip(path[::-1], [loop, *path[:0:-1]]):
        body = (_only(parent, child, body),)
    first = plain_loop(Block(block.params, body, ()), extent_of(loop), origin)
    first = first.with_attrs(index_names=(name_of(loop),))
    if not {*variables(kernel.root.blocks[0]), *written(kernel.root)}.isdisjoint(first.uses):
        advice = 'Keep the parts in shared memory, with `memory="shared"`.'
        raise ScheduleError(f"`{name}` uses an array that this kernel writes", advice)

    (rest,) = kernel.replace(loop, [_totals(kernel, loop, partials, position, loop.results)])
    names = [name_of(x) for x in loops_in(rest) if not x.attrs.get("second_stage")]
    second = copied(kernel, rest, names, "rest")
    return [*(empty(array, origin) for array in partials), first, second]


def _only(parent: Binding, child: Binding, body: tuple[Binding, ...]) -> Binding:
    """A loop or a branch that holds `body` in place of `child`, and only what that needs."""
    blocks = []
    for block in parent.blocks:
        kept: tuple[Binding, ...] = ()
        if child in block.bindings:
            before = block.bindings[: block.bindings.index(child)]
            scalars = [x for x in before if x.results and not any(map(is_array, x.results))]
            needs = tuple(x for x in leaves_in([list(b.reads) for b in body]) if isinstance(x, Var))
            kept = (*needed_for(needs, [x for x in scalars if not written(x)]), *body)
        blocks.append(Block(block.params, kept, ()))
    attrs = {**parent.attrs, "combine": ()} if parent.op is LOOP else parent.attrs
    return dataclasses.replace(parent, results=(), attrs=attrs, blocks=tuple(blocks))
