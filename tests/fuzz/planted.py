"""Can the fuzzer fail? Plant one mistake in the compiler, and count programs until it shows.

PYTHONPATH=tests python -m fuzz.planted
"""

import ast
import inspect
import pkgutil
import random
import textwrap
from contextlib import ExitStack, contextmanager

from fuzz.campaign import Sandbox
from fuzz.generate import generate

MOST_PROGRAMS = 1500

# mistake: (function, its text, what that becomes)
FAULTS = {
    "rule: `a - (-b)` becomes `a - b`": (
        "rewrite.algebra:absorb_negation.code",
        "x - b if binding.op is ops.add else x + b",
        "x - b",
    ),
    "rule: a contribution to a gradient is written in place, and not added": (
        "rewrite.algebra:add_in_place.code",
        "ops.add_at(total, ",
        "ops.update(total, ",
    ),
    "rule: `a[::-1] = v` is taken for `a[:] = v`": (
        "rewrite.layout:overwrite_everything.code",
        "key == tuple(map(whole, x.shape))",
        "not indices and v.shape == x.shape",
    ),
    "rule: the slope of `x ** n` is `n * x ** n`": (
        "ops.arithmetic:power_by_base",
        "x ** (n - 1)",
        "x ** n",
    ),
    "fusion: kernels share a loop whichever elements they read": (
        "lowering.fuse.members:Member._aligned",
        "i is index or n == 1",
        "True",
    ),
    "fusion: two elements of an inlined array are taken for one": (
        "lowering.fuse.copier:Copier._element",
        ("_find(operands)", "known[operands]"),
        ("_find(operands[:1])", "known[operands[:1]]"),
    ),
    "fusion: a short max or product is unrolled as a sum": (
        "lowering.fuse.copier:Copier._unroll",
        "COMBINE[how]",
        "COMBINE['sum']",
    ),
    "memory: a kernel overwrites an input that it reads elsewhere": (
        "lowering.memory.liveness:Liveness.overwritable",
        " and offset_of(each) == offset_of(write)",
        "",
    ),
    "memory: a loop carries an array in a buffer that its body still reads": (
        "lowering.memory.planner:_Planner.carry_in_buffers",
        " and x not in read",
        "",
    ),
    "memory: the tape points at a buffer that is used again": (
        "lowering.memory.planner:_Planner.outlasts_the_tape",
        "root in self.lasting",
        "True",
    ),
}


@contextmanager
def planted(name, old, new):
    function = pkgutil.resolve_name(f"compiler.{name}")
    source = textwrap.dedent(inspect.getsource(function))
    for before, after in zip(old, new) if isinstance(old, tuple) else [(old, new)]:
        assert before in source, f"{name} has changed: plant this fault again"
        source = source.replace(before, after)
    tree = ast.parse(source)
    tree.body[0].decorator_list = []
    scope, original = {}, function.__code__
    exec(compile(tree, name, "exec"), function.__globals__, scope)
    function.__code__ = scope[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = original


def judge(sandbox, mistakes, program):
    with ExitStack() as stack:  # a sandbox keeps the faults that it was forked with
        for mistake in mistakes:
            stack.enter_context(planted(*FAULTS[mistake]))
        return sandbox(program)


def hunt():
    """Yields each fault that is caught, with the number of programs it took and what showed it.

    To save time, all that remain are planted together. A fault counts only if the program fails
    with it alone, and passes with none.
    """
    remaining, together, sound = list(FAULTS), Sandbox(), Sandbox()
    for seed in range(MOST_PROGRAMS):
        program = generate(random.Random(seed))
        if judge(together, remaining, program) and not sound(program):
            for mistake in list(remaining):
                if found := judge(Sandbox(), [mistake], program):
                    yield mistake, seed + 1, found[0]
                    remaining.remove(mistake)
                    together = Sandbox()
        if not remaining:
            return


def main():
    print("| Planted fault | Programs | Shown by |\n|---|--:|---|")
    caught = 0
    for mistake, count, kind in hunt():
        caught += 1
        print(f"| {mistake} | {count} | {kind} |", flush=True)
    print(f"\nCaught {caught} of {len(FAULTS)}, within {MOST_PROGRAMS} programs.")


if __name__ == "__main__":
    main()
