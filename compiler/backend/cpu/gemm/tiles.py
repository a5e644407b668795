"""The innermost loops: a tile of C that stays in registers while k runs.

A 6×16 tile is twelve AVX2 registers. Each step of k loads 16 elements of B and 6 of A, and does
96 multiply-adds with them. It is this ratio that keeps the arithmetic units busy:

    for p in range(depth):
        for i in range(6):
            tile[i, :] += A[i, p] * B[p, :]

A kernel covers a block of C with tiles of one shape. At the bottom edge a shorter shape may take
over, and a tile repeats the last row. At the right edge it moves left. If it still does not fit, it
is stored aside, and only its real part is merged into C.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from compiler.backend.llvm.builder import (
    I1,
    I64,
    PTR,
    VOID,
    LLVMFunction,
    Record,
    Register,
    Type,
    first_lanes,
    minimum,
    multiply_add,
    pointer,
    select,
)
from compiler.backend.target import Target

from .packing import exchange, prefetch, square_side


@dataclass(frozen=True)
class Tile:
    rows: int
    vectors: int
    lanes: int  # 1 for a column of dot products, whose vectors run along k instead

    @property
    def cols(self) -> int:
        return self.vectors * self.lanes

    @property
    def name(self) -> str:
        return f"tile.{self.rows}x{self.cols}"

    @property
    def cost(self) -> int:
        """Half-cycles for a step of k: two multiply-adds or loads a cycle, four cycles' delay."""
        return max(self.rows * self.vectors, self.rows + self.vectors, 9)


def outer_tiles(element: Type, target: Target) -> list[Tile]:
    """The shapes to choose from: the largest that fits, a short one, narrow ones, and one row."""
    shapes = [(6, 2), (4, 2)] if target.registers < 32 else [(6, 4), (4, 4), (8, 2)]
    lanes = target.vector_bytes * 8 // element.bits
    return [Tile(rows, vectors, lanes) for rows, vectors in [*shapes, (8, 1), (1, 4)]]


def dot_tile(element: Type, target: Target) -> Tile:
    return Tile(square_side(element, target), 1, 1)


def block_fields(element: Type) -> dict[str, Type]:
    """What a kernel is told. For the tile at (i, j), with s < segments and p < depth, it reads

    A[i + r, s, p] = a[i*a_panel + r*a_row + s*a_segment + p*a_col]
    B[s, p, j + c] = b[j*b_panel + s*b_segment + p*b_row + c]

    which describes both an operand as the user has it and one that is packed.
    """
    numbers = (
        *("rows", "cols", "segments", "depth", "accumulate", "c_row", "c_col"),
        *("a_panel", "a_row", "a_segment", "a_col", "b_panel", "b_segment", "b_row"),
        "last_col",  # a tile that would start after this moves left, so as not to read past B
    )
    return dict.fromkeys(numbers, I64) | dict.fromkeys("abc", pointer(element))


@contextmanager
def _each_tile(
    f: LLVMFunction, block: Record, tile: Tile
) -> Iterator[tuple[Register, Register, list[Register]]]:
    """Yields the tile's first row and column, and its rows of A. Those stay in cache."""
    with f.loop(0, block["rows"], tile.rows, empty=False) as i:
        first, last = block["a"].at(i * block["a_panel"]), block["rows"] - i - 1
        rows = [first, *(first.at(minimum(last, r) * block["a_row"]) for r in range(1, tile.rows))]
        with f.loop(0, block["cols"], tile.cols, empty=False) as j:
            yield i, j, rows


def _merge_tile(
    block: Record, i: Register, j: Register, source: Register, tile: Tile, cols: Register
) -> None:
    c = block["c"].at(i * block["c_row"] + j * block["c_col"])
    rows = minimum(block["rows"] - i, tile.rows)
    layout = block["c_row"], block["c_col"], source, tile.cols
    i.function.call(VOID, "@merge", c, *layout, rows, cols, block["accumulate"])


def _hand_on_last_rows(block: Record, tile: Tile, short: Tile) -> Record:
    """26 rows are three tiles of 6 and two of 4, with none repeated. Gives what is left to do."""
    f, rows = block.address.function, block["rows"]
    odd = rows % tile.rows
    last = select(odd + tile.rows <= 2 * short.rows, odd + tile.rows, odd)
    is_in_place = block["a_panel"].eq(block["a_row"])  # a packed A has panels of one height
    own = Record(block.fields, f.stack(I64, len(block.fields)))
    own.update(**{name: block[name] for name in block.fields})
    with f.when((odd > 0) & (odd <= short.rows) & (last < rows) & is_in_place):
        first = rows - last
        a, c = (block[x].at(first * block[f"{x}_row"]) for x in "ac")
        own.update(rows=last, a=a, c=c)
        f.call(VOID, f"@{short.name}", own.address)
        own.update(rows=first, a=block["a"], c=block["c"])
    return own


def outer_kernel(tile: Tile, element: Type, target: Target) -> str:
    f = LLVMFunction(tile.name, VOID, target.has_fma, block=PTR)
    block, vector = Record(block_fields(element), f.parameters[0]), element.times(tile.lanes)
    aside = f.stack(vector, tile.rows * tile.vectors).to(element)
    places = [(r, v) for r in range(tile.rows) for v in range(tile.vectors)]
    largest, short, *_ = outer_tiles(element, target)
    if tile == largest:
        block = _hand_on_last_rows(block, tile, short)

    with _each_tile(f, block, tile) as (i, j, rows):
        start = minimum(j, block["last_col"])
        sums = {place: f.variable(f.constant(vector, 0)) for place in places}
        depth, a_col, b_row = block["depth"], block["a_col"], block["b_row"]
        with f.when(depth >= 128):  # each tile fetches a little of the rows of A that come next
            ahead = block["a_panel"] * tile.rows + j * a_col
            for row in rows:
                prefetch(row.at(ahead))
        with f.loop(0, block["segments"]) as segment:
            offset = f.variable(segment * block["a_segment"])
            b = f.variable(block["b"].at(start * block["b_panel"] + segment * block["b_segment"]))
            with f.loop(0, depth, empty=False):
                b_p = [b.load().at(v * tile.lanes).load(tile.lanes) for v in range(tile.vectors)]
                a_p = [row[offset.load()].splat(tile.lanes) for row in rows]
                for (r, v), total in sums.items():
                    total.store(multiply_add(a_p[r], b_p[v], total.load()))
                offset.store(offset.load() + a_col)
                b.store(b.load().at(b_row))

        # Whatever the tile computed twice, it stores twice: the same value to the same place.
        whole = (start >= 0) & (start + tile.cols <= block["cols"]) & block["c_col"].eq(1)
        out = select(whole, block["c"].at(i * block["c_row"] + start), aside)
        out_row, last = select(whole, block["c_row"], tile.cols), block["rows"] - i - 1
        out_rows = [out.at(minimum(last, r) * out_row) if r else out for r in range(tile.rows)]
        slots = {(r, v): out_rows[r].at(v * tile.lanes) for r, v in places}
        with f.when(whole & block["accumulate"].ne(0)):
            done = [
                first_lanes(j - start - v * tile.lanes, tile.lanes) for v in range(tile.vectors)
            ]
            for (r, v), total in sums.items():
                total.store(select(done[v], 0, total.load()) + slots[r, v].load(tile.lanes))
        for place, total in sums.items():
            slots[place].store(total.load())
        with f.when(~whole):
            cols = minimum(block["cols"] - j, tile.cols)
            _merge_tile(block, i, j, aside.at(j - start), tile, cols)
    return f.text()


def dot_kernel(tile: Tile, element: Type, target: Target) -> str:
    """Matrix times vector, where both run along k in memory, and depth is at least `tile.rows`."""
    f = LLVMFunction(tile.name, VOID, target.has_fma, block=PTR)
    block, lanes = Record(block_fields(element), f.parameters[0]), tile.rows
    depth = block["depth"]
    # The last vector overlaps the one before it. These are its lanes that are new.
    new = ~first_lanes(lanes - depth % lanes, lanes)

    with _each_tile(f, block, tile) as (i, j, rows):
        sums = [f.variable(f.constant(element.times(lanes), 0)) for _ in rows]
        with f.loop(0, block["segments"]) as segment:
            b = block["b"].at(j * block["b_panel"] + segment * block["b_segment"])
            offset = segment * block["a_segment"]

            def step(p: Register, wanted: Register) -> None:
                b_p = b.at(p).load(lanes)
                for row, total in zip(rows, sums):
                    more = multiply_add(row.at(offset + p).load(lanes), b_p, total.load())
                    total.store(select(wanted, more, total.load()))

            with f.loop(0, depth - (lanes - 1), lanes, empty=False) as p:
                step(p, f.constant(I1, 1))
            with f.when((depth % lanes).ne(0)):
                step(depth - lanes, new)

        # Add across lanes for all rows at once: a transpose that adds as it goes.
        totals = [each.load() for each in sums]
        while half := len(totals) // 2:
            pairs = [exchange(x, y, half) for x, y in zip(totals[:half], totals[half:])]
            totals = [x + y for x, y in pairs]
        whole = (i + lanes <= block["rows"]) & block["c_row"].eq(1) & block["accumulate"].eq(0)
        aside = f.stack(totals[0].type).to(element)
        select(whole, block["c"].at(i + j * block["c_col"]), aside).store(totals[0])
        with f.when(~whole):
            _merge_tile(block, i, j, aside, tile, j.like(1))
    return f.text()


def merge(element: Type, target: Target) -> str:
    """`c[:rows, :cols] = source`, or `+=`, for any strides of c."""
    array, lanes = pointer(element), square_side(element, target)
    strides = {"c": array, "c_row": I64, "c_col": I64, "source": array, "source_row": I64}
    f = LLVMFunction("merge", VOID, **strides, rows=I64, cols=I64, accumulate=I64)
    c, c_row, c_col, source, source_row, rows, cols, accumulate = f.parameters
    in_vectors = cols & -lanes
    rest = first_lanes(cols - in_vectors, lanes)

    def move(
        i: Register, j: Register, load: Callable[[Register], Register], store: Callable[..., None]
    ) -> None:
        slot = c.at(i * c_row + j * c_col)
        value = f.variable(load(source.at(i * source_row + j)))
        with f.when(accumulate.ne(0)):
            value.store(value.load() + load(slot))
        store(slot, value.load())

    with f.when(c_col.ne(1) | cols.eq(1)):
        with f.loop(0, cols, empty=False) as j, f.loop(0, rows, empty=False) as i:
            move(i, j, Register.load, Register.store)
        f.ret()
    with f.loop(0, rows, empty=False) as i:
        with f.loop(0, in_vectors, lanes) as j:
            move(i, j, lambda at: at.load(lanes), Register.store)
        with f.when(in_vectors < cols):
            move(
                i, in_vectors, lambda at: at.load_where(rest), lambda at, x: at.store_where(rest, x)
            )
    return f.text()
