"""Running the example: its result, and how long native code and NumPy take over it."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from compiler.backend import inspection
from compiler.ir.module import Module
from compiler.ir.trees import tree_paths

from ..graph.labels import shorten
from ..session import Session
from .comparison import result_at
from .native import build_of

BUDGET = 0.08  # seconds for each thing that is timed
MOST_RESULTS = 24


def seconds_of(call: Callable[[], Any]) -> float:
    """The median time of a call. The first one warms the caches, and counts only if it is alone."""
    times: list[float] = []
    while sum(times) < BUDGET and len(times) < 2000:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def under_numpy(module: Module) -> Callable[..., Any]:
    """The function that the module's text defines, which is plain Python on plain NumPy."""
    names = dict(module.constants)
    exec(compile(str(module), "<printed module>", "exec", dont_inherit=True), names)
    return names[module.entry]


def measure(session: Session, bound: bool = False) -> dict[str, Any]:
    build = build_of(session, bound)
    native, args = build.native, session.inputs(build.native.module)
    found = {
        "results": list(_results(session, native(*args)))[:MOST_RESULTS],
        "native": seconds_of(lambda: native(*args)),
        "kernels": {
            id_: {"seconds": timing.seconds, "calls": timing.calls}
            for id_, timing in inspection.time_kernels(native, *args).items()
        },
    }
    printed = None if bound else build.module_at("graph")
    return found | _time_numpy(session, printed, args) if printed else found


def _time_numpy(session: Session, printed: Module, args: Sequence[Any]) -> dict[str, Any]:
    """Its time, or why it has none."""
    # Plain Python cannot be given a time limit, so the interpreter goes first.
    if isinstance(result_at(session, 0), TimeoutError):
        return {"untimed": "NumPy is not timed, since it would take too long over this example."}
    plain = under_numpy(printed)
    try:
        return {"numpy": seconds_of(lambda: plain(*args))}
    except RecursionError:
        return {"untimed": "NumPy is not timed, since this recursion is too deep for Python."}


def _results(session: Session, result: Any) -> Iterator[dict[str, str]]:
    parts = [("result", result)]
    if session.gradient:
        value, gradients = result
        parts = [("value", value), *zip((f"∂/∂{name}" for name in session.active), gradients)]
    for name, tree in parts:
        for path, leaf in tree_paths(tree, name):
            if leaf is not None:
                yield {"name": path, "text": summary(leaf)}


def summary(x: Any) -> str:
    """A number, or the shape and the first few numbers of an array."""
    array = np.asarray(x)
    first = [f"{v:.6g}" if isinstance(v, float) else str(v) for v in array.flat[:4].tolist()]
    if not array.ndim:
        return shorten(first[0], 60)
    numbers = ", ".join(first + ["…"] * (array.size > 4))
    return f"[{numbers}]" if array.ndim == 1 and array.size <= 4 else f"{array.shape}: [{numbers}]"
