"""The tangent of a model, which has the model's shape, as its gradient does.

    jvp(Net.loss, (net, x), (direction, None))      `net.layer.w` moves by `direction.layer.w`

An array that the model holds twice moves by what the tangent has in the first place.
"""

from __future__ import annotations

from typing import Any

from compiler.errors import GradientError

from ..python import attributes, subscripts
from ..state.holders import Attribute
from ..state.slots import force
from .paths import spelled


def follow(tangent: Any, name: str, steps: list[Any]) -> Any:
    """None stands for all that is beneath it."""
    for step in steps:
        if (tangent := force(tangent)) is None:
            break
        is_attribute = isinstance(step, Attribute)
        name += spelled(step)
        read = attributes.get_attribute if is_attribute else subscripts.get_item
        try:
            tangent = read(tangent, step.name if is_attribute else step)
        except (AttributeError, LookupError, TypeError):
            advice = "The tangent of an object has its shape, with None for what is held constant."
            raise GradientError(f"the tangent has nothing for `{name}`", advice) from None
    return force(tangent)
