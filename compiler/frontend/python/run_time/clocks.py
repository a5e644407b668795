"""A clock is read when the program runs.

start = time.time()        start = external("time", float)
"""

from __future__ import annotations

import functools
from typing import Any

from compiler.ir.types import FLOAT, INT
from compiler.ir.value import run_composite
from compiler.ops.externals import Callee, call_external
from compiler.ops.externals.clocks import CLOCKS

from ...arrays.arrays import wrap
from ...state.libraries import replaces


def _read(clock: Callee) -> Any:
    type_ = INT if clock.name.endswith("_ns") else FLOAT
    return wrap(run_composite(f"time.{clock.name}", call_external, clock, [type_])[0])


for _clock in CLOCKS:
    replaces(_clock.fn)(functools.partial(_read, _clock))
