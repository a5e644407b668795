"""A few numbers that stand for an array, so that thousands can be kept and compared at once.

A sketch is the array's dot product with some fixed random directions. It is linear: if one array
is 4 times another, so is its sketch, and if they differ, their sketches almost surely do.
"""

from __future__ import annotations

from typing import Any

import numpy as np

DIRECTIONS = 6
PERIOD = 65_521  # entries, after which the directions repeat. It is prime, unlike a row's length.
_WEIGHTS = np.random.default_rng(0).standard_normal((PERIOD, DIRECTIONS), np.float32)


def is_floats(x: Any) -> bool:
    return isinstance(x, (float, np.floating)) or (type(x) is np.ndarray and x.dtype.kind == "f")


def sketch(x: Any) -> np.ndarray:
    flat = np.ravel(x).astype(float, copy=False)
    pieces = (flat[start : start + PERIOD] for start in range(0, flat.size, PERIOD))
    return sum((piece @ _WEIGHTS[: piece.size] for piece in pieces), np.zeros(DIRECTIONS))


def fit(known: np.ndarray, own: np.ndarray, tolerance: float) -> np.ndarray:
    """For each row of `known`, the factor that makes it `own`, or NaN if none does."""
    with np.errstate(all="ignore"):
        factors = known @ own / np.sum(known * known, axis=1)
        misses = np.linalg.norm(factors[:, None] * known - own, axis=1)
        return np.where(misses < tolerance * np.linalg.norm(own), factors, np.nan)
