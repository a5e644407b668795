"""Running a derivation under NumPy, beside the gradient that the compiler made."""

import copy
import re
import warnings
from xml.etree import ElementTree

import numpy as np

import compiler as C
from compiler.derive import derive_stage
from compiler.ir.pytrees.trees import tree_leaves


def run(derivation, *args):
    namespace = derivation.constants
    exec(derivation.python, namespace)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return namespace[re.findall(r"^def (\w+)", derivation.python, re.M)[-1]](*args)


def backward(derivation):
    """The lines of the last function's backward pass."""
    lines = derivation.python.rstrip().split("\n\n")[-1].split("\n")
    return [line[4:] for line in lines if line.startswith("    ")]


def gradient_stage(module, wrt=None):
    (stage,) = C.history(module, [C.passes.Gradient(wrt)])
    return stage


def assert_agrees(stage, *argument_lists, tolerance=1e-9):
    """Wherever the compiled gradient is finite. Gives the derivation."""
    derivation = derive_stage(stage, argument_lists[0])
    for args in argument_lists:
        with np.errstate(all="ignore"):
            expected = list(tree_leaves(C.evaluate(stage.after, *args)))
        if not np.isfinite(expected[0]):
            continue
        given = copy.deepcopy(args)
        found = list(tree_leaves(run(derivation, *given)))
        np.testing.assert_equal(list(tree_leaves(given)), list(tree_leaves(args)))
        numbers = [pair for pair in zip(found, expected, strict=True) if pair[1] is not None]
        scale = max(
            np.abs(y[np.isfinite(y)]).max(initial=1)
            for y in map(np.ravel, expected)
            if y.dtype.kind == "f"
        )
        for x, y in (map(np.asarray, pair) for pair in numbers):
            assert (x.shape, x.dtype) == (y.shape, y.dtype), "another type"
            finite = np.isfinite(y)
            assert scale > 1e7 or np.all(abs(x - y)[finite] <= tolerance * scale), "another value"
    return derivation


def assert_can_be_shown(derivation, stage):
    ElementTree.fromstring(derivation.mathml)
    assert derivation.latex.count("{") - derivation.latex.count(r"\{") == derivation.latex.count(
        "}"
    ) - derivation.latex.count(r"\}")
    for function in stage.before.functions.values():
        for binding in function.body.walk():
            for formula in derivation.adjoints(binding):
                ElementTree.fromstring(formula.mathml)
                assert formula.text and formula.unicode
