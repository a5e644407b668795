"""Programs from other fields, written with no thought for the compiler, against plain NumPy.

Each file in `fields/` has a `program` and its `inputs`. The first argument is differentiated.
"""

import copy
import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
from derive.running import assert_agrees, gradient_stage
from oracle import assert_same, leaves, tree_map

import compiler as C

FILES = sorted(Path(__file__).with_name("fields").glob("*.py"))
SLOW = {
    "american_put",
    "batch_norm_adam",
    "beam_decoder",
    "cavity",
    "graph_attention",
    "matern_process",
    "natural_spline",
    "quaternions",
    "registration",
    "robust_kmeans",
}
every_program = pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.exhaustive] * (path.stem in SLOW))
        for path in FILES
    ],
)


def load(path):
    spec = importlib.util.spec_from_file_location(f"field_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.program, module.inputs(np.random.default_rng(0))


def total(out):
    if isinstance(out, dict):
        out = list(out.values())
    if isinstance(out, (list, tuple)):
        return sum([total(item) for item in out])
    return np.sum(np.sin(out * 1.0))


@every_program
def test_value(path):
    program, args = load(path)
    assert_same(C.jit(program)(*args), program(*copy.deepcopy(args)), tol=1e-8)


@every_program
def test_gradient(path):
    program, (first, *rest) = load(path)

    def loss(first, *rest):
        return total(program(first, *rest))

    gradient, rng = C.grad(loss)(first, *rest), np.random.default_rng(1)
    for _ in range(3):
        direction = [rng.normal(size=np.shape(x)) for x in leaves(first)]
        steps = {id(x): step for x, step in zip(leaves(first), direction)}

        def moved(by):
            return loss(tree_map(lambda x: x + by * steps[id(x)], first), *copy.deepcopy(rest))

        got = sum(np.sum(g * step) for g, step in zip(leaves(gradient), direction))
        assert_same(got, (moved(1e-6) - moved(-1e-6)) / 2e-6, tol=1e-5)


@pytest.mark.exhaustive
@every_program
def test_derivation(path):
    program, args = load(path)
    module = C.capture(lambda *args: total(program(*args)), *args)
    assert_agrees(gradient_stage(module, 0), args, tolerance=1e-7)
