"""The entry point: look at the sizes and strides, and decide how to multiply.

For a 256×784 by 784×512 product in float32, with AVX2 and two threads, it decides on 6×16 tiles,
on packing B but not A, on four steps of 196 along k, and on eight tasks of about 64 columns.

Whatever changes the order of the additions (the tile, the steps, a split of k) is chosen from the
operands alone. The number of threads only decides who computes which elements of C.
"""

from compiler.backend.cpu.runtime.state import OUT_OF_MEMORY
from compiler.backend.cpu.threads import NUM_THREADS, PARALLEL_FOR
from compiler.backend.llvm.builder import (
    I32,
    I64,
    PTR,
    VOID,
    LLVMFunction,
    Record,
    Register,
    Type,
    ceil_divide,
    maximum,
    minimum,
    pointer,
    select,
)
from compiler.backend.target import Target

from .packing import SCRATCH_BYTES, scratch, square_side
from .tasks import job_fields, run_epilogue
from .tiles import Tile, dot_tile, outer_tiles

DEPTH = 256  # of a step: a tile's rows of A then fill a fraction of the first-level cache
DOT_DEPTH = 4096
PACKING_COST = 20  # half-cycles for each row of a B that is narrower than the tile
NEAR_BYTES = 32 * 1024  # an operand that spans no more is read where it lies
PACKED_B_BYTES = 280 * 1024  # stays in the second-level cache
THREADS_PAY = 16_000  # cycles
LONGEST_TASK = 4_000_000  # cycles, where batches allow a choice
SPARE = 4  # tasks for each thread
REUSE = 80  # rows or columns: a task that is any thinner spends too long fetching
SMALL_OUTPUT = 8192  # elements: too few to share out, so threads share k instead


def signature(element: Type) -> LLVMFunction:
    array = pointer(element)
    return LLVMFunction(
        f"matmul.f{element.bits}",
        I32,
        **dict.fromkeys("mnk", I64),
        **{"a": array, "a_row": I64, "a_col": I64},
        **{"b": array, "b_row": I64, "b_col": I64},
        **{"c": array, "c_row": I64, "accumulate": I64},
        **{"batch_rank": I64, "sum_rank": I64, "axes": pointer(I64)},
        **dict.fromkeys(("epilogue", "epilogue_context", "poll", "poll_context"), PTR),
    )


def entry(element: Type, target: Target) -> str:
    f = signature(element)
    job = Record(job_fields(element), f.stack(I64, len(job_fields(element))))
    renamed = {"m": "rows", "n": "cols", "k": "depth"}
    for each in f.parameters:
        job[renamed.get(each.name[1:], each.name[1:])] = each
    job.update(c_col=1, transposed=0, status=0, unpolled=0)

    outer_sums = _read_axes(f, job)
    with f.when(job["rows"].eq(0) | job["cols"].eq(0) | job["batches"].eq(0)):
        f.ret(0)
    step_cycles, depth = decide(f, job, element, target)

    terms = job["depth"] * job["segments"] * outer_sums
    loads = (job["rows"] + job["cols"]) * element.bits // 128  # 16 bytes a cycle, from afar
    cycles = (maximum(step_cycles, loads) * terms + job["rows"] * job["cols"]) * job["batches"]
    simple = (job["pack_a"] | job["pack_b"] | job["batch_rank"]).eq(0) & outer_sums.eq(1)
    with f.when(simple & (terms <= depth) & (cycles < THREADS_PAY)):
        f.call(VOID, job["kernel"], job.address)
        run_epilogue(job, 0, 0, job["rows"], 0, job["cols"])
        f.ret(0)

    _cut_steps(job, depth, outer_sums)
    _split_sum(job, terms, cycles, element)
    threads = select(cycles < THREADS_PAY, 1, f.call(I64, NUM_THREADS.name))
    tasks = _cut_tasks(f, job, threads, cycles, element, target)
    f.ret(_run(f, job, threads, tasks, element))
    return f.text()


def decide(
    f: LLVMFunction, job: Record, element: Type, target: Target
) -> tuple[Register, Register]:
    """Choose the orientation, tile and packing. Returns the cycles for one k, and step depth."""
    _orient(f, job, square_side(element, target))
    return _choose_tile(f, job, element, target), _choose_packing(job, element)


def _read_axes(f: LLVMFunction, job: Record) -> Register:
    """Count the batches. The last summed axis becomes the segments; returns the others' size."""
    rank, axes = job["batch_rank"] + job["sum_rank"], job["axes"]
    job.update(batches=1, segments=1, a_segment=0, b_segment=0)
    outer = f.variable(1)
    with f.loop(0, job["batch_rank"]) as axis:
        job["batches"] *= axes[axis * 4]
    with f.loop(job["batch_rank"], rank) as axis:
        outer.store(outer.load() * job["segments"])
        job.update(segments=axes[axis * 4], a_segment=axes[axis * 4 + 1])
        job["b_segment"] = axes[axis * 4 + 2]
    with f.when(job["depth"].eq(0) | job["segments"].eq(0) | outer.load().eq(0)):
        job.update(depth=1, segments=0, sum_rank=0)  # one step that adds nothing, and stores zeros
        outer.store(1)
    return outer.load()


def _orient(f: LLVMFunction, job: Record, side: int) -> None:
    """Compute Cᵀ = BᵀAᵀ instead, if C is thin and its long side then suits the vectors better."""
    m, n, k = job["rows"], job["cols"], job["depth"]
    job["b_col"] = select(n.eq(1), 1, job["b_col"])  # the stride of a lone element means nothing
    tall = job["a_row"].eq(1) & (n <= side // 2) & (m >= side) & (k >= 4 * n)
    flat = job["b_col"].ne(1) & (m <= 2 * side) & (n >= 2 * m) & (k >= 4 * m)
    with f.when(tall | flat):
        pairs = ("rows", "cols"), ("a", "b"), ("a_row", "b_col"), ("a_col", "b_row")
        for one, other in (*pairs, ("a_segment", "b_segment"), ("c_row", "c_col")):
            job[one], job[other] = job[other], job[one]
        job["transposed"] = 1


def _choose_tile(f: LLVMFunction, job: Record, element: Type, target: Target) -> Register:
    """Take the shape that wastes least on these sizes. Returns its cycles for one step of k."""
    best = f.variable(2**62)

    def consider(tile: Tile, cost: Register) -> None:
        with f.when(cost < best.load()):
            best.store(cost)
            job.update(kernel=f.symbol(f"@{tile.name}"), tile_rows=tile.rows, tile_cols=tile.cols)

    def count(tile: Tile) -> Register:
        return ceil_divide(job["rows"], tile.rows) * ceil_divide(job["cols"], tile.cols)

    for tile in outer_tiles(element, target):
        padding = select(job["cols"] < tile.cols, PACKING_COST + tile.vectors, 0)
        consider(tile, count(tile) * tile.cost + padding)
    dot = dot_tile(element, target)
    with f.when(job["a_col"].eq(1) & (job["depth"] >= dot.rows * job["cols"])):
        consider(dot, count(dot) * 2)
    return best.load() // 2


def _choose_packing(job: Record, element: Type) -> Register:
    """Pack an operand if the tiles cannot read it, or will read it often. Returns step depth."""
    near = NEAR_BYTES * 8 // element.bits
    m, n, k = job["rows"], job["cols"], minimum(job["depth"], DEPTH)
    dot = job["tile_cols"].eq(1)
    readable = select(dot, job["b_row"].eq(1), job["b_col"].eq(1) & (n >= job["tile_cols"]))
    b_far, a_far = abs(job["b_row"]) * k > near, abs(job["a_col"]) * k > near
    pack_b = ~readable | b_far & (m > 2 * job["tile_rows"])
    pack_a = a_far & (n > 2 * job["tile_cols"]) & (m > 1)
    job.update(pack_a=pack_a.cast("zext", I64), pack_b=pack_b.cast("zext", I64))
    job.update(a_panel=job["a_row"], b_panel=job["b_col"], last_col=n - job["tile_cols"])
    # The processor can prefetch along only a few rows at once, so B in place is read in thin slabs.
    slab = maximum(near // maximum(abs(job["b_row"]), near // DEPTH), 8)
    return select(dot, DOT_DEPTH, select(b_far & ~pack_b, slab, DEPTH))


def _cut_steps(job: Record, depth: Register, outer_sums: Register) -> None:
    """Cut k into steps of at most `depth` terms. A short k is made up from several segments."""
    job["depth_blocks"] = ceil_divide(job["depth"], depth)
    together = maximum(depth // job["depth"], 1)
    job["segment_blocks"] = maximum(ceil_divide(job["segments"], together), 1)
    job["steps"] = job["depth_blocks"] * job["segment_blocks"] * outer_sums


def _split_sum(job: Record, terms: Register, cycles: Register, element: Type) -> None:
    """Give a small C with a long sum several partial results, to be added in order."""
    size = job["rows"] * job["cols"]
    room = (SCRATCH_BYTES * 8 // element.bits) // size
    most = minimum(minimum(job["steps"], room), minimum(terms // 256, cycles // (THREADS_PAY // 2)))
    most = select(job["batches"].eq(1) & (size <= SMALL_OUTPUT), most, 1)
    job["splits"] = 1
    for count in (2, 4, 8, 16):
        job["splits"] = select(most >= count, count, job["splits"])


def _cut_tasks(
    f: LLVMFunction, job: Record, threads: Register, cycles: Register, element: Type, target: Target
) -> Register:
    """Cut C into as few tasks as fit the cache and share out evenly. Returns their number."""
    row_tiles = ceil_divide(job["rows"], job["tile_rows"])
    col_tiles = ceil_divide(job["cols"], job["tile_cols"])
    depth = ceil_divide(job["depth"], job["depth_blocks"])
    depth *= ceil_divide(job["segments"], job["segment_blocks"])
    panel = (depth + square_side(element, target)) * job["tile_cols"]
    fit = select(job["pack_b"].ne(0), (PACKED_B_BYTES * 8 // element.bits) // panel, 256)
    job["col_blocks"] = ceil_divide(col_tiles, maximum(fit, 1))
    job["row_blocks"] = ceil_divide(row_tiles, 256)
    groups = maximum(cycles // LONGEST_TASK, select(threads > 1, 8 * threads, 1))
    job["batch_groups"] = minimum(job["batches"], groups)

    with f.repeat() as go_on_if:
        tasks = job["splits"] * job["batch_groups"] * job["row_blocks"] * job["col_blocks"]
        # Tasks one above the other each fetch the same B, and tasks side by side the same A.
        # Packing costs about four times as much as reading.
        row_reuse = job["rows"] // (job["row_blocks"] * select(job["pack_b"].ne(0), 4, 1))
        col_reuse = job["cols"] // (job["col_blocks"] * select(job["pack_a"].ne(0), 4, 1))
        # Spare tasks let a quick core take work from a slow or busy one.
        spare = (tasks < SPARE * threads) & (threads > 1) & (cycles > tasks * (8 * THREADS_PAY))
        spare &= maximum(row_reuse, col_reuse) > REUSE
        go_on_if(spare | (tasks % threads).ne(0) & (tasks < 8 * threads))
        more_rows, more_cols = job["row_blocks"] < row_tiles, job["col_blocks"] < col_tiles
        go_on_if(more_rows | more_cols)
        by_rows = (more_rows & (row_reuse > col_reuse) | ~more_cols).cast("zext", I64)
        job["row_blocks"] += by_rows
        job["col_blocks"] += 1 - by_rows
    return tasks


def _run(
    f: LLVMFunction, job: Record, threads: Register, tasks: Register, element: Type
) -> Register:
    split, status = job["splits"] > 1, f.variable(f.constant(I32, 0))
    with scratch(tasks.like(0), split) as buffer:
        with f.when(split & buffer.eq(0)):
            f.ret(OUT_OF_MEMORY)
        job["partials"] = partials = buffer.to(element)
        with f.when(threads > 1):
            task, poll = f.symbol("@task"), f.symbol("@poll_job")
            status.store(f.call(I32, PARALLEL_FOR.name, task, job.address, tasks, poll))
        with f.loop(0, select(threads > 1, 0, tasks)) as number, f.when(status.load().eq(0)):
            status.store(f.call(I32, "@task", job.address, number, 0))

        with f.when(split & status.load().eq(0)):
            m, n = job["rows"], job["cols"]
            with f.loop(0, job["splits"]) as each:
                layout = job["c_row"], job["c_col"], partials.at(each * m * n), n
                f.call(VOID, "@merge", job["c"], *layout, m, n, job["accumulate"] | each)
            run_epilogue(job, 0, 0, m, 0, n)
    return status.load()
