"""Holding a device's result against the CPU's, since no test of ours has run on a device.

The CPU's own build sums in another order, so a result that is mostly rounding may differ from it.
The emulator sums as the device does, but is slow. It is asked only when the two differ.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from compiler.errors import DeviceError
from compiler.ir.pytrees.trees import tree_leaves, tree_paths


def require_agreement(result: Any, references: Iterable[Any]) -> None:
    for reference in references:
        pairs = zip(tree_paths(result, "result"), tree_leaves(reference), strict=True)
        wrong = [path for (path, x), y in pairs if not _agree(np.asarray(x), np.asarray(y))]
        if not wrong:
            return
    advice = 'Please report this program and your GPU. `target="cpu"` gives the right result.'
    raise DeviceError(f"the GPU and the CPU disagree on `{wrong[0]}`", advice)


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    """Floats must share half of their digits, counted from the largest entry."""
    if found.shape != expected.shape or found.dtype.kind != "f":
        return np.array_equal(found, expected)
    largest = np.max(np.abs(expected), where=np.isfinite(expected), initial=0)
    allowed = np.sqrt(np.finfo(found.dtype).eps) * largest
    return np.allclose(found, expected, rtol=0, atol=allowed, equal_nan=True)
