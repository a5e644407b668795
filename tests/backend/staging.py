"""Modules built straight from staged values, so that a test decides exactly what IR it compiles."""

import numpy as np

import compiler as C
from compiler.backend.guard import guarded
from compiler.ir.builder import Builder
from compiler.ir.module import Module, interface_of
from compiler.ir.names import settle_names
from compiler.ir.nodes import Function, Var
from compiler.ir.pytrees.arguments import type_of_argument
from compiler.ir.pytrees.trees import tree_leaves
from compiler.ir.structured import from_tree, to_tree, trace


def stage(fn, *examples):
    with Builder():
        params = [Var(type_of_argument(x, "x"), f"x{k}") for k, x in enumerate(examples)]
        body = trace(params, lambda *values: [from_tree(fn(*map(to_tree, values)))])
    function = settle_names(Function("f", body))
    return Module({"f": function}, "f", interface_of(function))


def both_builds(module):
    """The ordinary build, and the one with guard pages."""
    native = C.build(module)
    return native, guarded(native.module)


def assert_close(got, want, tolerance=1e-12):
    for a, b in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if np.asarray(b).dtype.kind == "f":
            np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)


def rules_of(module, name):
    """The names of the rules that the pass applied."""
    (stage,) = [stage for stage in C.history(module) if stage.name == name]
    return [rewrite.rule for rewrite in stage.rewrites]
