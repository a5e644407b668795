"""Run one program every way that we can, and demand the same answer.

NumPy = the interpreter, as captured and after each pass through Fuse = native code
the module = what its text parses back to, before Legalize
reverse mode = forward mode = finite differences, along a random direction
`vmap` = a loop over the examples, for every third program
"""

import re
import warnings
from contextlib import nullcontext

import numpy as np
from fuzz.batches import check_batches
from fuzz.faults import Fault, during, same

import compiler as C
from compiler.backend.guard import guarded
from compiler.ir.nodes import type_of
from compiler.passes import Fuse, Gradient, Tangent, default_passes


def check_text(step, module):
    with during(f"text after {step}"):
        again = C.parse(str(module), module.constants)
        if again != module:
            ops, story = _first_difference(module, again)
            raise Fault(f"text parses to another module: {ops}", f"after {step}\n{story}")


def _first_difference(module, other):
    def outline(binding):
        operands = [str(type_of(each)) for each in binding.operands]
        return binding.op.name, [str(each.type) for each in binding.results], operands

    def unnamed(binding):
        return re.sub(r"\b(?![fiu]\d)[a-zA-Z_]\w*", "_", str(outline(binding)[1:]))

    for name, function in module.functions.items():
        for x, y in zip(function.body.walk(), other.functions[name].body.walk()):
            if x.op is not y.op or x.attrs.keys() != y.attrs.keys() or unnamed(x) != unnamed(y):
                story = [f"{outline(each)} {dict(each.attrs)}" for each in (x, y)]
                return f"{x.op.name} became {y.op.name}", "\n".join([f"in {name}", *story])
    return "in a detail", module


def check_pipeline(program, module, expected, tolerance, seen):
    """Each pass must keep the results, where they are finite gradients. Returns the last graph."""

    def compare(step, run):
        for arguments, results in zip(program.arguments(), expected):
            same(step, run(*arguments), results, tolerance, where_finite=program.differentiate)

    for one in default_passes(module):
        step, before = type(one).__name__, module
        if isinstance(one, Fuse) and not program.fuse:
            continue
        with during(step):
            module = one(module)
            if module.level in ("graph", "kernels") and module is not before:
                seen.update(ops_of(module))
                compare(step, lambda *arguments: C.evaluate(module, *arguments))
        if module.level == "graph":
            simplified = module
    with during("build"):
        compare("native code", guarded(module) if program.guard else C.build(module))
    return simplified


def ops_of(module):
    return {b.op.name for function in module.functions.values() for b in function.body.walk()}


def slope(loss, arguments, directions):
    """By central differences, or None if there is a kink or a jump within reach."""

    def at(step):
        moved = [
            x + step * directions[i] if i in directions else x for i, x in enumerate(arguments)
        ]
        return float(loss(*moved))

    try:
        here, step = at(0), 1e-6
        left, right, wide = here - at(-step), at(step) - here, at(4 * step) - at(-4 * step)
    except (ValueError, IndexError, ArithmeticError):  # a size that depends on the data has changed
        return None
    central, allowed = (
        (left + right) / (2 * step),
        1e-5 * (1 + abs(right / step)) + 1e-8 * abs(here),
    )
    smooth = abs(left - right) / step < 30 * allowed and abs(wide / (8 * step) - central) < allowed
    return (central, 10 * allowed) if smooth else None


def check_derivatives(program, module, expected, seen):
    """Returns the adjoint module and its results."""
    wrt = program.float_positions()
    with during("Gradient"):
        adjoint = Gradient(wrt)(module)
        results = [C.evaluate(adjoint, *arguments) for arguments in program.arguments()]
    with during("Tangent"):
        forward = Tangent(wrt)(module)
    seen.update(ops_of(adjoint))

    rng = np.random.default_rng(0)
    for arguments, value, (found, gradients) in zip(program.arguments(), expected, results):
        same("Gradient", found, value, 30 * program.tolerance)
        if any(np.shape(g) != np.shape(arguments[i]) for i, g in zip(wrt, gradients)):
            raise Fault("Gradient: wrong shapes", gradients)
        directions = {i: arguments[i] * 0 + _like(arguments[i], rng) for i in wrt}
        terms = [np.float64(g) * directions[i] for i, g in zip(wrt, gradients)]
        reverse, size = sum(map(np.sum, terms)), 1 + sum(np.abs(each).sum() for each in terms)
        with during("Tangent"):
            _, tangent = C.evaluate(forward, *arguments, *directions.values())
        if not (np.isfinite(tangent) and size < 1e7):
            continue
        if abs(tangent - reverse) > 30 * program.tolerance * size:
            raise Fault("forward and reverse mode differ", f"{tangent} and {reverse}")
        if program.tolerance > 1e-6 or "stop_gradient" in program.source:
            continue
        if measured := slope(program.namespace["loss"], arguments, directions):
            seen.add("finite differences")
            if abs(measured[0] - reverse) > measured[1]:
                raise Fault("finite differences disagree", f"{measured[0]}, not {reverse}")
    return adjoint, results


def _like(x, rng):
    drawn = rng.uniform(-1, 1, np.shape(x))
    return float(drawn) if type(x) is float else drawn.astype(x.dtype)


@np.errstate(all="ignore")
def check(program):
    """Raises a `Fault`, or returns the names of the ops and of the optional checks that it met."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        function = program.namespace["loss" if program.differentiate else "program"]
        with during("the first gradient") if program.twice else nullcontext():
            expected = [function(*arguments) for arguments in program.arguments()]
        tolerance = program.tolerance * (30 if program.differentiate else 1)
        with during("capture"):
            module = C.capture(function, *program.types())
        seen = ops_of(module)
        with during("interpreter"):
            for arguments, results in zip(program.arguments(), expected):
                same("interpreter", C.evaluate(module, *arguments), results, tolerance)
        if program.inputs.seed % 3 == 0:
            check_batches(program, function, tolerance, seen)
        if program.differentiate and program.float_positions():
            module, expected = check_derivatives(program, module, expected, seen)
        simplified = check_pipeline(program, module, expected, tolerance, seen)
        if program.inputs.seed % 2:  # parsing is slow, so programs take turns
            check_text("the graph passes", simplified)
        else:
            check_text("capture and Gradient", module)
        return seen
