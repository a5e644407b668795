"""Special functions of float arrays, for `math` and `scipy.special` alike.

    np.where(x < 2, 1 - erf(x), a continued fraction in x)

Each is a few formulas, each good on its own range. A formula gets a harmless argument outside its
range, because the derivative of the side that `np.where` does not take must still be finite.
"""

from __future__ import annotations

import math

import numpy as np

from compiler.ir.op import value
from compiler.ir.structured import repeat
from compiler.ir.value import Value
from compiler.ops.casts import stop_gradient
from compiler.ops.transcendental import erf

ROOT_PI = math.sqrt(math.pi)
FAR = 1.5  # beyond this, 1 - erf(x) loses digits
SHIFT = 10  # beyond this, Stirling's series is exact to the last digit
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...
FACTORIALS = np.array([float(math.factorial(n)) for n in range(171)])  # all that a float64 holds


def expit(x: Value) -> Value:
    # Not through abs(x), whose derivative at 0 is 0.
    small = np.exp(np.where(x < 0, x, -x))
    return np.where(x < 0, small, 1) / (1 + small)


def _scaled_tail(x: Value) -> Value:
    """`exp(x * x) * erfc(x)` for `x >= FAR`, by Laplace's continued fraction."""
    (tail,) = repeat(120, [x], lambda k, tail: [x + (k + 1) / 2 / tail], reverse=True)
    return 1 / (ROOT_PI * tail)


def erfcx(x: Value) -> Value:
    near, far = np.where(x < FAR, x, 0), np.where(x < FAR, FAR, x)
    return np.where(x < FAR, np.exp(near * near) * (1 - erf(near)), _scaled_tail(far))


def erfc(x: Value) -> Value:
    far = np.where(x < FAR, FAR, np.minimum(x, 30))
    return np.where(x < FAR, 1 - erf(x), np.exp(-far * far) * _scaled_tail(far))


def ndtr(x: Value) -> Value:
    return erfc(x * -math.sqrt(0.5)) / 2


def log_ndtr(x: Value) -> Value:
    left, right = np.where(x < 0, x, 0), np.where(x < 0, 0, x)
    tail = np.log(erfcx(left * -math.sqrt(0.5)) / 2) - left * left / 2
    return np.where(x < 0, tail, np.log1p(-ndtr(-right)))


def ndtri(p: Value) -> Value:
    inside = (p > 0) & (p < 1)
    target = np.log(np.where(inside, np.where(p < 0.5, p, 1 - p), 0.5))

    def newton(x: Value, target: Value) -> Value:
        reached = log_ndtr(x)
        return x - (reached - target) * np.exp(reached + x * x / 2) * math.sqrt(2 * math.pi)

    # Each step from the root itself doubles the number of its derivatives that are right, so the
    # search for the root needs no gradient.
    fixed = stop_gradient(target)
    (x,) = repeat(6, [1 - np.sqrt(-2 * fixed)], lambda _, x: [newton(x, fixed)])
    (x,) = repeat(3, [x], lambda _, x: [newton(x, target)])
    edge = np.where(p == 0, -np.inf, np.where(p == 1, np.inf, np.nan))
    return np.where(inside, np.where(p < 0.5, x, -x), edge)


def erfinv(y: Value) -> Value:
    small = abs(y) < 0.5
    x = ndtri(np.where(y < 0, 1 + y, 1 - y) / 2) * math.sqrt(0.5)
    x = np.where(y < 0, x, -x)
    # 1 - y has lost the digits of a small y. One more of Newton's steps finds them.
    near = np.where(abs(y) < 1e-6, y * (ROOT_PI / 2), np.where(small, x, 0))
    near = near - (erf(near) - y) * np.exp(near * near) * (ROOT_PI / 2)
    return np.where(small, near, x)


def _sin_pi(x: Value) -> Value:
    """`sin(pi * x)` up to its sign, and exactly 0 at the integers."""
    return np.sin(np.pi * (x - np.rint(x)))


def _stirling(z: Value) -> Value:
    """What Stirling's formula for `gammaln(z)` leaves out, for `z >= SHIFT`."""
    coefficients = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]
    return np.polyval(coefficients[::-1], 1 / (z * z)) / z


def gammaln(x: Value) -> Value:
    y = np.where(x > 0, x, 1 - x)
    low = np.where(y < SHIFT, y, 1)
    z = np.where(y < SHIFT, y + SHIFT, y)
    out = (z - 0.5) * (np.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + _stirling(z)
    out = out - np.where(y < SHIFT, np.log(math.prod(low + k for k in range(SHIFT))), 0)
    reflected = np.log(np.pi / abs(_sin_pi(np.where(x > 0, 0.5, x)))) - out
    return np.where(np.isinf(x), x, np.where(x > 0, out, reflected))


def betaln(a: Value, b: Value) -> Value:
    low, high = np.where(a < b, a, b), np.where(a < b, b, a)
    # For a large `high`, gammaln(high) and gammaln(high + low) nearly cancel, so Stirling's formula
    # is subtracted term by term.
    is_far = (high >= SHIFT) & (low > 0) & np.isfinite(high)
    z, step = np.where(is_far, high, SHIFT), np.where(is_far, low, 0)
    far = step * (1 - np.log(z + step)) - (z - 0.5) * np.log1p(step / z)
    far = far + _stirling(z) - _stirling(z + step)
    near = np.where(np.isposinf(high), -np.inf * np.sign(low), gammaln(high) - gammaln(a + b))
    return gammaln(low) + np.where(is_far, far, near)


def gamma(x: Value) -> Value:
    sign = np.where((x < 0) & (np.floor(x) % 2 == 1), -1, np.copysign(1, np.where(x == 0, x, 1)))
    out, is_whole = sign * np.exp(gammaln(x)), x == np.floor(x)
    # Factorials should be exact. The correction is a rounding error, so it has no derivative.
    in_table = is_whole & (x >= 1) & (x <= len(FACTORIALS))
    exact = value(FACTORIALS)[np.where(in_table, x - 1, 0).astype(int)]
    out = out + stop_gradient(np.where(in_table, exact - out, 0))
    return np.where(is_whole & (x < 0), np.nan, out)


def digamma(x: Value) -> Value:
    y = np.where(x >= 0, x, 1 - x)
    z = y + SHIFT
    coefficients = [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)]
    series = np.polyval(coefficients[::-1], 1 / (z * z)) / (z * z)
    out = np.log(z) - 0.5 / z - series - sum((1 / (y + k) for k in range(1, SHIFT)), 1 / y)
    turn = np.where(x >= 0, 0.25, x - np.rint(x))
    reflected = np.where(turn == 0, np.nan, out - np.pi / np.tan(np.pi * turn))
    return np.where(x >= 0, out, reflected)
