"""Lesson 8: when gradients go wrong."""
# mypy: allow-untyped-defs

import numpy as np

import compiler as C

from .. import Exercise
from .draws import array, number

leak = Exercise(
    "Predict the slope on the safe side",
    np.nan,
    run=lambda slope: float(slope),
    mistakes=[
        (
            0.0,
            "Calculus agrees with you, and so does `C.grad`, which masks the side that was not "
            "taken. But the plain rule, as with `masked=False` or in JAX, visits both sides. What "
            "is 0 times the slope of the square root at −1?",
        ),
        (np.inf, "The square root of −1 is not infinite. It is not a number at all."),
    ],
    hints=["In floats, `0 * np.nan` is not 0. Your answer may be `np.nan` or `np.inf`."],
    explanation="With no mask, the square root gets the adjoint 0, and multiplies it by its slope, "
    "which is NaN. `C.grad` has masks, and gives 0.",
)


def safe_root(x):
    harmless = np.where(x > 0, x, 1.0)
    return np.where(x > 0, np.sqrt(harmless), 0.0)


def _value_and_gradient(fn, x):
    value = fn(x)
    module = C.passes.Gradient(masked=False)(C.capture(lambda x: np.sum(fn(x)), x))
    return {"value": value, "gradient": C.evaluate(module, x)[1][0]}


def _tiny_floor(wanted, got):
    off = np.asarray(got["value"], float) - wanted["value"] if _fits(wanted, got) else np.nan
    if np.all(np.abs(off) < 0.2) and np.any(off > 0) and np.isfinite(got["gradient"]).all():
        return (
            "A tiny number under the root keeps the gradient finite, but it changes the value: "
            "its root is not 0. Choose what comes out with an outer `np.where`."
        )
    return None


def _fits(wanted, got):
    return np.shape(got["value"]) == wanted["value"].shape


root = Exercise(
    "Stop the leak",
    safe_root,
    inputs=lambda rng: [rng.permutation([*array(rng, 2), 0.0])],
    run=_value_and_gradient,
    trials=10,
    diagnose=_tiny_floor,
    mistakes=[
        (
            lambda x: np.where(x > 0, np.sqrt(x), 0.0),
            "The square root still sees 0 or a negative number, where its slope is not finite. "
            "Only a mask would hide that. Replace those entries before they go in.",
        ),
        (
            lambda x: np.where(x > 0, np.sqrt(np.abs(x)), 0.0),
            "That mends the negative entries. But at 0 the square root's slope is infinite, and "
            "0 times infinity is NaN too.",
        ),
        (
            lambda x: np.sqrt(np.maximum(x, 0.0)),
            "0 is not harmless: the square root's slope is infinite there. Give it another number.",
        ),
        (
            lambda x: np.sqrt(np.where(x > 0, x, 1.0)),
            "The gradient is clean, but the value is now 1 where it should be 0. You need the "
            "outer `np.where` as well.",
        ),
    ],
    hints=[
        "Entries that are thrown away may hold anything. At which number is `np.sqrt` harmless?",
        "Use `np.where` twice: once to choose what goes into the root, and once what comes out.",
    ],
    explanation="The slope on the unused side is now finite, and 0 times a finite number is 0.",
)

kink = Exercise(
    "Predict the slopes at a kink",
    (0.5, 1),
    mistakes=[
        ((0, 0), "Some libraries do choose 0. Here a tie is shared equally between its two sides."),
        ((1, 1), "At 0 the two arguments of `np.maximum` tie, and each gets half."),
        ((0.5, 0.5), "The second function has two kinks on `x`. What is its slope just above 0?"),
        ((0.5, 0), "The two terms do not cancel. Just above 0, only the first one moves."),
    ],
    hints=["`np.maximum(x, 0)` at 0 is a tie, so `x` gets half of the adjoint."],
    explanation="Half for `relu`. The two kinks of `identity` take the same side, where it is `x`.",
)


def _judged_power(answer):
    """The size itself, such as 1e-6, is as good as its power of ten."""
    power = np.floor(np.log10(answer) + 1e-9) if 0 < answer < 1 else answer
    if -7 <= power <= -6:
        return "right"
    return "too small" if power < -7 else "too large" if power <= 0 else "positive"


vanishing = Exercise(
    "Predict how small the gradient gets",
    -6,
    run=_judged_power,
    mistakes=[
        (-2, "It is smaller still. The ten slopes multiply: what is 0.25 to the power of 10?"),
        (-12, "Not so small. Each of the ten slopes is a little under 0.25, and they multiply."),
        (6, "The gradient is less than 1, so its power of ten is negative."),
    ],
    hints=["`0.25 ** 5` is about one thousandth."],
    explanation="Ten factors of at most 0.25 make less than one millionth.",
)


def residual_layer(x, w):
    return x + 0.1 * np.tanh(w * x)


residual = Exercise(
    "Give the gradient a way round",
    residual_layer,
    inputs=lambda rng: (number(rng), number(rng)),
    mistakes=[
        (lambda x, w: 0.1 * np.tanh(w * x), "That is the correction alone. Add it to `x`."),
        (
            lambda x, w: 0.1 * (x + np.tanh(w * x)),
            "Only the correction is scaled. If `x` is too, its slope shrinks in every layer again.",
        ),
    ],
    hints=["The result is `x` plus something small."],
    explanation="Its slope is 1 plus something small, and many such factors stay near 1.",
)


def arrays_kept(steps, every):
    return steps // every + every


def _steps_and_stretch(rng):
    stretches, every = (int(size) for size in rng.integers(2, 11, 2))
    return stretches * every, every


checkpoints = Exercise(
    "Count what checkpoints keep",
    arrays_kept,
    inputs=_steps_and_stretch,
    mistakes=[
        (
            lambda steps, every: steps // every,
            "Those are the checkpoints. The stretch that is being run again needs a tape too.",
        ),
        (lambda steps, every: every, "That is one stretch's tape. The checkpoints take room too."),
        (lambda steps, every: steps, "Only one stretch has a tape at any moment, not all of them."),
    ],
    hints=["There is one checkpoint for each stretch, and a full tape for one stretch at a time."],
    explanation="The sum is least when `every` is the square root of `steps`.",
)
