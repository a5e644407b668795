"""What takes the place of the functions with which a library checks its input.

xp = array_namespace(x)        asks what kind of array `x` is, so any array of that kind will do
_assert_all_finite(x)          becomes a check at run time
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from compiler import ops
from compiler.ir.op import value

from ...arrays import operations
from ...arrays.arrays import map_staged
from ...arrays.outside import reference
from ...state.state import capture_state
from .. import calls

ASK_FOR_KINDS = {
    "narwhals": "is_into_dataframe is_into_series",
    "scipy._lib": "array_namespace xp_device xp_result_type is_lazy_array issparse",
    "sklearn.utils._array_api": "get_namespace get_namespace_and_device device"
    " check_same_namespace _find_matching_floating_dtype",
    "sklearn.utils._metadata_requests": "process_routing",
    "sklearn.utils._param_validation": "validate_parameter_constraints",
    "sklearn.utils._tags": "get_tags",
    "sklearn.utils.validation": "check_is_fitted",
}


def version_of(callee: Any) -> Callable[..., Any] | None:
    if not capture_state().in_library:
        return None
    module, name = getattr(callee, "__module__", None) or "", getattr(callee, "__name__", "")
    if any(module.startswith(m) and name in names.split() for m, names in ASK_FOR_KINDS.items()):
        return functools.partial(_on_examples, callee)
    if (module, name) == ("sklearn._config", "get_config"):
        return lambda: reference(callee).result((), "config")
    if module.endswith("array_api_compat.numpy._aliases") and name == "asarray":  # for NumPy 1
        return lambda *args, device=None, **kwargs: calls.call(np.asarray, args, kwargs)
    return _REPLACED.get((module, name))


def _on_examples(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = map_staged(operations.example, (args, kwargs))
    return calls.adopt(callee(*args, **kwargs))


def _assert_all_finite(X: Any, *, allow_nan: bool = False, input_name: str = "", **_: Any) -> None:
    if value(X).dtype.kind == "f":
        is_bad = np.isinf(value(X)) if allow_nan else ~np.isfinite(value(X))
        what = "infinity" if allow_nan else "NaN or infinity"
        problem = f"Input {input_name}{' ' * bool(input_name)}contains {what}"
        ops.require(~np.any(is_bad), problem, error="value")


def _no_context(*_: Any, **__: Any) -> Any:
    return calls.call(contextlib.nullcontext, (), {})


_REPLACED: dict[tuple[str, str], Callable[..., Any]] = {
    ("sklearn.utils.validation", "_assert_all_finite"): _assert_all_finite,
    ("numpy", "may_share_memory"): lambda *_: True,  # so it makes a copy, to be safe
    ("sklearn.utils._unique", "_attach_unique"): lambda y: y,  # a cache of `np.unique(y)`
    # It only spares the functions inside from checking their parameters again.
    ("sklearn._config", "config_context"): _no_context,
    ("sklearn.pipeline", "_raise_or_warn_if_not_fitted"): _no_context,  # each step checks too
}
