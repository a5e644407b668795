"""The reference meaning of kernels, computed for all indices at once with NumPy.

Inside a kernel each value is an array with one leading axis per index around it, the innermost
kernel's first, so that broadcasting lines an inner value up with the outer ones:

    for i in n:  for k in m:  a[i, k]        i: shape (n,),  k: (m, 1),  the load: (m, n)

A mask says which points are live, so the untaken side of an `if` reads nothing out of range.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import BoundsError
from ..ir.interpreter import evaluate_atom, evaluate_elementwise, evaluate_size
from ..ir.nodes import Binding, Block, type_of
from ..ir.structured import if_

COMBINE = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
MAX_POINTS = 1 << 22  # evaluated at once; a larger domain is cut along its first axis


def identity_of(combine: str, dtype: np.dtype) -> Any:
    """What a reduction over nothing gives."""
    if combine in ("sum", "prod"):
        return dtype.type(combine == "prod")
    if dtype.kind == "f":
        return dtype.type(-np.inf if combine == "max" else np.inf)
    if dtype.kind == "b":
        return np.bool_(combine == "min")
    return dtype.type(np.iinfo(dtype).min if combine == "max" else np.iinfo(dtype).max)


def _check_bounds(indices: Sequence[Any], shape: Sequence[Any], live: Any) -> None:
    for axis, (index, extent) in enumerate(zip(indices, shape)):
        missed = np.asarray(live & ((index < 0) | (index >= extent)))
        if missed.any():
            at, size = (np.broadcast_to(x, missed.shape)[missed][0] for x in (index, extent))
            problem = f"index {at} is out of bounds for axis {axis} with size {size}"
            raise BoundsError(problem, "A kernel's indices never wrap. Guard with `if_then_else`.")


def _is_inside(position: Sequence[int], shape: Sequence[int]) -> bool:
    return all(0 <= index < extent for index, extent in zip(position, shape))


def load_one(x: np.ndarray, indices: Sequence[int]) -> Any:
    if not _is_inside(indices, x.shape):
        _check_bounds(indices, x.shape, True)
    return x[tuple(indices)]


def _load(binding: Binding, env: dict, live: Any) -> Any:
    x, *indices = (np.asarray(evaluate_atom(atom, env)) for atom in binding.operands)
    own = type_of(binding.operands[0]).shape
    # Unchecked loads are checked here too: that is how a test sees a pass that was wrong to trust.
    _check_bounds(indices, [evaluate_size(size, env) for size in own], live)
    if not x.size:
        return np.zeros((), x.dtype)
    batch = np.ix_(*map(np.arange, x.shape[: -len(own)]))
    return x[(*batch, *(np.clip(i, 0, n - 1) for i, n in zip(indices, x.shape[-len(own) :])))]


def _run_block(block: Block, env: dict, live: Any, depth: int) -> list[np.ndarray]:
    for binding in block.bindings:
        try:
            env.update(zip(binding.results, _run_binding(binding, env, live, depth)))
        except BoundsError as error:
            raise error.at(binding.origin.stack) from None
    return [np.asarray(evaluate_atom(x, env), type_of(x).dtype) for x in block.results]


def _run_binding(binding: Binding, env: dict, live: Any, depth: int) -> Sequence[Any]:
    op = binding.op
    if op.name == "load":
        return [_load(binding, env, live)]
    if op.name == "compute":
        return _compute(binding, env, live, depth)
    operands = [evaluate_atom(atom, env) for atom in binding.operands]
    if op is if_:
        test = np.asarray(operands[0], bool)
        then = _run_block(binding.blocks[0], env, live & test, depth)
        otherwise = _run_block(binding.blocks[1], env, live & ~test, depth)
        tests = [test.reshape(test.shape + (1,) * var.type.ndim) for var in binding.results]
        return list(map(np.where, tests, then, otherwise))
    if op.kind == "elementwise":
        return [evaluate_elementwise(binding, operands)]
    assert op.name == "constant" and op.evaluate, f"{op.name} cannot be part of a kernel"
    return [op.evaluate(**binding.attrs)]


def _domain(binding: Binding, env: dict, live: Any, depth: int, rows: slice) -> tuple[tuple, Any]:
    """Binds the indices. Gives the shape of all their axes and the outer ones, and the mask."""
    extents = [evaluate_size(size, env) for size in binding.attrs["shape"]]
    shape = []
    for axis, (index, extent) in enumerate(zip(binding.blocks[0].params, extents)):
        # An extent may depend on an outer index, as in a sum up to the diagonal.
        steps = np.arange(np.max(np.where(live, extent, 0), initial=0))[rows if axis == 0 else ...]
        env[index] = steps.reshape(-1, *[1] * (len(extents) - axis - 1 + depth))
        shape.append(len(steps))
    for index, extent in zip(binding.blocks[0].params, extents):
        if np.ndim(extent) or not np.all(env[index] < extent) or not env[index].size:
            live = live & (env[index] < extent)
    return tuple(shape), live


def _compute(
    binding: Binding, env: dict, live: Any, depth: int, rows: slice = slice(None)
) -> list[np.ndarray]:
    shape, live = _domain(binding, env, live, depth, rows)
    rank, results = len(shape), []
    elements = _run_block(binding.blocks[0], env, live, depth + rank)
    for x, atom, combine in zip(elements, binding.blocks[0].results, binding.attrs["combine"]):
        own = type_of(atom).ndim
        if combine and not np.all(live):
            mask = np.reshape(live, np.shape(live) + (1,) * own)
            x = np.where(mask, x, identity_of(combine, x.dtype))
        if not np.any(live):  # no point ran, so the inner kernels' shapes say nothing
            sizes = [np.max(evaluate_size(s, env), initial=0) for s in type_of(atom).shape]
            x = np.full(sizes, identity_of(combine or "sum", x.dtype))
        x = x.reshape((1,) * (rank + depth + own - x.ndim) + x.shape)
        x = np.broadcast_to(x, shape + x.shape[rank:])
        if combine:
            # Float32 is summed in float64, so that the reference is at least as exact as NumPy.
            wide = np.float64 if combine == "sum" and x.dtype.kind == "f" else x.dtype
            start = identity_of(combine, x.dtype)
            x = COMBINE[combine].reduce(x, tuple(range(rank)), wide, initial=start).astype(x.dtype)
        else:
            x = np.moveaxis(x, range(rank), range(depth, depth + rank))
        results.append(x)
    return results


def _points(binding: Binding, env: dict) -> int:
    """About how many points the deepest nest visits. Extents that are not known yet count as 1."""
    inner = [_points(b, env) for block in binding.blocks for b in block.bindings if b.blocks]
    points = max(inner, default=1)
    for size in binding.attrs.get("shape", ()):
        known = all(leaf in env and not np.ndim(env[leaf]) for leaf in getattr(size, "leaves", ()))
        points *= int(evaluate_size(size, env)) if known else 1
    return points


def run_compute(binding: Binding, outer: dict) -> list[np.ndarray]:
    env = {leaf: outer[leaf] for leaf in binding.reads}
    points = _points(binding, env)
    if points <= MAX_POINTS or not binding.attrs["shape"]:
        return _compute(binding, env, True, 0)
    rows = evaluate_size(binding.attrs["shape"][0], env)
    step = max(1, rows * MAX_POINTS // points)
    pieces = [_compute(binding, env, True, 0, slice(r, r + step)) for r in range(0, rows, step)]
    return [
        COMBINE[combine].reduce(parts, dtype=parts[0].dtype) if combine else np.concatenate(parts)
        for parts, combine in zip(zip(*pieces), binding.attrs["combine"])
    ]


def run_scatter(binding: Binding, outer: dict) -> list[np.ndarray]:
    env = {leaf: outer[leaf] for leaf in binding.reads}
    result = np.array(evaluate_atom(binding.operands[0], env))
    shape, live = _domain(binding, env, True, 0, slice(None))
    if 0 in shape:
        return [result]
    parts = _run_block(binding.blocks[0], env, live, len(shape))
    # A loop that fills an array comes here for each element, and that needs no broadcasting.
    *position, values = (np.broadcast_to(x, shape).ravel() if shape else x[()] for x in parts)
    if shape or not _is_inside(position, result.shape):
        _check_bounds(position, result.shape, True)
    if binding.attrs["combine"] == "add":
        np.add.at(result, tuple(position), values)
    else:
        result[tuple(position)] = values
    return [result]
