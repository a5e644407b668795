"""Writes into arrays, through aliases and views."""

import numpy as np
import pytest
from frontend.agree import MATRICES, Cases, agree, ops_of, refusal

import compiler as C

right, refused = Cases(), Cases()

VIEWS = {
    "row": lambda y: y[1],
    "by_keyword": lambda y: np.flip(m=y),
    "column": lambda y: y[:, -1],
    "slice": lambda y: y[1:, ::-1],
    "slice_of_slice": lambda y: y[1:][::2][:, 1:],
    "new_axis": lambda y: y[None, ..., 1],
    "transpose": lambda y: y.T,
    "row_of_transpose": lambda y: y.T[1],
    "swapaxes": lambda y: np.swapaxes(y, 0, 1)[1:],
    "reshape": lambda y: y.reshape(3, -1),
    "ravel": lambda y: y.ravel(),
    "ravel_of_rows": lambda y: y[1:].ravel(),
    "flat": lambda y: y.T.flat,
    "expand": lambda y: np.expand_dims(y.T, 0),
    "flip": lambda y: np.flip(y),
    "split": lambda y: np.split(y, 3, axis=1)[1],
    "asarray": lambda y: np.asarray(y),
    "astype_without_a_copy": lambda y: y.astype(float, copy=False),
    "copy": lambda y: y.copy(),
    "flatten": lambda y: y.flatten(),
    "array": lambda y: np.array(y),
    "index_array": lambda y: y[[0, 1]],
    "plus": lambda y: +y,
}


@pytest.mark.parametrize("known", [False, True], ids=["staged", "known"])
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_and_its_base_see_each_others_writes(name, known):
    def f(x):
        y = np.arange(12.0).reshape(4, 3) if known else x * 2
        view = VIEWS[name](y)
        view[0] = 7
        y[1, 2] = -1
        view[-1] += x[0, 0]
        y *= 3
        view[...] = view[::-1] + 1
        return y, view[:] + 0

    agree(f, MATRICES)
    agree(f, MATRICES, C.f64["n", 3])


@right
def rows_of_a_loop_are_views(x):
    y = x.copy()
    for row in y:
        row -= row.mean()
    return y


def scale_in_place(a, k):
    a *= k


@right
def a_helper_writes_into_the_callers_array(x):
    y = x + 1
    scale_in_place(y[:, 0], x[0, 0])
    return y


@right
def a_number_is_not_an_alias(x):
    y = x.copy()
    first = kept = y[0, 0]
    first += 1
    y[0, 0] = 5
    return first, kept, y


@right
def an_array_of_no_axes_is_an_alias(x):
    a = b = np.zeros(())
    a += x[0, 0]
    return b + 0


@right
def a_staged_array_of_no_axes_is_one_too(x):
    a = b = np.array(x[0, 0])
    c = d = np.where(a > 0, a, 1)
    a += 1
    c[...] = c * 2
    return b + 0, d + 0


@right
def a_contiguous_copy_ravels_to_a_view(x):
    y = (x * 2).T.copy()
    y.ravel()[1] = 0
    return y


@right
def out_and_where(x):
    y = np.ones(x.shape)
    z = np.divide(x, 2, out=y, where=x > 0)
    np.add(z, 1, z)
    np.sum(x, axis=0, out=y[0])
    np.clip(y, -1, 2, out=y)
    np.matmul(x[:3], x[1], out=y[1])
    return y


@right
def functions_that_write(x):
    y, z, w = x.copy(), x.copy(), x.copy()
    np.fill_diagonal(y, [1, 2])
    y[0].sort()
    y[1].fill(x[0, 0])
    np.copyto(z, 0, where=x < 0)
    np.put(z, [0, 5, 7], [1, 2])
    np.putmask(w, x > 1, -x)
    np.put_along_axis(w, x.argmax(1)[:, None], 9, 1)
    np.maximum.at(w, ([0, 0], [1, 1]), [5, 3])
    np.subtract.at(w[1], [0, 0], 1)
    np.place(w, w < -0.5, [4, 5])
    return y, z, w


@right
def assignment_casts_as_numpy_does(x):
    counts = np.zeros(3, int)
    counts[0] = x[0, 0] * 10
    counts[1] += 2.7
    counts[2:] += 1
    small = np.ones(3, np.float32)
    small *= x[0]
    return counts, small


@right
def swapping_rows(x):
    y, z = x.copy(), x.copy()
    y[[0, 1]] = y[[1, 0]]
    z[0], z[1] = z[1], z[0]  # the views make this a copy, not a swap
    return y, z


@right
def a_write_under_a_test(x):
    y = x.copy()
    row = y[0]
    if x[0, 0] > 0:
        y[0, 1] = 3
    else:
        row *= 2
    return y, row


@right
def arrays_in_containers_are_aliases(x):
    params = {"w": x.copy(), "b": np.zeros(3)}
    for p in params.values():
        p -= 1
    params["b"] += x[0]
    return params


@right
def a_rebound_array_may_be_written(x):
    y = x * 2
    if x[0, 0] > 0:
        y = y + 1
    y[0] = 0
    return y


@right
def a_constant_is_fresh_on_each_iteration(x):
    total = 0.0
    for i in range(30):
        scratch = np.zeros(3)
        scratch[i % 3] += x[0, 0]
        total += scratch.sum()
    return total


@pytest.mark.parametrize("fn", right)
def test_write(fn):
    agree(fn, MATRICES)
    agree(fn, MATRICES, C.f64["n", 3])


def test_a_reshape_that_numpy_copies_is_a_copy():
    def f(x):
        flat = x.T.reshape(-1)
        flat += 1
        return flat, x

    agree(f, MATRICES)


@pytest.mark.parametrize(
    "view", [lambda y: y, lambda y: y.T, lambda y: y[1:, 2:], lambda y: y[::-1].T]
)
def test_an_element_is_read_and_written_without_touching_the_rest(view):
    def f(x):
        y = np.zeros((40, 40))
        seen = view(y)
        for i in range(1, 30):
            seen[i][3] = seen[i - 1][3] + x[0, 0]
        return y

    (loop,) = [b for b in agree(f, MATRICES).main.body.bindings if b.op.name == "for"]
    arrays = [b.op.name for b in loop.blocks[0].walk() if any(v.type.shape for v in b.results)]
    assert arrays == ["update"]


def test_zeros_are_not_stored_as_data():
    assert "constant" not in ops_of(agree(lambda x: x + np.zeros((500, 4, 3)), MATRICES))


WEIGHTS = np.ones(3)


@refused.saying("may be the argument `x`")
def writes_into_what_may_be_an_argument(x):
    if x[0, 0] > 0:
        x = x * 2
    x += 1


@refused.saying("`a` may have been changed by `picked[0]`", ".copy()")
def writes_into_one_of_two(x):
    a, b = x * 2, x * 3
    picked = a if x[0, 0] > 0 else b
    picked[0] = 0
    return a


@refused.saying("may have been changed")
def reads_an_alias_that_a_loop_made(x):
    a = b = x * 2
    while a[0, 0] < 100:
        a[0] += 9
        a = a + b
    return a


@refused.saying("may have been changed")
def writes_through_a_ravel_of_unknown_layout(x):
    y = x.T * 2
    y.ravel()[0] = 1
    return y


@refused.saying("may have been changed")
def writes_through_einsum(x):
    y = x[:3] * 2
    np.einsum("ii->i", y)[:] = 0
    return y


@refused.saying("read-only")
def writes_into_a_broadcast(x):
    np.broadcast_to(x * 2, (2, 4, 3))[0] = 1


@refused.saying("float64", "int64", "counts += x[0]")
def adds_floats_to_integers(x):
    counts = np.zeros(3, int)
    counts += x[0]


@pytest.mark.parametrize("fn, words", refused)
def test_refusal(fn, words):
    message = refusal(fn, MATRICES[0])
    assert all(word in message for word in words), message


KEYS = [0, slice(None), [0], np.array([True, False])]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
@pytest.mark.parametrize("kind", [float, np.float64, np.int64])
def test_a_number_that_does_not_fit_is_refused_where_numpy_refuses_it(dtype, kind):
    numbers = [-129, -128, -1, 127, 128, 256]
    numbers += [] if kind is np.int64 else [-128.9, -0.9, 255.9, 2.0**63, np.nan, -np.inf]
    for key, wrap in [*((key, False) for key in KEYS), (slice(1), True), ([1], True)]:

        def f(v, key=key, wrap=wrap):
            y = np.zeros(2, dtype)
            y[key] = [v] if wrap else v
            return y

        module = C.capture(f, kind(0))
        for v in map(kind, numbers):
            try:
                want = f(v)
            except (ValueError, OverflowError):
                with pytest.raises(ValueError, match="cannot store this number"):
                    C.evaluate(module, v)
            else:
                got = C.evaluate(module, v)
                assert not abs(v) < 1000 or got.tolist() == want.tolist()


@pytest.mark.parametrize(
    "same",
    [
        lambda y: np.diff(y, 0),
        lambda y: np.float64(y),
        lambda y: np.polyder(y[0], 0),
        lambda y: np.asarray_chkfinite(y),
        lambda y: np.meshgrid(y, copy=False)[0],
        lambda y: np.linalg.matrix_power(y[:3], 1),
    ],
)
def test_a_function_that_may_give_its_operand_back(same):
    def f(x):
        y = x.copy()
        same(y)[0] = 1
        return y

    assert "may have been changed" in refusal(f, MATRICES[0])


def test_an_empty_array_brings_no_stray_memory_into_the_module():
    def f(x):
        np.full(50, 7.0)
        y = np.empty(50)
        y[0] = 1
        return y + np.empty_like(y)

    assert C.evaluate(C.capture(f, 1.0), 1.0).tolist() == [1] + [0] * 49


def test_what_where_leaves_out_is_never_computed():
    def f(x):
        return np.sum(np.sqrt(x, where=x > 0, out=np.zeros(2)))

    assert C.grad(f)(np.array([4.0, -1.0])).tolist() == [0.25, 0]
    power = C.jit(lambda k: np.power(2, k, where=k > 0, out=np.zeros(2, int)))
    assert power(np.array([3, -1])).tolist() == [8, 0]
