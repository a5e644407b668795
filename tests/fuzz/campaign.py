"""Check many random programs, and print one shrunk program for each kind of fault.

    PYTHONPATH=tests python -m fuzz.campaign 0 20000 --log results.tsv

The numbers are a range of seeds. Programs run in a child process, so a crash or a hang is a fault
like any other. With a log, the same command goes on from where it was stopped.
"""

import argparse
import gc
import multiprocessing
import random
import re
import signal
import traceback
from collections import Counter, defaultdict
from pathlib import Path

from fuzz import draws, effects, scripts
from fuzz.compare import check
from fuzz.faults import Fault
from fuzz.generate import generate
from fuzz.mutate import check_mutations

from compiler.backend.llvm import engine
from compiler.errors import UnsupportedError

PATIENCE = 120  # CPU seconds for one program
LIFETIME = 500  # programs for one child process
RIGHT, REFUSED, INVALID = "right", "refused", "not a valid program"
KINDS = ("arrays", "arrays", "arrays", *scripts.KINDS, "draws", "effects")
CHECKS = {
    scripts.Script: scripts.check,
    draws.Drawing: draws.check,
    effects.Changing: effects.check,
}


def verdict(program, check=check):
    """None, or the fault's kind and its story."""
    try:
        check(program)
    except scripts.Refused as refusal:
        return REFUSED, str(refusal)
    except Fault as fault:
        if isinstance(fault.__cause__, UnsupportedError) and fault.kind.startswith("capture"):
            return REFUSED, str(fault.__cause__)
        cause = (
            traceback.format_exception(fault.__cause__, limit=-2) if fault.__cause__ else [fault]
        )
        return fault.kind, "".join(map(str, cause))
    except Exception:
        return INVALID, traceback.format_exc()
    return None


def _serve(pipe, parents_end, check):
    parents_end.close()  # so that the child ends when the parent does
    gc.freeze()
    gc.set_threshold(50_000)
    while True:
        program = pipe.recv()
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        signal.alarm(20 * PATIENCE)  # a deadlock takes no CPU time
        pipe.send(verdict(program, check))
        signal.alarm(0)
        if getattr(program, "guard", False):
            gc.collect()  # a process may have only so many mapped areas


class Sandbox:
    """Gives verdicts from a child process, which is replaced when it dies."""

    def __init__(self, check=check):
        self.check, self.child, self.served = check, None, 0

    def __del__(self):
        if self.child is not None:
            self.child.kill()

    def __call__(self, program):
        self.served += 1
        if self.child is not None and self.served % LIFETIME == 0:
            self.child.kill()
            self.child = None
        if self.child is None:
            context = multiprocessing.get_context("fork")
            self.pipe, theirs = context.Pipe()
            self.child = context.Process(
                target=_serve, args=(theirs, self.pipe, self.check), daemon=True
            )
            self.child.start()
            theirs.close()
        self.pipe.send(program)
        try:
            return self.pipe.recv()
        except EOFError:
            self.child.join()
            code, self.child = self.child.exitcode, None
            return f"the process died of {signal.Signals(-code).name if code < 0 else code}", ""


def shrink(program, kind, judge=verdict):
    """Drop results, statements and lines for as long as the same fault remains."""
    while True:
        for candidate in program.smaller():
            if (judge(candidate) or [None])[0] == kind:
                program = candidate
                break
        else:
            return program


def describe(program, story):
    return program.describe() + story[-1800:]


def program_for(seed, length=9, kind=None):
    """The kinds take turns, unless one is given."""
    kind, chance = kind or KINDS[seed % len(KINDS)], random.Random(seed)
    if kind in ("draws", "effects"):
        return kind, (draws if kind == "draws" else effects).generate(chance)
    return kind, generate(chance, length) if kind == "arrays" else scripts.generate(chance, kind)


def read_log(path):
    """The kind and the outcome of each seed that has been checked. A kill may cut the last line."""
    lines = path.read_text().split("\n")[:-1] if path and path.exists() else []
    return {int(seed): rest for seed, *rest in (line.split("\t") for line in lines) if rest[1:]}


def report(results):
    """Prints the counts, and says whether there was a fault."""
    faults = defaultdict(list)
    for seed, (_, outcome) in sorted(results.items()):
        if outcome not in (RIGHT, REFUSED):
            faults[outcome].append(seed)
    counts = Counter((kind, outcome) for kind, outcome in results.values())
    print(f"\n{'kind':12}{'programs':>9}{RIGHT:>9}{REFUSED:>9}{'faults':>9}")
    for kind, total in Counter(kind for kind, _ in results.values()).items():
        right, refused = counts[kind, RIGHT], counts[kind, REFUSED]
        print(f"{kind:12}{total:9}{right:9}{refused:9}{total - right - refused:9}")
    for outcome, seeds in faults.items():
        print(f"{len(seeds):6} {outcome}: seeds {seeds[:6]}")
    return bool(faults)


def main():
    parser = argparse.ArgumentParser(description="Check random programs.")
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--log", type=Path, help="a file of results; its seeds are not run again")
    parser.add_argument("--kind", choices=sorted(set(KINDS)), help="only programs of this kind")
    parser.add_argument("--examples", type=int, default=1, help="to shrink, for each kind of fault")
    parser.add_argument("--text", action="store_true", help="parse ten damaged texts of each")
    parser.add_argument("--effort", type=int, default=2, help="LLVM's; 0 takes a fifth of the time")
    parser.add_argument("--known", default=f"^{REFUSED}", help="a pattern of outcomes not to show")
    parser.add_argument("--length", type=int, default=9, help="the most steps in an array program")
    options = parser.parse_args()

    def run(program):
        # At effort 0, LLVM may widen a scalar load to a vector's, which a guard page would catch.
        is_guarded = getattr(program, "guard", False)
        engine.load.__kwdefaults__["effort"] = 2 if is_guarded else options.effort
        CHECKS.get(type(program), check)(program)

    sandbox = Sandbox(check_mutations if options.text else run)
    results, shown, seeds = read_log(options.log), Counter(), range(options.start, options.stop)
    for seed in (seed for seed in seeds if seed not in results):
        kind, program = program_for(
            seed, options.length, "arrays" if options.text else options.kind
        )
        outcome, story = sandbox(program) or (RIGHT, "")
        results[seed] = kind, outcome
        if options.log:
            with options.log.open("a") as log:
                log.write(f"{seed}\t{kind}\t{outcome}\n")
        shown[outcome] += 1
        is_new = outcome != RIGHT and shown[outcome] <= options.examples
        if is_new and not re.search(options.known, outcome):
            if outcome != INVALID and "SIGPROF" not in outcome:
                program = shrink(program, outcome, sandbox)
                story = (sandbox(program) or (outcome, story))[1]
            print(f"\n=== seed {seed}: {outcome}\n{describe(program, story)}", flush=True)
    raise SystemExit(report({seed: results[seed] for seed in seeds}))


if __name__ == "__main__":
    main()
