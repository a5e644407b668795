"""The order in which loops touch memory, beside that of the same loops in Python."""

import numpy as np
import pytest
from lowering.random_schedules import random_schedule
from lowering.test_steps import BLUR, LAST_WINS, MATMUL, NEGATE, V, fused, matmul, triangle

import compiler as C
from compiler.ir.polynomials import Symbol
from compiler.lowering.counting.touches import touches
from compiler.lowering.loops import LOOP, PRODUCT
from compiler.passes import Schedule
from compiler.steps import collapse, compute_at, reorder, split, unroll, vectorize


def traces(module, sizes=()):
    kernels = (each for each in module.main.body.bindings if each.op is LOOP)
    found = (
        touches(x, dict(sizes), lambda loop: 4 * loop.attrs["interleave"] or 1) for x in kernels
    )
    return [{array.name: own for array, own in each.items()} for each in found]


def trace(program, steps):
    return traces(Schedule(steps)(fused(*program)))[-1]


def by_moment(own):
    return [
        part.tolist() for part in np.split(own.elements, 1 + np.flatnonzero(np.diff(own.moments)))
    ]


def test_plain_loops_go_as_python_does():
    found = trace(MATMUL, [])
    points = list(np.ndindex(20, 12, 37))
    assert by_moment(found["a"]) == [[37 * i + k] for i, _, k in points]
    assert by_moment(found["b"]) == [[12 * k + j] for _, j, k in points]
    assert found["c"].moments.tolist() == list(range(37, 240 * 38, 38))
    assert (found["a"].used_of_a_line, found["b"].used_of_a_line) == (7, 1)  # of 8


def test_lanes_and_copies_share_a_moment_and_stop_at_the_edge():
    found = trace(MATMUL, [split("i", 8), unroll("i_inner", jam=True), vectorize("j", 2)])
    tiles = [
        (range(i, min(i + 8, 20)), range(j, min(j + 8, 12))) for i in (0, 8, 16) for j in (0, 8)
    ]
    assert by_moment(found["c"]) == [[12 * i + j for i in ii for j in jj] for ii, jj in tiles]
    assert by_moment(found["b"]) == [[12 * k + j for j in jj] for _, jj in tiles for k in range(37)]
    assert found["b"].points == 20 * 12 * 37


def test_flat_and_triangular_loops_and_pieces():
    flat = trace(NEGATE, [collapse("i", "j"), vectorize("ij")])["a"]
    assert by_moment(flat) == np.arange(740).reshape(-1, 4).tolist()
    assert by_moment(trace((triangle, [V]), [])["v"]) == [
        [k] for i in range(7) for k in (i, *range(i + 1))
    ]
    found = trace(BLUR, [split("i1", 4), compute_at("light", "i1_outer")])
    assert found["light"].shape == (6, 37)
    assert found["a"].elements[::37][:9].tolist() == [37 * i for i in (0, 1, 2, 3, 4, 5, 4, 5, 6)]


def test_what_data_choose_is_left_out():
    (written,) = [own for own in trace(LAST_WINS, []).values() if own.is_written]
    assert not written.is_whole and not len(written.elements)


def test_a_huge_kernel_is_followed_without_a_gap_as_far_as_it_is_followed():
    module = fused(matmul, [C.f32["n", "n"]] * 2)
    (found,) = traces(Schedule([reorder("k", "j"), vectorize("j")])(module), {Symbol("n"): 1000})
    elements = found["b"].elements
    assert 10_000 < len(elements) < 100_000 and np.all(elements == np.arange(len(elements)))
    assert found["c"].moments[-1] <= found["b"].moments[-1] + 1
    (found,) = traces(Schedule([])(module), {Symbol("n"): 10**7})
    assert found["b"].elements[:2].tolist() == [0, 10**7] and not len(found["c"].elements)
    (found,) = traces(Schedule([])(module), {Symbol("n"): 0})
    assert not len(found["b"].elements)


@pytest.mark.parametrize("seed", range(6))
def test_any_schedule_touches_every_input(seed):
    args = [np.ones((5, 7)), np.ones((7, 6))]
    _, module = random_schedule(fused(matmul, args), seed, tries=12)
    for name, array in zip("ab", args):
        seen = {x for each in traces(module) if name in each for x in each[name].elements}
        is_gemm = any(each.op is PRODUCT for each in module.main.body.bindings)
        assert seen == (set() if is_gemm else set(range(array.size)))
