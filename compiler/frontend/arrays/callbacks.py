"""The five places where an array needs the layers above it, which fill them in on import."""

from collections.abc import Callable
from typing import Any


class Callbacks:
    call: Callable[..., Any]  # (callee, args, kwargs), as if the user had written the call
    adopt: Callable[[Any], Any]  # makes what a library returned the capture's own
    unpacked: Callable[..., Any]  # (columns, name): the list that those stand for
    only_if: Callable[..., Any]  # (flag, action): stages it for the paths on which the flag holds
    address_of: Callable[..., tuple[Any, ...]]  # (x): see `control/addresses`
