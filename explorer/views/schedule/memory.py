"""The order in which a kernel touches memory, in the corner of each array where it starts.

a  ■■■■□□□□      b  ■□□□□□□□        After four moments of a plain matrix product.
   □□□□□□□□         ■□□□□□□□
                    ■□□□□□□□
                    ■□□□□□□□
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from compiler.tooling.builds import LOOP, Touches, lanes_here, name_of, touches, work
from explorer.model.session import Session

from .frames import course_of

ROWS, COLUMNS = 20, 32  # of a corner
MOST_ARRAYS, MOST_MOMENTS, MOST_TOUCHES = 6, 200, 3000


def memory(session: Session, kernel: int, count: int) -> dict[str, Any]:
    """Where the steps have cut the kernel in several, it is of the loop with the most work."""
    course, reader = course_of(session, kernel)
    loops = [each for each in course.kernels(count) if each.op is LOOP]
    if not loops:
        return {"remark": "The GEMM routine goes tile by tile, as the picture above shows."}
    main = max(reversed(loops), key=lambda loop: reader.estimate(work(loop)))
    found = touches(main, reader.sizes, lanes_here)  # type: ignore[arg-type]
    seen = [array for array, own in found.items() if len(own.moments)]
    largest = sorted(seen, key=lambda array: -math.prod(found[array].shape))[:MOST_ARRAYS]
    corners = {array: _corner(found[array]) for array in seen if array in largest}
    if not corners:
        return {"remark": "Which elements it touches, if any, only the running program knows."}
    # Only the moments at which something moves in a corner are kept.
    moving = [found[x].moments[found[x].is_new() & inside] for x, (_, inside) in corners.items()]
    every = np.sort(np.concatenate(moving))
    kept = np.unique(every[:MOST_TOUCHES])[:MOST_MOMENTS]
    return {
        "moments": len(kept),
        "loop": name_of(main) if len(course.kernels(count)) > 1 else None,
        "arrays": [
            {"name": reader.name(array), **corner, **_touched(found[array], found.values(), kept)}
            for array, (corner, _) in corners.items()
        ],
        "unknown": [reader.name(array) for array, own in found.items() if not own.is_whole],
        "more": len(seen) - len(corners),
    }


def _corner(own: Touches) -> tuple[dict[str, Any], np.ndarray]:
    """Where it is, and which touches are in it. An array with one long axis is cut in rows."""
    size, long_axes = math.prod(own.shape), [n for n in own.shape if n > 1]
    width = long_axes[-1] if len(long_axes) > 1 else min(size, COLUMNS)
    rows, columns = np.divmod(own.elements, width)
    top, left = int(rows[0]) // ROWS * ROWS, int(columns[0]) // COLUMNS * COLUMNS
    extent = min(ROWS, -(-size // width) - top), min(COLUMNS, width - left)
    inside = (rows // ROWS * ROWS == top) & (columns // COLUMNS * COLUMNS == left)
    return {"shape": own.shape, "width": width, "origin": (top, left), "extent": extent}, inside


def _touched(own: Touches, every: Iterable[Touches], kept: np.ndarray) -> dict[str, Any]:
    shown, is_large = np.isin(own.moments, kept), math.prod(own.shape) > 4 * own.per_line
    return {
        "moments": np.searchsorted(kept, own.moments[shown]),
        "elements": own.elements[shown],
        "written": own.is_written,
        "per_line": own.per_line,
        "used": own.used_of_a_line if is_large else None,
        "wasteful": is_large and own.is_wasteful(every),
        "at_once": own.at_once,
    }
