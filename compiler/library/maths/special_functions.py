"""Special functions of float arrays, for `math` and `scipy.special` alike.

    np.where(x < 2, 1 - erf(x), a polynomial in 1 / x)

Each is a few formulas, each good on its own range. A formula gets a harmless argument outside its
range, because the derivative of the side that `np.where` does not take must still be finite.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from numpy.polynomial import chebyshev

from compiler.ir.offered import np
from compiler.ir.op import value
from compiler.ir.value import Value
from compiler.ops.casts import stop_gradient
from compiler.ops.transcendental import erf

ROOT_PI = math.sqrt(math.pi)
FAR = 1.5  # beyond this, 1 - erf(x) loses digits
BEND = 2.5  # of the map that takes that tail to an interval
SHIFT = 10  # beyond this, Stirling's series is exact to the last digit
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...
FACTORIALS = np.array([float(math.factorial(n)) for n in range(171)])  # all that a float64 holds
# Wichura's rational functions for `ndtri` (algorithm AS 241): a numerator and a denominator.
# fmt: off
CENTRE = (
    (
        2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
        13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665,
    ),
    (
        5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
        5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0,
    ),
)
TAIL = (
    (
        0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
        3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835,
    ),
    (
        1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
        0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0,
    ),
)
FAR_TAIL = (
    (
        2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
        0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103,
    ),
    (
        2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05,
        0.0007868691311456133, 0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0,
    ),
)
# fmt: on


def _horner(coefficients: Sequence[Any], x: Value) -> Value:
    return functools.reduce(lambda total, c: total * x + c, coefficients)


def expit(x: Value) -> Value:
    # Not through abs(x), whose derivative at 0 is 0.
    small = np.exp(np.where(x < 0, x, -x))
    return np.where(x < 0, small, 1) / (1 + small)


def _times_log(x: Value, y: Value, log: Callable[[Value], Value]) -> Value:
    """`x * log(y)`, and 0 where x is 0 and the logarithm does not exist."""
    blank = (x == 0) & ~np.isfinite(log(y)) & ~np.isnan(y)
    return np.where(blank, 0, x * log(np.where(blank, 1, y)))


def xlogy(x: Value, y: Value) -> Value:
    return _times_log(x, y, np.log)


def xlog1py(x: Value, y: Value) -> Value:
    return _times_log(x, y, np.log1p)


@functools.cache
def _tail_series() -> list[float]:
    """`x * erfcx(x)` as a polynomial in the `u` of `_scaled_tail`, fitted at Chebyshev's points."""

    def by_continued_fraction(u: np.ndarray) -> np.ndarray:  # Laplace's
        tail = x = 2 * (FAR + BEND) / (1 - u) - BEND
        for k in range(150, 0, -1):
            tail = x + k / 2 / tail
        return x / (ROOT_PI * tail) - 1 / ROOT_PI  # less its limit, for less rounding in the fit

    series = chebyshev.cheb2poly(chebyshev.chebinterpolate(by_continued_fraction, 18))
    return [*series[:0:-1].tolist(), float(series[0]) + 1 / ROOT_PI]


def _scaled_tail(x: Value) -> Value:
    """`exp(x * x) * erfc(x)` for `x >= FAR`."""
    u = 1 - 2 * (FAR + BEND) / (x + BEND)  # from -1 to 1
    series = _tail_series()  # its even and its odd terms need not wait for each other
    return (_horner(series[::2], u * u) + u * _horner(series[1::2], u * u)) / x


def erfcx(x: Value) -> Value:
    near, far = np.where(x < FAR, x, 0), np.where(x < FAR, FAR, x)
    return np.where(x < FAR, np.exp(near * near) * (1 - erf(near)), _scaled_tail(far))


def erfc(x: Value) -> Value:
    far = np.where(x < FAR, FAR, np.minimum(x, 30))
    return np.where(x < FAR, 1 - erf(x), np.exp(-far * far) * _scaled_tail(far))


def ndtr(x: Value) -> Value:
    return erfc(x * -math.sqrt(0.5)) / 2


def log_ndtr(x: Value) -> Value:
    """Both sides need only the tail beyond `abs(x)`."""
    t = np.where(x < 0, -x, np.minimum(x, 42)) * math.sqrt(0.5)
    near, far = np.where(t < FAR, t, 0), np.where(t < FAR, FAR, t)
    scaled = np.where(t < FAR, 1 - erf(near), _scaled_tail(far)) / 2
    exponent = np.where(t < FAR, 0, -far * far)
    return np.where(x < 0, np.log(scaled) + exponent, np.log1p(-scaled * np.exp(exponent)))


def _probit(q: Value, tail: Value) -> Value:
    """`ndtri(0.5 + q)`. `tail` is `0.5 - abs(q)`, with the digits that `q` has lost."""
    is_central = abs(q) <= 0.425
    r = np.sqrt(-np.log(np.where(is_central | (tail <= 0), 0.05, tail)))
    x = np.where(is_central, 0.180625 - q * q, np.where(r <= 5, r - 1.6, r - 5))
    top, bottom = (
        np.where(is_central, _horner(a, x), np.where(r <= 5, _horner(b, x), _horner(c, x)))
        for a, b, c in zip(CENTRE, TAIL, FAR_TAIL)
    )
    size = np.where(tail > 0, top / bottom, np.where(tail == 0, np.inf, np.nan))
    return np.where(is_central, q, np.sign(q)) * size


def ndtri(p: Value) -> Value:
    return _probit(p - 0.5, np.where(p < 0.5, p, 1 - p))


def erfinv(y: Value) -> Value:
    return _probit(y / 2, (1 - abs(y)) / 2) * math.sqrt(0.5)


def _sin_pi(x: Value) -> Value:
    """`sin(pi * x)` up to its sign, and exactly 0 at the integers."""
    return np.sin(np.pi * (x - np.rint(x)))


def _stirling(z: Value) -> Value:
    """What Stirling's formula for `gammaln(z)` leaves out, for `z >= SHIFT`."""
    coefficients = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]
    return _horner(coefficients[::-1], 1 / (z * z)) / z


def _log_gamma_of_large(z: Value) -> Value:
    return (z - 0.5) * (np.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + _stirling(z)


def gammaln(x: Value) -> Value:
    y = np.where(x > 0, x, 1 - x)
    low = np.where(y < SHIFT, y, 1)
    out = _log_gamma_of_large(np.where(y < SHIFT, y + SHIFT, y))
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
    """Stirling's formula, divided by the factors that took the argument to where it holds. Below 0,
    `gamma(x) * gamma(1 - x)` is `pi / sin(pi * x)`."""
    is_negative, whole = x < 0, np.floor(x)
    y = np.where(is_negative, 1 - x, x)
    low = np.where(y < SHIFT, y, 1)
    factors = np.where(y < SHIFT, math.prod((low + k for k in range(1, SHIFT)), start=low), 1)
    log = _log_gamma_of_large(np.where(y < SHIFT, y + SHIFT, y))
    root = np.exp(log * np.where(is_negative, -0.5, 0.5))  # its square may not fit where ours does
    sine = abs(_sin_pi(np.where(is_negative, x, 0.5)))
    turn = np.where(whole == 2 * np.floor(x / 2), np.pi, -np.pi)
    scale = np.where(is_negative, turn * factors, 1) / np.where(is_negative, sine, factors)
    out = root * scale * root
    # Factorials should be exact. The correction is a rounding error, so it has no derivative.
    in_table = (x == whole) & (x >= 1) & (x <= len(FACTORIALS))
    exact = value(FACTORIALS)[np.where(in_table, x - 1, 0).astype(np.uint8)]
    out = out + stop_gradient(np.where(in_table, exact - out, 0))
    return np.where((x == whole) & is_negative, np.nan, out)


def digamma(x: Value) -> Value:
    y = np.where(x >= 0, x, 1 - x)
    z = y + SHIFT
    coefficients = [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)]
    series = _horner(coefficients[::-1], 1 / (z * z)) / (z * z)
    out = np.log(z) - 0.5 / z - series - sum((1 / (y + k) for k in range(1, SHIFT)), 1 / y)
    turn = np.where(x >= 0, 0.25, x - np.rint(x))
    reflected = np.where(turn == 0, np.nan, out - np.pi / np.tan(np.pi * turn))
    return np.where(x >= 0, out, reflected)
