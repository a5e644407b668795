"""SciPy's frozen distributions, which are a family together with its parameters.

    stats.gamma(a, scale=s).logpdf(x)   is   stats.gamma.logpdf(x, a, scale=s)

One whose parameters are staged is a `Frozen`. Of one from outside, the parameters are read and
guarded like any object's attributes.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from compiler.errors import UnsupportedError
from compiler.ir.value import FUNCTIONS
from compiler.library import register_optional

from ..state.state import capture_state
from . import operations
from .arrays import Array, staged_in
from .callbacks import Callbacks
from .outside import reference

# The families of vectors, and the parameters that a frozen one keeps as its attributes.
MULTIVARIATE = {
    "multivariate_normal": ("mean", "cov", "allow_singular"),
    "multivariate_t": ("loc", "shape", "df"),
    "dirichlet": ("alpha",),
    "multinomial": ("n", "p"),
}
ELSEWHERE: Any = object()  # for a call that is none of these


class Frozen:
    def __init__(self, dist: Any, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self.kwds and _name_of(self.dist) in MULTIVARIATE:
            return self._parameter(name)
        method = getattr(self.dist, name)
        if not callable(method) or name == "expect":
            problem = f"`.{name}` of a distribution that depends on data is not supported"
            raise UnsupportedError(problem)

        def call(*args: Any, **kwargs: Any) -> Any:
            if name in ("rvs", "stats"):  # what they take comes after the parameters
                named = ("size", "random_state") if name == "rvs" else ("moments",)
                args, kwargs = (), dict(zip(named, args)) | kwargs
            return Callbacks.call(method, (*args, *self.args), self._taken_by(method) | kwargs)

        return call

    def _taken_by(self, method: Callable[..., Any]) -> dict[str, Any]:
        if "allow_singular" in inspect.signature(method).parameters:
            return self.kwds
        return {name: x for name, x in self.kwds.items() if name != "allow_singular"}

    def _parameter(self, name: str) -> Any:
        """SciPy fills in a matrix for a number or a diagonal, and we have not."""
        x, rank = self.kwds[name], {"cov": 2, "shape": 2, "mean": 1, "loc": 1}.get(name)
        if rank and getattr(x, "ndim", None) != rank:
            raise UnsupportedError(
                f"`.{name}` was not given in full", "Use what you passed for it."
            )
        return x


def _name_of(thing: Any) -> str:
    """SciPy's name for a family, or for the family of a frozen distribution of vectors."""
    kind = type(thing)
    if not kind.__module__.startswith("scipy.stats"):
        return ""
    return vars(thing).get("name") or kind.__name__.removesuffix("_gen").removesuffix("_frozen")


def _family(thing: Any) -> Any:
    """The one in `scipy.stats`, of which a frozen distribution holds a copy, if we have it."""
    name = _name_of(thing) if hasattr(thing, "__dict__") else ""
    family = getattr(sys.modules.get("scipy.stats"), name, None)
    if family is None or (name not in MULTIVARIATE and type(family) is not type(thing)):
        return None
    register_optional()
    density = getattr(family, "logpdf", None) or getattr(family, "logpmf", None)
    return family if density in FUNCTIONS else None


def _freeze(family: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Frozen:
    names = MULTIVARIATE.get(_name_of(family))
    if names is None:
        return Frozen(family, tuple(args), dict(kwargs))
    given = dict(inspect.signature(family).bind(*args, **kwargs).arguments)
    for name in given.keys() - names:
        raise UnsupportedError(f"`{name}=` is not supported for a distribution of data")
    for name in given.keys() & {"cov", "shape", "p"}:  # SciPy keeps these as they are now
        given[name] = given[name].copy() if isinstance(given[name], Array) else given[name]
    return Frozen(family, (), given)


def _thaw(frozen: Any) -> Frozen | None:
    def read(name: str) -> Any:
        return reference(frozen, "distribution").attribute(name).force()

    if not type(frozen).__name__.endswith("_frozen"):
        return None
    family = _family(getattr(frozen, "dist", frozen))
    if family is None:
        return None
    names = MULTIVARIATE.get(_name_of(family))
    if names is None:
        return Frozen(family, read("args"), read("kwds"))
    return Frozen(family, (), {name: read(name) for name in names})


def call(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A call of a family, of its method or of a frozen one's, or else `ELSEWHERE`."""
    owner = getattr(callee, "__self__", None)
    if not type(callee if owner is None else owner).__module__.startswith("scipy.stats"):
        return ELSEWHERE
    if owner is None or callee.__name__ == "freeze":
        family = callee if owner is None else owner
        if _family(family) is family and staged_in((args, kwargs)):
            return capture_state().register(_freeze(family, args, kwargs))
    elif _family(owner) is owner:
        if callee in FUNCTIONS:
            return operations.apply(callee, args, kwargs)
    elif (frozen := _thaw(owner)) and getattr(frozen.dist, callee.__name__, None) in FUNCTIONS:
        return getattr(frozen, callee.__name__)(*args, **kwargs)
    return ELSEWHERE
