"""The clocks of Python's `time`, under names that stored modules can use."""

import time

from .runs import named

CLOCKS = [
    named(clock + unit, "user")(getattr(time, clock + unit))
    for clock in ("time", "monotonic", "perf_counter", "process_time")
    for unit in ("", "_ns")
]
