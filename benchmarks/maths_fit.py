"""Derive the polynomials of the vector maths, and print its `coefficients.py`.

Each is a least-squares fit at Chebyshev nodes, in 80-digit arithmetic, which comes within a small
factor of the best possible polynomial. The weight turns an error of the polynomial into the
relative error of the function that uses it. Coefficients are rounded one at a time, lowest first,
and the rest are fitted again to make up for the rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
import numpy as np

mp.mp.dps = 80
NODES = 120


@dataclass(frozen=True)
class Fit:
    name: str
    formula: str
    polynomial: Callable[[mp.mpf], mp.mpf]  # what P should be
    weight: Callable[[mp.mpf], mp.mpf]
    intervals: dict[int, tuple[float, float]]  # by the float's width in bits
    terms: dict[int, int]


def both(low: float, high: float) -> dict[int, tuple[float, float]]:
    return {32: (low, high), 64: (low, high)}


def odd_ratio(function: Callable[[mp.mpf], mp.mpf], square: mp.mpf) -> mp.mpf:
    """f(x) / x, as a function of x²."""
    return function(mp.sqrt(square)) / mp.sqrt(square)


FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r + r² P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        both(-0.3467, 0.3467),
        {32: 5, 64: 11},
    ),
    Fit(
        "LOG",
        "log((1 + s) / (1 - s)) = 2s + s³ P(s²)",
        lambda z: 2 * (odd_ratio(mp.atanh, z) - 1) / z,
        lambda z: z / 2,
        both(0, 0.02944),
        {32: 3, 64: 7},
    ),
    Fit(
        "LONG_LOG",
        "log((1 + s) / (1 - s)) = 2s + 2s³/3 + s⁵ P(s²)",
        lambda z: 2 * (odd_ratio(mp.atanh, z) - 1 - z / 3) / z**2,
        lambda z: z**2 / 2,
        both(0, 0.02944),
        {64: 8},
    ),
    Fit(
        "SIN",
        "sin(r) = r + r³ P(r²)",
        lambda z: (odd_ratio(mp.sin, z) - 1) / z,
        lambda z: z,
        both(0, 0.63),
        {32: 3, 64: 6},
    ),
    Fit(
        "COS",
        "cos(r) = 1 + r² P(r²)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        both(0, 0.63),
        {32: 4, 64: 7},
    ),
    Fit(
        "ARCTAN",
        "arctan(t) = t + t³ P(t²), up to tan(π/8)",
        lambda z: (odd_ratio(mp.atan, z) - 1) / z,
        lambda z: z,
        both(0, 0.1716),
        {32: 5, 64: 11},
    ),
    Fit(
        "ERF",
        "erf(x) = x + x P(x²), up to 1",
        lambda z: odd_ratio(mp.erf, z) - 1,
        lambda z: 1,
        both(0, 1),
        {32: 7, 64: 13},
    ),
    Fit(
        "ERF_TAIL",
        "erf(1 + t) = 1 - exp(P(t))",
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t),
        {32: (0, 3), 64: (0, 5)},
        {32: 7, 64: 17},
    ),
]


def derive(fit: Fit, bits: int) -> tuple[list[float], float]:
    """The coefficients, lowest first, and their largest weighted error."""
    low, high = fit.intervals[bits]
    angles = [mp.pi * (i + 0.5) / NODES for i in range(NODES)]
    nodes = [low + (high - low) * (1 + mp.cos(angle)) / 2 for angle in angles]
    residual = mp.matrix([fit.weight(x) * fit.polynomial(x) for x in nodes])
    basis = mp.matrix([[fit.weight(x) * x**p for p in range(fit.terms[bits])] for x in nodes])
    coefficients = []
    for power in range(fit.terms[bits]):
        rest = basis[:, power:]
        best = mp.lu_solve(rest.T * rest, rest.T * residual)[0]
        coefficients.append(float(np.dtype(f"float{bits}").type(float(best))))
        residual -= basis[:, power] * coefficients[-1]
    return coefficients, float(mp.norm(residual, mp.inf))


def main() -> None:
    print(
        '"""Polynomials by float width, lowest power first. Printed by benchmarks/maths_fit.py."""'
    )
    for fit in FITS:
        print(f"\n# {fit.formula}\n{fit.name} = {{")
        for bits in fit.terms:
            coefficients, error = derive(fit, bits)
            print(f"    {bits}: (  # within {error:.1e}")
            for each in coefficients:
                print(f"        {each!r},")
            print("    ),")
        print("}")


if __name__ == "__main__":
    main()
