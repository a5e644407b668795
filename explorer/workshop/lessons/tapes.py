"""Lesson 4: tuples, calls, branches and recursion."""
# mypy: allow-untyped-defs

import numpy as np

from .. import Exercise
from .draws import number

tuple_gradient = Exercise(
    "Predict the gradient of a tuple",
    (6, 2, 0),
    mistakes=[
        ((5, 2, 0), "`t[0]` is used twice: in the product, and on its own."),
        ((6, 2), "The gradient has the structure of `t`: three fields, used or not."),
        ((6, 2, None), "If `t[2]` changes, by how much does the result change? That is a number."),
        ((3, 5, 0), "In a product, each factor's slope is the other factor."),
    ],
    hints=["Treat the fields as three separate inputs, and answer with a tuple of three numbers."],
    explanation="`t[0]` gets 5 from the product and 1 from the sum. The unused field gets 0.",
)


def wave_forward(a, b):
    s = np.sin(a)
    return s * b, (a, b, s)


def wave_backward(tape, g):
    a, b, s = tape
    return g * b * np.cos(a), g * s


def _call_twice(answer, a, b, g):
    """A second call comes between the two halves, so only the tape can carry values across."""
    forward, backward = answer
    out, tape = forward(a, b)
    if tape is ...:
        return ...
    forward(a + 1, b + 1)
    a_adjoint, b_adjoint = backward(tape, g)
    return {"out": out, "a_adjoint": a_adjoint, "b_adjoint": b_adjoint}


call = Exercise(
    "Split a function in two",
    (wave_forward, wave_backward),
    inputs=lambda rng: [number(rng) for _ in range(3)],
    run=_call_twice,
    mistakes=[
        (
            (wave_forward, lambda tape, g: wave_backward(tape, 1.0)),
            "The incoming gradient `g` is ignored. The caller may do more with your result.",
        ),
        (
            (wave_forward, lambda tape, g: (g * tape[1] * np.cos(tape[2]), g * tape[2])),
            "The slope of the sine is `np.cos(a)`, not `np.cos(s)`. Put `a` on the tape.",
        ),
        (
            (wave_forward, lambda tape, g: (g * np.cos(tape[0]), g * tape[2])),
            "The adjoint reaches `a` through `s * b`, so it is scaled by `b` on the way.",
        ),
        (
            (wave_forward, lambda t, g: wave_backward(wave_forward(t[0] + 1, t[1] + 1)[1], g)),
            "Your backward half sees the values of a later call. Each call needs its own tape, so "
            "return the values, and keep nothing in a global.",
        ),
    ],
    hints=[
        "Write the backward half first. Whatever it reads must be on the tape.",
        "`a_adjoint` needs `b` and `a`, and `b_adjoint` needs `s`. A tuple makes a fine tape.",
    ],
)

branch = Exercise(
    "Predict the slopes of a branch",
    (1, -1),
    mistakes=[
        ((1, 1), "At −3 the function is `-x - 0.5`. Does it rise or fall as `x` grows?"),
        ((1, -6), "At −3 the test fails, so `x * x` never runs."),
        ((2, -7), "Only the side that ran has a share. The other side gets nothing."),
        ((0.25, 2.5), "Those are the values. The question is about the slopes."),
    ],
    hints=["For each input, cross out the side that does not run. Differentiate what is left."],
    explanation="At 0.5 the function is `x * x`, and at −3 it is `-x - 0.5`.",
)


def settle_gradient(w, x, steps):
    tape = []
    for _ in range(steps):
        tape.append(x)
        x = np.sin(w * x)

    x_adjoint, w_adjoint = 1.0, 0.0
    for x in reversed(tape):
        product_adjoint = x_adjoint * np.cos(w * x)
        w_adjoint += product_adjoint * x
        x_adjoint = product_adjoint * w
    return w_adjoint, x_adjoint


def _faulty(pick=lambda xs: xs[-2::-1], keep_w=1, keep_x=0):
    def faulty(w, x, steps):
        xs = [x]
        for _ in range(steps):
            xs.append(np.sin(w * xs[-1]))
        x_adjoint, w_adjoint = 1.0, 0.0
        for x in pick(xs):
            share = x_adjoint * np.cos(w * x)
            w_adjoint, x_adjoint = keep_w * w_adjoint + share * x, keep_x * x_adjoint + share * w
        return w_adjoint, x_adjoint

    return faulty


loop = Exercise(
    "Run a loop backwards",
    settle_gradient,
    inputs=lambda rng: (number(rng), number(rng), int(rng.integers(2, 5))),
    mistakes=[
        (
            _faulty(keep_w=0),
            "You overwrite `w_adjoint` where you should add. Every iteration uses the same `w`.",
        ),
        (
            _faulty(keep_x=1),
            "Do not add to `x_adjoint`. Each iteration has an `x` of its own, used once; they "
            "only share a name.",
        ),
        (
            _faulty(lambda xs: xs[:-1]),
            "You read the tape forwards. The last iteration must be the first to be undone.",
        ),
        (
            _faulty(lambda xs: xs[:0:-1]),
            "Your tape holds `x` after each iteration. The slopes need the `x` that went in.",
        ),
    ],
    hints=[
        "The last value on the tape is the first that you need: `reversed(tape)`.",
        "The product `w * x` sends `product_adjoint * x` to `w`, and `product_adjoint * w` to `x`. "
        "Which of the two is shared between iterations?",
    ],
    explanation="`w` is one value used many times, so its shares add. `x` is many values with one "
    "name, so its adjoint is handed from each to the one before.",
)

depth = Exercise(
    "Predict how many tapes there are",
    6,
    mistakes=[
        (1, "Each call has its own `x` and `k`, so each call needs its own tape."),
        (5, "Nearly. The last call, with `k == 0`, must also record which side it took."),
        (32, "Each call makes only one more call, so they form a chain and not a tree."),
    ],
    hints=["List the values that `k` takes, one for each call."],
    explanation="One for each call, from `k = 5` down to `k = 0`, each inside its caller's.",
)
