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
import re
import sys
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

PAUSE = 0.2  # seconds between libraries: OpenBLAS keeps its threads spinning for 135 ms
BURST = 0.15  # seconds of calls in each turn
TOLERANCE = 2e-3  # of a result's largest entry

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
    runs = {library: peers.prepare(library, case) for library in libraries}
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
    """(seconds, peak bytes) by workload and library. Run it in a new process, with no caches."""
    for library in libraries:  # imports, threads, and the code that all programs share
        peers.prepare(library, workloads.mlp_case(150, 130, 110, 90))()
    found = {}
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
    best = min((median(samples[each]) for each in rivals if each in samples), default=None)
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
        ratio = speedup(samples, ["JAX", "PyTorch"], ratios, name)
        speedup(samples, ["symbolic"], symbolic, name)
        row([name, *map(milliseconds, samples.values()), ratio, share])
    summarise("Speed-up over the faster of JAX and PyTorch", ratios)
    summarise("Time with symbolic sizes, against bound ones", symbolic, max)


def report_overhead(options: argparse.Namespace, libraries: Sequence[str]) -> None:
    case = workloads.mlp_case(1, *[2] * 9)
    samples = steady_calls("overhead", case, libraries, options.rounds)
    times = ", ".join(f"{name} {1e6 * median(each):.1f} µs" for name, each in samples.items())
    print(f"\nA call with {len(peers.leaves(case.arguments))} tiny arrays in a tree: {times}.")


def report_first_results(options: argparse.Namespace, libraries: Sequence[str]) -> None:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        arguments = options.names, libraries, options.odd
        runs = [pool.submit(first_results, *arguments).result() for _ in range(options.processes)]
    compilers = [each for each in libraries if each in ("ours", "symbolic", "JAX")]
    columns = [*(f"{each}, ms" for each in compilers), "Sooner"]
    heading("The first result, and peak memory", [*columns, *(f"{each}, MB" for each in libraries)])
    ratios: dict[str, float] = {}
    for name in options.names:
        seconds = {each: [run[name, each][0] for run in runs] for each in compilers}
        memory = [f"{median(run[name, each][1] for run in runs) / 1e6:.1f}" for each in libraries]
        ratio = speedup(seconds, ["JAX"], ratios, name)
        row([name, *map(milliseconds, seconds.values()), ratio, *memory])
    summarise("Sooner than JAX", ratios)


def main() -> None:
    rivals = ["JAX", "PyTorch", "autograd"]
    parser = argparse.ArgumentParser(description="Time the workloads beside the peers.")
    add = parser.add_argument
    add("names", nargs="*", default=list(workloads.CASES), help="workloads (default: all)")
    add("--odd", action="store_true", help="use the odd sizes")
    add("--symbolic", action="store_true", help="also time a build with symbolic sizes")
    add("--peers", nargs="*", choices=rivals, default=rivals)
    add("--rounds", type=int, default=5, help="turns for steady calls; 0 skips them")
    add("--processes", type=int, default=3, help="processes for first results; 0 skips them")
    options = parser.parse_args()
    if unknown := set(options.names) - set(workloads.CASES):
        parser.error(f"no workload {min(unknown)}. Choose from {', '.join(workloads.CASES)}.")

    present = [each for each in options.peers if peers.is_installed(each)]
    packages = ["numpy", "llvmlite", *(peers.CONTENDERS[each][0] for each in present)]
    versions = ", ".join(f"{each} {importlib.metadata.version(each)}" for each in packages)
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
