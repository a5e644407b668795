"""The Python in front of a compiled function, written out for its one signature.

    def call(a0):
        if type(a0) is not ndarray or a0.dtype != float32 or a0.ndim != 2: return otherwise(a0)
        s0 = a0.shape[0]
        if a0.shape != (s0, 64): return otherwise(a0)
        w = idle.pop() if idle else new_workspace()
        r1 = w.result(1, (s0, 64), float32, 256 * s0)
        status = enter(w.state, a0, s0, r1)
        ...
        return (scalar(w.words, 3, float32), r1)

Straight code takes a tenth of the time of a loop over types, and native code checks the arrays of
fixed shape. It copies a small array into C order, and leaves other conversions and complaints to
`otherwise`. Users' names and keys never enter it.
"""

from __future__ import annotations

import operator
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from compiler.ir.effects import paired_result
from compiler.ir.module import Module
from compiler.ir.nodes import Function, type_of
from compiler.ir.polynomials import MAX_SYMBOL, Size, Symbol
from compiler.ir.pytrees.arguments import captured_array
from compiler.ir.pytrees.strides import Strided, is_large
from compiler.ir.signatures import all_sizes, plan_symbols
from compiler.ir.sizes import fold_size, maximum, product
from compiler.ir.types import INT, Shape, StaticType, Tensor, TupleType, Type
from compiler.ops.externals.scripts import Script, as_tuple

from . import runtime
from .codegen.layout import CallLayout
from .runtime.entry import table_of
from .runtime.state import FIELDS, WRONG_LAYOUT
from .workspace import RECYCLED_BYTES

_OPAQUE: dict[str, Callable[..., str]] = {
    "//": "(({0}) // ({1}) if {1} else 0)".format,
    "%": "(({0}) % ({1}) if {1} else 0)".format,
    "min": lambda *args: f"min({', '.join(map(str, args))})",
    "max": lambda *args: f"max({', '.join(map(str, args))})",
}


class _Source(Script):
    def __init__(self, symbols: Iterable[Symbol]) -> None:
        super().__init__(ndarray=np.ndarray)
        self.symbols = {symbol: f"s{k}" for k, symbol in enumerate(symbols)}

    def size(self, size: Size) -> str:
        # A sum of products needs no brackets, and Python allows only so many.
        add, multiply = "{} + {}".format, "{} * {}".format
        return str(fold_size(size, self.symbols.__getitem__, _OPAQUE, add, multiply))

    def shape(self, shape: Shape) -> str:
        return as_tuple(map(self.size, shape))

    def is_not_array(self, leaf: str, type_: Tensor) -> str:
        return f"type({leaf}) is not ndarray or {leaf}.dtype != {self.name(type_.dtype)}"


def write_call(
    module: Module, layout: CallLayout, names: Mapping[str, Any], may_grow: bool
) -> Callable[..., Any]:
    """A function of the leaves. `names` has `otherwise`, `idle`, `new_workspace` and `sites`."""
    main = module.main
    source, leaves = _Source(main.symbols), ", ".join(f"a{k}" for k in range(len(main.params)))
    give_up = f"return otherwise({leaves})"
    passed = _check_arguments(source, main, module.interface.strided, give_up)
    body, results = _make_results(source, main, layout)
    passed += [f"r{k}" for k in layout.outputs]
    passed += [f"captured_array({source.name(x)}, {source.name(t)})" for x, t in layout.captured]
    if len(module.functions) > 1:
        body.append("w.allow_recursion()")
    enter = "enter_with_a_run(w" if "enter_with_a_run" in names else "enter(w.state"
    face = module.interface
    results = [f"{x}.T" if k in face.transposed else x for k, x in enumerate(results)]
    returned = _tree(source, paired_result(face) if face.effects else face.result, iter(results))
    returned = f"keep({returned})" if face.effects else returned
    source.lines += [
        "try: w = idle.pop()",
        "except IndexError: w = new_workspace()",
        "try:",
        *["    if now() > w.limit_expires: w.renew_limit()"] * may_grow,
        *(f"    {line}" for line in body),
        f"    status = {enter}, {', '.join(passed)})",
        f"    if not status: return {returned}",
        f"    if status != {WRONG_LAYOUT}: w.fail(status, sites)",
        "finally:",
        *[f"    if w.fields[{FIELDS['held']}] > w.keep: w.clear()"] * may_grow,
        "    idle.append(w)",
        give_up,
    ]
    ours = {
        "keep": operator.itemgetter(0),
        **{name: runtime.entry_point(name) for name in ("fit", "empty", "enter", "scalar")},
        "captured_array": captured_array,
        "in_order": np.ascontiguousarray,
        "now": time.monotonic,
    }
    return source.function(leaves, **ours, **names)


def _check_arguments(
    source: _Source, main: Function, strided: Mapping[int, Strided], give_up: str
) -> list[str]:
    """Writes the checks and finds the sizes. Gives what to pass for the arguments and the sizes."""
    passed, kinds, shapes, axes = [], [], [], []
    fixed: dict[str, Tensor] = {}
    for k, param in enumerate(main.params):
        leaf, type_, how = f"a{k}", param.type, strided.get(k)
        axes += [f"{leaf}.shape[{axis}]" for axis in range(type_.ndim)]
        if type_.shape and not how and not param.size_leaves:
            fixed[leaf] = type_
            passed.append(leaf)
        elif type_.shape:
            kinds.append(source.is_not_array(leaf, type_))
            kinds += [f"{leaf}.ndim != {type_.ndim}"] * bool(param.size_leaves)
            shapes.append(f"{leaf}.shape != {source.shape((how or type_).shape)}")
            if how:  # the entry takes only an address
                shapes.append(f"{leaf}.strides != {how.strides(type_.dtype)}")
                passed.append(f"{leaf}[{source.name(how.lowest)}]")
            else:
                passed.append(f"({leaf} := in_order({leaf}))")
        else:
            python = {"f": float, "b": bool}.get(type_.dtype.kind, int)
            kind = source.name(python if type_.weak else type_.dtype.type)
            kinds.append(f"type({leaf}) is not {kind}")
            kinds += [f"not -2**63 <= {leaf} < 2**63"] * (type_ == INT)
            passed.append(f"{'float' if python is float else 'int'}({leaf})")
    if fixed:
        _check_fixed_arrays(source, fixed, give_up)
    source.lines.append(f"if {' or '.join(kinds) or False}: {give_up}")
    for symbol, position, offset, scale in plan_symbols(all_sizes(p.type for p in main.params)):
        found = axes[position]
        if (offset, scale) != (0, 1):
            found = _OPAQUE["//"](f"{found} - ({source.size(offset)})", source.size(scale))
        source.lines.append(f"{source.symbols[symbol]} = {found}")
        shapes.append(f"not 0 <= {source.symbols[symbol]} <= {MAX_SYMBOL}")
    source.lines.append(f"if {' or '.join(shapes) or False}: {give_up}")
    return [*passed, *source.symbols.values()]


def _check_fixed_arrays(source: _Source, arrays: Mapping[str, Tensor], give_up: str) -> None:
    """Python looks at them only if `fit` has doubts: an equal dtype may be another object."""
    wrong = (
        f"{source.is_not_array(leaf, type_)} or {leaf}.shape != {source.shape(type_.shape)}"
        for leaf, type_ in arrays.items()
    )
    source.lines += [
        f"if not fit({source.name(table_of(arrays.values()))}, {', '.join(arrays)}):",
        f"    if {' or '.join(wrong)}: {give_up}",
        *(f"    {x} = in_order({x})" for x, type_ in arrays.items() if not is_large(type_.shape)),
    ]


def _make_results(
    source: _Source, main: Function, layout: CallLayout
) -> tuple[list[str], list[str]]:
    """The lines that come before the call, and the expression for each result after it."""
    lines, results = [], []
    for k, type_ in enumerate(map(type_of, main.body.results)):
        dtype = source.name(type_.dtype)
        if k in layout.outputs:
            # A size is negative only behind a check, which has the better message.
            extents = tuple(maximum(extent, 0) for extent in type_.shape)
            shape, size = source.shape(extents), product(extents) * type_.dtype.itemsize
            if all(isinstance(n, int) and n < RECYCLED_BYTES for n in (size, *extents)):
                lines.append(f"r{k} = empty({source.name(np.array(extents, np.int64))}, {dtype})")
            else:
                lines.append(f"r{k} = w.result({k}, {shape}, {dtype}, {source.size(size)})")
            results.append(f"r{k}")
        elif type_.shape:
            results.append(f"w.reported({layout.reports[k]}, {type_.ndim}, {dtype})")
        elif type_.weak:
            position = layout.reports[k] * 8 // type_.dtype.itemsize
            results.append(f"w.scalars[{type_.dtype.char!r}].item({position})")
        else:
            results.append(f"scalar(w.words, {layout.reports[k]}, {dtype})")
    return lines, results


def _tree(source: _Source, type_: Type, leaves: Iterator[str]) -> str:
    if isinstance(type_, StaticType):
        return source.name(type_.value)
    if not isinstance(type_, TupleType):
        return next(leaves)
    container, items = type_.container, [_tree(source, field, leaves) for field in type_.fields]
    if container.kind is dict:
        pairs = (f"{source.name(key)}: {item}" for key, item in zip(container.keys or (), items))
        return f"{{{', '.join(pairs)}}}"
    text = "".join(f"{item}, " for item in items)
    forms: dict[type, str] = {tuple: f"({text})", list: f"[{text}]"}
    return forms.get(container.kind) or f"{source.name(container)}.build([{text}])"
