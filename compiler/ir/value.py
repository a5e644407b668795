"""Staged values: stand-ins for arrays, on which NumPy code emits bindings in place of computing.

    np.tanh(x @ w)      with Values x and w, emits a matmul and a tanh, and gives a Value

Operators, methods and NumPy's functions are all looked up in a registry that `ops` fills. A Value
never changes; the front end builds the user's mutable arrays on top of it.
"""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from ..errors import ArgumentError, CompilerError, UnsupportedError
from .builder import current, is_staging
from .nodes import Atom, Const, Origin, Var, type_of
from .polynomials import Poly, Size, show_size
from .pytrees.trees import tree_map
from .types import Shape, Tensor

F = TypeVar("F", bound=Callable[..., Any])

# By the function that a user calls: `np.sum`, `operator.add`, `math.exp`, `(np.add, "reduce")`.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}  # x.sum(...)
ATTRIBUTES: dict[str, Callable[..., Any]] = {}  # x.T
CALLS_BACK: set[Any] = set()  # those that take a function, which may read what is staged
# What to try in place of a function that is not in the registry, by its name.
SUGGESTIONS: dict[str, str] = {}


def implements(*functions: Any, method: str = "", attribute: str = "") -> Callable[[F], F]:
    """Registers the staged version of some functions, and of an array's method or attribute.

    It gets Values where the user passed something staged, and anything else as it came: numbers,
    NumPy arrays, and lists or tuples of all of these.
    """

    def register(staged: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, staged))
        for table, name in ((METHODS, method), (ATTRIBUTES, attribute)):
            if name:
                table[name] = staged
        return staged

    return register


def overridable(plain: F) -> F:
    """For our own public functions: `plain` outside a capture, and what `implements` it inside."""

    @functools.wraps(plain)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not is_staging():
            return plain(*args, **kwargs)
        args, kwargs = tree_map(_unwrap, (args, kwargs))
        return dispatch(call, *args, **kwargs)

    return call  # type: ignore[return-value]


def _unwrap(x: Any) -> Any:
    return x.__staged__() if hasattr(type(x), "__staged__") else x


def name_of(function: Any) -> str:
    """A function as the user would write it."""
    key: Any = function if isinstance(function, Hashable) else type(function)
    return _name_of(key)


@functools.lru_cache(maxsize=1024)
def _name_of(function: Any) -> str:
    if isinstance(function, tuple):
        return f"{name_of(function[0])}.{function[1]}"
    is_scipys = isinstance(function, np.ufunc) and vars(np).get(function.__name__) is not function
    module = getattr(function, "__module__", None) or ("scipy.special" if is_scipys else "numpy")
    if module.startswith("compiler"):
        module = "nn" if module.endswith(".nn") else ""
    name = getattr(function, "__name__", function)
    if module.startswith(("numpy.polynomial", "scipy", "sklearn")):
        module, name = _as_member(function) or (
            _public_module(function, module),
            _qualified(function),
        )
    module = {"builtins": "", "_operator": ""}.get(module, module.replace("numpy", "np", 1))
    if not module.startswith(("scipy", "sklearn")):
        module = ".".join(part for part in module.split(".") if not part.startswith("_"))
    return f"{module}.{name}".lstrip(".")


def _public_module(thing: Any, module: str) -> str:
    """The shortest public path from which it can be imported, or else where it is defined."""
    name, _, member = _qualified(thing).partition(".")
    thing = getattr(sys.modules.get(module), name, thing) if member else thing  # a method's class
    top = ".".join(module.split(".")[:2])
    near = (x for x in list(sys.modules) if x.startswith(top) and "._" not in x)
    exporters = (x for x in near if vars(sys.modules[x]).get(name) is thing)
    return min(exporters, key=len, default=module)


def _qualified(thing: Any) -> str:
    name = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", "")
    return name.rpartition("<locals>.")[2]


def _as_member(function: Any) -> tuple[str, str] | None:
    """Of a method or a callable object: "scipy.stats" and "norm.logpdf", or else by its class."""
    owner = getattr(function, "__self__", None if hasattr(function, "__name__") else function)
    if owner is None or isinstance(owner, ModuleType):
        return None
    kind = owner if isinstance(owner, type) else type(owner)
    method = "" if owner is function else f".{function.__name__}"
    if kind.__module__.startswith("scipy.stats") and owner is not kind:
        family = getattr(owner, "dist", owner)  # a frozen distribution holds a copy of its family
        members = vars(sys.modules["scipy.stats"]).items()
        names = {name: x is family for name, x in members if type(x) is type(family)}
        if names:
            return "scipy.stats", max(names, key=names.__getitem__) + method
    return _public_module(kind, kind.__module__), kind.__name__ + method


def unsupported(name: str) -> UnsupportedError:
    advice = "Write it with the supported functions, or as a `kernel`."
    error = UnsupportedError(f"{name} is not supported", SUGGESTIONS.get(name, advice))
    error.missing = name
    return error


def dispatch(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stages a call of `function`."""
    if function not in FUNCTIONS:
        raise unsupported(name_of(function)).at(current().origin.stack)
    return run_composite(name_of(function), FUNCTIONS[function], *args, **kwargs)


def run_composite(name: str, staged: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs `staged`; its bindings belong to `name` unless they belong to an outer composite."""
    builder = current()
    outer = builder.origin
    if outer.composite is None:
        builder.origin = Origin(outer.stack, name, outer.adjoint_of)
    try:
        return staged(*args, **kwargs)
    except CompilerError as error:
        raise error.at(outer.stack) from None
    except TypeError:
        _check_call(name, staged, args, kwargs, outer)
        raise
    finally:
        builder.origin = outer


def _check_call(name: str, staged: Any, args: tuple, kwargs: dict, origin: Origin) -> None:
    """Explains a TypeError that came from the arguments' names or number."""
    signature = inspect.signature(staged)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        advice = f"In compiled code it takes ({', '.join(signature.parameters)})."
        raise ArgumentError(f"{name}: {error}", advice, origin.stack) from None


class Value:
    """An operand with NumPy's interface. Its shape holds sizes: `int` or `Poly`."""

    __slots__ = ("atom",)

    def __init__(self, atom: Atom) -> None:
        self.atom = atom

    @property
    def type(self) -> Any:
        return type_of(self.atom)

    @property
    def shape(self) -> Shape:
        return type_of(self.atom).shape

    @property
    def dtype(self) -> np.dtype:
        return type_of(self.atom).dtype

    @property
    def ndim(self) -> int:
        return len(type_of(self.atom).shape)

    @property
    def size(self) -> Size:
        return self.type.size

    @property
    def constant(self) -> Any:
        """The number that this scalar is known to be, or None."""
        return self.atom.value if isinstance(self.atom, Const) else None

    @property
    def definition(self) -> tuple[Any, ...] | None:
        """`(op, *operands)` of the binding that made it, for a rule to `match`."""
        binding = current().definitions.get(self.atom)  # type: ignore[arg-type]
        return (binding.op, *map(Value.shared, binding.operands)) if binding else None

    @staticmethod
    def shared(atom: Atom) -> Value:
        """One object for each variable, so that a rule can ask `a is b`."""
        return current().values.setdefault(atom, Value(atom)) if type(atom) is Var else Value(atom)

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The attributes of the binding that made it."""
        binding = current().definitions.get(self.atom)  # type: ignore[arg-type]
        return binding.attrs if binding else {}

    def named(self, name: str | None) -> Value:
        """Suggests a name. The first suggestion holds."""
        if isinstance(self.atom, Var) and self.atom.name is None:
            self.atom.name = name
        return self

    def describe(self) -> str:
        """The user's name or expression for this value, for an error message."""
        if isinstance(self.atom, Const):
            return f"`{self.atom.value}`"
        if isinstance(self.atom, Poly):
            return f"`{show_size(self.atom)}`"
        binding = current().definitions.get(self.atom)
        stack = binding.origin.stack if binding else ()
        text = self.atom.name or (stack[-1].text if stack else "")
        return f"`{text}`" if 0 < len(text) < 50 else f"the {self.type} value"

    def __repr__(self) -> str:
        return f"<{self.type}>"

    def __hash__(self) -> int:
        return id(self)

    def _known(self, use: str) -> Any:
        if isinstance(self.atom, Const):
            return self.atom.value
        problem = f"{self.describe()} is known only at run time, but is used as {use}"
        raise UnsupportedError(problem, "This use needs a value that is known when compiling.")

    def __bool__(self) -> bool:
        return bool(self._known("a Python truth value"))

    def __index__(self) -> int:
        return operator.index(self._known("a Python integer"))

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return np.asarray(self._known("a plain NumPy array"))

    def __iter__(self) -> Iterator[Value]:
        if not isinstance(self.type, Tensor) or not self.shape:
            raise UnsupportedError(f"cannot iterate over {self.describe()}, a {self.type}")
        if not isinstance(self.shape[0], int):
            problem = f"cannot unpack {self.describe()}: its length `{self.shape[0]}` is symbolic"
            raise UnsupportedError(problem, "Walk it with a `for` statement, or index it.")
        return (self[i] for i in range(self.shape[0]))

    def __getitem__(self, key: Any) -> Any:
        return dispatch(operator.getitem, self, key)

    def __getattr__(self, name: str) -> Any:
        if name in ATTRIBUTES:
            return run_composite(f".{name}", ATTRIBUTES[name], self)
        if name in METHODS:
            return functools.partial(run_composite, f".{name}", METHODS[name], self)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise unsupported(f"ndarray.{name}")
        raise AttributeError(f"an array has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return dispatch(ufunc if method == "__call__" else (ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, *args, **kwargs)

    @staticmethod
    def _operator(function: Any) -> Callable[..., Any]:
        return lambda *operands: dispatch(function, *operands)

    @staticmethod
    def _both_ways(function: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
        return (lambda a, b: dispatch(function, a, b)), (lambda b, a: dispatch(function, a, b))

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __neg__, __pos__ = _operator(operator.neg), _operator(operator.pos)
    __invert__, __abs__ = _operator(operator.invert), _operator(abs)
