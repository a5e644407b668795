"""The fuzzer's programs, derived and run under NumPy against the compiled gradient.

    PYTHONPATH=tests python -m derive.random_programs 0 2000

Even seeds are array programs, and odd ones are all branches, loops and calls.
"""

import dataclasses
import random
import sys
import traceback
from collections import defaultdict

import numpy as np
from derive.running import assert_agrees, assert_can_be_shown, gradient_stage
from fuzz import paths
from fuzz.campaign import shrink
from fuzz.generate import generate
from fuzz.programs import run_source

import compiler as C
from compiler.derive import derive_stage


def array_program(seed):
    program = generate(random.Random(seed))
    inputs = dataclasses.replace(program.inputs, special=False)
    return dataclasses.replace(program, inputs=inputs, differentiate=True)


def array_case(program):
    module = C.capture(program.namespace["loss"], *program.types())
    stage = gradient_stage(module, program.float_positions())
    for arguments in program.arguments():
        C.evaluate(module, *arguments)
    return stage, program.arguments(), 300 * program.tolerance


def scalar_case(seed):
    rng = random.Random(seed)
    source = paths.write(rng)
    module = C.capture(run_source(source)["f"], C.f64[()], C.f64[()], C.i64[()])
    points = [
        [*np.float64([rng.uniform(-1, 2), rng.uniform(-1, 2)]), np.int64(n)] for n in range(3)
    ]
    return gradient_stage(module), points, 1e-7


def check(stage, points, tolerance):
    assert_can_be_shown(assert_agrees(stage, *points, tolerance=tolerance), stage)


def fault(make, thing):
    """None, or the fault's kind and its story. What has no compiled gradient has no fault."""
    try:
        with np.errstate(all="ignore"):
            case = make(thing)
    except Exception:
        return None
    try:
        check(*case)
    except Exception as error:
        at = traceback.extract_tb(error.__traceback__)[-1]
        kind = f"{type(error).__name__} in {at.name}: {str(error)[:24]}"
        story = traceback.format_exc(-3)
        return kind, story + (derive_stage(case[0]).python if "compiler" not in at.filename else "")
    return None


def fault_of(seed):
    return fault(scalar_case, seed) if seed % 2 else fault(array_case, array_program(seed))


def describe(seed, kind, story):
    if seed % 2:
        return f"{paths.write(random.Random(seed))}\n{story}"
    small = shrink(array_program(seed), kind, lambda each: fault(array_case, each))
    return small.source[small.source.index("def program") :] + fault(array_case, small)[1]


def main(start, stop):
    faults = defaultdict(list)
    for seed in range(start, stop):
        if found := fault_of(seed):
            faults[found[0]].append(seed)
            story = describe(seed, *found) if len(faults[found[0]]) == 1 else found[0]
            print(f"=== seed {seed}\n{story}", flush=True)
    print(f"{stop - start} programs, {sum(map(len, faults.values()))} with a fault")
    for kind, seeds in faults.items():
        print(f"{len(seeds):6} {kind}: seeds {seeds[:8]}")
    return bool(faults)


if __name__ == "__main__":
    raise SystemExit(main(*map(int, sys.argv[1:])))
