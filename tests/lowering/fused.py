"""Running Legalize and Fuse on a function, and looking at what they leave."""

import re
import textwrap

import numpy as np
from oracle import assert_same

import compiler as C
from compiler.ir.verify import verify
from compiler.kernels.ops import COMPUTE, LOAD, SCATTER


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def lower(module, *args):
    """The stages Legalize and Fuse, each checked against the module that it started from."""
    stages = C.history(module, [C.passes.Legalize(), C.passes.Fuse()])
    want = C.evaluate(module, *args)
    for stage in stages:
        assert_same(C.evaluate(verify(stage.after), *args), want, tol=1e-7)
        assert_replays(stage)
    return stages


def fuse(fn, *args, wrt=None, types=None):
    module = C.capture(fn, *(types or args))
    if wrt is not None:
        module = C.passes.CSE()(C.passes.Simplify()(C.passes.Gradient(wrt)(module)))
    return lower(module, *args)[1]


def assert_replays(stage):
    """The record, applied to the bindings before, gives the bindings after. A function that a
    rule has added had none before."""
    for name in stage.after.functions.keys() & stage.before.functions.keys():
        function = stage.after.functions[name]
        ids = {binding.id for binding in stage.before.functions[name].body.walk()}
        for rewrite in (r for r in stage.rewrites if r.function == name):
            assert {binding.id for binding in rewrite.consumed} <= ids, rewrite.rule
            ids -= set(_ids(rewrite.consumed))
            ids |= set(_ids(rewrite.produced))
        assert ids == {binding.id for binding in function.body.walk()}


def _ids(bindings):
    for binding in bindings:
        yield binding.id
        yield from (inner.id for block in binding.blocks for inner in block.walk())


def kernels(block):
    return [binding for binding in block.bindings if binding.op in (COMPUTE, SCATTER)]


def kernels_of(stage):
    return kernels(stage.after.main.body)


def count(stage, op_name):
    return sum(binding.op.name == op_name for binding in stage.after.main.body.walk())


def loads(kernel):
    return [binding for binding in kernel.blocks[0].walk() if binding.op is LOAD]


def rules(stage):
    return {rewrite.rule for rewrite in stage.rewrites}


def reasons(stage):
    return " ".join(refusal.reason for refusal in stage.refusals)


def assert_prints(stage, expected):
    """Compares the entry's body, with temporaries and indices numbered in order of appearance."""
    lines = str(stage.after).split("def ")[-1].splitlines()[1:]
    text = textwrap.dedent("\n".join(line for line in lines if not line.strip().startswith("#")))
    for stem, pattern in (("t", r"\bt\d+\b"), ("i", r"\b[ijklmpq](_\d+)?\b")):
        seen = {}
        text = re.sub(pattern, lambda m: seen.setdefault(m[0], f"{stem}{len(seen)}"), text)
    assert text.strip() == textwrap.dedent(expected).strip(), text
