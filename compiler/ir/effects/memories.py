"""The end of a call finds things by their addresses: see `frontend/control/addresses`.

    cache.append(h)          _0 = _wholes()
    self.h = h         →     cache.extend(_list(..., _finder(_0) ...))       the first makes it,
                             self.h = _found({}, _0, ({}, {}))               the second finds it

What is known maps an address to the thing itself. A new array that only its views have brought out
is made again, with contents where those lie.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Address = tuple[int, ...]
IN_PARTS = "in parts"


def wholes(*things: tuple[Address, Any]) -> dict[Any, Any]:
    """What is known at first. The items of a log have its number, and their places in it."""
    known = {}
    for address, x in things:
        known.update({address: x} if address[1:] else {(*address, k): y for k, y in enumerate(x)})
    return known


def found(contents: Any, known: dict[Any, Any], address: Address, steps: Any = None) -> Any:
    if not address[0]:
        return contents
    end = len(address)
    while end > 2 and not address[end - 1]:
        end -= 1
    if (thing := known.get(key := address[:end])) is not None:
        return thing
    if end > 2:
        contents = _view(contents, known, address, steps)
    elif (in_parts := known.get((key, IN_PARTS))) is not None:
        in_parts[...], contents = contents, in_parts
    known[key] = contents
    return contents


def _view(contents: np.ndarray, known: dict[Any, Any], address: Address, steps: Any) -> np.ndarray:
    key, numbers = address[:2], address[2:]
    if key in known:
        return steps(known[key], numbers)
    if (key, IN_PARTS) not in known:
        if (shape := steps.whole_shape(numbers)) is None:
            return contents
        known[key, IN_PARTS] = np.zeros(shape, contents.dtype)
    whole = known[key, IN_PARTS]
    view = steps(whole, numbers)
    if not np.may_share_memory(view, whole):  # as a reshape need not
        return contents
    if view.flags.writeable:
        view[...] = contents
    else:
        whole.flat[steps(np.arange(whole.size).reshape(whole.shape), numbers)] = contents
    return view


def finder(known: dict[Any, Any], steps: Any = None) -> Callable[[Sequence[Any]], Any]:
    """The same for the rows of a list, each of which comes after its address."""
    return lambda row: found(row[-1], known, tuple(row[:-1]), steps)
