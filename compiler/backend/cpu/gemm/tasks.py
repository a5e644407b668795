"""One thread's piece of a product: some rows and columns of C, for some batches and some of k.

    for step in steps:                       # as much of k as keeps B's block in the cache
        for batch in batches:
            pack B[step, cols]
            for rows in bands:
                pack A[rows, step]           # only if it is transposed
                kernel(A[rows, step], B[step, cols], C[rows, cols])

After the last step a band of C is finished, and the epilogue sees it while it is still in cache.
"""

from compiler.backend.cpu.runtime.state import OUT_OF_MEMORY
from compiler.backend.llvm.builder import (
    I32,
    I64,
    PTR,
    VOID,
    LLVMFunction,
    Record,
    Register,
    Type,
    minimum,
    pointer,
    select,
)
from compiler.backend.target import Target

from .packing import SCRATCH_BYTES, scratch, square_side
from .tiles import block_fields

BAND = 48  # rows of packed A: whole tiles of every shape, and whole cache lines
PACKED_A_BYTES = SCRATCH_BYTES // 4  # the start of a scratch buffer; B has the rest
POLL_EVERY = 20_000_000  # multiply-adds, counting a thin block as 16 wide: a millisecond or two


def job_fields(element: Type) -> dict[str, Type]:
    """What all tasks of a product share. It starts as a kernel's block: the whole product."""
    numbers = (
        "transposed",  # 1 if we compute Cᵀ = BᵀAᵀ
        *("batch_rank", "batches", "sum_rank", "b_col"),
        *("tile_rows", "tile_cols", "pack_a", "pack_b"),
        *("depth_blocks", "segment_blocks", "steps"),  # how k and the summed axes are cut
        *("splits", "batch_groups", "row_blocks", "col_blocks"),  # the grid of tasks
        *("status", "unpolled"),
    )
    pointers = ("kernel", "epilogue", "epilogue_context", "poll", "poll_context")
    arrays = {"axes": pointer(I64), "partials": pointer(element)}
    fields = block_fields(element) | dict.fromkeys(numbers, I64)
    return fields | dict.fromkeys(pointers, PTR) | arrays


def run_epilogue(job: Record, batch: Register | int, *block: Register | int) -> None:
    """Report a finished (row, rows, col, cols), in the caller's orientation."""
    f = job.address.function
    with f.when(job["epilogue"].ne(0)):
        turned = job["transposed"].ne(0)
        sides = [select(turned, block[i ^ 2], block[i]) for i in range(4)]
        f.call(VOID, job["epilogue"], job["epilogue_context"], batch, *sides)


def _digits(number: Register, *bases: Register) -> list[Register]:
    """A flat index as one index for each base, the quickest first, and what is left over."""
    digits = []
    for base in bases:
        digits.append(number % base)
        number //= base
    return [*digits, number]


def _part(index: Register, parts: Register, total: Register) -> tuple[Register, Register]:
    """The start and the end of one of `parts` nearly equal parts."""
    share, extra = total // parts, total % parts  # index * total could overflow
    start, end = (each * share + each * extra // parts for each in (index, index + 1))
    return start, end


def _tiled_part(
    index: Register, parts: Register, total: Register, tile: Register
) -> tuple[Register, Register]:
    start, end = _part(index, parts, (total + tile - 1) // tile)
    return start * tile, minimum(end * tile, total)


def _offsets(job: Record, flat: Register, first: Register | int, count: Register) -> list[Register]:
    """Where a flat index over `count` of the extra axes lies in A, B and C."""
    f = flat.function
    rest, offsets = f.variable(flat), [f.variable(0) for _ in "abc"]
    with f.loop(0, count) as back:
        axis = job["axes"].at((count - 1 - back + first) * 4)
        index, outer = _digits(rest.load(), axis[0])
        rest.store(outer)
        strides = axis[1 + job["transposed"]], axis[2 - job["transposed"]], axis[3]
        for offset, stride in zip(offsets, strides):
            offset.store(offset.load() + index * stride)
    return [each.load() for each in offsets]


def poll(element: Type) -> str:
    """Calls the product's `poll`, and tells the tasks that are under way if they must stop."""
    f = LLVMFunction("poll_job", I32, job=PTR)
    job = Record(job_fields(element), f.parameters[0])
    with f.when(job["poll"].ne(0)):
        status = f.call(I32, job["poll"], job["poll_context"])
        with f.when(status.ne(0)):
            job.field("status").atomically("xchg", status.cast("sext", I64))
            f.ret(status)
    f.ret(0)
    return f.text("internal")


def _poll_now_and_then(job: Record, thread: Register, block: Record) -> None:
    f = thread.function
    with f.when(thread.eq(0)):
        area = (block["rows"] + 16) * (block["cols"] + 16)
        job["unpolled"] += area * (block["depth"] * block["segments"] + 1)
        with f.when(job["unpolled"] > POLL_EVERY):
            job["unpolled"] = 0
            f.call(I32, "@poll_job", job.address)


def task(element: Type, target: Target) -> str:
    f = LLVMFunction("task", I32, job=PTR, number=I64, thread=I64)
    job, (_, number, thread) = Record(job_fields(element), f.parameters[0]), f.parameters
    block = Record(block_fields(element), f.stack(I64, len(block_fields(element))))
    for name in block.fields:
        block[name] = job[name]

    grid = job["col_blocks"], job["row_blocks"], job["batch_groups"]
    col_block, row_block, group, split = _digits(number, *grid)
    left, right = _tiled_part(col_block, job["col_blocks"], job["cols"], job["tile_cols"])
    top, bottom = _tiled_part(row_block, job["row_blocks"], job["rows"], job["tile_rows"])
    batches = _part(group, job["batch_groups"], job["batches"])
    first_step, end_step = _part(split, job["splits"], job["steps"])
    block.update(cols=right - left, last_col=job["last_col"] - left)

    final, c = job["splits"].eq(1), f.variable(job["c"])
    with f.when(~final):
        c.store(job["partials"].at(split * job["rows"] * job["cols"]))
        block.update(c_row=job["cols"], c_col=1, accumulate=0)
    pack_a, pack_b = job["pack_a"].ne(0), job["pack_b"].ne(0)
    # A band only has to be short if something will read it again.
    band = select(pack_a | job["epilogue"].ne(0) & (right - left > 32), BAND, 16 * BAND)

    def pack(out: Register, width: Register, source: Register, *layout: Register) -> Register:
        """Pack each segment of a step, and return the `panel` stride that it is stored with."""
        segment_stride, row, col, cols, readable = layout
        panel = block["depth"] * block["segments"] + square_side(element, target)
        with f.loop(0, block["segments"]) as s:
            into = out.at(s * block["depth"] * width), panel, width
            sizes = block["depth"], cols, readable
            f.call(VOID, "@pack", *into, source.at(s * segment_stride), row, col, *sizes)
        return panel

    with scratch(thread + 1, pack_a | pack_b) as buffer:
        with f.when((pack_a | pack_b) & buffer.eq(0)):
            f.ret(OUT_OF_MEMORY)
        packed_a, packed_b = buffer.to(element), buffer.at(PACKED_A_BYTES).to(element)

        with f.section() as go_on_if, f.loop(first_step, end_step) as step:
            depth_block, segment_block, outer = _digits(
                step, job["depth_blocks"], job["segment_blocks"]
            )
            p, p_end = _part(depth_block, job["depth_blocks"], job["depth"])
            s, s_end = _part(segment_block, job["segment_blocks"], job["segments"])
            block.update(depth=p_end - p, segments=s_end - s)
            a_sum, b_sum, _ = _offsets(job, outer, job["batch_rank"], job["sum_rank"] - 1)
            a_step = job["a"].at(a_sum + s * job["a_segment"] + p * job["a_col"])
            b_step = job["b"].at(b_sum + s * job["b_segment"] + p * job["b_row"])
            in_buffer = f.variable(f.constant(pointer(element), 0))

            with f.loop(*batches) as batch:
                a_batch, b_batch, c_batch = _offsets(job, batch, 0, job["batch_rank"])
                b = b_step.at(b_batch + left * job["b_col"])
                block["b"] = select(pack_b, packed_b, b)
                with f.when(pack_b & b.ne(in_buffer.load())):  # batches may share their B
                    in_buffer.store(b)
                    width = job["tile_cols"]
                    strides = job["b_segment"], job["b_row"], job["b_col"]
                    panel = pack(packed_b, width, b, *strides, right - left, job["cols"] - left)
                    block.update(b_panel=panel, b_row=width, b_segment=block["depth"] * width)
                    block["last_col"] = right

                with f.loop(top, bottom, band) as i:
                    rows, a = minimum(bottom - i, band), a_step.at(a_batch + i * job["a_row"])
                    corner = c.load().at(c_batch + i * block["c_row"] + left * block["c_col"])
                    block.update(rows=rows, a=select(pack_a, packed_a, a), c=corner)
                    with f.when(pack_a):
                        width = job["tile_rows"]
                        strides = job["a_segment"], job["a_col"], job["a_row"]
                        panel = pack(packed_a, width, a, *strides, rows, job["rows"] - i)
                        block.update(a_panel=panel, a_row=1, a_col=width)
                        block["a_segment"] = block["depth"] * width
                    f.call(VOID, job["kernel"], block.address)
                    with f.when(final & (step + 1).eq(end_step)):
                        run_epilogue(job, batch, i, rows, left, right - left)
                    _poll_now_and_then(job, thread, block)
                    go_on_if(job.field("status").watch().eq(0))
            block["accumulate"] = 1
    f.ret(job.field("status").watch().cast("trunc", I32))
    return f.text("internal")
