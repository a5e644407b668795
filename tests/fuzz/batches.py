"""A random program under `vmap`, against a loop over the examples.

vmap(f) = the loop = the pass `Vmap` on that loop = native code
vmap(grad(f)) = the loop's gradients, which grad(sum(vmap(f))) gives too
"""

import random
from dataclasses import replace

import numpy as np
from fuzz.faults import Fault, during, leaves, same

import compiler as C
from compiler.errors import CompilerError
from compiler.transforms import as_loops

COUNT = 3  # examples


def draw_batch(program):
    """The axis of each argument, the examples, and the arguments that hold them all."""
    chance, inputs = random.Random(program.inputs.seed), program.inputs
    drawn = (replace(program, inputs=replace(inputs, seed=inputs.seed + k)) for k in range(COUNT))
    columns = list(zip(*(each.arguments()[0] for each in drawn)))
    # A batch of Python's floats is an array, whose items would promote in another way.
    free = [k for k, column in enumerate(columns) if type(column[0]) is not float]
    mapped = chance.sample(free, chance.randint(min(len(free), 1), len(free)))
    axes = tuple(
        chance.randint(0, np.ndim(column[0])) if k in mapped else None
        for k, column in enumerate(columns)
    )
    columns = [xs[:1] * COUNT if axis is None else xs for xs, axis in zip(columns, axes)]
    whole = [xs[0] if axis is None else np.stack(xs, axis) for xs, axis in zip(columns, axes)]
    return axes, list(zip(*columns)), whole


def interpreted(fn, arguments):
    return C.evaluate(C.capture(fn, *arguments), *arguments)


def looped(fn, examples):
    """The stacked results, or None if an example fails or their shapes differ."""
    module = C.capture(fn, *examples[0])
    try:
        results = [leaves(C.evaluate(module, *example)) for example in examples]
        return [np.stack(column) for column in zip(*results)]
    except (CompilerError, ValueError):
        return None


def check_batches(program, fn, tolerance, seen):
    axes, examples, whole = draw_batch(program)
    if all(axis is None for axis in axes):
        return
    expected, mapped = looped(fn, examples), C.vmap(fn, axes)
    if expected is None:
        try:
            interpreted(mapped, whole)
        except CompilerError:
            return
        raise Fault("vmap: no error where the loop fails", axes)
    seen.add("vmap")
    with during("vmap"):
        same("vmap", interpreted(mapped, whole), expected, tolerance)
    with during("the pass Vmap"):
        module = C.passes.Vmap()(C.capture(as_loops(mapped), *whole))
        same("the pass Vmap", C.evaluate(module, *whole), expected, tolerance)
    if not program.differentiate or not program.float_positions():
        with during("vmap, in native code"):
            same("vmap, in native code", mapped(*whole), expected, tolerance)
        return
    wrt = program.float_positions()
    each = looped(C.grad(fn, wrt), examples)
    with during("vmap of grad"):
        found = interpreted(C.vmap(C.grad(fn, wrt), axes), whole)
        same("vmap of grad", found, each, tolerance, where_finite=True)
    totals = [
        g.sum(0) if axes[k] is None else np.moveaxis(g, 0, axes[k]) for k, g in zip(wrt, each)
    ]
    with during("grad of vmap"):
        found = interpreted(C.grad(lambda *args: np.sum(mapped(*args)), wrt), whole)
        same("grad of vmap", found, totals, tolerance, where_finite=True)
