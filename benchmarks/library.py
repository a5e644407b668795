"""Time every entry of the library's table against NumPy or SciPy, on one thread.

    python -m benchmarks.library [--keep FILE] [--over RATIO] [NAME ...]

Each is called at a small and a large size, on arguments in C order and on strided ones: matrices in
Fortran order, and vectors that are a column of a table. The results must agree. A figure is our
least CPU time over theirs, so under 1 is quicker. Two things make that a fair ratio:

- Where NumPy gives a view it is copied, since a compiled function's results are its own.
- Entering compiled code has a fixed cost, which a program pays once, and not for each function in
  it. It is measured on the same arguments, printed, and taken off.
"""

import argparse
import fnmatch
import json
import linecache
import os
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

if __name__ == "__main__":  # before NumPy starts its threads
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["ADJOINT_EXPLORER_THREADS"] = "1"

import numpy as np

import compiler as C
from benchmarks import machine
from benchmarks.library_cases import CASES, MEMBERS, inputs
from compiler.ir.pytrees.trees import tree_leaves
from docs.numpy_table import NAMESPACES, entries

SIDES = {"small": 32, "large": 500}
COLUMNS = [f"{size}{layout}" for size in SIDES for layout in ("", ", strided")]
FLOOR = 2
RESOLUTION = 1e-6  # seconds: no time counts as less, since the fixed cost varies by about this


class Case(NamedTuple):
    name: str
    line: str
    f: Any = None

    def __str__(self) -> str:
        return re.sub(r"\bf\b", self.name, self.line)


def lines_for(table: dict[str, str], name: str) -> list[str]:
    return [line for line, names in table.items() if name in names.split()]


def cases_of(where: str, name: str) -> list[Case]:
    if where in MEMBERS:
        return [
            Case(name, re.sub(r"\bf\b", name, line)) for line in lines_for(MEMBERS[where], name)
        ]
    space = where.split("`")[1]
    f, lines = getattr(NAMESPACES.get(space, np), name), lines_for(CASES[space], name)
    if isinstance(f, np.ufunc) and not lines:
        letters = "xy" if any(types.startswith("d") for types in f.types) else "ij"
        lines = [f"f({', '.join(letters[: f.nin])})"]
    return [Case(f"{space}.{name}", line, f) for line in lines]


def every_case(missing: list[str]) -> Iterator[Case]:
    """Of two names for one function, only the first. Entries with no case go to `missing`."""
    seen = set()
    for where, names in entries().items():
        for name in sorted(names):
            cases = cases_of(where, name)
            missing += [f"{where}: {name}"] * (not cases)
            yield from (case for case in cases if (case.line, id(case.f)) not in seen)
            seen |= {(case.line, id(case.f)) for case in cases}


def function(line: str, names: Sequence[str], **scope: Any) -> Callable[..., Any]:
    """The line as a function whose source can be read, as that of a notebook's cell can."""
    *statements, result = line.split("; ")
    text = "\n    ".join([f"def case({', '.join(names)}):", *statements, f"return {result}\n"])
    file = f"<case {len(linecache.cache)}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), scope := {"np": np, "__name__": "__main__", **scope})
    return scope["case"]


def strided(x: np.ndarray) -> np.ndarray:
    return np.asfortranarray(x) if x.ndim > 1 else np.stack([x, x], 1)[:, 0]


def copying_views(plain: Callable[..., Any], args: Sequence[np.ndarray]) -> Callable[..., Any]:
    arrays = [y for y in tree_leaves(plain(*args)) if isinstance(y, np.ndarray)]
    if not any(np.may_share_memory(x, y) for x in args for y in arrays):
        return plain
    return lambda *args: [y.copy("K") for y in tree_leaves(plain(*args))]


def least_times(functions: Sequence[Callable[..., Any]], args: Sequence[Any]) -> list[float]:
    """They take turns, so that other work on the machine slows all alike."""
    least, start = [1.0] * len(functions), time.thread_time()
    for turn in range(7):
        for position, fn in enumerate(functions):
            calls, before = max(int(2e-4 / least[position]), 1), time.thread_time()
            for _ in range(calls):
                fn(*args)
            least[position] = min(least[position], (time.thread_time() - before) / calls)
        if turn and time.thread_time() - start > 0.03:
            break
    return least


_entering: dict[tuple[str, ...], Callable[..., Any]] = {}


def measure(case: Case, n: int, arrays: dict[str, np.ndarray]) -> Iterator[list[float]]:
    """For each layout: our time, theirs, and the fixed cost."""
    names = tuple(name for name in arrays if re.search(rf"(?<![.\w]){name}\b", case.line))
    plain = function(case.line, names, f=case.f, n=n)
    ours = C.jit(plain)
    nothing = _entering.setdefault(names, C.jit(function("None", names)))
    for layout in (np.asarray, strided):
        args = [layout(arrays[name]) for name in names]
        for found, wanted in zip(tree_leaves(ours(*args)), tree_leaves(plain(*args)), strict=True):
            if not np.allclose(found, wanted, rtol=1e-6, atol=1e-8, equal_nan=True):
                raise SystemExit(f"{case} differs from NumPy's result at n = {n}")
        in_order = [arrays[name] for name in names]
        nothing(*in_order)
        fixed = least_times([nothing], in_order)
        yield least_times([ours, copying_views(plain, args)], args) + fixed


def ratio(ours: float, theirs: float, fixed: float) -> float:
    return max(ours - fixed, RESOLUTION) / max(theirs, RESOLUTION)


def summarise(times: dict[str, list[list[float]]]) -> None:
    print(f"\n| {len(times)} cases | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    columns = [[ratio(*cell) for cell in column] for column in zip(*times.values())]
    rows: dict[str, Callable[[list[float]], str]] = {
        "Geometric mean": lambda ratios: f"{statistics.geometric_mean(ratios):.2f}",
        "Over 1": lambda ratios: str(sum(each > 1 for each in ratios)),
        f"Over {FLOOR}": lambda ratios: str(sum(each > FLOOR for each in ratios)),
        "Worst": lambda ratios: f"{max(ratios):.1f}",
    }
    for title, figure in rows.items():
        print(f"| {title} | {' | '.join(map(figure, columns))} |")
    fixed = statistics.median(cell[2] for cells in times.values() for cell in cells)
    print(f"\nThe fixed cost of a call is {1e6 * fixed:.1f} µs.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the library against NumPy and SciPy.")
    parser.add_argument("names", nargs="*", help="such as np.sort or 'scipy.*'; by default, all")
    parser.add_argument("--keep", type=Path, help="a file of times, from which a sweep goes on")
    parser.add_argument("--over", type=float, default=np.inf, help="measure these kept ones again")
    options = parser.parse_args()
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    arrays, missing, times = {n: inputs(n) for n in SIDES.values()}, [], {}
    print(f"{machine.describe()}\n\n| Case | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for case in every_case(missing):
        if options.names and not any(fnmatch.fnmatchcase(case.name, x) for x in options.names):
            continue
        cells = kept.get(str(case))
        if not cells or max(ratio(*cell) for cell in cells) > options.over:
            with np.errstate(all="ignore"):
                cells = kept[str(case)] = [c for n in arrays for c in measure(case, n, arrays[n])]
            if options.keep:
                options.keep.write_text(json.dumps(kept))
        times[str(case)] = cells
        print(f"| `{case}` | {' | '.join(f'{ratio(*cell):.2f}' for cell in cells)} |", flush=True)
    if not times:
        raise SystemExit("No entry has such a name.")
    summarise(times)
    if missing:
        raise SystemExit(f"These entries have no case: {', '.join(missing)}")


if __name__ == "__main__":
    main()
