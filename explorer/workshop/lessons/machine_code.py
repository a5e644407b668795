"""Lesson 7: from graph to machine code."""
# mypy: allow-untyped-defs

import numpy as np

import compiler as C

from .. import Exercise
from .draws import array


@C.rule(C.ops.cos)
def cosine_is_even(x):
    """cos(-a)  →  cos(a)"""
    match x.definition:
        case (C.ops.negative, a):
            return np.cos(a)


_PROGRAMS = {
    "np.cos(-x)": lambda x: np.cos(-x),
    "np.cos(np.exp(x))": lambda x: np.cos(np.exp(x)),
    "np.cos(x)": lambda x: np.cos(x),
    "np.cos(-np.exp(x)) + x": lambda x: np.cos(-np.exp(x)) + x,
}


def _rewritten(rule, program, x):
    passes = [C.passes.Simplify(rules=[rule]), C.passes.DCE()]
    module = C.history(C.capture(_PROGRAMS[program], x), passes)[-1].after
    bindings = module.functions[module.entry].body.walk()
    negations = sum(binding.op is C.ops.negative for binding in bindings)
    return {"the result": C.evaluate(module, x), "negations left": negations}


def _on_negation(replacement):
    @C.rule(C.ops.cos)
    def faulty(x):
        match x.definition:
            case (C.ops.negative, a):
                return replacement(a)

    return faulty


def _without_a_match():
    @C.rule(C.ops.cos)
    def cosine_is_even(x):
        return np.cos(x)

    return cosine_is_even


even = Exercise(
    "Write a rewrite rule",
    cosine_is_even,
    inputs=lambda rng: (list(_PROGRAMS)[rng.integers(len(_PROGRAMS))], array(rng, 3)),
    run=_rewritten,
    trials=12,
    mistakes=[
        (
            _on_negation(lambda a: a),
            "What you return replaces the whole of `cos(-a)`, so it must still take the cosine.",
        ),
        (
            _on_negation(lambda a: -np.cos(a)),
            "The cosine is the same on both sides of 0. It is the sine that changes its sign.",
        ),
        (
            _without_a_match(),
            "Your rule gives back the cosine that it was asked about. `x` is the whole of `-a`: "
            "use `match x.definition` to get at `a`.",
        ),
        (
            _on_negation(lambda a: None),
            "Your rule never fires. It should match `(C.ops.negative, a)`, and return something.",
        ),
    ],
    hints=[
        "`x` is what goes into the cosine. You are looking for an `x` that was made by `-a`.",
        "The pattern is `(C.ops.negative, a)`. Return the replacement, written in plain NumPy.",
    ],
)


def _breaks_cancellation(pair):
    a, b = map(float, pair)
    if not np.isfinite([a, b]).all():
        return "not finite"
    return abs((a + b) - b - a) > abs(a) / 2


unsound = Exercise(
    "Break a rule of algebra",
    (1.0, 1e16),
    run=_breaks_cancellation,
    mistakes=[
        (
            (1.0, 2.0),
            "For these, `(a + b) - b` is `a`, or close to it. Make `b` so large that adding `a` "
            "does not change it.",
        ),
        ((1.0, np.inf), "That does break it. But it can be done with finite numbers too."),
    ],
    hints=["A float holds about 16 digits. What is `1e20 + 1`?"],
    explanation="`a + b` is rounded to about 16 digits, so a small `a` is lost, and taking `b` "
    "away cannot bring it back.",
)

trips = Exercise(
    "Predict how many loops NumPy runs",
    5,
    mistakes=[
        (1, "NumPy sees one operation at a time, and finishes it before it hears of the next."),
        (4, "Nearly. The final sum is a loop too."),
        (3, "That counts lines. A line may hold several operations."),
    ],
    hints=["Count every `*`, `+` and call that touches a whole array."],
    explanation="Two products, a sum of arrays, a square root and the final sum: five loops, four "
    "of which write a new array.",
)


def buffers_needed(lives):
    def alive(step):
        return sum(first <= step <= last for first, last in lives)

    return max(alive(first) for first, last in lives)


def _lives(rng):
    return [[(step, step + int(rng.integers(1, 4))) for step in range(rng.integers(3, 8))]]


buffers = Exercise(
    "Count the buffers",
    buffers_needed,
    inputs=_lives,
    mistakes=[
        (len, "That gives each array its own buffer. A dead array's buffer can be used again."),
        (
            lambda lives: max(sum(a <= step < b for a, b in lives) for step, _ in lives),
            "An array is still alive during the step that reads it for the last time.",
        ),
        (
            lambda lives: max(sum(a < step < b for a, b in lives) for step, _ in lives),
            "An array is alive at both of its ends: when it is written, and when it is last read.",
        ),
    ],
    hints=[
        "An array is alive at `step` if `first <= step <= last`.",
        "`sum(test for first, last in lives)` counts the arrays for which the test is true.",
    ],
    explanation="The busiest moment decides, however long the program is.",
)
