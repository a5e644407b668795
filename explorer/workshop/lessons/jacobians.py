"""Lesson 13: Jacobians and `vmap`."""
# mypy: allow-untyped-defs

import numpy as np

import compiler as C

from .. import Exercise
from .draws import array

shape = Exercise(
    "Predict the shape of a Jacobian",
    (2, 3),
    mistakes=[
        ((3, 2), "The other way round: a row for each output, and a column for each input."),
        ((3,), "That is the gradient of one output. The hand has two coordinates."),
        ((2,), "That is how the hand moves for one joint. There are three joints."),
        ((3, 3), "There are three inputs, but count the outputs: what does `hand` return?"),
        (6, "There are six slopes, yes. Give the table's shape, as `(rows, columns)`."),
    ],
    hints=["`hand` takes three angles, and returns two coordinates."],
    explanation="The shape of the result comes first, and then the shape of the argument.",
)


def products(x):
    return np.array([x[0] * x[1], x[1] * x[2]])


def _products_at_a_point(rng):
    return products, array(rng, 3)


def _is_not_called(wanted, got):
    if callable(got):
        return "That is a function. `C.vmap` makes one, which you then call on the whole batch."
    return None


def by_rows(f, x):
    y, pullback = C.vjp(f, x)
    return np.stack([pullback(unit)[0] for unit in np.eye(len(y))])


def _pulled_back(f, x, adjoints):
    return list(map(C.vjp(f, x)[1], adjoints))


rows = Exercise(
    "A Jacobian, row by row",
    by_rows,
    inputs=_products_at_a_point,
    trials=2,
    mistakes=[
        (
            lambda f, x: np.array(_pulled_back(f, x, np.eye(2))),
            "`pullback` returns a tuple, with an adjoint for each argument of `f`. Take its `[0]`.",
        ),
        (
            lambda f, x: _pulled_back(f, x, np.eye(2))[0][1],
            "`f` has one argument, so the tuple from `pullback` has one item. Take its `[0]`.",
        ),
        (
            lambda f, x: _pulled_back(f, x, [np.eye(2)]),
            "`pullback` takes one unit vector at a time. Call it once for each output.",
        ),
        (
            lambda f, x: f(x) @ by_rows(f, x),
            "`pullback` takes an adjoint, and not the value `y`. Give it each unit vector in turn.",
        ),
        (
            lambda f, x: _pulled_back(f, x, np.eye(len(x))),
            "A backward sweep starts at the output, so each unit vector is as long as `y`.",
        ),
        (
            lambda f, x: by_rows(f, x).T,
            "Each backward sweep gives a row, and you have made columns of them. Stack on axis 0.",
        ),
        (
            lambda f, x: by_rows(f, x).sum(axis=0),
            "Ones for all the outputs at once give the sum of the rows. Sweep once for each.",
        ),
    ],
    hints=[
        "Follow `by_columns`. The rows of `np.eye(len(y))` are the unit vectors.",
        "`pullback(unit)[0]` is one row.",
    ],
    explanation="A gradient is the Jacobian of one output: one row, and so one sweep.",
)


def all_columns(f, x):
    def column(unit):
        return C.jvp(f, (x,), (unit,))[1]

    return C.vmap(column, out_axes=1)(np.eye(len(x)))


def _column_of(f, x):
    return lambda unit: C.jvp(f, (x,), (unit,))[1]


columns = Exercise(
    "All the columns at once",
    all_columns,
    inputs=_products_at_a_point,
    trials=2,
    diagnose=_is_not_called,
    mistakes=[
        (
            lambda f, x: all_columns(f, x).T,
            "`vmap` stacks its results as rows, but these are columns. Give it `out_axes=1`.",
        ),
        (
            lambda f, x: C.vmap(_column_of(f, x))(x),
            "Every sweep has the same `x`. What differs is the unit vector: map over all of those.",
        ),
        (
            lambda f, x: _column_of(f, x)(np.eye(len(x))),
            "`column` takes one unit vector. `C.vmap(column)` takes all of them.",
        ),
    ],
    hints=["The batch is `np.eye(len(x))`: each of its rows is one example."],
    explanation='This is what `C.jacobian(f, mode="forward")` does.',
)

crossing = Exercise(
    "Predict where the two modes cost the same",
    32,
    run=lambda outputs: "near" if 20 <= outputs <= 50 else "few" if outputs < 20 else "many",
    mistakes=[
        (1, "There reverse mode needs fewer sweeps. How many does forward mode need?"),
        (512, "The hidden layers make a sweep dear in both modes alike. Count only the sweeps."),
    ],
    hints=["Forward mode sweeps once for each input, and reverse mode once for each output."],
    explanation="With 32 outputs, both modes take 32 sweeps.",
)


def gradient_for_each(loss, w, xs, ys):
    return C.vmap(C.grad(loss), in_axes=(None, 0, 0))(w, xs, ys)


def squared_error(w, x, y):
    return (x @ w - y) ** 2


each = Exercise(
    "A gradient for each example",
    gradient_for_each,
    inputs=lambda rng: (squared_error, array(rng, 2), array(rng, 3, 2), array(rng, 3)),
    trials=2,
    diagnose=_is_not_called,
    mistakes=[
        (
            lambda loss, w, xs, ys: C.vmap(C.grad(loss))(w, xs, ys),
            "All the examples share `w`, so it has no axis to map over. Say so with `in_axes`.",
        ),
        (
            lambda loss, w, xs, ys: C.vmap(loss, (None, 0, 0))(w, xs, ys),
            "Those are the examples' losses. Map the gradient of `loss`.",
        ),
        (
            lambda loss, w, xs, ys: C.grad(C.vmap(loss, (None, 0, 0)))(w, xs, ys),
            "`grad` needs one number, so it must see one example. Put it inside `vmap`, and map "
            "both `xs` and `ys`.",
        ),
        (
            lambda loss, w, xs, ys: gradient_for_each(loss, w, xs, ys).sum(axis=0),
            "That is the gradient of the total, in which the examples are already added up.",
        ),
        (
            lambda loss, w, xs, ys: gradient_for_each(loss, w, xs, ys).mean(axis=0),
            "That is the gradient of the mean, in which the examples are already averaged.",
        ),
    ],
    hints=[
        "`C.grad(loss)` is a function of one example, with the same three parameters.",
        "`in_axes` has an entry for each: `None` if it is shared, and `0` if it is a batch.",
    ],
    explanation="Their mean is the gradient that training uses.",
)


def newton_step(f, x):
    slopes = C.jacobian(f)(x)
    return x - np.linalg.solve(slopes, f(x))


def two_equations(x):
    return np.array([x[0] ** 2 + x[1] - 2, x[1] ** 2 - 3 * x[0]])


_slopes = C.jacobian(two_equations)


def _step_by(change):
    """A step that subtracts `change(slopes, f(x))`."""
    return lambda f, x: x - change(_slopes(x), f(x))


newton = Exercise(
    "One step of Newton's method",
    newton_step,
    inputs=lambda rng: (two_equations, np.abs(array(rng, 2))),  # where it is never singular
    trials=3,
    mistakes=[
        (
            _step_by(lambda slopes, y: -np.linalg.solve(slopes, y)),
            "That doubles the miss. The step has to cancel `f(x)`, so mind the minus sign.",
        ),
        (
            lambda f, x: -np.linalg.solve(_slopes(x), f(x)),
            "That is the step. Return where it leads: add it to `x`.",
        ),
        (
            lambda f, x: np.linalg.solve(_slopes(x), f(x)),
            "That is the step, backwards. Subtract it from `x`.",
        ),
        (
            _step_by(lambda slopes, y: y / slopes),
            "`/` divides entry by entry. To undo a matrix, use `np.linalg.solve`.",
        ),
        (
            _step_by(lambda slopes, y: np.linalg.inv(slopes) * y),
            "`*` multiplies entry by entry. A matrix is applied to a vector with `@`.",
        ),
        (
            lambda f, x: x - np.linalg.solve(_slopes(x), x),
            "What the step has to cancel is the miss, `f(x)`, and not `x`.",
        ),
        (
            _step_by(lambda slopes, y: slopes @ y),
            "The Jacobian turns a step into a change of `f`. You know the change and want the "
            "step, so solve for it.",
        ),
        (
            _step_by(lambda slopes, y: slopes.T @ y),
            "That is gradient descent on the squared miss. Newton's method solves for the step.",
        ),
        (
            _step_by(lambda slopes, y: np.linalg.solve(slopes.T, y)),
            "The Jacobian is transposed. Each of its rows is one equation, as `solve` expects.",
        ),
    ],
    hints=["`np.linalg.solve(a, b)` is the `d` for which `a @ d` equals `b`."],
    explanation="If `f` were linear, this one step would land on the answer.",
)


def _judged_miss(answer):
    """The power of ten, such as -8, is as good as the size itself."""
    power = answer if answer < 0 else np.log10(answer)
    return "right" if -9 <= power <= -7 else "too small" if power < -9 else "too large"


digits = Exercise(
    "Predict the next miss",
    1e-8,
    run=_judged_miss,
    mistakes=[
        (1e-6, "It gains more with every step. What a straight line leaves out is a square."),
        (0.0, "Not so fast: `f` is curved, so a step leaves about the square of the miss."),
    ],
    hints=["How do you get from `1e-2` to `1e-4`, other than by dividing by 100?"],
    explanation="Each miss is about the square of the last, so the correct digits double.",
)
