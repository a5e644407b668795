"""The form for each kind of step, from its signature.

split(loop, factor)   →   split  [ i ▾ ]  factor [ 4 ]
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from compiler import steps
from compiler.tooling.records import INTERLEAVE_COUNTS, ROW_COUNTS

PURPOSES: dict[Callable[..., Any], str] = {
    steps.split: "Cuts a loop in two. The inner one has `factor` iterations.",
    steps.reorder: "Puts these loops in this order, the outermost first.",
    steps.vectorize: "Runs a register's worth of iterations at once, or several registers'.",
    steps.unroll: "Writes out each iteration. With `jam`, the copies share the inner loops.",
    steps.parallel: "Shares the iterations of the outermost loop among the cores.",
    steps.compute_at: "Computes an earlier kernel's array in this loop, a piece at a time.",
    steps.collapse: "Makes one loop of several, which stand in one another.",
    steps.rfactor: "Takes a sum in two stages. The iterations of the first are independent.",
    steps.tensorize: "Hands a sum of products to the GEMM routine, as the kernel's first step.",
    steps.prefetch: "Asks for the next row while a later pass goes over this one.",
}

# What the control of a parameter offers: names in the kernel, a number, or some values.
CONTROLS: dict[str, dict[str, Any]] = {
    "loop": {"names": "loops"},
    "outer": {"names": "loops"},
    "inner": {"names": "loops", "at_least": 1},
    "others": {"names": "loops", "at_least": 0},
    "array": {"names": "arrays"},
    "factor": {"first": 4},
    "interleave": {"values": INTERLEAVE_COUNTS},
    "rows": {"values": ROW_COUNTS},
    "memory": {"values": ("global", "shared")},
}


def _field(parameter: inspect.Parameter) -> dict[str, Any]:
    default = {} if parameter.default is parameter.empty else {"default": parameter.default}
    return {"name": parameter.name, **default, **CONTROLS.get(parameter.name, {})}


KINDS = {
    kind.__name__: {
        "purpose": purpose,
        "fields": list(map(_field, inspect.signature(kind).parameters.values())),
    }
    for kind, purpose in PURPOSES.items()
}
