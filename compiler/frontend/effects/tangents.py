"""The tangent of a model, which has the model's shape, as its gradient does.

    jvp(Net.loss, (net, x), (direction, None))      `net.layer.w` moves by `direction.layer.w`

An array that the model holds twice moves by what the tangent has in the first place.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from compiler.errors import GradientError

from ..arrays.arrays import Array
from ..python import attributes, subscripts
from ..state.holders import Attribute, is_holder
from ..state.slots import force
from .variations import Place, Variation

Route = tuple[Any, ...]


def routes_in(model: Any, variation: Variation) -> dict[int | Place, Route]:
    """The keys that lead to each array, by its identity, and to each other item, by its place."""
    routes: dict[int | Place, Route] = {}
    pending: deque[tuple[Any, Place, Route]] = deque([(model, (), ())])
    while pending:
        x, place, route = pending.popleft()
        x = variation.now(x)
        key = variation.identity(x) if isinstance(x, (Array, np.ndarray)) or is_holder(x) else place
        if routes.setdefault(key, route) is route and (is_holder(x) or isinstance(x, tuple)):
            around = place if isinstance(x, tuple) else (key,)
            entries = variation.entries(x).items()
            pending += ((item, (*around, step), (*route, step)) for step, item in entries)
    return routes


def follow(tangent: Any, route: Route, name: str) -> Any:
    """None stands for all that is beneath it."""
    for step in route:
        if (tangent := force(tangent)) is None:
            break
        is_attribute = isinstance(step, Attribute)
        name += f".{step.name}" if is_attribute else f"[{step!r}]"
        read = attributes.get_attribute if is_attribute else subscripts.get_item
        try:
            tangent = read(tangent, step.name if is_attribute else step)
        except (AttributeError, LookupError, TypeError):
            advice = "The tangent of an object has its shape, with None for what is held still."
            raise GradientError(f"the tangent has nothing for `{name}`", advice) from None
    return force(tangent)
