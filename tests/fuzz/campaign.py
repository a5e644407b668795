"""Check many random programs, and print one shrunk program for each kind of fault.

    PYTHONPATH=tests python -m fuzz.campaign 0 20000

The numbers are a range of seeds. Programs run in a child process, so a crash or a hang is a fault
like any other.
"""

import argparse
import dataclasses
import gc
import multiprocessing
import random
import re
import signal
import time
import traceback
from collections import defaultdict

from fuzz.compare import Fault, check
from fuzz.generate import generate
from fuzz.mutate import check_mutations

from compiler.backend import jit

PATIENCE = 60  # seconds for one program
INVALID = "not a valid program"


def verdict(program, check=check):
    """None, or the fault's kind and its story."""
    try:
        check(program)
    except Fault as fault:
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
        signal.alarm(PATIENCE)
        pipe.send(verdict(program, check))
        signal.alarm(0)
        if program.guard:
            gc.collect()  # a process may have only so many mapped areas


class Sandbox:
    """Gives verdicts from a child process, which is replaced when it dies."""

    def __init__(self, check=check):
        self.check, self.child = check, None

    def __del__(self):
        if self.child is not None:
            self.child.kill()

    def __call__(self, program):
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


def _smaller(program):
    def changed(**changes):
        return dataclasses.replace(program, **changes)

    if program.differentiate:
        yield changed(differentiate=False)
    if program.twice:
        yield changed(twice=False)
    if program.symbolic:
        yield changed(symbolic=False)
    if len(program.results) > 1:
        yield from (changed(results=(name,)) for name in program.results)
    for end, text in enumerate(program.statements[:-1], 1):
        if (name := text.partition(" = ")[0]).isidentifier():
            yield changed(statements=program.statements[:end], results=(name,))
    for index, text in reversed(list(enumerate(program.statements))):
        before, after, lines = (
            program.statements[:index],
            program.statements[index + 1 :],
            text.split("\n"),
        )
        yield changed(statements=before + after)
        for line in range(1, len(lines)):
            shorter = "\n".join(lines[:line] + lines[line + 1 :])
            yield changed(statements=(*before, shorter, *after))


def shrink(program, kind, judge=verdict):
    """Drop results, statements and lines for as long as the same fault remains."""
    while True:
        for candidate in _smaller(program):
            if candidate.is_whole() and (judge(candidate) or [None])[0] == kind:
                program = candidate
                break
        else:
            return program


def describe(program, story):
    source = program.source[program.source.index("def program") :]
    options = {
        name: getattr(program, name)
        for name in ("symbolic", "differentiate", "fuse", "guard", "twice")
    }
    return f"{program.inputs} {options}\n{source}{story[-1800:]}"


def main():
    parser = argparse.ArgumentParser(description="Check random programs.")
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--examples", type=int, default=1, help="to shrink, for each kind of fault")
    parser.add_argument("--text", action="store_true", help="parse ten damaged texts of each")
    parser.add_argument("--effort", type=int, default=2, help="LLVM's; 0 takes a fifth of the time")
    parser.add_argument("--known", default="$^", help="a pattern of kinds to count but not show")
    parser.add_argument("--length", type=int, default=9, help="the most steps in a program")
    options = parser.parse_args()

    def run(program):
        # At effort 0, LLVM may widen a scalar load to a vector's, which a guard page would catch.
        jit.load.__kwdefaults__["effort"] = 2 if program.guard else options.effort
        check(program)

    sandbox = Sandbox(check_mutations if options.text else run)
    faults, began = defaultdict(list), time.perf_counter()
    for seed in range(options.start, options.stop):
        program = generate(random.Random(seed), options.length)
        if found := sandbox(program):
            faults[found[0]].append(seed)
            if len(faults[found[0]]) <= options.examples and not re.search(options.known, found[0]):
                if found[0] != INVALID and "SIGALRM" not in found[0]:
                    program = shrink(program, found[0], sandbox)
                    found = sandbox(program) or found
                print(f"\n=== seed {seed}: {found[0]}\n{describe(program, found[1])}", flush=True)
    failed, seconds = sum(map(len, faults.values())), time.perf_counter() - began
    print(f"\n{options.stop - options.start} programs in {seconds:.0f} s, {failed} with a fault")
    for kind, seeds in faults.items():
        print(f"{len(seeds):6} {kind}: seeds {seeds[:6]}")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
