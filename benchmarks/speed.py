"""Time value and gradient of the workloads, beside JAX, PyTorch and autograd, as Markdown tables.

    python benchmarks/speed.py    # everything; a peer that is missing is skipped
    python benchmarks/speed.py mlp_small n_body --odd --symbolic --peers JAX

The libraries take turns in one process, so a change in the machine's speed falls on all alike, and
their results must agree. docs/speed.md describes each measure.
"""

import argparse
import ctypes
import gc
import importlib.metadata
import math
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import machine, peers, workloads
from benchmarks.workloads import Case
from compiler.backend import roofline
from compiler.backend.llvm.cache import FOLDER_VARIABLE

PAUSE = 0.2  # seconds between libraries: OpenBLAS keeps its threads spinning for 135 ms
BURST = 0.15  # seconds of calls in each turn
TOLERANCE = 2e-3  # of a result's largest entry
RIVALS = ["JAX", "PyTorch", "torch.compile"]

Samples = dict[str, list[float]]  # by library


def burst(run: peers.Run) -> float:
    """The median time of a call, after one that wakes the library's threads."""
    run()
    times, stop = [], time.perf_counter() + BURST
    while (start := time.perf_counter()) < stop or not times:
        run()
        times.append(time.perf_counter() - start)
    return median(times)


def check_agreement(name: str, case: Case, runs: dict[str, peers.Run]) -> None:
    """Values are compared with plain NumPy's, and gradients with the last library's."""
    results = {library: peers.leaves(run()) for library, run in runs.items()}
    expected = [case.function(*case.arguments), *list(results.values())[-1][1:]]
    for library, found in results.items():
        for x, y in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
            if x.shape != y.shape or not np.abs(x - y).max() <= TOLERANCE * np.abs(y).max():
                raise SystemExit(f"{name}: {library} disagrees with the others:\n{x}\n{y}")


def steady_calls(name: str, case: Case, libraries: Sequence[str], rounds: int) -> Samples:
    runs = {each: peers.prepare(each, case) for each in libraries if peers.takes(each, case)}
    check_agreement(name, case, runs)
    samples: Samples = {library: [] for library in libraries}
    for _ in range(rounds):
        for library, run in runs.items():
            time.sleep(PAUSE)
            samples[library].append(burst(run))
    return samples


def resident_bytes(field: str) -> float:
    if sys.platform != "linux":
        return math.nan
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def forget_peak_memory() -> None:
    gc.collect()
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # or freed memory would hide growth
        Path("/proc/self/clear_refs").write_text("5")


def first_results(names: Sequence[str], libraries: Sequence[str], odd: bool) -> dict:
    """(seconds, peak bytes) by workload and library. Run it in a new process."""
    found = {}
    for library in libraries:  # imports, threads, and the code that all programs share
        run = peers.prepare(library, workloads.mlp_case(150, 130, 110, 90))
        start = time.perf_counter()
        run()
        found[None, library] = time.perf_counter() - start, math.nan
    for name in names:
        case = workloads.case(name, odd)
        for library in libraries:
            run = peers.prepare(library, case)
            time.sleep(PAUSE)
            forget_peak_memory()
            before, start = resident_bytes("VmRSS"), time.perf_counter()
            run()
            seconds = time.perf_counter() - start
            run()
            found[name, library] = seconds, resident_bytes("VmHWM") - before
    return found


def share_of_limit(case: Case, seconds: float, flops: float) -> str:
    size, passes = case.traffic
    if case.flops:
        return f"{case.flops / flops / seconds:.0%} of {flops / 1e9:.0f} GFLOP/s"
    if size:
        bandwidth = roofline.peak_bandwidth(size)
        return f"{size * passes / bandwidth / seconds:.0%} of {bandwidth / 1e9:.0f} GB/s"
    return ""


def milliseconds(times: Sequence[float]) -> str:
    """The median, and half the range."""
    if not times:
        return ""
    middle = median(times)
    digits = max(0, 2 - math.floor(math.log10(1e3 * middle)))
    return f"{1e3 * middle:.{digits}f} ±{(max(times) - min(times)) / 2 / middle:.0%}"


def row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(title: str, columns: Sequence[str]) -> None:
    print(f"\n### {title}\n")
    row(["Workload", *columns])
    print("|---|" + "--:|" * len(columns))


def speedup(samples: Samples, rivals: Sequence[str], ratios: dict[str, float], name: str) -> str:
    """Record and format how many times quicker we are than the best of the rivals."""
    best = min((median(samples[each]) for each in rivals if samples.get(each)), default=None)
    if best is None:
        return ""
    ratios[name] = best / median(samples["ours"])
    return f"{ratios[name]:.2f}×"


def summarise(what: str, ratios: dict[str, float], worst=min) -> None:
    if ratios:
        mean, name = geometric_mean(ratios.values()), worst(ratios, key=ratios.get)
        print(f"\n{what}: geometric mean {mean:.2f}×, worst {ratios[name]:.2f}× ({name}).")


def report_steady_calls(options: argparse.Namespace, libraries: Sequence[str]) -> None:
    heading("A steady call, in ms", [*libraries, "Speed-up", "Of the roofline"])
    flops, ratios, symbolic = roofline.peak_flops(), {}, {}
    for name in options.names:
        case = workloads.case(name, options.odd)
        samples = steady_calls(name, case, libraries, options.rounds)
        time.sleep(PAUSE)
        share = share_of_limit(case, median(samples["ours"]), flops)
        ratio = speedup(samples, RIVALS, {} if name in workloads.LARGE else ratios, name)
        speedup(samples, ["symbolic"], symbolic, name)
        row([name, *map(milliseconds, samples.values()), ratio, share])
    summarise("Speed-up of the twelve over the best peer", ratios)
    summarise("Time with symbolic sizes, against bound ones", symbolic, max)


def report_overhead(options: argparse.Namespace, libraries: Sequence[str]) -> None:
    case = workloads.mlp_case(1, *[2] * 9)
    samples = steady_calls("overhead", case, libraries, options.rounds)
    times = ", ".join(f"{name} {1e6 * median(each):.1f} µs" for name, each in samples.items())
    print(f"\nA call with {len(peers.leaves(case.arguments))} tiny arrays in a tree: {times}.")


def cold_and_warm(names: Sequence[str], libraries: Sequence[str], odd: bool) -> tuple[dict, dict]:
    """A process with no code on disk, and then one that finds what the first has left."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as os.environ[FOLDER_VARIABLE], pool:
        cold = pool.submit(first_results, names, libraries, odd).result()
        return cold, pool.submit(first_results, names, ["ours"], odd).result()


def report_first_results(options: argparse.Namespace, libraries: Sequence[str]) -> None:
    libraries = [each for each in libraries if each != "torch.compile"]  # it takes many seconds
    names = [name for name in options.names if name in workloads.CASES]
    pairs = [cold_and_warm(names, libraries, options.odd) for _ in range(options.processes)]
    compilers = [each for each in libraries if each in ("ours", "symbolic", "JAX")]

    def seconds_of(name: str | None) -> Samples:
        cold = {each: [run[name, each][0] for run, _ in pairs] for each in compilers}
        return cold | {"ours, warm": [run[name, "ours"][0] for _, run in pairs]}

    columns = [*(f"{each}, ms" for each in seconds_of(None)), "Sooner"]
    heading("The first result, and peak memory", [*columns, *(f"{each}, MB" for each in libraries)])
    ratios: dict[str, float] = {}
    warm: dict[str, float] = {}
    for name in names:
        seconds = seconds_of(name)
        memory = [f"{median(run[name, x][1] for run, _ in pairs) / 1e6:.1f}" for x in libraries]
        speedup(seconds | {"ours": seconds["ours, warm"]}, ["JAX"], warm, name)
        ratio = speedup(seconds, ["JAX"], ratios, name)
        row([name, *map(milliseconds, seconds.values()), ratio, *memory])
    summarise("Sooner than JAX", ratios)
    summarise("With our code on disk", warm)
    times = "; ".join(f"{each} {milliseconds(x)}" for each, x in seconds_of(None).items())
    print(f"\nThe first program of a process, in ms: {times}.")


def main() -> None:
    rivals, known = [*RIVALS, "autograd"], [*workloads.CASES, *workloads.LARGE]
    parser = argparse.ArgumentParser(description="Time the workloads beside the peers.")
    add = parser.add_argument
    add("names", nargs="*", default=known, help="workloads (default: all)")
    add("--odd", action="store_true", help="use the odd sizes")
    add("--symbolic", action="store_true", help="also time a build with symbolic sizes")
    add("--peers", nargs="*", choices=rivals, default=rivals)
    add("--rounds", type=int, default=5, help="turns for steady calls; 0 skips them")
    add("--processes", type=int, default=3, help="processes for first results; 0 skips them")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no workload {min(unknown)}. Choose from {', '.join(known)}.")

    present = [each for each in options.peers if peers.is_installed(each)]
    packages = ["numpy", "llvmlite", *(peers.CONTENDERS[each][0] for each in present)]
    versions = ", ".join(
        f"{each} {importlib.metadata.version(each)}" for each in dict.fromkeys(packages)
    )
    print(f"{machine.describe()}; {versions}.")
    if missing := [each for each in options.peers if each not in present]:
        print(f"Not installed: {', '.join(missing)}. `pip install -e '.[bench]'` adds them.")

    libraries = ["ours", *["symbolic"] * options.symbolic, *present]
    if options.rounds:
        report_steady_calls(options, libraries)
        report_overhead(options, libraries)
    if options.processes:
        report_first_results(options, libraries)


if __name__ == "__main__":
    main()
