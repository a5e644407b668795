"""Reductions and the running sum. Each op keeps its dtype; NumPy's widening is a cast in front."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from compiler.ir.offered import np

from ..errors import DomainError, ShapeError
from ..ir.op import Op, Trait, value
from ..ir.ranges import signs
from ..ir.sizes import at_most, floordiv, minimum, product
from ..ir.structured import repeat
from ..ir.types import Shape, Tensor
from ..ir.value import Value, implements
from ..kernels.build import compute, load, reduce
from ..kernels.evaluate import COMBINE, identity_of
from .batching import one_axis_later
from .casts import cast, weaken
from .checks import as_axes, as_axis, refuse_keywords, require
from .elementwise import SIGNED, UFUNCS
from .indexing import along, index, update
from .keys import TAKE, Span
from .operators import fit_python_int
from .shapes import expand, reshape, strong, zeros_like

Axes = tuple[int, ...]
STRETCH = 512  # items of a long row, in which `argmax` looks for a position


def _reduced(shape: Shape, axis: Axes, keepdims: bool) -> Shape:
    return tuple(1 if k in axis else n for k, n in enumerate(shape) if keepdims or k not in axis)


def keep_axes(y: Value, x: Value, axis: Axes) -> Value:
    """A reduction of `x`, in a shape that broadcasts against `x`."""
    shape = _reduced(x.shape, axis, keepdims=True)
    fits = y.shape == shape or axis == tuple(range(len(axis)))
    return y if fits else reshape(y, shape=shape)


def show_axes(x: Tensor, axis: Axes, keepdims: bool) -> str:
    which = "" if len(axis) == x.ndim else f", axis={axis[0] if len(axis) == 1 else axis}"
    return which + ", keepdims=True" * keepdims


def _reduction(name: str, derivative: Callable[..., Any], **facts: Any) -> Op:
    """Over nothing, each gives its identity. NumPy's `max` and `min` must be told that one.

    So they have the attribute `initial=True` unless a check in front has ruled out empty axes.
    """

    def lower(x: Value, axis: Axes, keepdims: bool, **_: Any) -> Value:
        if name == "prod" and x.type.is_float:
            return reshape(_in_order(x, axis), shape=_reduced(x.shape, axis, keepdims))

        def element(*outer: Value) -> Value:
            kept = [i for k, i in enumerate(outer) if not (keepdims and k in axis)]

            def item(*inner: Value) -> Value:
                sources = iter(kept), iter(inner)
                return load(x, *[next(sources[k in axis]) for k in range(x.ndim)])

            return reduce(name, tuple(x.shape[k] for k in axis), item)

        return compute(_reduced(x.shape, axis, keepdims), element)

    def show(
        show: Any,
        types: Sequence[Tensor],
        x: str,
        axis: Axes,
        keepdims: bool,
        initial: bool = False,
    ) -> str:
        start = f", initial={show(identity_of(name, types[0].dtype).item())}" if initial else ""
        return f"np.{name}({x}{show_axes(types[0], axis, keepdims)}{start})"

    def read(x: Value, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Value:
        if initial is not None:
            return getattr(np, name)(x, axis, keepdims=keepdims, initial=initial)
        x = _widened(x, None) if name in ("sum", "prod") else x
        return op(x, axis=tuple(sorted(as_axes(axis, x.ndim))), keepdims=bool(keepdims))

    op = Op(
        name,
        infer=lambda x, axis, keepdims, **_: Tensor(_reduced(x.shape, axis, keepdims), x.dtype),
        evaluate=lambda x, axis, keepdims, **_: COMBINE[name].reduce(
            x, axis, x.dtype, keepdims=keepdims, initial=identity_of(name, x.dtype)
        ),
        show=show,
        read={name: read},
        vjp=[derivative],
        pattern="reduction",
        batch=one_axis_later,
        lower=lower,
        samples=[(lambda x: getattr(np, name)(x, axis=1) * getattr(np, name)(x), SIGNED)],
        **facts,
    )
    return op


def _in_order(x: Value, axis: Axes) -> Value:
    """A product, one factor after another. Regrouped, its parts might overflow and underflow."""
    kept = [k for k in range(x.ndim) if k not in axis]
    count, shape = product(x.shape[k] for k in axis), tuple(x.shape[k] for k in kept)
    rows = reshape(x.transpose([*axis, *kept]), shape=(count, *shape))
    one = expand(cast(1, x.dtype), shape)
    if isinstance(count, int) and count <= 8:  # with no loop, it fuses
        return functools.reduce(np.multiply, rows, one)
    return repeat(count, [one], lambda i, so_far: [so_far * rows[i]])[0]


def to_every_term(g: Value, z: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    """Each term of a sum gets the whole gradient."""
    return expand(keep_axes(g, x, axis), x.shape)


def to_the_extremes(g: Value, z: Value, x: Value, axis: Axes, keepdims: bool, **_: Any) -> Value:
    """The gradient goes to the largest (or least) element, and ties share it equally."""
    chosen = cast(x == keep_axes(z, x, axis), x.dtype)
    return chosen * (keep_axes(g, x, axis) / sum_(chosen, axis=axis, keepdims=True))


def by_the_other_factors(g: Value, z: Value, x: Value, axis: Axes, keepdims: bool) -> Value:
    """The product of the factors before and after. Unlike z / x, it is exact at zeros."""
    order = (*axis, *(k for k in range(x.ndim) if k not in axis))
    moved = x.transpose(order)
    count = product(moved.shape[: len(axis)])
    rows = reshape(moved, shape=(count, *moved.shape[len(axis) :]))

    def products(reverse: bool) -> Value:
        def step(i: Value, so_far: Value, out: Value) -> list[Value]:
            return [so_far * rows[i], update(out, so_far, i, key=along(rows.shape, 0, TAKE))]

        one = expand(cast(1, x.dtype), rows.shape[1:])
        return repeat(count, [one, zeros_like(rows)], step, reverse)[1]

    others = reshape(products(False) * products(True), shape=moved.shape)
    return keep_axes(g, x, axis) * others.transpose(np.argsort(order).tolist())


def _extreme(name: str, loses: np.ufunc) -> Op:
    def selects(i: int, z: Value, x: Value, axis: Axes, **_: Any) -> tuple[Value, bool]:
        return loses(x, keep_axes(z, x, axis)), False

    facts = {"traits": Trait.FINITE, "bounds": lambda x: x, "selects": selects}
    return _reduction(name, to_the_extremes, **facts)


sum_ = _reduction("sum", to_every_term, kind="linear", bounds=signs)
prod = _reduction("prod", by_the_other_factors, traits=Trait.OVERFLOWS)
max_, min_ = _extreme("max", np.less), _extreme("min", np.greater)
# For each way in which a kernel combines its elements: the op on an array, and on two numbers.
REDUCTIONS = {op.name: op for op in (sum_, prod, max_, min_)}
COMBINERS = {how: UFUNCS[ufunc] for how, ufunc in COMBINE.items()}


def _widened(x: Value, dtype: Any) -> Value:
    """`x` in the dtype that NumPy sums it in. Narrow integers wrap the same in 64 bits."""
    x = cast(x, x.dtype if dtype is None else dtype)
    return x if x.type.is_float else cast(x, np.uint64 if x.dtype.kind == "u" else np.int64)


def _require_items(name: str, x: Value, axes: Axes) -> None:
    for axis in axes:
        require(value(x.shape[axis]) > 0, f"an empty array has no {name}: axis {axis} has size 0")


def _chosen(op: Op, x: Value, axis: Any, where: Any) -> tuple[Value, Axes]:
    """The items to reduce, with the identity for those that `where` leaves out, and the axes."""
    axes = tuple(sorted(as_axes(None if not x.ndim and axis in (0, -1) else axis, x.ndim)))
    if where is not True:
        x = np.where(expand(where, x.shape), x, identity_of(op.name, x.dtype))
    return x, axes


def _as_initial(initial: Any, dtype: np.dtype) -> Value:
    start = value(initial)
    if start.ndim:
        raise ShapeError(f"`initial=` must be one number, but {start.describe()} is {start.type}")
    if start.constant is not None and dtype.kind in "iu" and not np.isfinite(start.constant):
        advice = f"Use `np.iinfo(np.{dtype}).min` or `.max`, or make the array a float one."
        raise DomainError(f"`initial={start.constant}` does not fit in {dtype}", advice)
    return cast(fit_python_int(start, dtype), dtype)


def _extreme_from(op: Op, x: Value, axes: Axes, keepdims: bool, start: Value) -> Value:
    is_identity = start.constant == identity_of(op.name, x.dtype)
    if is_identity or not x.type.is_float:
        y = op(x, axis=axes, keepdims=keepdims, initial=True) if axes else x
        return y if is_identity else COMBINE[op.name](y, start)
    # It competes as one more item, so that a tie with it is shared like any other.
    others = _reduced(x.shape, axes, keepdims)
    order = (*(k for k in range(x.ndim) if k not in axes), *axes)
    items = x.transpose(order).reshape((*others, product(x.shape[k] for k in axes)))
    items = np.concatenate([items, expand(start, (*others, 1))], -1)
    return op(items, axis=(len(others),), keepdims=False)


def _register_total(op: Op) -> None:
    @implements(getattr(np, op.name), method=op.name)
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Value:
        refuse_keywords(f"np.{op.name}", out=out)
        x, axes = _chosen(op, _widened(value(a), dtype), axis, where)
        y = op(x, axis=axes, keepdims=bool(keepdims)) if axes else x
        y = y if initial is None else COMBINE[op.name](y, _as_initial(initial, y.dtype))
        return y if dtype is None else cast(y, dtype)


def _register_extreme(op: Op) -> None:
    @implements(getattr(np, op.name), getattr(np, f"a{op.name}"), method=op.name)
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Value:
        refuse_keywords(f"np.{op.name}", out=out)
        given = strong(a)
        x, axes = _chosen(op, cast(given, np.uint8) if given.dtype == bool else given, axis, where)
        if initial is None:
            require(where is True, f"np.{op.name} with `where=` needs `initial=`", error="value")
            _require_items(f"{op.name}imum", x, axes)
            y = op(x, axis=axes, keepdims=bool(keepdims)) if axes else x
        else:
            start = cast(_as_initial(initial, given.dtype), x.dtype)
            y = _extreme_from(op, x, axes, bool(keepdims), start)
        return cast(y, given.dtype)


def _position_of(extreme: Op) -> Op:
    """argmax or argmin: the first position that holds the extreme, or the first NaN."""
    name = f"arg{extreme.name}"
    plain = getattr(np, name)

    def in_two_passes(x: Value, axis: int) -> Value:
        found = x == extreme(x, axis=(axis,), keepdims=True)
        found = found | np.isnan(x) if x.type.is_float else found
        positions = compute(x.shape, lambda *i: np.where(load(found, *i), i[axis], x.shape[axis]))
        return min_(positions, axis=(axis,), keepdims=False)

    def lower(x: Value, axis: int) -> Value:
        """The extreme, then its first position. A long row is read once: the extreme of each
        stretch tells which stretch to search."""
        *rows, n = x.shape
        is_long = at_most(4 * STRETCH, n) if rows else not at_most(n, 4 * STRETCH)
        if axis < len(rows) or not is_long:
            return in_two_passes(x, axis)
        width = minimum(n, STRETCH)

        def start_of(stretch: Value) -> Value:  # the last overlaps the one before
            return np.minimum(weaken(stretch) * STRETCH, value(n - width))

        def best_in(*at: Value) -> Value:
            start = weaken(start_of(at[-1]))
            return reduce(extreme.name, (width,), lambda k: load(x, *at[:-1], start + k))

        best = compute((*rows, floordiv(n + STRETCH - 1, STRETCH)), best_in)
        stretches = in_two_passes(best, axis)
        starts = compute(tuple(rows), lambda *at: cast(start_of(load(stretches, *at)), np.int64))
        items = compute(
            (*rows, width), lambda *at: load(x, *at[:-1], weaken(load(starts, *at[:-1])) + at[-1])
        )
        return starts + in_two_passes(items, axis)

    op = Op(
        name,
        infer=lambda x, axis: Tensor(_reduced(x.shape, (axis,), False), np.int64),
        evaluate=plain,
        read={name: lambda x, axis: op(x, axis=as_axis(axis, x.ndim))},
        vjp=[None],
        traits=Trait.FINITE,
        batch=one_axis_later,
        lower=lower,
        samples=[(lambda x: plain(x, axis=1) + plain(x), SIGNED)],
    )

    @implements(plain, method=name)
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Value:
        refuse_keywords(f"np.{name}", out=out)
        x = strong(a)
        axis = None if not x.ndim and axis in (0, -1) else axis
        axes = as_axes(axis, x.ndim)
        _require_items(name, x, axes)
        items = x.reshape(-1) if axis is None else x
        items = cast(items, np.uint8) if x.dtype == bool else items
        y = op(items, axis=0 if axis is None else as_axis(axis, x.ndim))
        return reshape(y, shape=_reduced(x.shape, axes, True)) if keepdims else y

    return op


_register_total(sum_)
_register_total(prod)
_register_extreme(max_)
_register_extreme(min_)
argmax, argmin = _position_of(max_), _position_of(min_)


def _flip(x: Value, axis: int) -> Value:
    n = x.shape[axis]
    return index(x, key=along(x.shape, axis, Span(n - 1, n, -1)))


def _lower_cumsum(x: Value, axis: int) -> Value:
    key = along(x.shape, axis, TAKE)

    def step(i: Value, total: Value, out: Value) -> list[Value]:
        total = total + index(x, i, key=key)
        return [total, update(out, total, i, key=key)]

    # -0.0 is the true zero of addition: it leaves a first element of -0.0 as it is.
    nothing = expand(cast(-0.0, x.dtype), _reduced(x.shape, (axis,), False))
    return repeat(x.shape[axis], [nothing, zeros_like(x)], step)[1]


cumsum: Op = Op(
    "cumsum",
    infer=lambda x, axis: x,
    evaluate=lambda x, axis: np.cumsum(x, axis),
    read={"cumsum": lambda x, axis: cumsum(_widened(x, None), axis=as_axis(axis, x.ndim))},
    vjp=[lambda g, z, x, axis: _flip(cumsum(_flip(g, axis), axis=axis), axis)],
    kind="linear",
    pattern="scan",
    bounds=signs,
    batch=one_axis_later,
    lower=_lower_cumsum,
    samples=[(lambda x: np.cumsum(x, axis=1), SIGNED)],
)


@implements(np.cumsum, method="cumsum")
def _cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Value:
    refuse_keywords("np.cumsum", out=out)
    x = _widened(value(a), dtype)
    x = x.reshape(-1) if axis is None or not x.ndim else x
    y = cumsum(x, axis=0 if axis is None else as_axis(axis, x.ndim))
    return y if dtype is None else cast(y, dtype)
