"""Time value and gradient of the workloads on a GPU, beside PyTorch's eager mode.

    python benchmarks/gpu_speed.py [names] [--odd]

"With copies" is a whole call, from NumPy's arrays to NumPy's arrays. "On the device" leaves the
copies out on both sides: the arguments are there already, and the results stay there. Both sides
compute in float32, take turns in one process, and must agree.
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import median

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

import compiler
from benchmarks import peers, workloads
from benchmarks.speed import burst, check_agreement, heading, milliseconds, row, summarise
from benchmarks.workloads import Case
from compiler.backend.gpu.inspection import without_copies


def contenders(name: str, case: Case) -> tuple[list[peers.Run], float]:
    """Ours and PyTorch with copies, then both without; and the seconds to our first result."""
    start = time.perf_counter()
    module = compiler.passes.Gradient(wrt=0)(compiler.capture(case.function, *case.arguments))
    native = compiler.build(module, target="cuda")
    native(*case.arguments)
    first = time.perf_counter() - start

    def to_device() -> tuple:
        return peers.map_tree(lambda x: torch.from_numpy(x).cuda(), case.arguments)

    eager, resident = peers.torch_value_and_grad(case, "cuda"), to_device()
    copying = {
        "ours": lambda: native(*case.arguments),
        "PyTorch": lambda: peers.map_tree(lambda x: x.cpu().numpy(), eager(*to_device())),
    }
    check_agreement(name, case, copying)
    ours = without_copies(compiler.build(module, target="cuda"), *case.arguments)
    return [*copying.values(), ours, lambda: (eager(*resident), torch.cuda.synchronize())], first


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the workloads on a GPU, beside PyTorch.")
    add = parser.add_argument
    add("names", nargs="*", default=list(workloads.CASES), help="workloads (default: all)")
    add("--odd", action="store_true", help="use the odd sizes")
    add("--rounds", type=int, default=3, help="turns for each library")
    options = parser.parse_args()

    print(f"{torch.cuda.get_device_name()}; torch {torch.__version__}.")
    ratios: dict[str, dict[str, float]] = {"With copies": {}, "On the device": {}}
    columns = [each for how in ratios for each in (f"{how}: ours", "PyTorch", "Speed-up")]
    heading("A steady call, in ms", [*columns, "First result"])
    for name in options.names:
        runs, first = contenders(name, workloads.case(name, options.odd))
        samples = list(zip(*([burst(run) for run in runs] for _ in range(options.rounds))))
        cells = []
        for found, ours, theirs in zip(ratios.values(), samples[::2], samples[1::2]):
            found[name] = median(theirs) / median(ours)
            cells += [milliseconds(ours), milliseconds(theirs), f"{found[name]:.2f}×"]
        row([name, *cells, f"{1e3 * first:.0f}"])
    for how, found in ratios.items():
        summarise(how, found)


if __name__ == "__main__":
    main()
