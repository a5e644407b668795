"""A random program under the GPU's emulator must give what the interpreter gives."""

import warnings

import numpy as np
from fuzz.faults import during, same

import compiler as C


@np.errstate(all="ignore")
def check_on_gpu(program):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        function = program.namespace["loss" if program.differentiate else "program"]
        with during("capture"):
            module = C.capture(function, *program.types())
            if program.differentiate and program.float_positions():
                module = C.passes.Gradient(program.float_positions())(module)
        with during("build for a GPU"):
            native = C.build(module, target="cuda-emulator")
        tolerance = program.tolerance * (30 if program.differentiate else 1)
        for arguments in program.arguments():
            expected = C.evaluate(module, *arguments)
            for call in ("the first call", "the second", "a replay"):
                with during(f"{call} on a GPU"):
                    found = native(*arguments)
                same(call, found, expected, tolerance, where_finite=program.differentiate)
