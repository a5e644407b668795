"""Calls that make, arrange and pick from arrays. `inputs.py` says what each parameter gets."""

import numpy as np
from library.quirks import unless
from numpy.lib.stride_tricks import sliding_window_view

CREATION = [
    lambda s: np.array([[s, 1], [2.5, s * s]]),
    lambda v, w, i: (np.array((v, w), ndmin=3), np.array([i, i], dtype=np.float32)),
    lambda s: [
        f([s]) for f in (np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
    ],
    lambda x, s: (np.asarray_chkfinite(x), np.float64(x), np.float64(s)),
    lambda i: [np.dtype(code).type(i) for code in "?bhilqBHILQf"],
    lambda x: (np.copy(x), x.copy()),
    lambda x: (np.zeros(x.shape), np.ones((x.shape[0], 2), bool), np.empty(x.shape).shape),
    lambda s, k: (np.full((k, 3), s), np.full(k, 1.5, int), np.full(k, 7)),
    lambda x: (np.zeros_like(x), np.ones_like(x, np.int8), np.empty_like(x, shape=3).shape),
    lambda x, s: np.full_like(x, s),
    lambda v: (np.arange(v.size), np.arange(2, v.size), np.arange(v.size, -1, -2)),
    lambda k: (np.arange(1, 9, k), np.arange(9, 0, -k), np.arange(k, dtype=np.float32)),
    lambda k: (np.arange(0, k, 0.3), np.arange(0.5, k + 3, 1.5, dtype=int)),
    lambda v, s: (np.linspace(0, s, v.size), np.linspace(s, 2, v.size, False, retstep=True)),
    lambda v, w: np.linspace(v, w, 4, axis=1),
    lambda k: np.linspace(-3, 4, k + 3, dtype=int),
    lambda s: (np.logspace(s, 2, 4), np.logspace(0, s, 3, base=2)),
    lambda s: (np.geomspace(s, 8 * s, 4), np.geomspace(1, s * s, 3, endpoint=False)),
    lambda v, u: (np.meshgrid(v, u), np.meshgrid(v, u, v, indexing="ij", sparse=True)),
    lambda x: (np.indices(x.shape), np.indices(x.shape, sparse=True)),
    lambda x: np.fromfunction(lambda i, j: i * 2 + j, x.shape),
    lambda k: (np.mgrid[0:k, 1:4], np.ogrid[0:k, 0:1:3j], np.mgrid[1:k:4j]),
    lambda s: np.fromiter((s * j for j in range(3)), float),
]

SHAPES = [
    lambda x: (np.shape(x), np.ndim(x), np.size(x), np.size(x, 1), x.itemsize, x.nbytes),
    lambda x: (np.ravel(x), x.ravel("F"), x.flatten(), x.flat[::2]),
    lambda x: (np.squeeze(x[:, None], 1), x[None].squeeze(0), np.expand_dims(x, (0, -1))),
    lambda s: np.squeeze(np.full((1, 2, 1), s)),
    lambda s, v: (np.atleast_1d(s, v), np.atleast_2d(v), np.atleast_3d(s, v, v[None])),
    lambda t: (np.moveaxis(t, (0, 1), (-1, 0)), np.rollaxis(t, 2), np.rollaxis(t, 0, 3)),
    lambda t: (np.swapaxes(t, 0, 2), t.swapaxes(1, -1), t.mT, np.matrix_transpose(t)),
    lambda x: np.linalg.matrix_transpose(x),
    lambda x, u: (np.broadcast_arrays(x, u, 1), np.broadcast_shapes(x.shape, (2, 1, 1))),
    lambda t: (np.flip(t), np.flip(t, (0, 2)), np.flipud(t), np.fliplr(t)),
    lambda t: [np.rot90(t, turns, (2, 1)) for turns in range(-1, 3)],
    lambda x, k: (np.roll(x, 7), np.roll(x, (1, -k), (0, 1)), np.roll(x, (1, 2), 0)),
    lambda x: (np.fft.fftshift(x), np.fft.ifftshift(x, 0)),
    lambda x, s: (np.real(s), np.imag(x), s.real, x.imag, x.conj(), s.conj(), s.conjugate()),
]

JOINING = [
    lambda x, y: (np.stack([x, y]), np.stack((x, y), -1, dtype=float), np.stack(x[None], 1)),
    lambda x, u: (np.vstack([x, u]), np.hstack([x, x]), np.hstack([u, 1]), np.dstack([x, x])),
    lambda x, v: np.column_stack([v, x]),
    lambda x, v, s: (np.block([[x, v[:, None]], [x, v[:, None]]]), np.block([s, v])),
    lambda v, s, k: (np.r_[0, v, s, 1:k], np.c_[v, v], np.r_[v, 0.5]),
    lambda x, u: (np.append(x, 1), np.append(x, [u], axis=0)),
    lambda t: (np.unstack(t), np.array_split(t, 3, axis=1), np.array_split(t, [1], axis=2)),
    lambda t: (np.vsplit(t, 2), np.hsplit(t, [1, 3]), np.dsplit(t, 1)),
    lambda x, k: (np.tile(x, 2), np.tile(x, (2, k, 1)), np.tile(x, 0)),
    lambda x, k: (np.repeat(x, 2), x.repeat(k, axis=1), np.repeat(x, [3], 0)),
    lambda x, i: np.repeat(x, i, axis=0),
    lambda c: np.repeat(c, [2, 0, 1], axis=1),
    lambda v: np.resize(v, (3, 4)),
    lambda x, k: (np.delete(x, k, 0), np.delete(x, -1), np.delete(x, slice(None, None, 2), 1)),
    lambda v, i: (np.delete(v, i), np.delete(v, [0, -1])),
    lambda x, s: (np.insert(x, 0, s, axis=1), np.insert(x, -1, [s, s])),
    lambda x, u: (np.insert(x, 1, u, axis=0), np.insert(x, [1], u, axis=0)),
    lambda v, w, i: (np.insert(v, i, w), np.insert(v, [3, -1, 0], 7)),
    lambda v, i: (np.trim_zeros(v * i), np.trim_zeros(np.pad(v, 2), "b")),
]

PADDING = [
    lambda x, k: (np.pad(x, 1), np.pad(x, ((k, 0), (0, 1)), constant_values=((1, 2), (3, 4)))),
    lambda x, s: (np.pad(x, (1, 2), constant_values=s), np.pad(x, 1, "empty").shape),
    lambda x: np.pad(x, (2, 7), "edge"),
    lambda x: np.pad(x, (2, 7), "wrap"),
    lambda x: np.pad(x, (2, 7), "reflect"),
    lambda x: np.pad(x, [[2], [7]], "symmetric"),
    lambda v: np.pad(v * 1.0, (2, 3), "linear_ramp", end_values=(1, 4)),
    lambda x: (np.pad(x, 1, "maximum"), np.pad(x, (0, 2), "minimum", stat_length=2)),
    lambda x: (np.pad(x * 1, 1, "mean"), np.pad(x * 1, 1, "median", stat_length=(2, 3))),
]

DIAGONALS = [
    lambda v, k: (np.eye(v.size), np.eye(v.size, 3, -k, int), np.identity(k), np.tri(k, 4, 1)),
    lambda t, k: (np.tril(t), np.triu(t, k), np.tril(t, -1)),
    lambda v: (np.triu(v), np.diag(v), np.diag(v, -2), np.diagflat([v, v], 1)),
    lambda x, k: (np.diag(x), np.diag(x, k), x.diagonal(-1), x.trace(), np.trace(x, -k)),
    lambda t: (np.diagonal(t, 0, 2, 0), np.linalg.diagonal(t, offset=1), np.linalg.trace(t)),
    lambda q, k: (np.diag_indices(k, 3), np.diag_indices_from(q)),
    lambda k: (np.tril_indices(k + 1, -1), np.triu_indices(k, 1, 4)),
    lambda x: (np.tril_indices_from(x), np.triu_indices_from(x, 1)),
]

INDEXING = [
    lambda x, i: (np.take(x, i), x.take([[0, -1]], axis=1)),
    lambda v, i: (np.take(v, i - 9, mode="wrap"), np.take(v, 5 * i - 2, mode="clip")),
    lambda c, i: (np.take_along_axis(c, i[:, None], 1), np.take_along_axis(c, i, None)),
    lambda v, w, i: (np.choose(i, [v, w, 1]), (i + 2).choose([v, w], mode="wrap")),
    lambda x, i: (np.compress(i, x, 0), x.compress(i > 0), np.extract(x > 0, x)),
    lambda x, s: (np.argwhere(x > 0), np.argwhere(s)),
    lambda v, w: np.select([v > 1, w > 0], [v, w], 2),
    lambda v: np.piecewise(v, [v > 0, v < -1], [lambda a: np.sqrt(a * 1.0), 3, lambda a: a * a]),
    lambda c, i: c[np.ix_(i > 0, [2, 0])],
    lambda i: (np.unravel_index(i + 3, (2, 3)), np.unravel_index(i, (2, 3), "F")),
    lambda i: np.ravel_multi_index((i, i + 2), (3, 4), mode=("raise", "clip"), order="F"),
    lambda t: np.apply_along_axis(lambda a, by: np.outer(a, a[:2]) * by, 1, t, 2),
    lambda x, u: np.vectorize(lambda a, b: a * b if a > 0 else b * 1, otypes=[float])(x, u),
    lambda x: np.vectorize(lambda a: a * a)(x),
    lambda x: (sliding_window_view(x, (2, 2)), sliding_window_view(x, (2, 3), (0, 0))),
]

SORTING = [
    lambda t: (np.sort(t), np.sort(t, 1), np.sort(t, None, kind="stable")),
    lambda x: (np.argsort(x, 0, stable=True), x.argsort(kind="stable")),
    lambda v: (np.partition(v, 2)[2:3], v[np.argpartition(v, -1)[-1:]], v[v.argpartition(0)[:1]]),
    lambda v, i: np.lexsort((v, i)),
    lambda v, x: (np.searchsorted(np.sort(v), x), np.sort(v).searchsorted(v, "right")),
    lambda v, s: np.searchsorted(v, s, sorter=np.argsort(v)),
    unless(
        lambda v, i: (np.bincount(i), np.bincount(i, v, minlength=5)),
        empty="NumPy's dtype changes with no items, and one module has one dtype",
    ),
    lambda x: (np.digitize(x, [-1, 0, 1]), np.digitize(x, [1, 0, -1], right=True)),
    lambda x: (np.histogram(x * 1, 4), np.histogram_bin_edges(x * 1, 3, (0, 1))),
    lambda v, w: np.histogram(v * 1, [-2, 0, 1, 4], density=True, weights=np.cos(w * 1.0)),
    lambda x, i: (np.unique(x), np.unique(i, True, True, True), np.unique(x, False, True)),
    lambda x, v: (np.isin(x, x[:2]), np.isin(v, [0, 1], invert=True)),
    lambda v, w: (np.union1d(v, w), np.intersect1d(v, v[1:]), np.setdiff1d(v, v[:2])),
]


def fill_diagonal(x, s):
    a, b = x.copy(), x.copy()
    np.fill_diagonal(a, s)
    np.fill_diagonal(b, [1, 0])
    return a, b


def put(c, v, i):
    a, b = c.copy(), c.copy()
    np.put(a, i + 20, v, mode="wrap")
    np.put_along_axis(b, i[:, None], v[:, None], 1)
    return a, b


def put_by_mask(x, u):
    a, b, c = x.copy(), x.copy(), x.copy()
    np.putmask(a, x > 0, u)
    np.place(b, x > 0, u)
    np.copyto(c, u, where=x > 0)
    return a, b, c


def at(c, v, i):
    a, b = c * 1.0, c * 1.0
    np.maximum.at(a, i, c)
    np.multiply.at(a, (i, i), v)
    np.subtract.at(b, (slice(None), i), v)
    return a, b


WRITES = [fill_diagonal, put, put_by_mask, at]
