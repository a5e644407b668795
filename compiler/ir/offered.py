"""NumPy and SciPy as far as this version offers them, for the files that list their functions.

    @implements(np.fix)       registers nothing that a user could call, once NumPy has dropped it

So a name that is too new, deprecated or gone neither stops the import nor warns there.
"""

from __future__ import annotations

import warnings
from types import ModuleType
from typing import Any, NoReturn

import numpy

from ..errors import UnsupportedError

NUMPY = tuple(map(int, numpy.__version__.split(".")[:2]))


class Offered(ModuleType):
    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__)
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            return getattr(self._module, name)
        if (found := vars(self._module).get(name, self)) is self:
            absent = _Absent(name, (), {"__module__": self.__name__})
            with warnings.catch_warnings(action="ignore"):
                found = getattr(self._module, name, absent)
        setattr(self, name, Offered(found) if isinstance(found, ModuleType) else found)
        return vars(self)[name]


class _Absent(type):
    """What stands for a missing name is a class, so that `isinstance` takes it too."""

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        name = f"{cls.__module__}.{cls.__name__}"
        raise UnsupportedError(f"this needs {name}, which the installed version lacks")

    __getitem__ = __call__

    def __getattr__(cls, name: str) -> _Absent:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Absent(name, (), {"__module__": f"{cls.__module__}.{cls.__name__}"})


np: Any = Offered(numpy)
