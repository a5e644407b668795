"""Copying a block of an operand into the order in which the tiles will read it.

A tile walks down a narrow panel of B. In the user's array its rows lie far apart, or B is
transposed and they are not rows at all. Packed, each panel is one run of memory:

    a b c d e          panel 0: a b f g      panel 1: c d h i      panel 2: e 0 j 0
    f g h i j

The copy is made once and read by every row of tiles. It is also all that a transpose costs.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from compiler.backend.llvm.builder import (
    I32,
    I64,
    PTR,
    VOID,
    LLVMFunction,
    Register,
    Type,
    first_lanes,
    maximum,
    minimum,
    pointer,
)
from compiler.backend.target import CACHE_LINE, Target

SCRATCH_BYTES = 512 * 1024
_SHELVES = 64

SCRATCH_DECLARATIONS = f"""
@shelves = internal global [{_SHELVES * CACHE_LINE} x i8] zeroinitializer, align {CACHE_LINE}
declare ptr @malloc(i64)
declare void @free(ptr)
"""


@contextmanager
def scratch(shelf: Register, needed: Register) -> Iterator[Register]:
    """Borrow a buffer, which is null if memory has run out or it is not `needed`.

    Each thread has a shelf where its buffer waits between products. If two callers want the same
    one, the second finds it empty and allocates another, and whichever comes back first is freed.
    """
    f = shelf.function
    place = f.symbol("@shelves").at(shelf % _SHELVES * CACHE_LINE).to(PTR)
    held = f.variable(f.constant(PTR, 0))
    with f.when(needed):
        held.store(place.atomically("xchg", 0))
        with f.when(held.load().eq(0)):
            held.store(f.call(PTR, "@malloc", SCRATCH_BYTES + CACHE_LINE))
    yield held.load().at(-held.load().cast("ptrtoint", I64) % CACHE_LINE)
    with f.when(needed):
        spare = place.atomically("xchg", held.load())
        with f.when(spare.ne(0)):
            f.call(VOID, "@free", spare)


def prefetch(address: Register) -> None:
    f, reading, nearest, data = address.function, 0, 3, 1
    f.call(VOID, "@llvm.prefetch", address, *(f.constant(I32, x) for x in (reading, nearest, data)))


def square_side(element: Type, target: Target) -> int:
    """The side of the squares that are copied or transposed in registers."""
    return min(max(target.vector_bytes * 8 // element.bits, 4), 8)


def exchange(x: Register, y: Register, run: int) -> tuple[Register, Register]:
    """Swap the odd runs of lanes in x with the even runs in y: abcd, efgh → abef, cdgh."""
    lanes = x.type.lanes
    first = [lanes + i - run if i & run else i for i in range(lanes)]
    return x.shuffle(y, first), x.shuffle(y, [i + run for i in first])


def _transpose(rows: list[Register]) -> list[Register]:
    """Swap the off-diagonal quarters of the square, then those of each quarter, and so on."""
    rows, run = list(rows), len(rows)
    while run := run // 2:
        for i in range(len(rows)):
            if not i & run:
                rows[i], rows[i + run] = exchange(rows[i], rows[i + run], run)
    return rows


def pack(element: Type, target: Target) -> str:
    """`out[j*panel + p*width + c] = source[p*row + (j + c)*col]` for panels of `width` columns.

    It writes whole vectors, so a panel needs `square_side` spare rows. It may read as far as
    column `readable`, which saves the last panel of a block from going element by element.
    """
    array, side = pointer(element), square_side(element, target)
    layout = {"out": array, "panel": I64, "width": I64, "source": array, "row": I64, "col": I64}
    f = LLVMFunction("pack", VOID, **layout, depth=I64, cols=I64, readable=I64)
    out, panel, width, source, row, col, depth, cols, readable = f.parameters

    @contextmanager
    def each_strip() -> Iterator[tuple[Register, Register]]:
        """Yields the first column of a strip one vector wide, and where it goes."""
        with f.loop(0, cols, width, empty=False) as j, f.loop(0, width, side, empty=False) as c:
            c = minimum(c, maximum(width - side, 0))  # the last strip ends with its panel
            yield j + c, out.at(j * panel + c)

    def put(slot: Register, p: Register, vectors: list[Register]) -> None:
        for q, vector in enumerate(vectors):
            slot[(p + q) * width] = vector

    # Whole squares first, in the order that reads the source along its memory.
    squares = depth & -side
    with (
        f.when(col.eq(1)),
        f.loop(0, squares, side) as p,
        each_strip() as (j, slot),
        f.when(j + side <= readable),
    ):
        rows = [source.at((p + q) * row + j) for q in range(side)]
        for each in rows:
            prefetch(each.at(side * row))
        put(slot, p, [each.load(side) for each in rows])
    with each_strip() as (j, slot):
        whole = j + side <= readable
        with f.when(whole & col.ne(1) & row.eq(1)), f.loop(0, squares, side) as p:
            columns = [source.at((j + q) * col + p) for q in range(side)]
            for each in columns:
                prefetch(each.at(side * col))
            put(slot, p, _transpose([each.load(side) for each in columns]))

        done = squares * (whole & (col.eq(1) | row.eq(1))).cast("zext", I64)
        count = minimum(minimum(cols - j, width), side)
        # The padding is zeros: it is multiplied too, and leftover bits could be slow denormals.
        with f.when(col.eq(1)), f.loop(done, depth) as p:
            slot[p * width] = source.at(p * row + j).load_where(first_lanes(count, side))
        with f.when(col.ne(1)), f.loop(done, depth) as p:
            slot[p * width] = f.constant(element.times(side), 0)
            with f.loop(0, count) as c:
                slot[p * width + c] = source[p * row + (j + c) * col]
    return f.text("internal")
