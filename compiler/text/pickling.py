"""A module is pickled as its text, so that a pickle outlives changes to the IR's classes.

Pickles name `restore` in this file: it keeps its place and its parameters.
"""

from __future__ import annotations

import copyreg
import pickle
from collections.abc import Mapping
from typing import Any

from ..ir.module import Module, interface_of
from .parser import parse


def restore(
    text: str, constants: Mapping[str, Any], names: tuple[str, ...], defaults: Mapping[str, Any]
) -> Module:
    """Python's syntax has no room for some parameters' names and defaults, so they come apart."""
    module = parse(text, constants)
    return module.replace(interface=interface_of(module.main, names, defaults))


def _reduce(module: Module) -> tuple[Any, ...]:
    if module.level != "graph":
        raise pickle.PicklingError(
            f"this module is lowered to {module.level}, and only one from before `Legalize` can be "
            "stored. Pickle that one, and lower it again after loading."
        )
    interface = module.interface
    return restore, (str(module), module.constants, interface.names, dict(interface.defaults))


copyreg.pickle(Module, _reduce)
